"""Excludes the samples of a provider fault from their run, and from every run that reused them.

A fault is confirmed some calls after it began, and a concurrent run may have copied those calls.
"""

from collections.abc import Sequence

from doxa_core.coordination.sample_reuse import CellMapCache
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.exclusions import (
    Exclusion,
    exclude_listed_samples,
    read_exclusion_origins,
    read_sample_origins,
)
from doxa_core.storage.repositories.overlaps import list_overlapping_runs
from doxa_core.storage.repositories.runs import lock_run
from doxa_core.storage.schema import Run


def exclude_faulty_samples(
    transaction: Transaction, run: Run, exclusions: Sequence[Exclusion]
) -> None:
    """Apply `exclusions` to the locked `run`, and to the copies of those samples."""
    exclude_listed_samples(transaction, run, exclusions)
    if not (exclusions and run.overlapping_run_ids):
        return
    cell_maps = CellMapCache()
    origins = [read_exclusion_origins(transaction, run.id, exclusion) for exclusion in exclusions]
    for other in list_overlapping_runs(transaction, run):
        # The lock waits for a copy in progress. PostgreSQL ends a deadlock, which is then retried.
        if run.public_id not in lock_run(transaction, other.id).reused_from:
            continue
        cell_map, copies = cell_maps.get_map(transaction, run, other), []
        for (fault, cell, _), excluded_origins in zip(exclusions, origins, strict=True):
            other_cell = int(cell_map[cell])
            shared = excluded_origins & read_sample_origins(transaction, other.id, other_cell)
            copies.append(Exclusion(fault, other_cell, [index for index, _ in shared]))
        exclude_listed_samples(transaction, other, copies)
