"""The lifecycle of a batch: pending, confirmed by the provider, and closed.

A batch is committed before it is submitted, so the provider never has one that the database lacks.
While it is open, it owns its shards and its maximum cost is reserved from the budget.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from doxa_core.coordination.budget_allocation import BudgetBalance, read_balance
from doxa_core.coordination.fault_propagation import exclude_faulty_samples
from doxa_core.coordination.finalization import finalize_run_if_done
from doxa_core.coordination.messages import LeaseOwner
from doxa_core.coordination.output_cap import adapt_output_cap
from doxa_core.coordination.quarantine import record_batch_failure
from doxa_core.coordination.sample_reuse import fill_waiting_shards, group_shards
from doxa_core.coordination.shard_allocation import read_assignments
from doxa_core.domain.billing.usage import CallStatus
from doxa_core.domain.run_state import WORKER_STOP_EVENTS, RunStatus, apply_event
from doxa_core.domain.stop_request import StopRequest
from doxa_core.storage.database import Database, Transaction, get_database_time
from doxa_core.storage.repositories import batches, shards
from doxa_core.storage.repositories.batches import BatchLine
from doxa_core.storage.repositories.calls import CallRecord, record_calls
from doxa_core.storage.repositories.exclusions import Exclusion
from doxa_core.storage.repositories.leases import get_lease, list_held_lease_ids
from doxa_core.storage.repositories.runs import get_run, lock_run
from doxa_core.storage.schema import Batch, LeaseState, Run, Shard, ShardState

# Requests are submitted after at most this many groups of reused samples, about 2 s of copying.
_MAX_FILLED_GROUPS = 20


class BatchRunState(NamedTuple):
    run: Run
    is_leader: bool
    """Whether the caller is the one lease owner that submits and polls the run's batches."""
    open_batches: Sequence[Batch]
    learned_choice_limit: int | None
    balance: BudgetBalance | None


class BatchSubmission(NamedTuple):
    idempotency_key: str
    lines: Sequence[BatchLine]
    choice_limit: int
    """The assumed maximum number of choices that a line can request."""
    max_cost_usd: float


class BatchOutcome(NamedTuple):
    calls: Sequence[CallRecord]
    shard_errors: Mapping[int, Sequence[str]]
    """By shard id, the errors that were specific to its lines."""
    choice_limit: int
    """The maximum number of choices per line in the next batch."""
    stop_request: StopRequest | None
    exclusions: Sequence[Exclusion] = ()


def read_batch_run_state(database: Database, owner: LeaseOwner) -> BatchRunState:
    with database.read() as transaction:
        run = get_run(transaction, owner.run_id)
        run_batches = batches.list_batches(transaction, run.id)
        return BatchRunState(
            run,
            is_leader=owner.lease_id == min(list_held_lease_ids(transaction, run.id), default=None),
            open_batches=[batch for batch in run_batches if batch.is_open],
            learned_choice_limit=min((batch.choice_limit for batch in run_batches), default=None),
            balance=read_balance(transaction, run, owner.lease_id),
        )


def read_batch_lines(database: Database, idempotency_key: str) -> list[BatchLine]:
    with database.read() as transaction:
        return batches.list_batch_lines(transaction, idempotency_key)


def list_provider_batch_ids(database: Database) -> set[str]:
    """Return the provider's id of every confirmed batch, of any run."""
    with database.read() as transaction:
        return batches.read_provider_batch_ids(transaction)


def iter_pending_assignments(
    database: Database, owner: LeaseOwner, run: Run
) -> Iterator[shards.ShardAssignment]:
    """Yield the claimable shards in priority order, without claiming them.

    A shard is omitted while other runs are requesting all that it lacks.
    """
    with database.read() as transaction:
        due_at = get_database_time(transaction)
        claimable = [*shards.iter_claimable_shards(transaction, run.id, None, due_at)]
    if not run.overlapping_run_ids:
        for shard in claimable:
            with database.read() as transaction:
                assignment = shards.read_assignment(transaction, shard, may_have_samples=True)
            yield assignment
        return
    for group in islice(group_shards(claimable), _MAX_FILLED_GROUPS):
        for filled in fill_waiting_shards(database, run.id, group, owner.cell_maps):
            if filled.missing_count or not filled.shard.is_partial:
                yield filled.assignment


def mark_shards_done(database: Database, run_id: int, shard_ids: Collection[int]) -> None:
    if shard_ids:
        with database.write() as transaction:
            run = lock_run(transaction, run_id)
            shards.finish_waiting_shards(transaction, shard_ids)
            finalize_run_if_done(transaction, run)


