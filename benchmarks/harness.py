"""Times whole processes against one simulator."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from testkit.cluster import Cluster
from testkit.database_inspector import DatabaseInspector
from testkit.processes import DOXA
from testkit.servers import PostgreSQL, Redis
from testkit.simulator import start_simulator_process
from testkit.studies import OPTIONS, make_question_text, write_study

STOPWATCH = Path(__file__).with_name("stopwatch.py")


class Timing(NamedTuple):
    seconds: float
    peak_mb: float
    exit_status: int
    stdout: str

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.peak_mb:,.0f} MB"


def time_command(command, env=None, cwd=None):
    with tempfile.NamedTemporaryFile("r") as output_file:
        stdout = subprocess.run(
            [sys.executable, "-IS", STOPWATCH, output_file.name, *map(str, command)],
            env=os.environ | (env or {}),
            cwd=cwd,
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        seconds, megabytes, status = output_file.read().split()
    return Timing(float(seconds), float(megabytes), int(status), stdout)


class BenchmarkContext:
    def __init__(self, directory, simulator):
        self.simulator = simulator
        self._directories = (directory / str(number) for number in count())

    def create_directory(self):
        directory = next(self._directories)
        directory.mkdir()
        return directory

    def create_study(self, **options):
        return write_study(self.create_directory(), **options)

    def create_sqlite_env(self):
        """Return the environment of an in-process run, with a new database and an empty cache."""
        directory = self.create_directory()
        return {
            "DOXA_DATABASE_URL": f"sqlite:///{directory / 'doxa.db'}",
            "DOXA_BROKER_URL": "",
            "SIMULATED_BASE_URL": self.simulator.url,
            "XDG_CACHE_HOME": str(directory),
        }

    @contextmanager
    def start_cluster(self, workers=2):
        with ExitStack() as stack:
            database = stack.enter_context(PostgreSQL()).create_database()
            broker = stack.enter_context(Redis()).url
            env = {
                "SIMULATED_BASE_URL": self.simulator.url,
                "XDG_CACHE_HOME": str(self.create_directory()),
            }
            yield stack.enter_context(
                Cluster(self.create_directory(), database, broker, workers, env)
            )

    def time_doxa(self, study, env):
        """Time a fresh run of `study`, and assert that every sample was stored."""
        timing = time_command([*DOXA, "run", study, "--fresh", "--json"], env)
        samples = json.loads(timing.stdout)["samples"]
        assert samples["done"] == samples["planned"], timing.stdout[:500]
        inspector = DatabaseInspector(env["DOXA_DATABASE_URL"])
        with inspector.database:
            inspector.assert_consistent()
        return timing

    def time_synthbench(self, questions, samples, concurrency):
        directory = self.create_directory()
        bank = [
            {
                "key": f"q{n}",
                "text": make_question_text(n),
                "options": [*OPTIONS],
                "human_distribution": OPTIONS,
            }
            for n in range(questions)
        ]
        (directory / "questions.json").write_text(json.dumps({"questions": bank}))
        command = [os.environ["SYNTHBENCH"], "run", "-p", "raw-openai", "-m", "test", "-d", "gss"]
        command += [
            "--data-dir",
            directory,
            "-s",
            samples,
            "-c",
            concurrency,
            "-o",
            directory / "out",
        ]
        env = {"OPENAI_BASE_URL": f"{self.simulator.url}/v1", "OPENAI_API_KEY": "none"}
        return time_command(command, env, cwd=directory)


@contextmanager
def create_context():
    with tempfile.TemporaryDirectory() as directory, start_simulator_process() as simulator:
        yield BenchmarkContext(Path(directory), simulator)


def run_cases(cases, selected_names):
    """Run the `cases` in `selected_names` (without the `measure_` prefix), or all of them."""
    by_name = {case.__name__.removeprefix("measure_"): case for case in cases}
    for name in selected_names or by_name:
        print(f"{name}: {by_name[name].__doc__}")
        with create_context() as context:
            by_name[name](context)
