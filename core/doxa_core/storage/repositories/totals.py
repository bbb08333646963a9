"""Keeps a run's tallies, outcome counts and usage totals equal to its stored samples and calls."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from sqlmodel import col, delete, select

from doxa_core.domain.outcome import Outcome, decode_outcome, split_into_tallies
from doxa_core.storage.bulk_insert import upsert_increments
from doxa_core.storage.database import Transaction
from doxa_core.storage.schema import Run, Tally, UsageTotal

type TallyEntry = tuple[int, int, int, int, str | None]
"""A sample's cell, answering model number, permutation index, outcome and shares."""

_ZERO_TOLERANCE = 1e-12


def update_tallies(transaction: Transaction, run: Run, deltas: Mapping[TallyEntry, int]) -> None:
    """Add the sample counts in `deltas`, which may be negative, to the tallies and to `run`."""
    weights: defaultdict[tuple[int, int, int, int], float] = defaultdict(float)
    counts_by_code: Counter[int] = Counter()
    for (cell, model, permutation_index, outcome, shares), count in deltas.items():
        counts_by_code[outcome] += count
        for tally_outcome, weight in split_into_tallies(outcome, shares):
            weights[cell, model, permutation_index, tally_outcome] += weight * count
    run_id = run.id
    rows = [(run_id, *key, weight) for key, weight in weights.items() if weight]
    upsert_increments(transaction.connection(), Tally, rows)
    for code, count in counts_by_code.items():
        match decode_outcome(code):
            case Outcome.ANSWER:
                run.answer_count += count
            case Outcome.REFUSAL:
                run.refusal_count += count
            case Outcome.UNPARSED:
                run.unparsed_count += count
            case Outcome.TRUNCATED:
                run.truncated_count += count


def delete_empty_tallies(transaction: Transaction, run_id: int, cells: range) -> None:
    statement = delete(Tally).where(
        col(Tally.run_id) == run_id,
        col(Tally.cell).between(cells.start, cells.stop - 1),
        col(Tally.samples) < _ZERO_TOLERANCE,
    )
    transaction.exec(statement.execution_options(synchronize_session=False))


def list_usage_totals(transaction: Transaction, run_id: int) -> list[UsageTotal]:
    return list(transaction.exec(select(UsageTotal).where(UsageTotal.run_id == run_id)))


def replace_usage_totals(transaction: Transaction, run_id: int, rows: Iterable[UsageTotal]) -> None:
    transaction.exec(delete(UsageTotal).where(col(UsageTotal.run_id) == run_id))
    transaction.add_all(rows)


def add_excluded_counts(run: Run, counts_by_fault: Mapping[str, int]) -> None:
    totals = Counter(run.excluded_counts)
    totals.update(counts_by_fault)
    run.excluded_counts = dict(+totals)
