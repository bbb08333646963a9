"""Shards, and the updates that move them between states."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import ColumnElement, Update, bindparam, case, exists
from sqlalchemy.orm import Mapped
from sqlmodel import and_, col, delete, func, insert, select, update
from sqlmodel.sql.expression import SelectOfScalar

from doxa_core.storage.database import Transaction, get_database_time
from doxa_core.storage.schema import (
    Batch,
    Lease,
    LeaseState,
    Run,
    Sample,
    Shard,
    ShardPriority,
    ShardState,
)

_DEFERRED = 1e18
"""The `not_before` time of shards that wait for a pilot to end."""

_OPEN_STATES = (ShardState.WAITING, ShardState.LEASED)


class ShardExtent(NamedTuple):
    cells: range
    indexes: range

    @classmethod
    def from_shard(cls, shard: Shard) -> ShardExtent:
        return cls(
            range(shard.cell_start, shard.cell_stop), range(shard.index_start, shard.index_stop)
        )

    @property
    def sample_count(self) -> int:
        return len(self.cells) * len(self.indexes)


class ShardAssignment(NamedTuple):
    shard_id: int
    cells: range
    indexes: range
    stored_indexes: Mapping[int, Collection[int]]
    """By cell, the indexes of the samples that must not be requested again."""


def list_leased_shards(transaction: Transaction, lease: Lease) -> list[Shard]:
    return list(transaction.exec(_build_leased_query(lease.run_id, lease.id)))


def list_batched_shards(transaction: Transaction, batch: Batch) -> list[Shard]:
    query = select(Shard).where(
        Shard.run_id == batch.run_id, Shard.batch_key == batch.idempotency_key
    )
    return list(transaction.exec(query))


def iter_claimable_shards(
    transaction: Transaction, run_id: int, limit: int | None, now: float
) -> Iterator[Shard]:
    """Return up to `limit` shards in priority order, other than those deferred past `now`."""
    return iter(transaction.exec(_build_claimable_query(run_id, limit), params={"now": now}))


def list_waiting_shards(
    transaction: Transaction, run_id: int, shard_ids: Collection[int] | None = None
) -> list[Shard]:
    """Return the run's waiting shards in priority order: all, or those among `shard_ids`."""
    query = select(Shard).where(Shard.run_id == run_id, Shard.state == ShardState.WAITING)
    if shard_ids is not None:
        query = query.where(col(Shard.id).in_(shard_ids))
    return list(transaction.exec(query.order_by(col(Shard.priority), col(Shard.id))))


def are_shards_claimable(transaction: Transaction, run_id: int, shard_ids: set[int]) -> bool:
    query = select(func.count()).where(col(Shard.id).in_(shard_ids), _is_claimable(run_id))
    return transaction.exec(query).one() == len(shard_ids)


def has_open_shards(transaction: Transaction, run_id: int) -> bool:
    """Return whether any shard is waiting or leased, ignoring those deferred for a pilot."""
    query = select(Shard.id).where(
        Shard.run_id == run_id, col(Shard.state).in_(_OPEN_STATES), Shard.not_before < _DEFERRED
    )
    return transaction.exec(query.limit(1)).first() is not None


def list_quarantine_reasons(transaction: Transaction, run_id: int) -> list[str]:
    """Return the distinct errors of the run's quarantined shards."""
    query = (
        select(Shard.errors)
        .where(Shard.run_id == run_id, Shard.state == ShardState.QUARANTINED)
        .order_by(col(Shard.id))
    )
    reasons = [*(errors or ()) for errors in transaction.exec(query)]
    return list(dict.fromkeys(reasons))


def list_pending_extents(transaction: Transaction, run_id: int) -> list[ShardExtent]:
    """Return the extents of the run's unfinished shards, other than a pilot's."""
    query = select(Shard.cell_start, Shard.cell_stop, Shard.index_start, Shard.index_stop)
    rows = transaction.exec(query.where(_is_pending(run_id)))
    return [ShardExtent(range(*row[:2]), range(*row[2:])) for row in rows]


def count_shards_by_state(
    transaction: Transaction, run_ids: Collection[int]
) -> dict[tuple[int, str], int]:
    query = select(Shard.run_id, Shard.state, func.count()).where(col(Shard.run_id).in_(run_ids))
    rows = transaction.exec(query.group_by(col(Shard.run_id), Shard.state))
    return {(run_id, state): count for run_id, state, count in rows}


def count_expired_shards(transaction: Transaction, run_ids: Collection[int]) -> Counter[int]:
    """Return, by run id, the number of shards whose lease has expired but is not yet reclaimed."""
    query = select(Shard.run_id).join(Lease, col(Lease.id) == Shard.lease_id)
    query = query.where(
        col(Shard.run_id).in_(run_ids),
        Shard.state == ShardState.LEASED,
        Lease.expires_at < get_database_time(transaction),
    )
    return Counter(transaction.exec(query))


def count_shard_samples(transaction: Transaction, shard: Shard) -> int:
    return transaction.exec(select(func.count()).where(_is_sample_in(shard))).one()


