"""Executes a batch run in this process: collects ended batches, and submits missing samples."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from itertools import count, islice
from time import monotonic
from typing import Concatenate

from doxa_core.coordination.batch_lifecycle import (
    BatchRunState,
    BatchSubmission,
    abandon_batch,
    close_batch,
    confirm_batch,
    create_pending_batch,
    iter_pending_assignments,
    list_provider_batch_ids,
    mark_shards_done,
    read_batch_lines,
    read_batch_run_state,
    set_batch_missing,
)
from doxa_core.coordination.messages import CheckpointRequest, LeaseOwner
from doxa_core.domain.billing.usage import CallStatus
from doxa_core.domain.design import Design
from doxa_core.domain.run_state import RunStatus
from doxa_core.domain.stop_remedy import AbandonBatches
from doxa_core.domain.stop_request import StopRequest
from doxa_core.errors import DatabaseUnavailableError
from doxa_core.settings import Settings
from doxa_core.storage.database import Database
from doxa_core.storage.schema import Batch, Run
from doxa_core.utils.text import format_count
from doxa_worker.batch.clients import BATCH_CLIENTS
from doxa_worker.batch.clients.base import BatchApiError, ProviderBatch
from doxa_worker.batch.reconciliation import find_provider_batch
from doxa_worker.batch.request_builder import BatchRequest, BatchRequestBuilder
from doxa_worker.batch.result_parser import BatchResultParser
from doxa_worker.execution.checkpoint_writer import CommitCheckpoint
from doxa_worker.execution.request_builder import RequestBuilder
from doxa_worker.execution.stop_conditions import StopConditions, build_pause
from doxa_worker.fault_detection.inspector import ResponseInspector
from doxa_worker.flow_control.budget import BatchBudget
from doxa_worker.flow_control.choice_limit import resolve_choice_limit
from doxa_worker.providers.client import ProviderClient
from doxa_worker.providers.errors import CallFailure, ErrorAction

# Both multiply `backoff_seconds`.
_MAX_POLL_INTERVAL_FACTOR = 120
_LISTING_TIMEOUT_FACTOR = 240

logger = logging.getLogger(__name__)


class BatchExecutor:
    """Of the processes that hold a lease on the run, only the leader polls and submits.

    A batch is stored before it is submitted, so every step is safe to repeat or interrupt.
    """

    def __init__(
        self,
        run: Run,
        design: Design,
        client: ProviderClient,
        inspector: ResponseInspector,
        database: Database,
        owner: LeaseOwner,
        commit: CommitCheckpoint,
        settings: Settings,
    ) -> None:
        self._run, self._database, self._owner, self._commit = run, database, owner, commit
        self._backoff_seconds = settings.backoff_seconds
        provider = design.manifest.provider
        self._batch_client = BATCH_CLIENTS[provider.adapter](client, run.settings.timeout)
        self._inspector = inspector
        self._stop_conditions = StopConditions(run, design.manifest, settings)
        request_builder = RequestBuilder(design)
        self._batch_builder = BatchRequestBuilder(design, request_builder, self._batch_client)
        self._result_parser = BatchResultParser(
            design, request_builder, client, self._stop_conditions, inspector
        )
        self._provider_choice_limit = provider.max_choice_count
        self._max_line_count = self._batch_client.max_line_count
        self._is_provider_queue_full = False
        self._unlisted_since: dict[str, float] = {}
        self._cancelled_ids: set[str] = set()
        self._stop_request: StopRequest | None = None
        self._lease_expires_at = 0.0
        self._stopped = asyncio.Event()
        self._sequence_numbers = count(1)

    def stop(self) -> None:
        self._stopped.set()

    async def run(self) -> None:
        """Process batches, and renew the lease, until the run ends or `stop` is called."""
        interval_seconds = min(1, self._owner.lease_seconds / 5)
        await self._write_checkpoint()
        task = asyncio.create_task(self._process_until_stopped())
        try:
            while not (await asyncio.wait([task], timeout=interval_seconds))[0]:
                with suppress(DatabaseUnavailableError):
                    await self._write_checkpoint()
            await self._write_checkpoint(is_final=True)
            task.result()
        finally:
            task.cancel()

    async def _write_checkpoint(self, *, is_final: bool = False) -> None:
        sent_at, conditions = monotonic(), self._stop_conditions
        response = await self._commit(
            CheckpointRequest(
                next(self._sequence_numbers), stop_request=self._stop_request, is_final=is_final
            )
        )
        self._run = run = response.run
        self._lease_expires_at = sent_at + self._owner.lease_seconds
        self._inspector.apply_checkpoint(response)
        self._request_stop(conditions.update_run_state(run, response.accepted_models))
        is_current = response.is_lease_current and not conditions.is_output_cap_stale(run)
        if not (is_current and run.is_active and run.is_batched):
            self.stop()

    async def _process_until_stopped(self) -> None:
        max_interval_seconds = self._backoff_seconds * _MAX_POLL_INTERVAL_FACTOR
        changed_at = succeeded_at = monotonic()
        while not self._stopped.is_set():
            idle_seconds = monotonic() - changed_at
            delay_seconds = self._backoff_seconds + min(idle_seconds / 10, max_interval_seconds)
            try:
                if await self._process_batches():
                    changed_at, delay_seconds = monotonic(), 0
                succeeded_at = monotonic()
            except BatchApiError as error:
                logger.warning("Run %s: %s", self._run.public_id, error)
                self._handle_failure(error.failure, monotonic() - succeeded_at)
                delay_seconds = max(delay_seconds, error.failure.retry_after_seconds or 0)
            except DatabaseUnavailableError as error:
                logger.warning("%s", error)
            if self._stop_request:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), delay_seconds)

    async def _process_batches(self) -> bool:
        """Advance each open batch, or else submit a new one. Return whether anything changed."""
        state = await self._call_repository(read_batch_run_state, self._owner)
        self._run = run = state.run
        # With a stale output cap, the next checkpoint ends this execution.
        if not (state.is_leader and run.is_active) or self._stop_conditions.is_output_cap_stale(
            run
        ):
            return False
        has_changed = False
        for batch in state.open_batches:
            advance = self._poll_batch if batch.provider_batch_id else self._reconcile_batch
            has_changed |= await advance(batch)
        # A run's first batch is small and runs alone, so that a faulty study costs little.
        should_wait = state.open_batches and (
            self._is_provider_queue_full or not run.stored_sample_count
        )
        if has_changed or should_wait or self._stop_request or run.status != RunStatus.RUNNING:
            return has_changed
        return run.settings.batch and await self._submit_next_batch(state)

    async def _poll_batch(self, batch: Batch) -> bool:
        """Return whether `batch` has ended and was collected."""
        batch_id = str(batch.provider_batch_id)
        try:
            provider_batch = await self._batch_client.fetch_batch(batch_id)
            if batch.is_missing:
                await self._call_repository(set_batch_missing, batch.idempotency_key, False)
            if provider_batch.has_ended:
                await self._collect_results(batch, provider_batch)
                return True
        except BatchApiError as error:
            if error.failure.http_status not in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                raise
            await self._call_repository(set_batch_missing, batch.idempotency_key, True)
            cause = (
                f"The provider has no results for batch {batch_id}. Check that the API key belongs "
                "to the account that submitted it."
            )
            self._request_stop(build_pause(cause, AbandonBatches()))
            return False
        if self._run.status == RunStatus.CANCELLED and provider_batch.id not in self._cancelled_ids:
            await self._batch_client.cancel_batch(provider_batch.id)
            self._cancelled_ids.add(provider_batch.id)
        return False

    async def _collect_results(self, batch: Batch, provider_batch: ProviderBatch) -> None:
        results = await self._batch_client.download_results(provider_batch)
        lines = await self._call_repository(read_batch_lines, batch.idempotency_key)
        outcome = await asyncio.to_thread(
            self._result_parser.parse_results,
            batch,
            lines,
            results,
            should_learn_limit=self._run.settings.choices_per_request == "auto",
        )
        await self._call_repository(close_batch, batch, outcome)
        logger.info("Run %s: collected batch %s.", self._run.public_id, provider_batch.id)
        self._is_provider_queue_full = provider_batch.error is not None
        if failure := provider_batch.error:
            self._handle_failure(failure, outage_seconds=0)
            # If no other batch of the run filled the account's queue, this one was too large.
            if self._run.open_batch_count == 1:
                self._max_line_count = max(1, batch.line_count // 2)
                if batch.line_count == 1:
                    self._request_stop(build_pause(failure.message))

    async def _reconcile_batch(self, batch: Batch) -> bool:
        """Confirm or abandon a submission that got no response, and return whether either was done.

        Submitting it again without checking could bill it twice.
        """
        known_ids = await self._call_repository(list_provider_batch_ids)
        match, candidate_ids = await find_provider_batch(self._batch_client, batch, known_ids)
        if match:
            await self._call_repository(confirm_batch, batch.idempotency_key, match.id)
            return True
        if len(candidate_ids) > 1:
            self._stop_request = build_pause(
                "A batch was submitted but not confirmed, and may be any of "
                f"{', '.join(candidate_ids)}. To avoid paying for it twice, resume the run once "
                "they have ended and can be identified."
            )
        unlisted_since = self._unlisted_since.setdefault(batch.idempotency_key, monotonic())
        # A provider may list a batch some time after accepting it.
        timeout_seconds = self._backoff_seconds * _LISTING_TIMEOUT_FACTOR
        if candidate_ids or monotonic() - unlisted_since < timeout_seconds:
            return False
        return await self._call_repository(abandon_batch, batch, self._owner.lease_id)

    async def _submit_next_batch(self, state: BatchRunState) -> bool:
        """Return whether a batch was submitted or a shard was found to be complete."""
        learned_limit = state.learned_choice_limit or self._provider_choice_limit
        choice_limit = resolve_choice_limit(
            state.run.settings,
            learned_limit,
            self._provider_choice_limit,
            has_copied_choices=self._inspector.copy_detector.is_confirmed,
        )
        while True:
            request = await asyncio.to_thread(self._build_batch, state, choice_limit)
            # An open batch releases its reservation when it ends.
            is_unaffordable = request.is_budget_exhausted and not (
                request.lines or state.open_batches
            )
            if not is_unaffordable or choice_limit == 1:
                break
            # A line with fewer choices may still fit the budget.
            choice_limit //= 2
        complete_ids = request.complete_shard_ids
        await self._call_repository(mark_shards_done, state.run.id, complete_ids)
        if request.lines:
            return await self._submit_batch(state.run, request, learned_limit)
        if state.balance and is_unaffordable:
            unconfirmed_usd = state.balance.unconfirmed_usd
            self._stop_request = self._stop_conditions.build_budget_stop(unconfirmed_usd)
        return bool(complete_ids)

    def _build_batch(self, state: BatchRunState, choice_limit: int) -> BatchRequest:
        assignments = iter_pending_assignments(self._database, self._owner, state.run)
        if not state.run.stored_sample_count:
            assignments = islice(assignments, 1)
        budget = BatchBudget(state.run, state.balance)
        return self._batch_builder.build_batch(
            assignments, choice_limit, self._max_line_count, budget
        )

    async def _submit_batch(self, run: Run, request: BatchRequest, learned_limit: int) -> bool:
        """Store and submit `request`, unless the run has changed since `run` was read."""
        key = request.idempotency_key
        http_request = await self._batch_client.prepare_submission(key, request.encoded_lines)
        if self._stopped.is_set():
            return False
        submission = BatchSubmission(key, request.lines, learned_limit, request.max_cost_usd)
        batch = await self._call_repository(create_pending_batch, self._owner, run, submission)
        # If this process was suspended until its lease expired, another may have abandoned `batch`.
        if batch is None or monotonic() > self._lease_expires_at:
            return False
        try:
            provider_batch = await self._batch_client.submit_batch(http_request)
        except BatchApiError as error:
            failure = error.failure
            if failure.status == CallStatus.REJECTED and (failure.http_status or 0) < 500:
                await self._call_repository(abandon_batch, batch, self._owner.lease_id)
            raise
        await self._call_repository(confirm_batch, key, provider_batch.id)
        size = format_count(batch.line_count, "request")
        logger.info("Run %s: submitted batch %s, of %s.", run.public_id, provider_batch.id, size)
        return True

    def _handle_failure(self, failure: CallFailure, outage_seconds: float) -> None:
        # No single cell causes the batch API to reject a request, so a retry would be rejected too.
        if failure.action is ErrorAction.REJECT:
            failure = failure._replace(action=ErrorAction.FAIL)
        self._request_stop(self._stop_conditions.check_failure(failure, outage_seconds))

    def _request_stop(self, stop_request: StopRequest | None) -> None:
        """Keep the first request, which the next checkpoint stores."""
        self._stop_request = self._stop_request or stop_request

    async def _call_repository[**P, T](
        self, function: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await asyncio.to_thread(function, self._database, *args, **kwargs)
