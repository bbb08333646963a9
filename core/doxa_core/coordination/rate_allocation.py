"""Divides an account's rate limits among the processes that are using it."""

from typing import NamedTuple

from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.leases import list_busy_leases
from doxa_core.storage.schema import Lease


class RateLimitShare(NamedTuple):
    """The lowest limits that any busy run sets on the account, and the limiters sharing them."""

    limiter_count: int = 1
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None


def compute_rate_limit_share(
    transaction: Transaction, own_lease: Lease, now: float
) -> RateLimitShare:
    leases = [own_lease, *list_busy_leases(transaction, own_lease.account, now)]
    return RateLimitShare(
        len({(lease.machine, lease.pid, lease.limiter_id) for lease in leases}),
        min(filter(None, (lease.requests_per_minute for lease in leases)), default=None),
        min(filter(None, (lease.tokens_per_minute for lease in leases)), default=None),
    )
