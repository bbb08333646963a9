"""Commits checkpoints: retries during an outage, and salvages calls after a permanent error."""

import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import count
from time import monotonic

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from doxa_core.coordination.messages import CheckpointRequest, CheckpointResponse
from doxa_core.domain.billing.usage import CallStatus
from doxa_core.domain.run_state import RunStatus
from doxa_core.domain.stop_request import StopRequest
from doxa_core.errors import DatabaseError, DatabaseUnavailableError
from doxa_core.settings import Settings
from doxa_core.storage.repositories.calls import CallRecord
from doxa_worker.execution.result_buffer import ResultBuffer

type CommitCheckpoint = Callable[[CheckpointRequest], Awaitable[CheckpointResponse]]

logger = logging.getLogger(__name__)


class CheckpointWriter:
    def __init__(self, commit: CommitCheckpoint, buffer: ResultBuffer, settings: Settings) -> None:
        self._commit, self._buffer, self._settings = commit, buffer, settings
        self._sequence_numbers = count(1)
        self._shutdown_at = math.inf

    def begin_shutdown(self) -> None:
        """From now on, retry only if calls are unsaved, and for at most `outage_seconds`."""
        self._shutdown_at = min(self._shutdown_at, monotonic())

    async def write_checkpoint(self, request: CheckpointRequest) -> CheckpointResponse:
        """Assign `request` a sequence number, and commit it.

        A permanent error fails the run. It is raised only if the calls cannot be salvaged.
        """
        try:
            response, sent_at = await self._commit_with_retry(request)
        except DatabaseUnavailableError:
            raise
        except DatabaseError as error:
            logger.error("%s", error)
            self._buffer.record_flush_failure()
            stop_request = StopRequest(RunStatus.FAILED, str(error))
            stop_only_request = replace(
                request,
                calls=(),
                finished_shards={},
                exclusions=(),
                new_loss_count=0,
                stop_request=stop_request,
            )
            await self._salvage_calls(replace(stop_only_request, is_final=False), request.calls)
            response, sent_at = await self._commit_with_retry(
                replace(stop_only_request, exclusions=request.exclusions)
            )
        self._buffer.record_flush(lease_expires_at=sent_at + self._settings.lease_seconds)
        return response

    async def _salvage_calls(self, request: CheckpointRequest, calls: Sequence[CallRecord]) -> None:
        """Bisect `calls`, so that only those that the database rejects lose their samples."""
        try:
            await self._commit_with_retry(replace(request, calls=calls))
        except DatabaseUnavailableError:
            raise
        except DatabaseError as error:
            if middle := len(calls) // 2:
                await self._salvage_calls(request, calls[:middle])
                await self._salvage_calls(request, calls[middle:])
            elif calls and calls[0].status == CallStatus.OK:
                lost_call = calls[0]._replace(
                    status=CallStatus.UNKNOWN, error=str(error), samples=(), excluded_samples=()
                )
                await self._salvage_calls(request, [lost_call])
            else:
                raise

    async def _commit_with_retry(
        self, request: CheckpointRequest
    ) -> tuple[CheckpointResponse, float]:
        """Return the response, and the time at which the successful attempt was sent."""
        request = replace(request, sequence_number=next(self._sequence_numbers))
        backoff_seconds = self._settings.backoff_seconds
        # Tenacity's state is a reference cycle, so a callback must not keep `request` alive.
        has_calls = bool(request.calls or request.held_shard_ids)
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(DatabaseUnavailableError),
            wait=wait_exponential(backoff_seconds / 4, max=backoff_seconds * 8),
            stop=lambda _: self._should_stop_retrying(has_calls),
            before_sleep=self._suspend_calls,
            reraise=True,
        ):
            with attempt:
                sent_at = monotonic()
                response = await self._commit(request)
        return response, sent_at

    def _should_stop_retrying(self, has_calls: bool) -> bool:
        grace_seconds = self._settings.outage_seconds if has_calls or len(self._buffer) else 0
        return monotonic() >= self._shutdown_at + grace_seconds

    def _suspend_calls(self, state: RetryCallState) -> None:
        self._buffer.record_flush_failure()
        if state.outcome and state.attempt_number % 30 == 1:
            logger.warning("%s. No call starts until it recovers.", state.outcome.exception())
