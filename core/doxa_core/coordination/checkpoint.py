"""The checkpoint: the transaction through which a worker synchronizes with the database.

A worker commits one several times per second. It stores the worker's samples, finishes and leases
shards, renews the lease and reallocates its budget. It is idempotent, so a checkpoint whose outcome
is unknown can be retried.
"""

import os

from doxa_core.coordination.budget_allocation import grant_allowance
from doxa_core.coordination.fault_propagation import exclude_faulty_samples
from doxa_core.coordination.finalization import finalize_run_if_done
from doxa_core.coordination.messages import CheckpointRequest, CheckpointResponse, LeaseOwner
from doxa_core.coordination.output_cap import adapt_output_cap
from doxa_core.coordination.rate_allocation import compute_rate_limit_share
from doxa_core.coordination.shard_allocation import claim_shards
from doxa_core.domain.run_state import WORKER_STOP_EVENTS, RunStatus, apply_event
from doxa_core.storage.database import Database, Transaction, get_database_time
from doxa_core.storage.repositories.answering_models import read_model_decisions
from doxa_core.storage.repositories.calls import record_calls
from doxa_core.storage.repositories.leases import find_lease, insert_lease
from doxa_core.storage.repositories.runs import lock_run
from doxa_core.storage.repositories.shards import finish_leased_shards, release_leased_shards
from doxa_core.storage.schema import Lease, LeaseState, Run
from doxa_core.utils.process_identity import get_machine_id

_BUSY_TTL_SECONDS = 3


def commit_checkpoint(
    database: Database, owner: LeaseOwner, request: CheckpointRequest
) -> CheckpointResponse:
    with database.write() as transaction:
        run = lock_run(transaction, owner.run_id)
        now = get_database_time(transaction)
        lease = find_lease(transaction, owner.lease_id) or _create_lease(transaction, owner)
        if request.sequence_number > lease.sequence_number:
            _apply_request(transaction, run, lease, request, now)

        is_held = lease.state == LeaseState.HELD
        is_current = is_held and not lease.is_draining
        assignments = []
        if is_current and _is_sampling(run):
            assignments = claim_shards(
                transaction,
                run,
                lease,
                owner.cell_maps,
                known_shard_ids=request.held_shard_ids,
                requested_sample_count=request.requested_sample_count,
                now=now,
            )
        is_busy = bool(assignments or request.held_shard_ids)
        if run.overlapping_run_ids and not is_busy:
            # Reuse may have filled the last shards.
            finalize_run_if_done(transaction, run)
        should_continue = is_current and _is_sampling(run)
        if not request.has_crashed:
            _record_exposure(lease, request, is_busy=is_busy)
        if is_held:
            _renew_lease(lease, run, owner, now, is_busy=is_busy)
        models = read_model_decisions(transaction, run.id)
        return CheckpointResponse(
            run=run,
            is_lease_current=is_current,
            should_continue=should_continue,
            assignments=assignments,
            budget_grant=grant_allowance(transaction, run, lease, request.budget_request),
            rate_limit_share=compute_rate_limit_share(transaction, lease, now),
            accepted_models=models.accepted,
            rejected_models=models.rejected,
        )


def _is_sampling(run: Run) -> bool:
    return run.status == RunStatus.RUNNING and not run.is_batched


def _create_lease(transaction: Transaction, owner: LeaseOwner) -> Lease:
    lease = Lease(
        id=owner.lease_id,
        run_id=owner.run_id,
        state=LeaseState.HELD,
        machine=get_machine_id(),
        pid=os.getpid(),
        expires_at=0,
        account=owner.account,
        limiter_id=owner.limiter_id,
    )
    insert_lease(transaction, lease)
    return lease


def _apply_request(
    transaction: Transaction, run: Run, lease: Lease, request: CheckpointRequest, now: float
) -> None:
    record_calls(transaction, run, request.calls, now)
    finish_leased_shards(transaction, lease, request.finished_shards)
    exclude_faulty_samples(transaction, run, request.exclusions)
    adapt_output_cap(transaction, run, request.calls)
    lease.sequence_number = request.sequence_number
    if any(call.samples for call in request.calls):
        run.consecutive_loss_count = 0
    run.consecutive_loss_count += request.new_loss_count
    if (stop := request.stop_request) and run.is_active:
        apply_event(run, WORKER_STOP_EVENTS[stop.status], stop.cause, stop.remedy)
    if request.is_final:
        release_leased_shards(transaction, lease)
        lease.state = LeaseState.LOST if request.has_crashed else LeaseState.RETURNED
    if not request.held_shard_ids:
        finalize_run_if_done(transaction, run)


def _record_exposure(lease: Lease, request: CheckpointRequest, *, is_busy: bool) -> None:
    """Record what a crash would lose: the calls in flight, and about as many as just ended."""
    lease.max_input_tokens = request.exposure.input or 0
    lease.max_output_tokens = request.exposure.output or 0
    if not is_busy:
        lease.in_flight_call_count = lease.in_flight_choice_count = 0
    # A checkpoint between two bursts of calls has no calls to count, so the last estimate is kept.
    elif call_count := request.in_flight_call_count + len(request.calls):
        lease.in_flight_call_count = call_count
        ended_choice_count = sum(call.choice_count for call in request.calls)
        lease.in_flight_choice_count = request.in_flight_choice_count + ended_choice_count


def _renew_lease(lease: Lease, run: Run, owner: LeaseOwner, now: float, *, is_busy: bool) -> None:
    lease.expires_at = now + owner.lease_seconds
    lease.busy_until = now + _BUSY_TTL_SECONDS if is_busy else 0
    lease.requests_per_minute = run.settings.requests_per_minute
    lease.tokens_per_minute = run.settings.tokens_per_minute
