"""Backs off from an account according to its recent failures."""

import random

_SUSTAINED_FAILURE_THRESHOLD = 3
_OPEN_THRESHOLD = 12
_FAILURE_SHARE_DECAY = 0.95


class CircuitBreaker:
    """Retries isolated failures almost at once, and opens during an outage.

    While it is open, single calls probe the provider at growing intervals. Every delay is a
    multiple of `backoff_seconds`.
    """

    def __init__(self, backoff_seconds: float) -> None:
        self._backoff_seconds = backoff_seconds
        self._jitter = random.Random()
        self._failure_share = 0.0
        self._consecutive_failures = 0
        self._failing_since = 0.0
        self._blocked_until = 0.0
        self._next_probe_at = 0.0
        self._probe_interval_seconds = backoff_seconds

    @property
    def is_open(self) -> bool:
        return self._consecutive_failures >= _OPEN_THRESHOLD

    def get_next_allowed_time(self) -> float:
        return max(self._blocked_until, self._next_probe_at if self.is_open else 0)

    def get_outage_seconds(self, now: float) -> float:
        return (
            now - self._failing_since
            if self._consecutive_failures >= _SUSTAINED_FAILURE_THRESHOLD
            else 0
        )

    def compute_retry_delay(self, attempt_number: int) -> float:
        multiplier = min(20, max(0.2, self._failure_share) * 1.5 ** min(attempt_number - 1, 20))
        return self._backoff_seconds * multiplier * self._jitter.uniform(0.5, 1)

    def record_start(self, now: float) -> None:
        if self.is_open:
            self._probe_interval_seconds = min(
                self._probe_interval_seconds * 2, self._backoff_seconds * 60
            )
            self._next_probe_at = now + self._probe_interval_seconds

    def record_success(self) -> None:
        self._failure_share *= _FAILURE_SHARE_DECAY
        self._consecutive_failures = 0

    def record_failure(self, now: float, retry_after_seconds: float | None) -> None:
        self._failure_share = self._failure_share * _FAILURE_SHARE_DECAY + 1 - _FAILURE_SHARE_DECAY
        self._consecutive_failures += 1
        if self._consecutive_failures == 1:
            self._failing_since = now
        if self._consecutive_failures == _OPEN_THRESHOLD:
            self._probe_interval_seconds = self._backoff_seconds
            self._next_probe_at = now + self._probe_interval_seconds
        # One Retry-After may apply to its request only; several in a row apply to the account.
        if retry_after_seconds and self._consecutive_failures >= _SUSTAINED_FAILURE_THRESHOLD:
            self._blocked_until = max(self._blocked_until, now + retry_after_seconds)
