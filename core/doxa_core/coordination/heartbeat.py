"""Keeps a service registered as live."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from doxa_core.errors import DatabaseError
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.heartbeats import ServiceRole, record_heartbeat

_INTERVAL_SECONDS = 2
_TTL_SECONDS = 7

log = logging.getLogger(__name__)


@contextmanager
def maintain_heartbeat(database: Database, role: ServiceRole) -> Iterator[None]:
    """Send heartbeats from a background thread while the block runs."""
    service_id, stop = uuid4().hex, threading.Event()

    def send_heartbeat(ttl_seconds: float) -> None:
        try:
            with database.write() as transaction:
                record_heartbeat(transaction, service_id, role, ttl_seconds)
        except DatabaseError as error:
            log.warning("%s", error)

    def send_until_stopped() -> None:
        while not stop.wait(_INTERVAL_SECONDS):
            send_heartbeat(_TTL_SECONDS)

    send_heartbeat(_TTL_SECONDS)
    threading.Thread(target=send_until_stopped, name="doxa-heartbeat", daemon=True).start()
    try:
        yield
    finally:
        stop.set()
        send_heartbeat(0)
