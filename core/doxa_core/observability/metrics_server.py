"""Serves a process's Prometheus metrics."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.metrics import disable_created_metrics

from doxa_core.errors import InputError
from doxa_core.settings import Settings

log = logging.getLogger(__name__)


def create_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


@contextmanager
def serve_metrics(registry: CollectorRegistry, settings: Settings) -> Iterator[None]:
    """Serve `registry` over HTTP while the block runs, if `settings.metrics_port` is set."""
    host, port = settings.metrics_host, settings.metrics_port
    if port is None:
        yield
        return
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise InputError(
            f"Metrics cannot be served on {host}, port {port}: {error.strerror}. "
            "Give each process its own --metrics-port, or 0 for any free one."
        ) from None
    log.info("Metrics are at http://%s:%d/metrics", host, server.server_port)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
