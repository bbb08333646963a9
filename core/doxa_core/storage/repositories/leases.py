"""Leases: which process owns which part of a run, and until when."""

from functools import cache
from typing import NamedTuple

from sqlalchemy import bindparam
from sqlmodel import col, func, select
from sqlmodel.sql.expression import SelectOfScalar

from doxa_core.storage.database import Transaction, execute_on_postgresql, get_database_time
from doxa_core.storage.schema import Lease, LeaseState

_TERMINATE_STALLED_WRITERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = 'doxa'
      AND backend_xid IS NOT NULL AND wait_event_type = 'Client'
      AND state_change < clock_timestamp() - make_interval(secs => :idle_seconds)
"""


class LostUsage(NamedTuple):
    """The possibly billed usage of a run's lost leases."""

    call_count: int
    choice_count: int
    max_input_tokens: int
    max_output_tokens: int


def find_lease(transaction: Transaction, lease_id: str) -> Lease | None:
    return transaction.get(Lease, lease_id)


def get_lease(transaction: Transaction, lease_id: str) -> Lease:
    return transaction.get_one(Lease, lease_id)


def insert_lease(transaction: Transaction, lease: Lease) -> None:
    transaction.add(lease)


def list_held_leases(transaction: Transaction) -> list[Lease]:
    return list(transaction.exec(select(Lease).where(Lease.state == LeaseState.HELD)))


def list_held_lease_ids(transaction: Transaction, run_id: int) -> list[str]:
    query = select(Lease.id).where(Lease.state == LeaseState.HELD, Lease.run_id == run_id)
    return list(transaction.exec(query))


def list_busy_leases(transaction: Transaction, account: str, now: float) -> list[Lease]:
    """Return the leases, of any run, that take a share of the rate limits of `account`."""
    return list(transaction.exec(_build_busy_query(), params={"account": account, "now": now}))


def count_active_leases(transaction: Transaction, run_id: int) -> int:
    """Return the number of the run's leases that are held and unexpired."""
    query = select(func.count()).where(
        Lease.run_id == run_id,
        Lease.state == LeaseState.HELD,
        Lease.expires_at > get_database_time(transaction),
    )
    return transaction.exec(query).one()


def read_last_lease_expiry(transaction: Transaction, run_id: int) -> float:
    """Return the latest expiry time of any of the run's leases, or 0 if it has had none."""
    query = select(func.max(Lease.expires_at)).where(Lease.run_id == run_id)
    return transaction.exec(query).one() or 0


def count_lost_leases(transaction: Transaction) -> int:
    return transaction.exec(select(func.count()).where(Lease.state == LeaseState.LOST)).one()


def sum_other_allowances(transaction: Transaction, run_id: int, lease_id: str) -> float:
    """Return the budget, in USD, that the run's held leases other than `lease_id` reserve."""
    query = select(func.sum(Lease.allowance_usd)).where(
        Lease.state == LeaseState.HELD, Lease.run_id == run_id, Lease.id != lease_id
    )
    return transaction.exec(query).one() or 0


def sum_lost_usage(transaction: Transaction, run_id: int) -> LostUsage:
    query = select(
        func.sum(Lease.in_flight_call_count),
        func.sum(Lease.in_flight_choice_count),
        func.sum(Lease.max_input_tokens),
        func.sum(Lease.max_output_tokens),
    ).where(Lease.run_id == run_id, Lease.state == LeaseState.LOST)
    return LostUsage._make(int(total or 0) for total in transaction.exec(query).one())


def terminate_stalled_writers(transaction: Transaction, idle_seconds: float) -> None:
    """End Doxa's PostgreSQL write transactions whose client has been idle for `idle_seconds`."""
    execute_on_postgresql(transaction, _TERMINATE_STALLED_WRITERS, idle_seconds=idle_seconds)


@cache
def _build_busy_query() -> SelectOfScalar[Lease]:
    return select(Lease).where(
        Lease.state == LeaseState.HELD,
        Lease.account == bindparam("account"),
        col(Lease.busy_until) > bindparam("now"),
    )
