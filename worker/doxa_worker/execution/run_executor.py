"""Executes a run in this process: a dispatcher, and the checkpoints that feed and drain it."""

import asyncio
from contextlib import suppress
from time import monotonic

from doxa_core.coordination.messages import CheckpointRequest, CheckpointResponse
from doxa_core.domain.design import Design
from doxa_core.settings import Settings
from doxa_core.storage.schema import Run
from doxa_worker.execution.checkpoint_writer import CheckpointWriter, CommitCheckpoint
from doxa_worker.execution.dispatcher import Dispatcher
from doxa_worker.execution.request_builder import RequestBuilder
from doxa_worker.execution.result_buffer import ResultBuffer
from doxa_worker.execution.stop_conditions import StopConditions
from doxa_worker.execution.work_queue import WorkQueue
from doxa_worker.fault_detection.inspector import ResponseInspector
from doxa_worker.flow_control.account_limiter import AccountLimiter
from doxa_worker.flow_control.admission import AdmissionController
from doxa_worker.providers.client import ProviderClient

_CHECKPOINT_INTERVAL_SECONDS = 0.1
_IDLE_CHECKPOINT_INTERVAL_SECONDS = 0.4
# Lease this much work in advance, so that the queue does not empty during a slow checkpoint.
_PREFETCH_SECONDS = 0.5
_MAX_SUSPENDED_ITEMS_PER_SLOT = 4


class RunExecutor:
    def __init__(
        self,
        run: Run,
        design: Design,
        client: ProviderClient,
        account: AccountLimiter,
        inspector: ResponseInspector,
        commit: CommitCheckpoint,
        settings: Settings,
    ) -> None:
        self._run, self._settings, self._inspector = run, settings, inspector
        self._wakeup = asyncio.Event()
        """Set whenever a checkpoint may have become due."""
        self._queue = WorkQueue(design)
        self._buffer = ResultBuffer()
        self._writer = CheckpointWriter(commit, self._buffer, settings)
        self._stop_conditions = StopConditions(run, design.manifest, settings)
        self._admission = AdmissionController(
            design.manifest, run, account, self._buffer, inspector, self._wakeup.set
        )
        self._dispatcher = Dispatcher(
            queue=self._queue,
            request_builder=RequestBuilder(design),
            admission=self._admission,
            account=account,
            client=client,
            inspector=inspector,
            stop_conditions=self._stop_conditions,
            buffer=self._buffer,
            request_checkpoint=self._wakeup.set,
        )
        self._last_request = CheckpointRequest(0)
        self._last_checkpoint_at = monotonic()
        self._is_reusing_samples = False

    def stop(self) -> None:
        self._writer.begin_shutdown()
        self._dispatcher.stop()

    async def run(self) -> None:
        """Request samples until the run ends or `stop` is called, and store every call."""
        dispatch_task = asyncio.create_task(self._dispatcher.run())
        dispatch_task.add_done_callback(lambda _: self._wakeup.set())
        try:
            while not dispatch_task.done():
                await self._write_checkpoint()
                await self._wait_until_checkpoint_due(dispatch_task)
            await self._write_checkpoint(is_final=True)
            dispatch_task.result()
        finally:
            dispatch_task.cancel()

    async def _wait_until_checkpoint_due(self, dispatch_task: asyncio.Task[None]) -> None:
        interval_seconds = _CHECKPOINT_INTERVAL_SECONDS
        while not dispatch_task.done():
            elapsed_seconds = monotonic() - self._last_checkpoint_at
            if self._is_checkpoint_due(elapsed_seconds):
                return
            self._wakeup.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(interval_seconds - elapsed_seconds % interval_seconds):
                    await self._wakeup.wait()

    def _is_checkpoint_due(self, elapsed_seconds: float) -> bool:
        queue, admission, last_request = self._queue, self._admission, self._last_request
        is_sampling = bool(queue.held_shard_ids) and not self._dispatcher.is_stopped
        needs_allowance = is_sampling and admission.needs_allowance
        has_changes = (
            len(self._buffer) > 0
            or self._is_reusing_samples
            or admission.in_flight_call_count != last_request.in_flight_call_count
        )
        interval_seconds = (
            _CHECKPOINT_INTERVAL_SECONDS
            if has_changes or needs_allowance
            else min(_IDLE_CHECKPOINT_INTERVAL_SECONDS, self._settings.lease_seconds / 5)
        )
        return (
            elapsed_seconds >= interval_seconds
            or self._dispatcher.stop_request != last_request.stop_request
            or (is_sampling and admission.needs_headroom and not needs_allowance)
            or (bool(last_request.held_shard_ids) and not queue.held_shard_ids)
            or (queue.is_below_low_watermark and self._count_samples_to_lease() > 0)
        )

    async def _write_checkpoint(self, *, is_final: bool = False) -> None:
        queue, now = self._queue, monotonic()
        calls = self._buffer.take_calls()
        queue.set_low_watermark(self._compute_low_watermark(len(calls), now))
        snapshot = self._admission.take_snapshot(
            len(calls), now, has_work=bool(queue.held_shard_ids) and not is_final
        )
        request = CheckpointRequest(
            sequence_number=0,
            calls=calls,
            finished_shards=queue.take_finished_shards(),
            exclusions=self._inspector.take_exclusions(),
            held_shard_ids=frozenset(queue.held_shard_ids),
            requested_sample_count=self._count_samples_to_lease(),
            in_flight_call_count=snapshot.in_flight_call_count,
            in_flight_choice_count=snapshot.in_flight_choice_count,
            budget_request=snapshot.budget_request,
            exposure=snapshot.exposure,
            new_loss_count=snapshot.new_loss_count,
            stop_request=self._dispatcher.stop_request,
            is_final=is_final,
        )
        self._last_request, self._last_checkpoint_at = request, now
        self._apply_checkpoint(request, await self._writer.write_checkpoint(request))

    def _compute_low_watermark(self, completed_call_count: int, now: float) -> int:
        """Return half the samples that `_PREFETCH_SECONDS` or one round of calls would request."""
        calls_per_second = completed_call_count / max(now - self._last_checkpoint_at, 0.05)
        call_count = max(
            self._admission.concurrency_limit, int(calls_per_second * _PREFETCH_SECONDS)
        )
        return call_count * min(self._admission.choice_limit, self._run.samples_per_cell) // 2 + 1

    def _count_samples_to_lease(self) -> int:
        max_suspended_count = self._run.settings.concurrency * _MAX_SUSPENDED_ITEMS_PER_SLOT
        if self._dispatcher.is_stopped or self._queue.suspended_item_count > max_suspended_count:
            return 0
        return self._queue.refill_sample_count

    def _apply_checkpoint(self, request: CheckpointRequest, response: CheckpointResponse) -> None:
        conditions, admission = self._stop_conditions, self._admission
        self._is_reusing_samples = response.run.reused_sample_count > self._run.reused_sample_count
        self._run = response.run
        admission.apply_checkpoint(response)
        for assignment in response.assignments:
            self._queue.add_shard(assignment)
        if request.requested_sample_count and not response.assignments:
            # No shard is pending, so a short queue must not trigger another checkpoint at once.
            self._queue.set_low_watermark(0)
        self._inspector.apply_checkpoint(response)
        run_stop = conditions.update_run_state(response.run, response.accepted_models)
        if not response.should_continue or conditions.is_output_cap_stale(response.run):
            self._dispatcher.stop()
        elif stop_request := (
            self._inspector.check_faults()
            or run_stop
            or conditions.check_loss_streak(admission.consecutive_loss_count)
        ):
            self._dispatcher.stop(stop_request)
        admission.notify_change()
