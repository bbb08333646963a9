"""Finds the runs that have prompts in common with a design, and decides which to reuse."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from doxa_core.domain.design import Design
from doxa_core.prompts.fingerprints import (
    NO_CELL,
    CellMap,
    compute_fingerprints,
    match_cells,
)
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.overlaps import (
    list_overlapping_runs,
    list_runs_with_request_key,
    read_fingerprints,
    store_fingerprints,
)
from doxa_core.storage.repositories.runs import lock_run
from doxa_core.storage.schema import Run
from doxa_scheduler.planning.compiler import CompiledStudy
from doxa_scheduler.planning.run_lookup import (
    find_latest_run,
    find_run_to_continue,
    list_study_runs,
)


class Overlap(NamedTuple):
    run: Run
    cell_map: CellMap

    @property
    def shared_sample_count(self) -> float:
        """An estimate of the run's stored samples that are for shared prompts."""
        shared_cell_count = np.count_nonzero(self.cell_map != NO_CELL)
        return float(shared_cell_count * self.run.stored_sample_count / self.run.cell_count)


@dataclass(frozen=True)
class ReuseScope:
    """The replicate that a run belongs to, and that replicate's other runs with its prompts."""

    replicate: int
    overlaps: list[Overlap] = field(default_factory=list)

    @property
    def main_source(self) -> Run | None:
        """The run with the most samples to reuse. A new run takes its model id and output cap."""
        overlap = _find_largest(self.overlaps) if self.overlaps else None
        return overlap.run if overlap and overlap.shared_sample_count else None


def find_run_and_scope(
    transaction: Transaction,
    study: CompiledStudy,
    *,
    fresh: bool = False,
    should_cache: bool = False,
) -> tuple[Run | None, ReuseScope]:
    """Return the run that `study` would continue, or None, and the scope that its run would have.

    `should_cache` stores the fingerprints that are computed, and needs a write transaction.
    """
    if run := find_run_to_continue(transaction, study, fresh=fresh):
        return run, read_scope(transaction, run)
    overlaps = find_overlaps(
        transaction, study.request_key, study.design, should_cache=should_cache
    )
    return None, build_scope(_choose_replicate(transaction, study, overlaps, fresh=fresh), overlaps)


def read_scope(transaction: Transaction, run: Run) -> ReuseScope:
    if not run.overlapping_run_ids:
        return ReuseScope(run.replicate)
    fingerprints = read_fingerprints(transaction, run.id)
    return ReuseScope(
        run.replicate,
        [
            Overlap(other, match_cells(fingerprints, read_fingerprints(transaction, other.id)))
            for other in list_overlapping_runs(transaction, run)
        ],
    )


def build_scope(replicate: int, overlaps: Collection[Overlap]) -> ReuseScope:
    return ReuseScope(
        replicate, [overlap for overlap in overlaps if overlap.run.replicate == replicate]
    )


def find_overlaps(
    transaction: Transaction, request_key: str, design: Design, *, should_cache: bool
) -> list[Overlap]:
    """Return the runs, of any replicate, that have a prompt of `design`, newest first."""
    if not (candidates := list_runs_with_request_key(transaction, request_key)):
        return []
    fingerprints, overlaps = compute_fingerprints(design), []
    for run in candidates:
        other_fingerprints = read_fingerprints(transaction, run.id)
        if should_cache:
            store_fingerprints(transaction, run.id, other_fingerprints)
        cell_map = match_cells(fingerprints, other_fingerprints)
        if (cell_map != NO_CELL).any():
            overlaps.append(Overlap(run, cell_map))
    return overlaps


def link_overlapping_runs(
    transaction: Transaction, run: Run, design: Design, scope: ReuseScope
) -> None:
    """Make the new `run` and the runs of `scope` coordinate their requests from now on."""
    if not scope.overlaps:
        return
    store_fingerprints(transaction, run.id, compute_fingerprints(design))
    run.overlapping_run_ids = sorted(overlap.run.id for overlap in scope.overlaps)
    for other_id in run.overlapping_run_ids:
        other = lock_run(transaction, other_id)
        other.overlapping_run_ids = [*other.overlapping_run_ids, run.id]


def _choose_replicate(
    transaction: Transaction, study: CompiledStudy, overlaps: list[Overlap], *, fresh: bool
) -> int:
    """Keep an edited study in its replicate, and put a new one where it can reuse the most.

    A `fresh` run starts a replicate in which none of its prompts has been sampled.
    """
    runs = [
        run for run in list_study_runs(transaction, study) if run.request_key == study.request_key
    ]
    if fresh:
        runs += [overlap.run for overlap in overlaps]
        return 1 + max((run.replicate for run in runs), default=0)
    if own_run := find_latest_run(transaction, study) or next(iter(runs), None):
        return own_run.replicate
    return _find_largest(overlaps).run.replicate if overlaps else 1


def _find_largest(overlaps: list[Overlap]) -> Overlap:
    return max(overlaps, key=lambda overlap: overlap.shared_sample_count)
