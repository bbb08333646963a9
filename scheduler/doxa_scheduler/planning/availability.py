"""Counts the samples that a run can reuse, and explains why the others are new."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.design import Design, Indexes
from doxa_core.domain.run_state import RunStatus
from doxa_core.prompts.fingerprints import NO_CELL
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.answering_models import list_reusable_models, read_model_numbers
from doxa_core.storage.repositories.overlaps import count_samples_by_cell
from doxa_core.storage.schema import Run
from doxa_core.utils.text import format_count
from doxa_scheduler.planning.overlap import ReuseScope


class Availability(NamedTuple):
    """What other runs have for each cell. Their samples are taken to have the first indexes."""

    sample_counts: Indexes
    is_shared: NDArray[np.bool_]
    """Whether another run has the cell's prompt, sampled or not."""
    source_ids: list[str]
    """The public ids of the runs that have those samples."""


class NewSamples(ImmutableModel):
    samples: int
    reason: str


def measure_availability(
    transaction: Transaction, run: Run | None, scope: ReuseScope, samples_per_cell: int
) -> Availability | None:
    """Return None if no run in `scope` has samples. `run` is None if it is not yet created."""
    if not (main_source := scope.main_source):
        return None
    output_cap = (run or main_source).token_bounds.output_cap
    model_names = list_reusable_models(transaction, run.id if run else None, main_source.id)
    cell_count = len(scope.overlaps[0].cell_map)
    sample_counts, is_shared = np.zeros(cell_count, np.int64), np.zeros(cell_count, np.bool_)
    source_ids = []
    for source, cell_map in scope.overlaps:
        if source.token_bounds.output_cap != output_cap:
            continue
        is_shared |= cell_map != NO_CELL
        cells = np.flatnonzero((cell_map != NO_CELL) & (sample_counts < samples_per_cell))
        if not cells.size:
            continue
        source_counts = _count_source_samples(transaction, source, model_names)[cell_map[cells]]
        if (source_counts > sample_counts[cells]).any():
            source_ids.append(source.public_id)
            sample_counts[cells] = np.maximum(sample_counts[cells], source_counts)
    return Availability(sample_counts, is_shared, source_ids)


def explain_new_samples(
    design: Design, availability: Availability, missing_counts: Indexes
) -> list[NewSamples]:
    """Attribute the samples to request, given by cell in `missing_counts`, to their causes."""
    is_shared, explanations = availability.is_shared, []
    is_unexplained = missing_counts > 0

    def add_explanation(has_cause: NDArray[np.bool_], reason: str) -> None:
        if sample_count := int(missing_counts[is_unexplained & has_cause].sum()):
            explanations.append(NewSamples(samples=sample_count, reason=reason))
            is_unexplained[has_cause] = False

    coordinates = design.locate_cells(np.arange(design.cell_count))
    for noun, indexes in zip(("question", "persona", "condition"), coordinates, strict=True):
        is_new = ~np.isin(indexes, indexes[is_shared])
        new_count = len(np.unique(indexes[is_new & is_unexplained]))
        add_explanation(is_new, format_count(new_count, f"new or reworded {noun}"))
    add_explanation(~is_shared, "prompts with other evidence or a new audience")
    add_explanation(is_shared, "known prompts that have too few samples")
    return explanations


def _count_source_samples(transaction: Transaction, source: Run, model_names: list[str]) -> Indexes:
    """Return, by the source's cell number, its samples from one of `model_names`."""
    is_uniform = source.status == RunStatus.COMPLETE and not source.excess_sample_count
    if is_uniform and read_model_numbers(transaction, source.id).keys() <= {*model_names}:
        return np.full(source.cell_count, source.samples_per_cell)
    counts_by_cell = count_samples_by_cell(transaction, source.id, model_names)
    sample_counts = np.zeros(source.cell_count, np.int64)
    sample_counts[[*counts_by_cell]] = [*counts_by_cell.values()]
    return sample_counts
