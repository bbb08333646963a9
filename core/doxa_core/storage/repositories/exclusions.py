"""Excludes stored samples from a run's scores, and restores them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import batched
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, delete, exists, func, insert, literal, select, tuple_
from sqlalchemy.orm import aliased
from sqlmodel import col

from doxa_core.domain.billing.usage import CallStatus
from doxa_core.domain.outcome import ProviderFault
from doxa_core.domain.run_state import RunEvent, apply_event
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.answering_models import read_model_numbers
from doxa_core.storage.repositories.shards import reopen_incomplete_shards
from doxa_core.storage.repositories.totals import (
    TallyEntry,
    add_excluded_counts,
    delete_empty_tallies,
    update_tallies,
)
from doxa_core.storage.schema import Call, ExcludedSample, Run, Sample

type SampleTable = type[Sample | ExcludedSample]

_MAX_KEYS_PER_STATEMENT = 500


class Exclusion(NamedTuple):
    fault: ProviderFault
    cell: int
    indexes: Sequence[int]


def exclude_listed_samples(
    transaction: Transaction, run: Run, exclusions: Sequence[Exclusion]
) -> None:
    keys_by_fault = defaultdict[ProviderFault, list[tuple[int, int]]](list)
    for fault, cell, indexes in exclusions:
        keys_by_fault[fault] += [(cell, index) for index in indexes]
    for fault, all_keys in keys_by_fault.items():
        for keys in batched(all_keys, _MAX_KEYS_PER_STATEMENT, strict=False):
            # The first condition lets the primary key narrow the search.
            is_in_cells = col(Sample.cell).in_({cell for cell, _ in keys})
            is_listed = tuple_(col(Sample.cell), col(Sample.number)).in_(keys)
            exclude_samples(transaction, run, fault, is_in_cells, is_listed)


def exclude_samples(
    transaction: Transaction, run: Run, fault: ProviderFault, *conditions: ColumnElement[bool]
) -> None:
    """Exclude the run's samples that meet `conditions`, and requeue their shards."""
    filters = (col(Sample.run_id) == run.id, *conditions)
    sample_count, cells = _update_totals(transaction, run, Sample, filters, sign=-1)
    if not sample_count:
        return
    rows = select(*_get_sample_columns(Sample), literal(fault.value)).where(*filters)
    _execute_statement(
        transaction, insert(ExcludedSample).from_select([*Sample.model_fields, "fault"], rows)
    )
    _execute_statement(transaction, delete(Sample).where(*filters))
    delete_empty_tallies(transaction, run.id, cells)
    add_excluded_counts(run, {fault: sample_count})
    reopen_incomplete_shards(transaction, run.id, cells)
    if run.stored_sample_count < run.planned_sample_count:
        apply_event(run, RunEvent.EXCLUDE_SAMPLES)


def read_exclusion_origins(
    transaction: Transaction, run_id: int, exclusion: Exclusion
) -> set[tuple[int, float]]:
    """Return the index of each sample in `exclusion`, with the time when it was first stored."""
    recorded_at = _select_call_column(ExcludedSample, Call.recorded_at)
    query = select(col(ExcludedSample.number), recorded_at).where(
        col(ExcludedSample.run_id) == run_id,
        col(ExcludedSample.cell) == exclusion.cell,
        col(ExcludedSample.number).in_(exclusion.indexes),
    )
    return set(map(tuple, _execute_statement(transaction, query)))


def read_sample_origins(transaction: Transaction, run_id: int, cell: int) -> set[tuple[int, float]]:
    """Return the index of each sample in `cell`, with the time when it was first stored."""
    query = select(col(Sample.number), _select_call_column(Sample, Call.recorded_at))
    query = query.where(col(Sample.run_id) == run_id, col(Sample.cell) == cell)
    return set(map(tuple, _execute_statement(transaction, query)))


def restrict_to_models(transaction: Transaction, run: Run, names: Collection[str]) -> None:
    """Exclude the samples of model ids not in `names`, and restore those of the ids in it."""
    # A response with no model id does not indicate another model.
    is_other_model = _select_model_name(Sample).not_in([*names, ""])
    exclude_samples(transaction, run, ProviderFault.OTHER_MODEL, is_other_model)

    earlier = aliased(ExcludedSample)

    def is_restorable(table: Any) -> list[ColumnElement[bool]]:
        return [
            table.run_id == run.id,
            table.fault == ProviderFault.OTHER_MODEL.value,
            _select_model_name(table).in_(names),
        ]

    def has_same_key(table: Any) -> list[ColumnElement[bool]]:
        keys = ("run_id", "cell", "number")
        return [getattr(table, key) == getattr(ExcludedSample, key) for key in keys]

    filters = (
        *is_restorable(ExcludedSample),
        ~exists().where(*has_same_key(Sample)),
        ~exists().where(
            *has_same_key(earlier), *is_restorable(earlier), col(earlier.call) < ExcludedSample.call
        ),
    )
    sample_count, _ = _update_totals(transaction, run, ExcludedSample, filters, sign=1)
    rows = select(*_get_sample_columns(ExcludedSample)).where(*filters)
    _execute_statement(transaction, insert(Sample).from_select([*Sample.model_fields], rows))
    is_restored = exists().where(*has_same_key(Sample), col(Sample.call) == ExcludedSample.call)
    _execute_statement(
        transaction, delete(ExcludedSample).where(*is_restorable(ExcludedSample), is_restored)
    )
    add_excluded_counts(run, {ProviderFault.OTHER_MODEL: -sample_count})


def _update_totals(
    transaction: Transaction,
    run: Run,
    table: SampleTable,
    conditions: Sequence[ColumnElement[bool]],
    sign: int,
) -> tuple[int, range]:
    """Add the rows that meet `conditions` to the run's totals, or subtract them if `sign` is -1.

    Return the row count, and a range that covers their cells.
    """
    model_numbers = read_model_numbers(transaction, run.id)
    columns = (table.cell, table.number, table.permutation_index, table.outcome, table.shares)
    call_columns = _select_model_name(table), _select_call_column(table, Call.status)
    rows = _execute_statement(
        transaction, select(*call_columns, *map(col, columns)).where(*conditions)
    )
    deltas: Counter[TallyEntry] = Counter()
    for model, status, cell, index, permutation_index, outcome, shares in rows:
        if status == CallStatus.REUSED:
            run.reused_sample_count += sign
        deltas[cell, model_numbers[model], permutation_index, outcome, shares] += sign
        if index >= run.samples_per_cell:
            run.excess_sample_count += sign
    update_tallies(transaction, run, deltas)
    cells = [cell for cell, *_ in deltas]
    return abs(deltas.total()), range(min(cells, default=0), max(cells, default=0) + 1)


def _select_model_name(table: Any) -> ColumnElement[str]:
    return _select_call_column(table, func.coalesce(Call.model, ""))


def _select_call_column(table: Any, column: Any) -> ColumnElement[Any]:
    is_sample_call = col(Call.run_id) == table.run_id, col(Call.number) == table.call
    return select(column).where(*is_sample_call).correlate_except(Call).scalar_subquery()


def _get_sample_columns(table: SampleTable) -> list[Any]:
    return [getattr(table, name) for name in Sample.model_fields]


def _execute_statement(transaction: Transaction, statement: Any) -> Any:
    transaction.flush()
    return transaction.connection().execute(statement)
