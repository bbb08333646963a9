"""Spaces calls evenly under a rate limit, and infers the limit if none is configured."""

import math
from collections import deque
from typing import NamedTuple

from doxa_worker.providers.rate_limit_headers import Quota

# Timers fire late. Recovering up to this much lost time maintains the rate without a burst.
_CATCH_UP_SECONDS = 0.03


class RateLimiter:
    """A virtual schedule: each call advances `next_allowed_time` by its amount over the rate."""

    def __init__(self) -> None:
        self._configured_rate = math.inf
        """Per second and for the whole account, like `quota_rate`."""
        self.quota_rate = math.inf
        self.next_allowed_time = 0.0

    def set_rate(self, rate: float) -> None:
        self._configured_rate = rate

    def reserve_capacity(
        self, amount: float, now: float, limiter_count: int, max_local_rate: float = math.inf
    ) -> None:
        """Reserve `amount` requests or tokens. A negative amount releases unused capacity."""
        rate = min(min(self._configured_rate, self.quota_rate) / limiter_count, max_local_rate)
        self.next_allowed_time = (
            max(self.next_allowed_time, now - _CATCH_UP_SECONDS) + amount / rate
        )

    def update_quota(self, quota: Quota | None) -> None:
        """Follow the refill rate of `quota` from when under 10% remains until over 50% does."""
        if quota is None:
            return
        if quota.remaining < quota.limit * 0.1:
            self.quota_rate = (quota.limit - quota.remaining) / quota.reset_seconds
        elif quota.remaining > quota.limit * 0.5:
            self.quota_rate = math.inf


class _Window(NamedTuple):
    success_rate: float
    throttled_share: float
    call_count: int


class AdaptiveRateController:
    """Infers this process's requests per second from the provider's HTTP 429 responses.

    After a throttled window, the rate drops to just under the success rate. After each clean
    window, it grows by a larger factor. If a decrease of one third has no effect, the throttling
    does not depend on the rate, and that share of it is tolerated.
    """

    _WINDOW_SECONDS = 1.0
    _MIN_WINDOW_CALLS = 10
    _THROTTLE_THRESHOLD = 8
    _MIN_INITIAL_RATE = 25
    _MIN_INEFFECTIVE_WINDOWS = 4
    _MAX_TOLERATED_SHARE = 0.45
    _MIN_RATE = 1 / 60

    def __init__(self) -> None:
        self.rate = math.inf
        self._recent_success_times: deque[float] = deque()
        self._tolerated_share = 0.0
        self._throttled_windows: list[_Window] = []
        self._clean_window_count = 0
        self._is_increasing_fast = False
        self._window_started_at = -math.inf
        self._success_count = self._throttle_count = self._consecutive_throttles = 0

    def record_success(self, now: float) -> None:
        self._recent_success_times.append(now)
        self._success_count += 1
        self._consecutive_throttles = 0
        self._update_rate(now)

    def record_throttle(self, started_at: float, now: float) -> None:
        # A call that started before the last rate change is no evidence about the current rate.
        if started_at >= self._window_started_at:
            self._throttle_count += 1
            self._consecutive_throttles += 1
            self._update_rate(now)

    def start_fast_increase(self) -> None:
        """Increase the rate quickly until the next throttled window: capacity has been freed."""
        self._is_increasing_fast = True

    def _update_rate(self, now: float) -> None:
        while self._recent_success_times and self._recent_success_times[0] < now - 1:
            self._recent_success_times.popleft()
        if self._window_started_at == -math.inf:
            self._window_started_at = now
        elapsed_seconds = now - self._window_started_at
        call_count = self._success_count + self._throttle_count
        window_seconds = self._WINDOW_SECONDS / (4 if self._is_increasing_fast else 1)
        if self.rate == math.inf and self._throttle_count >= self._THROTTLE_THRESHOLD:
            # A first burst measures what was left in the provider's token bucket, not its rate.
            self._decrease_rate(max(len(self._recent_success_times), self._MIN_INITIAL_RATE))
            self._is_increasing_fast = True
        elif self._consecutive_throttles >= self._THROTTLE_THRESHOLD:
            self._is_increasing_fast = False
            self._throttled_windows.clear()
            self._decrease_rate(len(self._recent_success_times))
        elif elapsed_seconds >= window_seconds and call_count >= self._MIN_WINDOW_CALLS:
            success_rate = self._success_count / elapsed_seconds
            self._close_window(_Window(success_rate, self._throttle_count / call_count, call_count))
        else:
            return
        self._window_started_at = now
        self._success_count = self._throttle_count = self._consecutive_throttles = 0

    def _close_window(self, window: _Window) -> None:
        noise_margin = 2 * math.sqrt(self._tolerated_share / window.call_count)
        if window.throttled_share > self._tolerated_share + noise_margin:
            self._throttled_windows.append(window)
            if not self._is_decrease_ineffective():
                self._is_increasing_fast = False
                self._decrease_rate(window.success_rate)
                return
            peak_share = max(throttled.throttled_share for throttled in self._throttled_windows)
            self._tolerated_share = min(self._MAX_TOLERATED_SHARE, peak_share * 1.5)
            self.rate = self._throttled_windows[0].success_rate
        self._throttled_windows.clear()
        self._clean_window_count += 1
        is_fast = self._is_increasing_fast or self._tolerated_share
        self.rate *= 1 + (0.5 if is_fast else min(1, 0.02 * self._clean_window_count))

    def _is_decrease_ineffective(self) -> bool:
        first, last = self._throttled_windows[0], self._throttled_windows[-1]
        return (
            len(self._throttled_windows) >= self._MIN_INEFFECTIVE_WINDOWS
            and last.success_rate < first.success_rate * 2 / 3
            and first.throttled_share / 2 < last.throttled_share < self._MAX_TOLERATED_SHARE
        )

    def _decrease_rate(self, success_rate: float) -> None:
        self._tolerated_share, self._clean_window_count = 0, 0
        self.rate = max(
            self._MIN_RATE, success_rate * 0.96 if success_rate else min(self.rate, 2) / 2
        )
