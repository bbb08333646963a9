"""Bounds what a worker can be billed for without a record in the database.

Each checkpoint declares an exposure: the calls in flight, and headroom for those that may start
before the next checkpoint. Under a budget no call starts outside that headroom, so a lost lease is
charged its exposure.

Unlike a timeout, a crash does not select expensive calls, so they count at their expected size and
a crash leaves most of the budget usable. Only overdue calls count at their worst case.
"""

from collections.abc import Collection

from doxa_core.domain.billing.token_bounds import TokenBounds
from doxa_core.domain.billing.usage import CallStatus, Tokens, sum_tokens
from doxa_core.domain.manifest import RunSettings
from doxa_core.storage.repositories.calls import CallRecord
from doxa_worker.flow_control.permit import Permit
from doxa_worker.flow_control.token_estimator import TokenEstimator

_MAX_HEADROOM_BUDGET_SHARE = 0.01
# A call is overdue after twice the slowest response, but no sooner than either of these.
_OVERDUE_SECONDS = 5
_OVERDUE_TIMEOUT_SHARE = 0.1


class ExposureTracker:
    def __init__(self, estimator: TokenEstimator, in_flight: Collection[Permit]) -> None:
        self._estimator, self._in_flight = estimator, in_flight
        self._slowest_response_seconds: float | None = None
        self._next_tokens = Tokens(0, 0)
        self._next_cost_usd = 0.0
        self._headroom_usd = 0.0
        # Replaces `_headroom_usd` once the checkpoint that declares it has committed.
        self._declared_headroom_usd = 0.0

    @property
    def has_insufficient_headroom(self) -> bool:
        """Whether the request that `plan_request` last described must wait for a checkpoint."""
        return self._next_cost_usd > self._headroom_usd

    def plan_request(self, expected_tokens: Tokens, settings: RunSettings) -> None:
        prices = None if settings.budget_usd is None else settings.prices
        self._next_tokens = expected_tokens
        self._next_cost_usd = prices.compute_max_cost(expected_tokens) if prices else 0

    def use_headroom(self) -> None:
        """Deduct the request that `plan_request` last described."""
        self._headroom_usd -= self._next_cost_usd
        self._declared_headroom_usd -= self._next_cost_usd

    def observe_call(self, call: CallRecord) -> None:
        if call.status == CallStatus.OK:
            self._slowest_response_seconds = max(
                call.duration_seconds, self._slowest_response_seconds or 0
            )

    def declare_exposure(
        self, headroom_call_count: int, bounds: TokenBounds, settings: RunSettings, now: float
    ) -> Tokens:
        """Return a checkpoint's exposure, with headroom for up to `headroom_call_count` calls."""
        if settings.budget_usd is not None and self._next_cost_usd:
            max_call_count = int(
                settings.budget_usd * _MAX_HEADROOM_BUDGET_SHARE / self._next_cost_usd
            )
            headroom_call_count = min(headroom_call_count, max(1, max_call_count))
        self._declared_headroom_usd = headroom_call_count * self._next_cost_usd
        self._headroom_usd = min(self._headroom_usd, self._declared_headroom_usd)

        overdue_before = now - self._get_overdue_seconds(settings.timeout)
        in_flight_tokens = sum_tokens(
            bounds.get_max_tokens(permit.prompt_bytes, permit.choice_count)
            if permit.started_at <= overdue_before
            else self._estimator.estimate_tokens(permit.prompt_bytes, permit.choice_count)
            for permit in self._in_flight
        )
        return Tokens(
            (in_flight_tokens.input or 0) + headroom_call_count * (self._next_tokens.input or 0),
            (in_flight_tokens.output or 0) + headroom_call_count * (self._next_tokens.output or 0),
        )

    def confirm_exposure(self) -> None:
        """Apply the last declared headroom, once its checkpoint has committed."""
        self._headroom_usd = self._declared_headroom_usd

    def _get_overdue_seconds(self, timeout_seconds: float) -> float:
        if self._slowest_response_seconds is None:
            return 0
        min_seconds = min(_OVERDUE_SECONDS, timeout_seconds * _OVERDUE_TIMEOUT_SHARE)
        return max(min_seconds, 2 * self._slowest_response_seconds)
