"""One provider account's rate limits, circuit breaker and choice limits in this process."""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from time import monotonic

from doxa_core.coordination.rate_allocation import RateLimitShare
from doxa_worker.flow_control.choice_limit import ChoiceLimitLearner
from doxa_worker.flow_control.circuit_breaker import CircuitBreaker
from doxa_worker.flow_control.rate_limiter import AdaptiveRateController, RateLimiter
from doxa_worker.providers.errors import CallFailure, ErrorAction
from doxa_worker.providers.rate_limit_headers import parse_quota

# Leave a margin: the provider's rate-limit windows are not aligned with this clock.
_LIMIT_UTILIZATION = 0.97
_MAX_POLL_SECONDS = 0.1

logger = logging.getLogger(__name__)


class AccountLimiter:
    def __init__(self, backoff_seconds: float) -> None:
        self.circuit_breaker = CircuitBreaker(backoff_seconds)
        self._choice_learners: dict[str, ChoiceLimitLearner] = defaultdict(ChoiceLimitLearner)
        self._request_limiter, self._token_limiter = RateLimiter(), RateLimiter()
        self._adaptive_controller = AdaptiveRateController()
        self._limiter_count = 1
        self._wait_seconds = 0.0
        self._lock = asyncio.Lock()

    def get_choice_learner(self, model: str) -> ChoiceLimitLearner:
        return self._choice_learners[model]

    def apply_share(self, share: RateLimitShare) -> None:
        """Apply the account's configured limits, divided among `share.limiter_count` limiters."""
        if share.limiter_count < self._limiter_count:
            self._adaptive_controller.start_fast_increase()
        self._limiter_count = share.limiter_count
        self._request_limiter.set_rate(_compute_rate(share.requests_per_minute))
        self._token_limiter.set_rate(_compute_rate(share.tokens_per_minute))

    async def wait_for_capacity(self) -> None:
        """Wait until a call may start. Waiters are served in order, so runs get equal shares."""
        async with self._lock:
            # Sleep at most _MAX_POLL_SECONDS: a completed call can lower the next allowed time.
            while (delay := self._get_next_allowed_time() - (now := monotonic())) > 0:
                await asyncio.sleep(min(max(delay, 0.001), _MAX_POLL_SECONDS))
                self._wait_seconds += monotonic() - now

    def take_wait_seconds(self) -> float:
        """Return and reset the total time that calls have waited for capacity."""
        wait_seconds, self._wait_seconds = self._wait_seconds, 0
        return wait_seconds

    def record_start(self, expected_tokens: float, now: float) -> None:
        self.circuit_breaker.record_start(now)
        self._request_limiter.reserve_capacity(
            1, now, self._limiter_count, self._adaptive_controller.rate
        )
        self._token_limiter.reserve_capacity(expected_tokens, now, self._limiter_count)

    def record_success(self, excess_tokens: float, now: float) -> None:
        """Record a call that used `excess_tokens` more than it reserved, or fewer if negative."""
        self.circuit_breaker.record_success()
        self._adaptive_controller.record_success(now)
        self._token_limiter.reserve_capacity(excess_tokens, now, self._limiter_count)

    def record_failure(self, failure: CallFailure, started_at: float, now: float) -> None:
        if failure.action is ErrorAction.THROTTLE:
            self._adaptive_controller.record_throttle(started_at, now)
        if failure.action in (ErrorAction.RETRY, ErrorAction.THROTTLE):
            was_open = self.circuit_breaker.is_open
            self.circuit_breaker.record_failure(now, failure.retry_after_seconds)
            if (
                self.circuit_breaker.is_open
                and not was_open
                and failure.action is ErrorAction.RETRY
            ):
                logger.warning(
                    "Every call is failing; the circuit breaker is open. %s", failure.message
                )

    def update_quota(self, headers: Mapping[str, str], header_template: str) -> None:
        self._request_limiter.update_quota(parse_quota(headers, header_template, "requests"))
        self._token_limiter.update_quota(parse_quota(headers, header_template, "tokens"))

    def _get_next_allowed_time(self) -> float:
        return max(
            self.circuit_breaker.get_next_allowed_time(),
            self._request_limiter.next_allowed_time,
            self._token_limiter.next_allowed_time,
        )


def _compute_rate(limit_per_minute: float | None) -> float:
    return (limit_per_minute or math.inf) / 60 * _LIMIT_UTILIZATION
