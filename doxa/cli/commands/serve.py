"""The services: `doxa worker`, `doxa scheduler`, `doxa serve` and `doxa simulator`."""

import logging
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from doxa.cli.options import DisclosureOption, MetricsPortOption
from doxa.cli.output import configure_logging, print_to_stderr
lazy from doxa.application.run_monitor import get_simulator_url
lazy from doxa.simulator.config import SimulatorConfig
lazy from doxa.simulator.server import start_server
lazy from doxa_core.broker import get_broker_url
lazy from doxa_core.formats.documents import read_toml, validate_document
lazy from doxa_core.observability.logging import JsonFormatter, TextFormatter
lazy from doxa_core.settings import Settings, load_settings
lazy from doxa_core.storage.database import Database
lazy from doxa_scheduler.service import Scheduler
lazy from doxa_scoring.service import server
lazy from doxa_worker import celery_app

commands = typer.Typer()

PortOption = Annotated[int, typer.Option(min=0, max=65535, help="0 selects any free port.")]


@commands.command("worker")
def start_worker(
    max_run_count: Annotated[
        int, typer.Option("--runs", min=1, help="The maximum number of concurrent runs.")
    ] = 32,
    metrics_port: MetricsPortOption = None,
) -> None:
    """Execute the runs in the store. Requires DOXA_BROKER_URL."""
    celery_app.run_worker(*_connect_service(metrics_port), get_simulator_url, max_run_count)


@commands.command("scheduler")
def start_scheduler(metrics_port: MetricsPortOption = None) -> None:
    """Notify workers of runs and reclaim expired leases. Requires DOXA_BROKER_URL."""
    Scheduler(*_connect_service(metrics_port)).serve(_install_stop_handlers())


@commands.command("serve")
def start_scoring_service(
    port: PortOption = 8080,
    host: Annotated[
        str, typer.Option(help="The bind address. A non-loopback one requires DOXA_TOKEN.")
    ] = "127.0.0.1",
    disclosure: DisclosureOption = "",
) -> None:
    """Serve web pages, a JSON API and metrics. Runs are scored while they execute."""
    server.serve(_configure_service(), host, port, disclosure, print_to_stderr)


@commands.command("simulator")
def start_simulator(
    port: PortOption = 0,
    config_path: Annotated[
        Path | None, typer.Option("--behaviour", help="A TOML file of latency, limits and faults.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="A seed for reproducible replies.")] = None,
) -> None:
    """Serve a simulated provider on loopback, and print its base URL."""
    document = read_toml(config_path) if config_path else {}
    config = validate_document(SimulatorConfig, document, config_path)
    stop_event = _install_stop_handlers()
    typer.echo(start_server(config, port, seed))
    stop_event.wait()


def _configure_service(metrics_port: int | None = None) -> Settings:
    """Load the settings, and apply their log format and level."""
    settings = load_settings(metrics_port)
    formatter = JsonFormatter() if settings.log_format == "json" else TextFormatter()
    configure_logging(formatter, settings.log_level)
    logging.captureWarnings(capture=True)
    return settings


def _connect_service(metrics_port: int | None) -> tuple[Database, Settings]:
    settings = _configure_service(metrics_port)
    get_broker_url(settings)  # Fail before waiting for the database if no broker is configured.
    return Database.open_with_retries(settings), settings


def _install_stop_handlers() -> threading.Event:
    """Return an event that SIGINT or SIGTERM sets."""
    stop_event = threading.Event()
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, lambda *_: stop_event.set())
    return stop_event
