"""The scheduler service: reclaims lost leases, and notifies workers of active runs."""

import logging
import threading
from time import monotonic

import redis
from kombu.exceptions import OperationalError as PublishError

from doxa_core.broker import (
    EXECUTE_RUN_TASK,
    QUEUE_NAME,
    SOCKET_TIMEOUT_SECONDS,
    create_celery_app,
    get_broker_url,
)
from doxa_core.coordination.heartbeat import maintain_heartbeat
from doxa_core.errors import DatabaseError
from doxa_core.observability.metrics_server import serve_metrics
from doxa_core.settings import Settings
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.heartbeats import count_live_services
from doxa_core.storage.repositories.leases import count_active_leases
from doxa_core.storage.repositories.runs import list_active_runs
from doxa_scheduler.metrics import SchedulerMetrics
from doxa_scheduler.runs.lease_recovery import reclaim_lost_leases

_TICK_INTERVAL_SECONDS = 0.1
_RECOVERY_INTERVAL_SECONDS = 0.5
_ERROR_BACKOFF_SECONDS = 1
_MESSAGE_TTL_SECONDS = 30

log = logging.getLogger(__name__)


class Scheduler:
    """Holds no run state, so several instances can safely run at once."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._metrics = SchedulerMetrics(database)
        self._next_recovery_time = 0.0
        self._celery = create_celery_app(settings)
        self._redis = redis.Redis.from_url(
            get_broker_url(settings), socket_timeout=SOCKET_TIMEOUT_SECONDS
        )

    def serve(self, stop: threading.Event) -> None:
        with (
            serve_metrics(self._metrics.registry, self._settings),
            maintain_heartbeat(self._database, "scheduler"),
        ):
            log.info("Scheduler ready.")
            delay_seconds = 0.0
            while not stop.wait(delay_seconds):
                try:
                    self._run_tick()
                    self._metrics.last_tick.set_to_current_time()
                    delay_seconds = _TICK_INTERVAL_SECONDS
                except (DatabaseError, PublishError, redis.RedisError) as error:
                    log.warning("%s", error)
                    self._metrics.failed_ticks.inc()
                    delay_seconds = _ERROR_BACKOFF_SECONDS

    def _run_tick(self) -> None:
        if (now := monotonic()) >= self._next_recovery_time:
            reclaim_lost_leases(self._database, self._settings.lease_seconds)
            self._next_recovery_time = now + _RECOVERY_INTERVAL_SECONDS
        public_ids = self._list_runs_to_dispatch()
        # More messages would only pile up while no worker consumes the queue.
        if public_ids and not self._redis.llen(QUEUE_NAME):
            for public_id in public_ids:
                self._celery.send_task(EXECUTE_RUN_TASK, [public_id], expires=_MESSAGE_TTL_SECONDS)
                self._metrics.sent_messages.inc()

    def _list_runs_to_dispatch(self) -> list[str]:
        """Return each active run's public id once for every live worker that has no lease on it.

        Every worker executes every run, which shares the workers fairly.
        """
        with self._database.read() as transaction:
            runs = list_active_runs(transaction)
            worker_count = count_live_services(transaction)["worker"] if runs else 0
            return [
                run.public_id
                for run in runs
                for _ in range(worker_count - count_active_leases(transaction, run.id))
            ]
