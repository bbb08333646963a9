"""Reclaims the leases of crashed and hung workers."""

import logging

from doxa_core.coordination.finalization import finalize_run_if_done
from doxa_core.coordination.quarantine import record_lease_loss
from doxa_core.storage.database import Database, get_database_time
from doxa_core.storage.repositories.leases import (
    get_lease,
    list_held_leases,
    terminate_stalled_writers,
)
from doxa_core.storage.repositories.runs import lock_run, set_lock_timeout
from doxa_core.storage.repositories.shards import list_leased_shards
from doxa_core.storage.schema import Lease, LeaseState
from doxa_core.utils.process_identity import is_known_dead
from doxa_core.utils.text import format_count

_LOCK_TIMEOUT_SECONDS = 2

log = logging.getLogger(__name__)


def reclaim_lost_leases(database: Database, lease_seconds: float) -> None:
    """Requeue the shards of every lease that has expired or whose process has exited."""
    with database.read() as transaction:
        # A worker that hangs inside a transaction would keep its run's row locked indefinitely.
        terminate_stalled_writers(transaction, idle_seconds=lease_seconds / 2)
        now = get_database_time(transaction)
        leases = list_held_leases(transaction)
    for lease in leases:
        if _is_lost(lease, now):
            _reclaim_lease(database, lease.run_id, lease.id)


def _is_lost(lease: Lease, now: float) -> bool:
    return lease.expires_at < now or is_known_dead(lease.machine, lease.pid)


def _reclaim_lease(database: Database, run_id: int, lease_id: str) -> None:
    with database.write() as transaction:
        # If a stalled writer holds the lock, time out so that the next pass can terminate it.
        set_lock_timeout(transaction, _LOCK_TIMEOUT_SECONDS)
        run = lock_run(transaction, run_id)
        lease = get_lease(transaction, lease_id)
        if lease.state != LeaseState.HELD or not _is_lost(lease, get_database_time(transaction)):
            return
        lease.state = LeaseState.LOST
        shards = list_leased_shards(transaction, lease)
        for shard in shards:
            record_lease_loss(transaction, shard)
        finalize_run_if_done(transaction, run)
    if shards:
        log.warning(
            "Run %s: reclaimed %s from process %d.",
            *(run.public_id, format_count(len(shards), "shard"), lease.pid),
            extra={"run": run.public_id, "shards": [shard.id for shard in shards]},
        )
