"""Reads stored calls with their samples, as the records that `record_calls` accepts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import batched
from typing import Any

from sqlalchemy import Row, select
from sqlmodel import col

from doxa_core.domain.billing.usage import Tokens
from doxa_core.domain.outcome import ProviderFault
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.calls import CallRecord, SampleRecord
from doxa_core.storage.schema import Call, ExcludedSample, Run, Sample

_MAX_KEYS_PER_STATEMENT = 10_000
_PAGE_CALL_COUNT = 200


def read_calls(
    transaction: Transaction, run_id: int, numbers: Iterable[int]
) -> dict[int, CallRecord]:
    """Return the run's calls with these `numbers`, in order and without their samples."""
    calls: dict[int, CallRecord] = {}
    for group in batched(sorted(numbers), _MAX_KEYS_PER_STATEMENT, strict=False):
        query = select(Call).where(col(Call.run_id) == run_id, col(Call.number).in_(group))
        rows = transaction.connection().execute(query.order_by(col(Call.number)))
        calls |= {row.number: _build_record(row) for row in rows}
    return calls


def iter_calls(transaction: Transaction, run: Run) -> Iterator[CallRecord]:
    """Yield every call of `run` in order, with its samples and excluded samples."""
    for numbers in batched(range(run.call_count), _PAGE_CALL_COUNT, strict=False):
        calls = read_calls(transaction, run.id, numbers)
        rows = _read_samples(transaction, run.id, calls, Sample, Sample.parser_version)
        excluded = _read_samples(transaction, run.id, calls, ExcludedSample, ExcludedSample.fault)
        for number, call in calls.items():
            yield call._replace(
                samples=[sample for sample, _ in rows[number]],
                excluded_samples=[(row, ProviderFault(fault)) for row, fault in excluded[number]],
                # An interrupted reparse can leave a call with two versions.
                parser_version=min((version for _, version in rows[number]), default=0),
            )


def _read_samples[Extra](
    transaction: Transaction,
    run_id: int,
    calls: Mapping[int, CallRecord],
    table: type[Sample | ExcludedSample],
    extra_column: Extra,
) -> defaultdict[int, list[tuple[SampleRecord, Extra]]]:
    """Return, by call number, the samples of the consecutive `calls`, each with one more column."""
    columns = (getattr(table, name) for name in SampleRecord._fields)
    query = select(col(table.call), col(extra_column), *columns).where(
        col(table.run_id) == run_id,
        col(table.cell).in_({call.cell for call in calls.values()}),
        col(table.call).between(min(calls), max(calls)),
    )
    samples = defaultdict(list)
    for row in transaction.connection().execute(query).all():
        samples[row[0]].append((SampleRecord._make(row[2:]), row[1]))
    return samples


def _build_record(row: Row[Any]) -> CallRecord:
    return CallRecord(
        row.cell,
        row.status,
        row.parameters,
        row.duration_seconds,
        row.http_status,
        row.error,
        row.model,
        is_batch=row.is_batch,
        tokens=Tokens(*(getattr(row, f"{kind}_tokens") for kind in Tokens._fields)),
        choice_count=row.choice_count or 0,
        prompt_bytes=row.prompt_bytes or 0,
        charged_usd=row.charged_usd,
        response_hash=row.response_hash,
        recorded_at=row.recorded_at,
    )
