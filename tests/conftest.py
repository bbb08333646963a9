import json
import os
import sys
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

import pytest

from doxa.cli.app import main
from doxa.simulator import server
from doxa.simulator.config import SimulatorConfig
from doxa_core.providers.registry import PROVIDERS
from testkit.cluster import Cluster
from testkit.database_inspector import DatabaseInspector
from testkit.processes import DOXA, MissingProgramError, Process
from testkit.servers import PostgreSQL, Redis
from testkit.service_client import TOKEN, create_client
from testkit.simulator import SimulatorClient
from testkit.studies import write_study


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    """Keep tests away from real providers and from the user's own database."""
    for name in list(os.environ):
        if name.startswith(("DOXA_", "ANTHROPIC_", "OPENAI_")) or name.endswith(
            ("_API_KEY", "_BASE_URL")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("DOXA_DATABASE_URL", f"sqlite:///{tmp_path / 'doxa.db'}")
    monkeypatch.setenv("DOXA_BACKOFF_SECONDS", "0.005")


@pytest.fixture(scope="session")
def require_program():
    """Call a function that needs an external program. If it is missing, skip, or fail under CI."""

    def call_or_skip(start):
        try:
            return start()
        except MissingProgramError as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))

    return call_or_skip


@pytest.fixture(scope="session")
def postgresql(require_program):
    with require_program(PostgreSQL) as server:
        yield server


@pytest.fixture
def redis(require_program):
    with require_program(Redis) as server:
        yield server


@pytest.fixture
def on_postgresql(postgresql, monkeypatch, isolate_environment):
    monkeypatch.setenv("DOXA_DATABASE_URL", postgresql.create_database())


@pytest.fixture(params=["sqlite", "postgresql"])
def on_both_databases(request):
    if request.param == "postgresql":
        request.getfixturevalue("on_postgresql")


@pytest.fixture
def inspector():
    """A `DatabaseInspector`. List it after any fixture that selects the database."""
    database_inspector = DatabaseInspector(os.environ["DOXA_DATABASE_URL"])
    with database_inspector.database:
        yield database_inspector


@pytest.fixture
def simulator(monkeypatch):
    """Serve `simulated/…` models, for this process and its children."""
    url = server.start_server(SimulatorConfig(), seed=7)
    for provider in PROVIDERS.values():
        if provider.kind == "simulated":
            monkeypatch.setenv(provider.base_url_variable, url)
    return SimulatorClient(url)


@pytest.fixture
def study(tmp_path):
    """Write or overwrite a study: see `write_study`."""
    return partial(write_study, tmp_path / "study")


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the `doxa` command in this process."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["doxa", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture
def spawn(tmp_path):
    """Start the `doxa` command as a subprocess."""
    processes = []

    def start_process(*arguments, env=None):
        processes.append(Process([*DOXA, *arguments], tmp_path / f"doxa-{len(processes)}.log", env))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()


@pytest.fixture
def cluster(on_postgresql, redis, tmp_path, monkeypatch):
    """Start a scheduler and workers, and set the broker URL for later commands."""
    with ExitStack() as stack:

        def start_cluster(workers=2, **env):
            monkeypatch.setenv("DOXA_BROKER_URL", redis.url)
            database = os.environ["DOXA_DATABASE_URL"]
            return stack.enter_context(Cluster(tmp_path, database, redis.url, workers, env))

        yield start_cluster


@pytest.fixture
def serve(spawn):
    """Start `doxa serve`, and return a client that sends no token."""
    with ExitStack() as stack:

        def start_service(*options, token=TOKEN):
            process = spawn("serve", "--port", 0, *options, env={"DOXA_TOKEN": token})
            client = stack.enter_context(closing(create_client(process)))
            client.process = process
            return client

        yield start_service
