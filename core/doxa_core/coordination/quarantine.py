"""Quarantines shards that fail repeatedly, so that the rest of their run can finish.

A shard is quarantined after too many lost leases or failed batches without progress, or when its
worker finishes it with errors. It stays quarantined until the run is resumed.
"""

from collections.abc import Sequence

from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.designs import load_design
from doxa_core.storage.repositories.shards import count_shard_samples, requeue_quarantined_shards
from doxa_core.storage.schema import Shard, ShardPriority, ShardState
from doxa_core.utils.text import format_count

_ISOLATION_LEASE_LOSSES = 2
_MAX_LEASE_LOSSES = 5
_MAX_BATCH_FAILURES = 3
_MAX_LISTED_ERRORS = 3


def record_lease_loss(transaction: Transaction, shard: Shard) -> None:
    """Requeue a shard whose lease was lost. Repeated losses isolate it, and then quarantine it."""
    sample_count = count_shard_samples(transaction, shard)
    has_progressed = sample_count > shard.last_loss_sample_count
    shard.failure_count = 1 if has_progressed else shard.failure_count + 1
    shard.last_loss_sample_count = sample_count
    shard.state, shard.lease_id = ShardState.WAITING, None
    if shard.failure_count >= _MAX_LEASE_LOSSES:
        error = (
            f"{_describe_shard(transaction, shard)}: its lease expired {shard.failure_count} times "
            f"with no progress (limit {_MAX_LEASE_LOSSES})"
        )
        _quarantine_shard(shard, [error])
    elif shard.failure_count >= _ISOLATION_LEASE_LOSSES:
        shard.priority = ShardPriority.ISOLATED


def record_batch_failure(shard: Shard, errors: Sequence[str]) -> None:
    """Count a batch that returned `errors` and no sample for `shard`. Repeats quarantine it."""
    shard.failure_count += 1
    if shard.failure_count >= _MAX_BATCH_FAILURES:
        _quarantine_shard(shard, errors)


def retry_quarantined_shards(transaction: Transaction, run_id: int) -> None:
    """Requeue the run's quarantined shards behind its normal ones, with no failures counted."""
    requeue_quarantined_shards(transaction, run_id, ShardPriority.RETRY)


def format_quarantine_reason(errors: Sequence[str]) -> str:
    """Return the reason stored with a run that has only quarantined shards left."""
    parts = list(errors[:_MAX_LISTED_ERRORS])
    if omitted_count := len(errors) - len(parts):
        parts.append(f"{omitted_count:,} more")
    return f"Quarantined: {'; '.join(parts)}"


def _quarantine_shard(shard: Shard, errors: Sequence[str]) -> None:
    shard.state, shard.errors = ShardState.QUARANTINED, [*dict.fromkeys(errors)]


def _describe_shard(transaction: Transaction, shard: Shard) -> str:
    design = load_design(transaction, shard.run_id)
    (first_cell,) = design.resolve_cells([shard.cell_start])
    cells = format_count(shard.cell_stop - shard.cell_start, "cell")
    return f"shard {shard.id} ({cells} from {design.describe_cell(first_cell)})"
