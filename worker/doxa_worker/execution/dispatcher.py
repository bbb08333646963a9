"""The sampling loop: take a work item, acquire a permit, call the provider, buffer the result."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from time import monotonic

from tenacity import RetryCallState, retry, retry_if_result

from doxa_core.domain.stop_request import StopRequest
from doxa_worker.execution.request_builder import RequestBuilder
from doxa_worker.execution.result_buffer import ResultBuffer
from doxa_worker.execution.stop_conditions import StopConditions
from doxa_worker.execution.work_queue import WorkItem, WorkQueue
from doxa_worker.fault_detection.inspector import ResponseInspector, build_exclusion_failure
from doxa_worker.flow_control.account_limiter import AccountLimiter
from doxa_worker.flow_control.admission import AdmissionController
from doxa_worker.flow_control.budget import OutOfBudgetError
from doxa_worker.flow_control.permit import Permit
from doxa_worker.providers.client import ProviderClient
from doxa_worker.providers.errors import CallFailure, ErrorAction

# A work item is quarantined after this many consecutive failures. Throttling never counts.
_MAX_ATTEMPTS = {ErrorAction.RETRY: 16, ErrorAction.REJECT: 3}


class Dispatcher:
    def __init__(
        self,
        *,
        queue: WorkQueue,
        request_builder: RequestBuilder,
        admission: AdmissionController,
        account: AccountLimiter,
        client: ProviderClient,
        inspector: ResponseInspector,
        stop_conditions: StopConditions,
        buffer: ResultBuffer,
        request_checkpoint: Callable[[], None],
    ) -> None:
        self._queue, self._request_builder, self._buffer = queue, request_builder, buffer
        self._admission, self._account, self._client = admission, account, client
        self._inspector, self._stop_conditions = inspector, stop_conditions
        self._request_checkpoint = request_checkpoint
        self._is_stopped = False
        self._stop_request: StopRequest | None = None
        self._tasks = asyncio.TaskGroup()
        self._waiting_tasks: set[asyncio.Task[object]] = set()

    @property
    def is_stopped(self) -> bool:
        return self._is_stopped

    @property
    def stop_request(self) -> StopRequest | None:
        """The first request that was passed to `stop`."""
        return self._stop_request

    async def run(self) -> None:
        """Start calls until `stop` is called, then wait for the calls in flight."""
        async with self._tasks:
            self._tasks.create_task(self._dispatch_calls())

    def stop(self, stop_request: StopRequest | None = None) -> None:
        """Start no more calls. A `stop_request` also stops the run on every other worker."""
        self._stop_request = self._stop_request or stop_request
        self._is_stopped = True
        self._request_checkpoint()
        for task in self._waiting_tasks:
            task.cancel()

    async def _dispatch_calls(self) -> None:
        while True:
            if work := self._queue.peek_item():
                await self._start_call(work)
            else:
                self._request_checkpoint()
                await self._wait_unless_stopped(self._admission.wait_for_change())

    async def _start_call(self, work: WorkItem) -> None:
        queue, admission = self._queue, self._admission
        is_cache_write = False
        if not work.prompt:
            is_repeated = len(work.missing_indexes) > admission.choice_limit
            prompt = self._request_builder.encode_prompt(
                work.cell, work.permutation_index, is_repeated=is_repeated
            )
            queue.attach_prompt(work, prompt.json)
            is_cache_write = prompt.is_cached
        if not (permit := await self._wait_unless_stopped(admission.acquire_permit(work))):
            return
        # Calls that start before the provider has cached their prompt would each pay to cache it.
        # A probed prompt's other samples wait for the probe's token counts.
        is_exclusive = is_cache_write or admission.is_prompt_probe(work)
        if is_exclusive:
            queue.suspend_item(work)
        indexes = queue.take_indexes(work, permit.choice_count)
        self._tasks.create_task(
            self._request_samples(work, indexes, permit, is_exclusive=is_exclusive)
        )
        if queue.is_below_low_watermark:
            self._request_checkpoint()

    async def _request_samples(
        self, work: WorkItem, indexes: list[int], permit: Permit, *, is_exclusive: bool
    ) -> None:
        """Make a call, with retries. `is_exclusive` means that this call has suspended `work`."""
        failure = await self._call_provider(work, indexes, permit)
        # Only the task that suspends an item retries it, so one cell cannot use all concurrency.
        if failure and not work.is_suspended:
            self._queue.suspend_item(work)
        elif not is_exclusive:
            return
        if failure and (last_failure := await self._retry_call(work, failure)):
            self._queue.quarantine_item(work, last_failure.message)
        else:
            self._queue.resume_item(work)
        self._admission.notify_change()

    async def _retry_call(self, work: WorkItem, first_failure: CallFailure) -> CallFailure | None:
        """Retry until a call succeeds, or return the failure that reached `_MAX_ATTEMPTS`.

        The first attempt is made outside tenacity, which takes as much CPU time as a call does.
        """
        failure_counts = Counter([first_failure.action])

        @retry(
            retry=retry_if_result(bool),
            wait=lambda state: self._compute_delay(_get_failure(state), state.attempt_number + 1),
            sleep=self._sleep,
            stop=lambda _: _has_reached_max_attempts(failure_counts),
            retry_error_callback=_get_failure,
        )
        async def repeat_call() -> CallFailure | None:
            acquisition = self._admission.acquire_permit(work, is_retry=True)
            permit = await self._wait_unless_stopped(acquisition)
            assert permit is not None
            indexes = self._queue.take_indexes(work, permit.choice_count)
            if failure := await self._call_provider(work, indexes, permit):
                failure_counts[failure.action] += 1
            return failure

        await self._sleep(self._compute_delay(first_failure, attempt_number=1))
        return await repeat_call()

    def _compute_delay(self, failure: CallFailure, attempt_number: int) -> float:
        backoff_seconds = self._account.circuit_breaker.compute_retry_delay(attempt_number)
        return max(failure.retry_after_seconds or 0, backoff_seconds)

    async def _call_provider(
        self, work: WorkItem, indexes: list[int], permit: Permit
    ) -> CallFailure | None:
        """Make and record one call. Return its failure if it must be retried."""
        admission, builder, cell = self._admission, self._request_builder, work.cell
        body = builder.encode_body(cell, work.prompt, permit.choice_count)
        result, headers = await self._client.request_completions(
            body, permit.choice_count, admission.settings.timeout
        )
        now = monotonic()
        duration_seconds = now - permit.started_at
        call = builder.build_call_record(
            cell, work.permutation_index, indexes, result, duration_seconds, permit.prompt_bytes
        )
        unfilled_indexes = indexes[len(call.samples) :]
        if not isinstance(result, CallFailure):
            call = self._inspector.inspect_call(call, result.response_id, work.prompt)
            if call.excluded_samples:
                unfilled_indexes[:0] = [sample.number for sample, _ in call.excluded_samples]
                result = result if call.samples else build_exclusion_failure(call)
        self._buffer.add_call(call, now)
        self._queue.finish_call(work, unfilled_indexes, has_response=bool(call.samples))
        self._account.update_quota(headers, self._client.adapter.quota_header_template)
        if isinstance(result, CallFailure):
            admission.record_failure(permit, call, result, now)
            return self._handle_failure(work, permit, result, now)
        admission.record_response(permit, call, now)
        is_schema_ignored = builder.is_schema_ignored(cell, result)
        stop_request = self._stop_conditions.check_response(call, is_schema_ignored)
        if stop_request := self._inspector.check_faults() or stop_request:
            self.stop(stop_request)
        return None

    def _handle_failure(
        self, work: WorkItem, permit: Permit, failure: CallFailure, now: float
    ) -> CallFailure | None:
        conditions, admission = self._stop_conditions, self._admission
        if failure.action is not ErrorAction.REJECT:
            outage_seconds = self._account.circuit_breaker.get_outage_seconds(now)
            failure_stop = conditions.check_failure(failure, outage_seconds)
            loss_stop = conditions.check_loss_streak(admission.consecutive_loss_count)
            stop_request = loss_stop or failure_stop
        elif admission.record_rejection(permit, work.cell.number):
            # A suspended item stays in its retry loop, or its rejection count would restart.
            if work.is_suspended:
                return failure._replace(action=ErrorAction.REDUCE_CHOICE_COUNT)
            return None
        else:
            stop_request = conditions.check_rejection(work.cell.number, failure)
        if stop_request:
            self.stop(stop_request)
        return failure

    async def _sleep(self, seconds: float) -> None:
        await self._wait_unless_stopped(asyncio.sleep(seconds))

    async def _wait_unless_stopped[T](self, coroutine: Coroutine[None, None, T]) -> T:
        """Await `coroutine` so that `stop` cancels it. A call in flight is never cancelled."""
        task = asyncio.current_task()
        assert task is not None
        self._waiting_tasks.add(task)
        try:
            if not self._is_stopped:
                return await coroutine
            coroutine.close()
        except OutOfBudgetError as error:
            self.stop(self._stop_conditions.build_budget_stop(error.unconfirmed_usd))
        finally:
            self._waiting_tasks.discard(task)
        raise asyncio.CancelledError


def _has_reached_max_attempts(failure_counts: Counter[ErrorAction]) -> bool:
    return any(failure_counts[action] >= limit for action, limit in _MAX_ATTEMPTS.items())


def _get_failure(state: RetryCallState) -> CallFailure:
    assert state.outcome is not None
    failure: CallFailure = state.outcome.result()
    return failure
