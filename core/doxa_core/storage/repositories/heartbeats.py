"""The heartbeats of schedulers and workers."""

from collections import Counter
from typing import Literal

from sqlmodel import col, delete, select

from doxa_core.storage.database import Transaction, get_database_time
from doxa_core.storage.schema import Service

type ServiceRole = Literal["scheduler", "worker"]

_RETENTION_SECONDS = 3600


def count_live_services(transaction: Transaction) -> Counter[str]:
    """Return the number of services with an unexpired heartbeat, by role."""
    query = select(Service.role).where(Service.expires_at > get_database_time(transaction))
    return Counter(transaction.exec(query))


def record_heartbeat(
    transaction: Transaction, service_id: str, role: ServiceRole, ttl_seconds: float
) -> None:
    """Mark a service as live for `ttl_seconds`, and prune heartbeats that expired long ago."""
    now = get_database_time(transaction)
    transaction.exec(delete(Service).where(col(Service.expires_at) < now - _RETENTION_SECONDS))
    transaction.merge(Service(id=service_id, role=role, expires_at=now + ttl_seconds))
