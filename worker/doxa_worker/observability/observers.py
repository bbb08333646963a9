"""Logs and counts a process's work once per checkpoint, never in the sampling loop."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from doxa_core.settings import Settings
from doxa_core.storage.database import Database
from doxa_worker.observability.events import CheckpointEvent

# prometheus_client is imported only if metrics are served.
lazy from doxa_core.observability.database_collector import DatabaseCollector
lazy from doxa_core.observability.metrics_server import create_registry, serve_metrics
lazy from doxa_worker.observability.metrics import WorkerMetrics

type Observer = Callable[[CheckpointEvent], None]

logger = logging.getLogger(__name__)


@contextmanager
def start_observers(database: Database, settings: Settings) -> Iterator[list[Observer]]:
    """Yield the observers that `settings` enable, and serve metrics meanwhile if it has a port."""
    is_service = settings.broker_url is not None
    observers: list[Observer] = [_log_checkpoint] if is_service else []
    with ExitStack() as stack:
        if settings.metrics_port is not None:
            registry = create_registry()
            observers.append(WorkerMetrics(registry).observe_checkpoint)
            if not is_service:
                registry.register(DatabaseCollector(database))
            stack.enter_context(serve_metrics(registry, settings))
        yield observers


def _log_checkpoint(event: CheckpointEvent) -> None:
    request, response = event.request, event.response
    finished_shards = request.finished_shards.items()
    if request.sequence_number == 1:
        logger.info("Execution started.")
    if leased_ids := [assignment.shard_id for assignment in response.assignments]:
        logger.debug("Shards leased.", extra={"shards": leased_ids})
    if completed_ids := [shard_id for shard_id, errors in finished_shards if not errors]:
        logger.info("Shards stored.", extra={"shards": completed_ids})
    for shard_id, errors in finished_shards:
        if errors:
            logger.warning("Shard quarantined: %s", errors[0], extra={"shards": [shard_id]})
    if request.is_final:
        run = response.run
        logger.info(
            "Execution ended; the run is %s.%s",
            run.status,
            f" {run.reason}" if run.reason else "",
            extra={"shards": sorted(request.held_shard_ids)},
        )
