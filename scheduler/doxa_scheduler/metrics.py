"""The scheduler's Prometheus metrics, which include those read from the database."""

from prometheus_client import Counter, Gauge

from doxa_core.observability.database_collector import DatabaseCollector
from doxa_core.observability.metrics_server import create_registry
from doxa_core.storage.database import Database


class SchedulerMetrics:
    def __init__(self, database: Database) -> None:
        self.registry = registry = create_registry()
        registry.register(DatabaseCollector(database))
        self.sent_messages = Counter(
            "doxa_scheduler_wake_ups", "Messages sent to workers.", registry=registry
        )
        self.failed_ticks = Counter(
            "doxa_scheduler_failed_ticks",
            "Ticks that could not reach the store or the broker.",
            registry=registry,
        )
        self.last_tick = Gauge(
            "doxa_scheduler_last_tick_timestamp_seconds",
            "The time of the last successful tick.",
            registry=registry,
        )
