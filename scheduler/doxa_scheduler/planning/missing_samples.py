"""Counts the samples that a run still has to request, per prompt."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from doxa_core.domain.design import Design, Indexes
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.shards import (
    ShardExtent,
    list_pending_extents,
    read_pending_stored_indexes,
)
from doxa_core.storage.schema import Run
from doxa_scheduler.planning.sharding import partition_into_shards


class MissingSamples(NamedTuple):
    prompt_counts: Counter[int]
    """A histogram of prompts by their number of samples to request."""
    counts_by_cell: Indexes
    """The samples to request."""
    reusable_count: int
    """The samples that the run lacks and other runs have."""


def count_missing_samples(
    transaction: Transaction,
    run: Run | None,
    design: Design,
    samples_per_cell: int,
    available_counts: Indexes | None,
) -> MissingSamples:
    """Count what `run` would request, given the `available_counts` of other runs by cell.

    Like the run's requests, it follows the shards that `run` would have at `samples_per_cell`.
    """
    stored_indexes = read_pending_stored_indexes(transaction, run, samples_per_cell) if run else {}
    all_partial_cells = sorted(stored_indexes)
    permutations_by_question = np.array(
        [design.get_ordering(index).permutation_count for index in range(len(design.questions))]
    )
    prompt_counts: Counter[int] = Counter()
    counts_by_cell, reusable_count = np.zeros(design.cell_count, np.int64), 0
    for cells, indexes in _iter_pending_extents(transaction, run, design, samples_per_cell):
        start, stop = (bisect_left(all_partial_cells, bound) for bound in (cells.start, cells.stop))
        partial_cells = np.array(all_partial_cells[start:stop], np.int64)
        lacking_counts = np.full(len(cells), len(indexes))
        for cell in partial_cells.tolist():
            lacking_counts[cell - cells.start] -= len(stored_indexes[cell].intersection(indexes))
        missing_counts = lacking_counts.copy()
        if available_counts is not None:
            unavailable_counts = indexes.stop - available_counts[cells.start : cells.stop]
            missing_counts = unavailable_counts.clip(0, lacking_counts)
            reusable_count += int((lacking_counts - missing_counts).sum())
        counts_by_cell[cells.start : cells.stop] += missing_counts

        # Where the run's own samples are all that is stored, the missing indexes are known exactly.
        exact_cells = partial_cells[(missing_counts == lacking_counts)[partial_cells - cells.start]]
        if exact_cells.size:
            missing = design.find_missing_samples(exact_cells.tolist(), indexes, stored_indexes)
            prompt_counts.update(len(missing_indexes) for _, _, missing_indexes in missing)
            missing_counts[exact_cells - cells.start] = 0
        permutation_counts = np.ones(len(cells), np.int64)
        if design.manifest.orderings:
            coordinates = design.locate_cells(np.arange(cells.start, cells.stop))
            permutation_counts = permutations_by_question[coordinates.question_indexes]
        prompt_counts.update(_split_into_prompts(missing_counts, permutation_counts))
    del prompt_counts[0]
    return MissingSamples(+prompt_counts, counts_by_cell, reusable_count)


def _split_into_prompts(sample_counts: Indexes, permutation_counts: Indexes) -> Counter[int]:
    """Return a histogram of prompts by size. Samples go round-robin to a cell's permutations."""
    prompt_counts: Counter[int] = Counter()
    cell_counts = Counter(zip(sample_counts.tolist(), permutation_counts.tolist(), strict=True))
    for (sample_count, permutation_count), cell_count in cell_counts.items():
        prompt_size, remainder = divmod(sample_count, permutation_count)
        prompt_counts[prompt_size + 1] += cell_count * remainder
        prompt_counts[prompt_size] += cell_count * (permutation_count - remainder)
    return prompt_counts


def _iter_pending_extents(
    transaction: Transaction, run: Run | None, design: Design, samples_per_cell: int
) -> Iterator[ShardExtent]:
    planned_per_cell = run.samples_per_cell if run else 0
    if run:
        for cells, indexes in list_pending_extents(transaction, run.id):
            yield ShardExtent(cells, range(indexes.start, min(indexes.stop, samples_per_cell)))
    if samples_per_cell > planned_per_cell:
        yield from partition_into_shards(
            design.cell_count, range(planned_per_cell, samples_per_cell)
        )
