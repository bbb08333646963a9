"""Enforces a run's budget: each live call or batch line reserves its worst-case cost."""

from doxa_core.coordination.budget_allocation import BudgetBalance, BudgetGrant, BudgetRequest
from doxa_core.domain.billing.prices import Prices
from doxa_core.domain.billing.token_bounds import TokenBounds
from doxa_core.domain.billing.usage import CallStatus
from doxa_core.storage.repositories.calls import CallRecord
from doxa_core.storage.schema import Run
from doxa_worker.flow_control.permit import Permit

# Until a response has confirmed the token bounds, a batch may reserve this share of the budget.
_FIRST_BATCH_BUDGET_SHARE = 1 / 32


class OutOfBudgetError(Exception):
    """The run's remaining budget might not pay for one more sample."""

    def __init__(self, unconfirmed_usd: float) -> None:
        super().__init__()
        self.unconfirmed_usd = unconfirmed_usd


class BudgetTracker:
    """Spends a lease's allowance on live calls. Without a budget, it admits every request."""

    def __init__(self, bounds: TokenBounds) -> None:
        self.bounds = bounds
        self._reservations_usd: dict[Permit, float] = {}
        self._prices: Prices | None = None
        # The last grant, less what has been spent since the request that it answered.
        self._grant = BudgetGrant(0, 0, 0)
        self._unreported_usd = 0.0
        self._unreported_unconfirmed_usd = 0.0
        self._reserved_usd = 0.0
        self._next_reservation_usd = 0.0
        self._metered_choice_count = 0
        self.in_flight_choice_count = 0

    @property
    def has_insufficient_allowance(self) -> bool:
        """Whether the request that `plan_request` last sized must wait for a larger allowance."""
        free_usd = self._grant.allowance_usd - self._unreported_usd - self._reserved_usd
        return self._prices is not None and self._next_reservation_usd > free_usd

    @property
    def needs_prompt_probe(self) -> bool:
        """Whether a prompt's first request must be for one choice.

        Uncapped reasoning depends on the question, so other prompts' responses do not bound it.
        """
        return self._prices is not None and not self.bounds.is_output_capped

    def plan_request(self, prompt_bytes: int, choice_count: int) -> int:
        """Return how many of `choice_count` choices the budget permits.

        Return 0 to wait for a call in flight. Raise OutOfBudgetError if the budget cannot pay for
        one choice.
        """
        if (prices := self._prices) is None:
            return choice_count
        # The token bounds are learned from responses, so the choices in flight grow with them.
        max_in_flight = 2 * self._metered_choice_count + 1
        choice_count = min(choice_count, max_in_flight)
        if self.in_flight_choice_count + choice_count > max_in_flight:
            return 0
        remaining_usd = self._grant.remaining_usd - self._unreported_usd
        max_cost = self._compute_max_cost(prompt_bytes, choice_count)
        if max_cost > remaining_usd:
            min_cost = prices.compute_max_cost(
                self.bounds.get_max_tokens_in_isolation(prompt_bytes)
            )
            if min_cost > remaining_usd:
                raise OutOfBudgetError(
                    self._grant.unconfirmed_usd + self._unreported_unconfirmed_usd
                )
            prompt_usd = self._compute_max_cost(prompt_bytes, 0)
            choice_usd = self._compute_max_cost(prompt_bytes, 1) - prompt_usd
            choice_count = max(1, int((remaining_usd - prompt_usd) / choice_usd))
            # A request that reserves all of `remaining_usd` is the only one in flight anywhere.
            max_cost = min(self._compute_max_cost(prompt_bytes, choice_count), remaining_usd)
        self._next_reservation_usd = max_cost
        return choice_count

    def reserve_cost(self, permit: Permit) -> None:
        """Reserve the worst-case cost of the request that `plan_request` last sized."""
        self._reservations_usd[permit] = self._next_reservation_usd
        self._reserved_usd += self._next_reservation_usd
        self.in_flight_choice_count += permit.choice_count

    def charge_call(self, permit: Permit, call: CallRecord) -> None:
        """Replace a reservation with the call's cost or, if it reported no tokens, its bound."""
        # Rounding residue must not remain, or the last call's allowance could not cover it.
        self._reserved_usd = max(
            0, round(self._reserved_usd - self._reservations_usd.pop(permit), 12)
        )
        self.in_flight_choice_count -= permit.choice_count
        if self._prices is None or call.status == CallStatus.REJECTED:
            return
        if call.tokens.metered:
            charged_usd = call.charged_usd
            self._unreported_usd += (
                self._prices.compute_cost(call.tokens) if charged_usd is None else charged_usd
            )
            price_ratio = self._prices.compute_price_ratio(call.tokens, charged_usd)
            self._metered_choice_count += call.choice_count
            self._set_bounds(
                self.bounds.observe_call(
                    call.prompt_bytes, call.choice_count, call.tokens, price_ratio
                )
            )
        else:
            max_cost = self._compute_max_cost(call.prompt_bytes, call.choice_count)
            self._unreported_usd += max_cost
            self._unreported_unconfirmed_usd += max_cost

    def build_request(self, call_count: int) -> BudgetRequest:
        """Reset the unreported spend, and request an allowance for `call_count` more calls."""
        grant, reserved_usd = self._grant, self._reserved_usd
        requested_usd = reserved_usd + self._next_reservation_usd * call_count
        retained_usd = min(
            max(0, grant.allowance_usd - self._unreported_usd),
            reserved_usd if self.has_insufficient_allowance else requested_usd,
        )
        self._grant = BudgetGrant(
            retained_usd,
            grant.remaining_usd - self._unreported_usd,
            grant.unconfirmed_usd + self._unreported_unconfirmed_usd,
        )
        self._unreported_usd = self._unreported_unconfirmed_usd = 0
        return BudgetRequest(retained_usd, reserved_usd + self._next_reservation_usd, requested_usd)

    def apply_grant(
        self, grant: BudgetGrant | None, prices: Prices | None, run_bounds: TokenBounds
    ) -> None:
        """Apply `grant`, which is None without a budget. `run_bounds` cover all workers' calls."""
        self._prices = prices if grant else None
        self._grant = grant or self._grant
        self._set_bounds(self.bounds.merge_bounds(run_bounds))

    def _set_bounds(self, bounds: TokenBounds) -> None:
        """Replace the bounds, and raise the reservations of the calls in flight to match."""
        if bounds is self.bounds:
            return
        self.bounds = bounds
        for permit, reserved_usd in self._reservations_usd.items():
            max_cost = self._compute_max_cost(permit.prompt_bytes, permit.choice_count)
            self._reserved_usd += max_cost - reserved_usd
            self._reservations_usd[permit] = max_cost

    def _compute_max_cost(self, prompt_bytes: int, choice_count: int) -> float:
        if self._prices is None:
            return 0
        return _compute_max_request_cost(self._prices, self.bounds, prompt_bytes, choice_count)


