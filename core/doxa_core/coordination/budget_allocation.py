"""Computes a run's remaining budget, and divides it among leases and batches."""

from typing import NamedTuple

from doxa_core.domain.run_state import RunEvent, apply_event
from doxa_core.domain.stop_remedy import RemoveBudget
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.batches import sum_open_batch_costs
from doxa_core.storage.repositories.leases import sum_other_allowances
from doxa_core.storage.repositories.progress import read_usage
from doxa_core.storage.schema import Lease, Run


class BudgetBalance(NamedTuple):
    remaining_usd: float
    """The budget minus the upper bound of what has been billed."""
    available_usd: float
    """The part of `remaining_usd` that no other lease or open batch has reserved."""
    unconfirmed_usd: float
    """The part of the upper bound that is for calls which reported no tokens."""
    is_metered: bool = True
    """False if calls succeeded and none of them reported its token usage."""


class BudgetRequest(NamedTuple):
    """A request for an allowance that covers the calls not included in the same checkpoint."""

    retained_usd: float = 0
    """The amount that the lease owner continues to spend while it waits for the grant."""
    min_usd: float = 0
    """The smallest allowance with which a call can start."""
    requested_usd: float = 0


class BudgetGrant(NamedTuple):
    allowance_usd: float
    remaining_usd: float
    unconfirmed_usd: float


def read_balance(transaction: Transaction, run: Run, lease_id: str) -> BudgetBalance | None:
    """Return the balance for the owner of `lease_id`, or None if the run has no budget."""
    budget_usd, prices = run.settings.budget_usd, run.settings.prices
    if budget_usd is None or prices is None:
        return None
    if (spend := prices.compute_spend(read_usage(transaction, run))) is None:
        return BudgetBalance(budget_usd, 0, 0, is_metered=False)
    reserved_usd = sum_other_allowances(transaction, run.id, lease_id)
    if run.open_batch_count:
        reserved_usd += sum_open_batch_costs(transaction, run.id)
    remaining_usd = budget_usd - spend.upper_bound
    return BudgetBalance(
        remaining_usd, max(0, remaining_usd - reserved_usd), spend.upper_bound - spend.recorded
    )


def grant_allowance(
    transaction: Transaction, run: Run, lease: Lease, request: BudgetRequest
) -> BudgetGrant | None:
    """Set the allowance of `lease`, whose run must be locked. Return None if it has no budget."""
    if (balance := read_balance(transaction, run, lease.id)) is None:
        return None
    if not balance.is_metered:
        reason = "The provider reports no tokens, so budget_usd cannot be enforced."
        apply_event(run, RunEvent.PAUSE, reason, RemoveBudget())
    available_usd = balance.available_usd
    # All or nothing, so that two leases cannot each hold half of one call's reservation.
    requested_usd = (
        request.requested_usd if available_usd >= request.min_usd else request.retained_usd
    )
    lease.allowance_usd = min(available_usd, requested_usd)
    return BudgetGrant(lease.allowance_usd, balance.remaining_usd, balance.unconfirmed_usd)
