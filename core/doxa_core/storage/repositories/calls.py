"""Records calls and their samples, and updates the run's totals to match."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy.exc import IntegrityError
from sqlmodel import col, func, select

from doxa_core.domain.billing.usage import CallStatus, Tokens, round_up_to_band, sum_tokens
from doxa_core.domain.outcome import ProviderFault
from doxa_core.parsing.free_text import PARSER_VERSION
from doxa_core.storage.bulk_insert import insert_rows, upsert_increments
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.answering_models import register_models
from doxa_core.storage.repositories.totals import add_excluded_counts, update_tallies
from doxa_core.storage.schema import Call, ExcludedSample, Run, Sample, UsageTotal

_COMPARED_RUN_COUNT = 8
_COMPARED_CALL_COUNT = 1000


class SampleRecord(NamedTuple):
    number: int
    reply: bytes
    finish_reason: str | None
    refused: bool
    hit_token_limit: bool
    permutation_index: int
    outcome: int
    shares: str | None
    first_token: str | None = None


class CallRecord(NamedTuple):
    cell: int
    status: CallStatus
    parameters: str
    duration_seconds: float
    http_status: int | None = None
    error: str | None = None
    model: str | None = None
    is_simulated: bool = False
    is_batch: bool = False
    tokens: Tokens = Tokens()
    samples: Sequence[SampleRecord] = ()
    choice_count: int = 0
    """The choices received or, with no usable response, requested."""
    prompt_bytes: int = 0
    charged_usd: float | None = None
    response_hash: int | None = None
    output_cap: int | None = None
    excluded_samples: Sequence[tuple[SampleRecord, ProviderFault]] = ()
    """The choices that are excluded from `samples`, each with its fault."""
    recorded_at: float | None = None
    """When it was first stored, if it is a copy of a stored call."""
    parser_version: int = PARSER_VERSION


def record_calls(
    transaction: Transaction, run: Run, calls: Sequence[CallRecord], now: float
) -> None:
    """Store `calls`. A sample that is already stored is kept, and the new call is still billed."""
    if not calls:
        return
    insert_calls(transaction, run, calls, now)
    _insert_excluded_samples(transaction, run, calls)
    try:
        with transaction.begin_nested():
            _insert_samples(transaction, run, calls)
    except IntegrityError, transaction.get_bind().dialect.loaded_dbapi.IntegrityError:
        calls = _drop_stored_samples(transaction, run, calls)
        _insert_samples(transaction, run, calls)
    _add_tallies(transaction, run, calls)
    run.call_count += len(calls)
    run.reused_sample_count += sum(
        len(call.samples) for call in calls if call.status == CallStatus.REUSED
    )
    run.is_simulated |= any(call.is_simulated for call in calls)
    if any(call.samples for call in calls):
        run.last_sample_at = now


def read_response_hashes(transaction: Transaction, run: Run) -> set[int]:
    """Return the response hashes of the first calls of `run` and of the latest runs like it.

    Those are the requests that a top-up or a new replicate repeats first.
    """
    latest_ids = (
        select(Run.id).where(Run.request_key == run.request_key).order_by(col(Run.id).desc())
    )
    run_ids = {run.id, *transaction.exec(latest_ids.limit(_COMPARED_RUN_COUNT))}
    is_early = (col(Call.run_id).in_(run_ids), col(Call.number) < _COMPARED_CALL_COUNT)
    return set(filter(None, transaction.exec(select(Call.response_hash).where(*is_early))))


def list_metered_calls(transaction: Transaction, run_id: int, limit: int) -> list[tuple[Call, int]]:
    """Return those of the first `limit` metered calls that have samples, each with its count."""
    calls = transaction.exec(
        select(Call)
        .where(Call.run_id == run_id, col(Call.input_tokens) > 0, col(Call.output_tokens) >= 0)
        .order_by(col(Call.number))
        .limit(limit)
    ).all()
    query = (
        select(Sample.call, func.count())
        .where(Sample.run_id == run_id, col(Sample.cell).in_({call.cell for call in calls}))
        .group_by(col(Sample.call))
    )
    sample_counts = dict(transaction.exec(query).all())
    return [(call, sample_counts[call.number]) for call in calls if call.number in sample_counts]


def insert_calls(
    transaction: Transaction, run: Run, calls: Sequence[CallRecord], now: float
) -> None:
    """Store `calls` and their usage, numbered from `run.call_count`, without their samples."""
    run_id = run.id
    rows = [
        (
            run_id,
            number,
            call.cell,
            call.status.value,
            call.http_status,
            call.error,
            call.parameters,
            call.model,
            call.is_batch,
            call.recorded_at or now,
            call.duration_seconds,
            *call.tokens,
            call.choice_count,
            call.prompt_bytes,
            call.charged_usd,
            call.response_hash if number < _COMPARED_CALL_COUNT else None,
        )
        for number, call in enumerate(calls, run.call_count)
    ]
    insert_rows(transaction.connection(), Call, rows)
    _add_usage(transaction, run, calls)


def _insert_samples(transaction: Transaction, run: Run, calls: Sequence[CallRecord]) -> None:
    # SQLite's driver binds a null several times slower than a number.
    has_distributions = any(
        sample.shares or sample.first_token for call in calls for sample in call.samples
    )
    field_count = None if has_distributions else SampleRecord._fields.index("shares")
    run_id, rows = run.id, []
    for number, call in enumerate(calls, run.call_count):
        call_columns = (run_id, call.cell, number, call.parser_version)
        rows += [call_columns + sample[:field_count] for sample in call.samples]
    insert_rows(transaction.connection(), Sample, rows)


def _insert_excluded_samples(
    transaction: Transaction, run: Run, calls: Sequence[CallRecord]
) -> None:
    rows = [
        (run.id, call.cell, number, call.parser_version, *sample, fault.value)
        for number, call in enumerate(calls, run.call_count)
        for sample, fault in call.excluded_samples
    ]
    if rows:
        insert_rows(transaction.connection(), ExcludedSample, rows)
        add_excluded_counts(run, Counter(str(row[-1]) for row in rows))


def _drop_stored_samples(
    transaction: Transaction, run: Run, calls: Sequence[CallRecord]
) -> list[CallRecord]:
    is_in_cells = col(Sample.cell).in_({call.cell for call in calls})
    query = select(Sample.cell, Sample.number).where(Sample.run_id == run.id, is_in_cells)
    stored_keys = {(cell, index) for cell, index in transaction.exec(query)}
    filtered_calls = []
    for call in calls:
        new_samples = [
            sample for sample in call.samples if (call.cell, sample.number) not in stored_keys
        ]
        stored_keys.update((call.cell, sample.number) for sample in new_samples)
        filtered_calls.append(call._replace(samples=new_samples))
    return filtered_calls


def _add_usage(transaction: Transaction, run: Run, calls: Sequence[CallRecord]) -> None:
    calls_by_key, bounds, prices = defaultdict(list), run.token_bounds, run.settings.prices
    for call in calls:
        tokens, is_metered = call.tokens, call.tokens.metered
        band = tokens.prompt_band if is_metered else round_up_to_band(call.prompt_bytes)
        calls_by_key[call.status.value, is_metered, call.is_batch, band].append(call)
    for prompt_bytes, choice_count, tokens, charged_usd in {
        (call.prompt_bytes, call.choice_count, call.tokens, call.charged_usd) for call in calls
    }:
        price_ratio = prices.compute_price_ratio(tokens, charged_usd) if prices else 1
        bounds = bounds.observe_call(prompt_bytes, choice_count, tokens, price_ratio)
    run.token_bounds = bounds
    rows = [
        (
            run.id,
            *key,
            len(group),
            *sum_tokens(call.tokens for call in group),
            sum(call.choice_count for call in group),
            sum(call.prompt_bytes for call in group),
            sum(call.charged_usd is not None for call in group),
            sum((call.charged_usd or 0 for call in group), 0.0),
        )
        for key, group in calls_by_key.items()
    ]
    upsert_increments(transaction.connection(), UsageTotal, rows)


def _add_tallies(transaction: Transaction, run: Run, calls: Sequence[CallRecord]) -> None:
    sampled_calls = [call for call in calls if call.samples]
    model_numbers = register_models(
        transaction, run.id, [call.model or "" for call in sampled_calls]
    )
    deltas = Counter(
        (
            call.cell,
            model_numbers[call.model or ""],
            sample.permutation_index,
            sample.outcome,
            sample.shares,
        )
        for call in sampled_calls
        for sample in call.samples
    )
    update_tallies(transaction, run, deltas)
    samples_per_cell = run.samples_per_cell
    run.excess_sample_count += sum(
        sample.number >= samples_per_cell for call in sampled_calls for sample in call.samples
    )