def read_assignment(
    transaction: Transaction, shard: Shard, *, may_have_samples: bool = False
) -> ShardAssignment:
    stored_indexes = defaultdict(set)
    # A top-up can overlap samples that were stored before `samples_per_cell` was lowered.
    if may_have_samples or shard.claim_count > 1 or shard.index_start > 0:
        query = select(Sample.cell, Sample.number).where(_is_sample_in(shard))
        for cell, index in transaction.exec(query):
            stored_indexes[cell].add(index)
    return ShardAssignment(shard.id, *ShardExtent.from_shard(shard), dict(stored_indexes))


def read_pending_stored_indexes(
    transaction: Transaction, run: Run, samples_per_cell: int
) -> dict[int, set[int]]:
    """Return, by cell, the stored indexes in the shards pending at `samples_per_cell`."""
    keys = select(Sample.cell, Sample.number).where(Sample.number < samples_per_cell)
    queries = [
        keys.join(Shard, _is_sample_in(Shard)).where(_is_pending(run.id), Shard.claim_count > 0)
    ]
    if run.excess_sample_count:
        queries.append(keys.where(Sample.run_id == run.id, Sample.number >= run.samples_per_cell))
    stored_indexes = defaultdict(set)
    for query in queries:
        for cell, index in transaction.exec(query):
            stored_indexes[cell].add(index)
    return dict(stored_indexes)


def insert_shards(
    transaction: Transaction,
    run_id: int,
    extents: Iterable[ShardExtent],
    *,
    claim_count: int,
    priority: ShardPriority = ShardPriority.NORMAL,
) -> None:
    """Insert waiting shards. With a positive `claim_count`, their stored samples are looked up."""
    rows = [
        {
            "run_id": run_id,
            "cell_start": cells.start,
            "cell_stop": cells.stop,
            "index_start": indexes.start,
            "index_stop": indexes.stop,
            "state": ShardState.WAITING,
            "claim_count": claim_count,
            "priority": priority,
        }
        for cells, indexes in extents
    ]
    transaction.exec(insert(Shard), params=rows)


def truncate_shards(transaction: Transaction, run_id: int, index_stop: int) -> None:
    """Remove the sample indexes from `index_stop` onwards. Call `drain_run` afterwards."""
    is_in_run = col(Shard.run_id) == run_id
    transaction.exec(delete(Shard).where(is_in_run, col(Shard.index_start) >= index_stop))
    is_too_long = col(Shard.index_stop) > index_stop
    transaction.exec(update(Shard).where(is_in_run, is_too_long).values(index_stop=index_stop))


def drain_run(transaction: Transaction, run_id: int) -> None:
    """Block new claims until the current leases and batches end. Call this after replanning.

    Leases and open batches still request the old ranges, so a shard that is added later could
    request the same samples again, or reuse the id of one that a worker holds.
    """
    is_held = (col(Lease.run_id) == run_id, col(Lease.state) == LeaseState.HELD)
    transaction.exec(update(Lease).where(*is_held).values(is_draining=True))
    is_open = (col(Batch.run_id) == run_id, col(Batch.is_open))
    transaction.exec(update(Batch).where(*is_open).values(is_draining=True))


def list_draining_run_ids(transaction: Transaction, run_ids: Collection[int]) -> list[int]:
    query = select(Run.id).where(col(Run.id).in_(run_ids), _is_draining(col(Run.id)))
    return list(transaction.exec(query))


def defer_open_shards(transaction: Transaction, run_id: int) -> None:
    """Defer the run's shards until `remove_pilot_shards` is called."""
    # Counting a claim makes the next owner look up the samples that the pilot has stored.
    transaction.exec(
        update(Shard)
        .where(col(Shard.run_id) == run_id, col(Shard.state).in_(_OPEN_STATES))
        .values(not_before=_DEFERRED, claim_count=Shard.claim_count + 1)
    )


def remove_pilot_shards(transaction: Transaction, run_id: int) -> None:
    """Delete the pilot's shards, and make the deferred ones claimable."""
    is_in_run = col(Shard.run_id) == run_id
    transaction.exec(delete(Shard).where(is_in_run, col(Shard.priority) == ShardPriority.PILOT))
    is_deferred = col(Shard.not_before) == _DEFERRED
    transaction.exec(update(Shard).where(is_in_run, is_deferred).values(not_before=0))


def finish_leased_shards(
    transaction: Transaction, lease: Lease, errors_by_shard: Mapping[int, Sequence[str]]
) -> None:
    """Mark each shard done, or quarantined if it has errors. Skip any that `lease` has lost.

    A partial shard is requeued instead of done.
    """
    if done_ids := [shard_id for shard_id, errors in errors_by_shard.items() if not errors]:
        transaction.exec(_build_finish(lease.run_id, lease.id), params={"shard_ids": done_ids})
    for shard_id, errors in errors_by_shard.items():
        if errors:
            release = _build_release(lease.run_id, lease.id)
            quarantine = release.values(state=ShardState.QUARANTINED, errors=errors)
            transaction.exec(quarantine.where(col(Shard.id) == shard_id))


