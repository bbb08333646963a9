"""Buffers billed calls until a checkpoint stores them, and applies backpressure meanwhile."""

import math
from time import monotonic

from doxa_core.storage.repositories.calls import CallRecord

_FLUSH_DEADLINE_SECONDS = 0.25


class ResultBuffer:
    def __init__(self) -> None:
        self._calls: list[CallRecord] = []
        self._buffered_since = math.inf
        self._flushing_since = math.inf
        self._lease_expires_at = 0.0

    def __len__(self) -> int:
        return len(self._calls)

    @property
    def is_within_flush_deadline(self) -> bool:
        """Whether a call may start: the lease is valid, and a crash would lose few results."""
        oldest = min(self._buffered_since, self._flushing_since)
        return monotonic() < min(self._lease_expires_at, oldest + _FLUSH_DEADLINE_SECONDS)

    @property
    def is_flushed(self) -> bool:
        return self._buffered_since == self._flushing_since == math.inf

    def add_call(self, call: CallRecord, now: float) -> None:
        if not self._calls:
            self._buffered_since = now
        self._calls.append(call)

    def take_calls(self) -> list[CallRecord]:
        """Begin a flush."""
        calls, self._calls = self._calls, []
        self._flushing_since, self._buffered_since = self._buffered_since, math.inf
        return calls

    def record_flush(self, lease_expires_at: float) -> None:
        self._flushing_since, self._lease_expires_at = math.inf, lease_expires_at

    def record_flush_failure(self) -> None:
        """Block new calls until a flush succeeds."""
        self._lease_expires_at = 0
