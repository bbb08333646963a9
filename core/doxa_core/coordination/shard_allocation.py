"""Chooses the shards that a lease receives."""

from collections.abc import Collection, Iterable

from doxa_core.coordination.sample_reuse import (
    CellMapCache,
    fill_shards,
    group_shards,
)
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.shards import (
    ShardAssignment,
    ShardExtent,
    iter_claimable_shards,
    list_leased_shards,
    read_assignment,
)
from doxa_core.storage.schema import Lease, Run, Shard, ShardPriority, ShardState

_MAX_SHARDS_PER_CLAIM = 64


def claim_shards(
    transaction: Transaction,
    run: Run,
    lease: Lease,
    cell_maps: CellMapCache,
    *,
    known_shard_ids: Collection[int],
    requested_sample_count: int,
    now: float,
) -> list[ShardAssignment]:
    """Lease waiting shards until they cover `requested_sample_count`.

    If `lease` owns shards missing from `known_shard_ids`, the response that assigned them was lost,
    so return those instead. An isolated shard is never leased together with another.
    """
    leased_shards = list_leased_shards(transaction, lease)
    if unacknowledged := [shard for shard in leased_shards if shard.id not in known_shard_ids]:
        return read_assignments(transaction, run, unacknowledged, cell_maps)
    if requested_sample_count <= 0 or any(map(_is_isolated, leased_shards)):
        return []
    claimable = iter_claimable_shards(transaction, run.id, _MAX_SHARDS_PER_CLAIM, now)
    if not run.overlapping_run_ids:
        sizes = ((shard, ShardExtent.from_shard(shard).sample_count) for shard in claimable)
        claimed = _lease_shards(lease, sizes, requested_sample_count, is_idle=not leased_shards)
        return [read_assignment(transaction, shard) for shard in claimed]
    filled_shards = fill_shards(transaction, run, next(group_shards(claimable), []), cell_maps)
    sizes = ((shard, count) for shard, _, count in filled_shards if count)
    _lease_shards(lease, sizes, requested_sample_count, is_idle=not leased_shards)
    return [assignment for shard, assignment, _ in filled_shards if shard.lease_id == lease.id]


def read_assignments(
    transaction: Transaction, run: Run, shards: Iterable[Shard], cell_maps: CellMapCache
) -> list[ShardAssignment]:
    """Return what is left to request in `shards`, after reusing other runs' samples."""
    if not run.overlapping_run_ids:
        return [read_assignment(transaction, shard, may_have_samples=True) for shard in shards]
    return [
        filled.assignment
        for group in group_shards(shards)
        for filled in fill_shards(transaction, run, group, cell_maps)
    ]


def _lease_shards(
    lease: Lease, sizes: Iterable[tuple[Shard, int]], requested_sample_count: int, *, is_idle: bool
) -> list[Shard]:
    """Lease the first shards of `sizes`, which pairs each with its samples to request."""
    claimed_shards: list[Shard] = []
    for shard, sample_count in sizes:
        if _is_isolated(shard) and (claimed_shards or not is_idle):
            break
        shard.state, shard.lease_id = ShardState.LEASED, lease.id
        shard.claim_count += 1
        claimed_shards.append(shard)
        requested_sample_count -= sample_count
        if _is_isolated(shard) or requested_sample_count <= 0:
            break
    return claimed_shards


def _is_isolated(shard: Shard) -> bool:
    return shard.priority == ShardPriority.ISOLATED