def release_leased_shards(transaction: Transaction, lease: Lease) -> None:
    transaction.exec(_build_release(lease.run_id, lease.id).values(state=ShardState.WAITING))


def finish_waiting_shards(transaction: Transaction, shard_ids: Collection[int]) -> None:
    transaction.exec(_build_waiting_update(shard_ids).values(state=ShardState.DONE))


def assign_shards_to_batch(
    transaction: Transaction, shard_ids: Collection[int], batch: Batch
) -> None:
    transaction.exec(
        _build_waiting_update(shard_ids).values(
            state=ShardState.BATCHED,
            batch_key=batch.idempotency_key,
            claim_count=Shard.claim_count + 1,
        )
    )


def requeue_quarantined_shards(
    transaction: Transaction, run_id: int, priority: ShardPriority
) -> None:
    transaction.exec(
        update(Shard)
        .where(col(Shard.run_id) == run_id, col(Shard.state) == ShardState.QUARANTINED)
        .values(state=ShardState.WAITING, priority=priority, failure_count=0, errors=None)
    )


def reopen_incomplete_shards(transaction: Transaction, run_id: int, cells: range) -> bool:
    """Requeue the done shards that overlap `cells` and lack samples. Return whether any did."""
    statement = (
        update(Shard)
        .where(col(Shard.run_id) == run_id, col(Shard.state) == ShardState.DONE)
        .where(_is_incomplete())
        .where(col(Shard.cell_start) < cells.stop, col(Shard.cell_stop) > cells.start)
        .values(state=ShardState.WAITING, claim_count=Shard.claim_count + 1)
    )
    return transaction.exec(statement.execution_options(synchronize_session=False)).rowcount > 0


def finish_full_shards(transaction: Transaction, run_id: int) -> None:
    """Bring the shards up to date with samples that were stored without a claim."""
    state = case((_is_incomplete(), ShardState.WAITING), else_=ShardState.DONE)
    statement = update(Shard).where(col(Shard.run_id) == run_id).values(state=state, claim_count=1)
    transaction.exec(statement.execution_options(synchronize_session=False))


def _is_incomplete() -> ColumnElement[bool]:
    stored_count = (
        select(func.count()).where(_is_sample_in(Shard)).correlate(Shard).scalar_subquery()
    )
    planned_count = (Shard.cell_stop - Shard.cell_start) * (Shard.index_stop - Shard.index_start)
    return stored_count < planned_count


# Every checkpoint runs the cached statements, and building one takes longer than running it.
@lru_cache
def _build_leased_query(run_id: int, lease_id: str) -> SelectOfScalar[Shard]:
    return select(Shard).where(_is_leased_to(run_id, lease_id))


@lru_cache
def _build_claimable_query(run_id: int, limit: int | None) -> SelectOfScalar[Shard]:
    query = select(Shard).where(_is_claimable(run_id), col(Shard.not_before) <= bindparam("now"))
    return query.order_by(col(Shard.priority), col(Shard.id)).limit(limit)


@lru_cache
def _build_finish(run_id: int, lease_id: str) -> Update:
    is_listed = col(Shard.id).in_(bindparam("shard_ids", expanding=True))
    state = case((col(Shard.is_partial), ShardState.WAITING), else_=ShardState.DONE)
    return _build_release(run_id, lease_id).where(is_listed).values(state=state)


def _build_release(run_id: int, lease_id: str) -> Update:
    statement = update(Shard).where(_is_leased_to(run_id, lease_id)).values(lease_id=None)
    return statement.execution_options(synchronize_session=False)


def _build_waiting_update(shard_ids: Collection[int]) -> Update:
    return update(Shard).where(col(Shard.id).in_(shard_ids), col(Shard.state) == ShardState.WAITING)


def _is_leased_to(run_id: int, lease_id: str) -> ColumnElement[bool]:
    return and_(
        Shard.run_id == run_id, Shard.state == ShardState.LEASED, Shard.lease_id == lease_id
    )


def _is_claimable(run_id: int) -> ColumnElement[bool]:
    """Match waiting shards, unless a lease or a batch is draining: see `drain_run`."""
    return and_(Shard.run_id == run_id, Shard.state == ShardState.WAITING, ~_is_draining(run_id))


def _is_draining(run_id: int | Mapped[int]) -> ColumnElement[bool]:
    has_draining_lease = exists().where(
        col(Lease.state) == LeaseState.HELD, col(Lease.run_id) == run_id, col(Lease.is_draining)
    )
    has_draining_batch = exists().where(
        col(Batch.run_id) == run_id, col(Batch.is_open), col(Batch.is_draining)
    )
    return has_draining_lease | has_draining_batch


def _is_pending(run_id: int) -> ColumnElement[bool]:
    return and_(
        Shard.run_id == run_id,
        Shard.state != ShardState.DONE,
        Shard.priority != ShardPriority.PILOT,
    )


def _is_sample_in(shard: Shard | type[Shard]) -> ColumnElement[bool]:
    return and_(
        Sample.run_id == shard.run_id,
        col(Sample.cell).between(shard.cell_start, shard.cell_stop - 1),
        col(Sample.number).between(shard.index_start, shard.index_stop - 1),
    )
