"""Copies calls and their samples between runs. The samples never leave the database."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import BigInteger, ColumnElement, bindparam, func, insert, literal_column, select
from sqlmodel import col

from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.answering_models import register_models
from doxa_core.storage.repositories.call_history import read_calls
from doxa_core.storage.repositories.calls import CallRecord, insert_calls
from doxa_core.storage.repositories.totals import TallyEntry, update_tallies
from doxa_core.storage.schema import Run, Sample

_NEW_COLUMNS = ("run_id", "cell", "call")


class SampleGroup(NamedTuple):
    """The samples of one call that have the same result."""

    call: int
    permutation_index: int
    outcome: int
    shares: str | None
    sample_count: int
    first_index: int
    last_index: int


class CallCopy(NamedTuple):
    source_cell: int
    record: CallRecord
    """The call as it is to be stored. Its samples are those of `groups`."""
    groups: Sequence[SampleGroup]

    @property
    def sample_count(self) -> int:
        return sum(group.sample_count for group in self.groups)


def list_call_copies(
    transaction: Transaction, source_id: int, cells: Collection[int], indexes: Collection[int]
) -> list[CallCopy]:
    """Return the source's calls that produced its samples in `cells` at `indexes`."""
    is_in_cells = col(Sample.run_id) == source_id, col(Sample.cell).in_([*cells])
    key = [*map(col, (Sample.call, Sample.permutation_index, Sample.outcome, Sample.shares))]
    query = select(*key, func.count(), func.min(Sample.number), func.max(Sample.number))
    query = query.where(*is_in_cells, _is_at_indexes(indexes)).group_by(*key)
    groups_by_call = defaultdict(list)
    for group in map(SampleGroup._make, transaction.connection().execute(query)):
        groups_by_call[group.call].append(group)
    calls = read_calls(transaction, source_id, groups_by_call)
    if not all(call.choice_count for call in calls.values()):
        # A call from before schema 0002 has no choice count.
        counts = select(col(Sample.call), func.count()).where(*is_in_cells).group_by(key[0])
        for number, sample_count in transaction.connection().execute(counts):
            if (call := calls.get(number)) and not call.choice_count:
                calls[number] = call._replace(choice_count=sample_count)
    return [CallCopy(call.cell, call, groups_by_call[number]) for number, call in calls.items()]


def insert_call_copies(
    transaction: Transaction,
    run: Run,
    source_id: int,
    indexes: Collection[int],
    copies: Sequence[CallCopy],
) -> None:
    """Store `copies`, listed with the same `indexes`, in `run`, and update its totals."""
    new_values = {name: bindparam(f"new_{name}", type_=BigInteger) for name in _NEW_COLUMNS}
    rows = select(*(new_values.get(name, getattr(Sample, name)) for name in Sample.model_fields))
    rows = rows.where(
        col(Sample.run_id) == source_id,
        col(Sample.cell) == bindparam("source_cell"),
        col(Sample.number).between(bindparam("first_index"), bindparam("last_index")),
        col(Sample.call) == bindparam("source_call"),
    )
    if not _is_contiguous(indexes):
        rows = rows.where(_is_at_indexes(indexes))
    parameters = [
        {
            "new_run_id": run.id,
            "new_cell": record.cell,
            "new_call": number,
            "source_cell": source_cell,
            "source_call": groups[0].call,
            "first_index": min(group.first_index for group in groups),
            "last_index": max(group.last_index for group in groups),
        }
        for number, (source_cell, record, groups) in enumerate(copies, run.call_count)
    ]
    statement = insert(Sample).from_select([*Sample.model_fields], rows)
    transaction.connection().execute(statement, parameters)

    records = [copy.record for copy in copies]
    insert_calls(transaction, run, records, run.created_at)
    model_numbers = register_models(transaction, run.id, [call.model or "" for call in records])
    deltas: Counter[TallyEntry] = Counter()
    for _, record, groups in copies:
        cell_and_model = record.cell, model_numbers[record.model or ""]
        for _, permutation_index, outcome, shares, sample_count, _, _ in groups:
            deltas[*cell_and_model, permutation_index, outcome, shares] += sample_count
    update_tallies(transaction, run, deltas)
    run.call_count += len(copies)
    run.reused_sample_count += deltas.total()


def _is_at_indexes(indexes: Collection[int]) -> ColumnElement[bool]:
    if _is_contiguous(indexes):
        return col(Sample.number).between(min(indexes), max(indexes))
    # A bound list cannot be part of a statement that is executed for many parameter sets.
    return col(Sample.number).in_([literal_column(f"{index:d}") for index in sorted(indexes)])


def _is_contiguous(indexes: Collection[int]) -> bool:
    return max(indexes) - min(indexes) + 1 == len(indexes)
