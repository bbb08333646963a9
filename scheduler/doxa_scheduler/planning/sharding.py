"""Partitions cells × sample indexes into shards, and replans a run's shards."""

from collections.abc import Iterator
from itertools import pairwise

from doxa_core.domain.design import Indexes
from doxa_core.limits import MAX_CHOICES
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.samples import count_samples_from_index
from doxa_core.storage.repositories.shards import (
    ShardExtent,
    defer_open_shards,
    drain_run,
    insert_shards,
    list_waiting_shards,
    remove_pilot_shards,
    truncate_shards,
)
from doxa_core.storage.schema import Run, ShardPriority

_TARGET_SHARD_COUNT = 256
_MIN_SHARD_SAMPLES, _MAX_SHARD_SAMPLES = 32, 2048


def partition_into_shards(cell_count: int, indexes: range) -> Iterator[ShardExtent]:
    """Yield extents that keep a cell's samples together, up to what one call can request."""
    shard_size = cell_count * len(indexes) // _TARGET_SHARD_COUNT
    shard_size = min(max(shard_size, _MIN_SHARD_SAMPLES), _MAX_SHARD_SAMPLES)
    block_count = -(-len(indexes) // MAX_CHOICES)
    boundaries = [
        indexes.start + len(indexes) * block // block_count for block in range(block_count + 1)
    ]
    for index_start, index_stop in pairwise(boundaries):
        cells_per_shard = max(1, shard_size // (index_stop - index_start))
        for cell_start in range(0, cell_count, cells_per_shard):
            cell_stop = min(cell_start + cells_per_shard, cell_count)
            yield ShardExtent(range(cell_start, cell_stop), range(index_start, index_stop))


def resize_run(transaction: Transaction, run: Run, samples_per_cell: int) -> None:
    """Add or truncate shards to match `samples_per_cell`. Stored samples are kept."""
    if samples_per_cell == run.samples_per_cell:
        return
    if samples_per_cell > run.samples_per_cell:
        extents = partition_into_shards(
            run.cell_count, range(run.samples_per_cell, samples_per_cell)
        )
        insert_shards(transaction, run.id, extents, claim_count=min(1, run.excess_sample_count))
    else:
        truncate_shards(transaction, run.id, samples_per_cell)
        drain_run(transaction, run.id)
    if samples_per_cell < run.samples_per_cell or run.excess_sample_count:
        run.excess_sample_count = count_samples_from_index(transaction, run.id, samples_per_cell)
    run.samples_per_cell = samples_per_cell


def postpone_reusable_shards(transaction: Transaction, run: Run, available_counts: Indexes) -> None:
    """Put last the shards that other runs can fill, given their `available_counts` by cell."""
    for shard in list_waiting_shards(transaction, run.id):
        is_available = available_counts[shard.cell_start : shard.cell_stop] >= shard.index_stop
        if shard.priority == ShardPriority.NORMAL and is_available.all():
            shard.priority = ShardPriority.REUSABLE


def begin_pilot(transaction: Transaction, run: Run, sample_count: int) -> None:
    """Defer all but `sample_count` samples, which are spread over as many cells as possible."""
    run.is_piloting = True
    drain_run(transaction, run.id)
    defer_open_shards(transaction, run.id)
    sample_count = min(sample_count, run.cell_count * run.samples_per_cell)
    samples_per_cell, remainder = divmod(sample_count, run.cell_count)
    for cell_count, indexes in (
        (run.cell_count, range(samples_per_cell)),
        (remainder, range(samples_per_cell, samples_per_cell + 1)),
    ):
        if cell_count and indexes:
            extents = partition_into_shards(cell_count, indexes)
            insert_shards(transaction, run.id, extents, claim_count=1, priority=ShardPriority.PILOT)


def end_pilot(transaction: Transaction, run: Run) -> None:
    if run.is_piloting:
        run.is_piloting = False
        drain_run(transaction, run.id)
        remove_pilot_shards(transaction, run.id)
