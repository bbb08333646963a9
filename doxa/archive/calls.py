"""Converts a call and its samples to and from a line of `calls.jsonl`."""

import json
from collections.abc import Sequence

from doxa.archive.schema import ArchivedCall, ArchivedSample
from doxa_core.domain.billing.usage import Tokens
from doxa_core.domain.design import Design
from doxa_core.storage.repositories.calls import CallRecord, SampleRecord

_PLAIN_FIELDS = [name for name in ArchivedCall.model_fields if name not in ("tokens", "samples")]


def encode_call(call: CallRecord) -> dict[str, object]:
    """Return the fields of an `ArchivedCall`. A dictionary is several times faster to encode."""
    samples = [_encode_sample(sample) for sample in call.samples]
    samples += [
        _encode_sample(sample) | {"excluded": fault} for sample, fault in call.excluded_samples
    ]
    fields = {name: getattr(call, name) for name in _PLAIN_FIELDS}
    return fields | {"tokens": call.tokens._asdict(), "samples": samples}


def decode_calls(calls: Sequence[ArchivedCall], design: Design) -> list[CallRecord]:
    """Raise ValueError if a call refers to a cell, an option or an order that `design` lacks."""
    if (last_cell := max(call.cell for call in calls)) >= design.cell_count:
        raise ValueError(f"a call is for cell {last_cell}, of {design.cell_count} cells")
    records = []
    for call, cell in zip(calls, design.resolve_cells([call.cell for call in calls]), strict=True):
        option_count = len(design.questions[cell.question_index].options)
        permutation_count = design.get_ordering(cell.question_index).permutation_count
        for sample in call.samples:
            shares = sample.shares
            if (
                sample.outcome >= option_count
                or sample.permutation_index >= permutation_count
                or (shares is not None and not (len(shares) == option_count and any(shares)))
            ):
                raise ValueError(f"sample {sample.index} of cell {call.cell} fits no option")
        records.append(
            CallRecord(
                **{name: getattr(call, name) for name in _PLAIN_FIELDS},
                tokens=Tokens(**vars(call.tokens)),
                samples=[_decode_sample(sample) for sample in call.samples if not sample.excluded],
                excluded_samples=[
                    (_decode_sample(sample), sample.excluded)
                    for sample in call.samples
                    if sample.excluded
                ],
            )
        )
    return records


def _encode_sample(sample: SampleRecord) -> dict[str, object]:
    fields = {
        "index": sample.number,
        "reply": sample.reply.decode(errors="surrogatepass"),
        "finish_reason": sample.finish_reason,
        "refused": sample.refused,
        "hit_token_limit": sample.hit_token_limit,
        "permutation_index": sample.permutation_index,
        "outcome": sample.outcome,
    }
    if sample.shares:
        fields["shares"] = json.loads(sample.shares)
    if sample.first_token:
        fields["first_token"] = json.loads(sample.first_token)
    return fields


def _decode_sample(sample: ArchivedSample) -> SampleRecord:
    return SampleRecord(
        sample.index,
        sample.reply.encode(errors="surrogatepass"),
        sample.finish_reason,
        sample.refused,
        sample.hit_token_limit,
        sample.permutation_index,
        sample.outcome,
        json.dumps(sample.shares) if sample.shares else None,
        json.dumps(sample.first_token) if sample.first_token else None,
    )
