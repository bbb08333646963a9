"""The Celery worker process."""

import logging
from collections.abc import Callable

from celery.signals import setup_logging, worker_ready, worker_shutting_down

from doxa_core.broker import create_celery_app
from doxa_core.coordination.heartbeat import maintain_heartbeat
from doxa_core.settings import Settings
from doxa_core.storage.database import Database
from doxa_worker.runtime import WorkerRuntime
from doxa_worker.tasks import register_tasks

logger = logging.getLogger(__name__)


def run_worker(
    database: Database, settings: Settings, start_simulator: Callable[[], str], max_run_count: int
) -> None:
    """Execute up to `max_run_count` runs concurrently, until SIGTERM or SIGINT."""
    app = create_celery_app(settings)
    with (
        WorkerRuntime(database, settings, start_simulator) as runtime,
        maintain_heartbeat(database, "worker"),
    ):
        register_tasks(app, database, runtime)
        # Any receiver of this signal stops Celery from configuring logging.
        setup_logging.connect(lambda **_: None, weak=False)
        worker_ready.connect(lambda **_: logger.info("Worker ready."), weak=False)
        worker_shutting_down.connect(lambda **_: runtime.stop(), weak=False)
        app.Worker(
            pool="threads",
            concurrency=max_run_count,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