def create_pending_batch(
    database: Database, owner: LeaseOwner, run_snapshot: Run, submission: BatchSubmission
) -> Batch | None:
    """Record a batch that is about to be submitted.

    Return None if the run, its shards or its budget have changed since `submission` was built from
    `run_snapshot`.
    """
    with database.write() as transaction:
        run = lock_run(transaction, owner.run_id)
        shard_ids = {line.shard_id for line in submission.lines}
        balance = read_balance(transaction, run, owner.lease_id)
        if (
            run.status != RunStatus.RUNNING
            or run.requested_sample_count != run_snapshot.requested_sample_count
            or run.open_batch_count != run_snapshot.open_batch_count
            or get_lease(transaction, owner.lease_id).state != LeaseState.HELD
            or not shards.are_shards_claimable(transaction, run.id, shard_ids)
            or (balance and balance.available_usd < submission.max_cost_usd)
            or _has_redundant_lines(transaction, run, owner, submission.lines)
        ):
            return None
        batch = Batch(
            idempotency_key=submission.idempotency_key,
            run_id=run.id,
            lease_id=owner.lease_id,
            created_at=get_database_time(transaction),
            line_count=len(submission.lines),
            choice_limit=submission.choice_limit,
            max_cost_usd=submission.max_cost_usd,
        )
        batches.insert_batch(transaction, batch, submission.lines)
        shards.assign_shards_to_batch(transaction, shard_ids, batch)
        run.open_batch_count += 1
        return batch


def _has_redundant_lines(
    transaction: Transaction, run: Run, owner: LeaseOwner, lines: Sequence[BatchLine]
) -> bool:
    """Return whether another run has claimed or stored a sample since `lines` were built."""
    if not run.overlapping_run_ids:
        return False
    waiting = shards.list_waiting_shards(transaction, run.id, {line.shard_id for line in lines})
    skipped_indexes = {
        assignment.shard_id: assignment.stored_indexes
        for assignment in read_assignments(transaction, run, waiting, owner.cell_maps)
    }
    return any(
        not set(line.indexes).isdisjoint(skipped_indexes[line.shard_id][line.cell])
        for line in lines
    )


def confirm_batch(database: Database, idempotency_key: str, provider_batch_id: str) -> None:
    with database.write() as transaction:
        batches.mark_batch_accepted(transaction, idempotency_key, provider_batch_id)


def set_batch_missing(database: Database, idempotency_key: str, is_missing: bool) -> None:
    with database.write() as transaction:
        batches.mark_batch_missing(transaction, idempotency_key, is_missing)


def abandon_batch(database: Database, batch: Batch, lease_id: str) -> bool:
    """Close a batch that the provider never accepted, and return whether it was closed.

    It stays open if a lease other than `lease_id` may still be submitting it.
    """
    with database.write() as transaction:
        run = lock_run(transaction, batch.run_id)
        batch = batches.get_batch(transaction, batch.idempotency_key)
        submitter = get_lease(transaction, batch.lease_id)
        has_other_owner = submitter.state == LeaseState.HELD and submitter.id != lease_id
        if has_other_owner or batch.provider_batch_id or not batch.is_open:
            return False
        _release_batch(transaction, run, batch)
        return True


def close_batch(database: Database, batch: Batch, outcome: BatchOutcome) -> None:
    """Store a batch's results at most once, and requeue its shards for any missing samples."""
    with database.write() as transaction:
        run = lock_run(transaction, batch.run_id)
        batch = batches.get_batch(transaction, batch.idempotency_key)
        if not batch.is_open:
            return
        record_calls(transaction, run, outcome.calls, get_database_time(transaction))
        exclude_faulty_samples(transaction, run, outcome.exclusions)
        adapt_output_cap(transaction, run, outcome.calls)
        is_limit_lowered = outcome.choice_limit < batch.choice_limit
        batch.choice_limit = outcome.choice_limit
        sampled_cells = {call.cell for call in outcome.calls if call.samples}
        for shard in _release_batch(transaction, run, batch):
            has_progressed = not sampled_cells.isdisjoint(range(shard.cell_start, shard.cell_stop))
            errors = outcome.shard_errors.get(shard.id)
            if errors and not (has_progressed or is_limit_lowered):
                record_batch_failure(shard, errors)
        if (stop := outcome.stop_request) and run.status == RunStatus.RUNNING:
            apply_event(run, WORKER_STOP_EVENTS[stop.status], stop.cause, stop.remedy)
        finalize_run_if_done(transaction, run)


def abandon_missing_batches(transaction: Transaction, run: Run) -> None:
    """Close a locked run's batches that the provider has lost, as possibly billed."""
    for batch in batches.list_missing_batches(transaction, run.id):
        lost_calls = [
            CallRecord(
                line.cell,
                CallStatus.UNKNOWN,
                "{}",
                0,
                error="The batch was abandoned.",
                is_batch=True,
                choice_count=len(line.indexes),
                prompt_bytes=line.prompt_bytes,
            )
            for line in batches.list_batch_lines(transaction, batch.idempotency_key)
        ]
        record_calls(transaction, run, lost_calls, get_database_time(transaction))
        _release_batch(transaction, run, batch)


def _release_batch(transaction: Transaction, run: Run, batch: Batch) -> list[Shard]:
    """Close `batch`, and requeue and return its shards."""
    batched_shards = shards.list_batched_shards(transaction, batch)
    for shard in batched_shards:
        shard.state, shard.batch_key = ShardState.WAITING, None
    batches.mark_batch_closed(transaction, batch)
    run.open_batch_count -= 1
    return batched_shards