class BatchBudget:
    """Reserves the cost of one batch's lines. Without a `balance`, it admits every line."""

    def __init__(self, run: Run, balance: BudgetBalance | None) -> None:
        self.reserved_usd = 0.0
        self._run, self._balance = run, balance
        self._line_count = 0

    def try_reserve(self, prompt_bytes: int, choice_count: int) -> bool:
        """Add a line's worst-case cost to `reserved_usd`, or return False if it does not fit."""
        if self._balance is None:
            return True
        run = self._run
        assert run.settings.prices is not None
        total_usd = self.reserved_usd + _compute_max_request_cost(
            run.settings.prices, run.token_bounds, prompt_bytes, choice_count, is_batch=True
        )
        is_smallest_batch = not self._line_count and choice_count == 1
        share = 1 if run.stored_sample_count or is_smallest_batch else _FIRST_BATCH_BUDGET_SHARE
        if total_usd > self._balance.available_usd * share:
            return False
        self.reserved_usd = total_usd
        self._line_count += 1
        return True


def _compute_max_request_cost(
    prices: Prices,
    bounds: TokenBounds,
    prompt_bytes: int,
    choice_count: int,
    *,
    is_batch: bool = False,
) -> float:
    max_tokens = bounds.get_max_tokens(prompt_bytes, choice_count)
    return prices.compute_max_cost(max_tokens, batch=is_batch)
