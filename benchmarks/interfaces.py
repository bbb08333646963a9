"""Every feature, through each interface and on both databases, as a study grows tenfold.

python -m benchmarks.interfaces [CASE...]
"""

import json
import sys
import time
from contextlib import closing
from itertools import product

from benchmarks.harness import Timing, run_cases, time_command
from benchmarks.surveys import write_survey
from testkit.processes import DOXA, Process
from testkit.servers import PostgreSQL
from testkit.service_client import BEARER, TOKEN, create_client

BASE_SHAPE = {"questions": 100, "personas": 20, "samples": 30, "groups": 10}
COMMANDS = [
    "plan study.toml",
    "run study.toml",
    "run study.toml --json",
    "status",
    "score survey",
    "score survey --details",
    "card survey",
    "report survey",
    "reread survey",
    "export survey -o samples.csv",
    "export survey -o samples.jsonl",
    "export survey -o samples.parquet",
    "export survey -o synthbench.json --format synthbench",
    "export survey -o result.json",
    "score result.json --bank bank.csv",
    "validate result.json --bank bank.csv",
    "compare survey OTHER",
    "blend survey OTHER",
    "leaderboard --include-simulated",
]
PYTHON = [sys.executable, "-c"]
CALLS = [
    "plan('study.toml')",
    "run('study.toml', model='simulated/python')",
    "score('survey').to_frame(groups=True)",
    "compare('survey', 'OTHER')",
    "blend('survey', 'OTHER')",
]
PAGES = [
    "/",
    "/metrics",
    "/runs/survey",
    "/runs/survey/questions/0",
    "/api/runs",
    "/api/runs/survey",
    "/leaderboard",
]


def time_features(directory, env):
    """Yield timings of commands and Python calls as processes, and of each page's first load."""
    first = time_command(
        [*DOXA, "run", "study.toml", "--model", "simulated/other", "--json"], env, directory
    )
    other = json.loads(first.stdout)["run"]["id"]
    for command in COMMANDS:
        arguments = command.replace("OTHER", other).split()
        yield f"doxa {command}", time_command([*DOXA, *arguments], env, directory)
    for call in CALLS:
        program = f"import doxa; doxa.{call.replace('OTHER', other)}"
        yield f"doxa.{call}", time_command([*PYTHON, program], env, directory)
    yield from time_pages(directory, env, PAGES)


def time_pages(directory, env, paths):
    service = Process([*DOXA, "serve", "--port", 0], directory / "log", env | {"DOXA_TOKEN": TOKEN})
    try:
        with closing(create_client(service)) as client:
            client.get("/healthz").raise_for_status()
            for path in paths:
                started = time.perf_counter()
                client.get(path, headers=BEARER, timeout=None).raise_for_status()
                yield f"GET {path}", Timing(time.perf_counter() - started, 0, 0, "")
    finally:
        service.kill()


def time_many_runs(directory, env, runs):
    write_survey(directory, questions=20, samples=30)
    calls = f"doxa.run('study.toml', model=f'simulated/{{at}}') for at in range({runs})"
    yield "doxa.run, for each", time_command([*PYTHON, f"import doxa; [{calls}]"], env, directory)
    for command in ("status", "status --json", "score survey", "leaderboard --include-simulated"):
        yield f"doxa {command}", time_command([*DOXA, *command.split()], env, directory)
    yield from time_pages(directory, env, ["/", "/metrics", "/api/runs", "/leaderboard"])


def print_comparison(context, time_at_scale):
    """Print the timings from `time_at_scale` at 1 and 10 times the base size, on both databases."""
    columns = []
    with PostgreSQL() as postgresql:
        for on_postgresql, scale in product((False, True), (1, 10)):
            env = context.create_sqlite_env()
            if on_postgresql:
                env["DOXA_DATABASE_URL"] = postgresql.create_database()
            columns.append(dict(time_at_scale(context.create_directory(), env, scale)))
    print(f"{'':54}", *(f"{name:>16}" for name in ("SQLite", "× 10", "PostgreSQL", "× 10")))
    for feature in columns[0]:
        timings = [column[feature] for column in columns]
        assert not any(timing.exit_status for timing in timings), f"{feature} failed"
        print(f"  {feature:52}", *map(_format_timing, timings), flush=True)


def _format_timing(timing):
    memory = f"{timing.peak_mb:.0f} MB" if timing.peak_mb else ""
    return f"{timing.seconds:6.2f} s {memory:>7}"


def scale_dimension(context, base_shape, dimension):
    def time_at_scale(directory, env, scale):
        write_survey(directory, **base_shape | {dimension: base_shape[dimension] * scale})
        return time_features(directory, env)

    print_comparison(context, time_at_scale)


def measure_questions(context):
    """100 and 1,000 questions × 20 personas × 30 samples, with 10 groups."""
    scale_dimension(context, BASE_SHAPE, "questions")


def measure_personas(context):
    """100 questions × 20 and 200 personas × 30 samples."""
    scale_dimension(context, BASE_SHAPE, "personas")


def measure_stress(context):
    """20 and 200 questions × 20 personas × 3 conditions × 6 samples, with options rotated."""
    scale_dimension(
        context, BASE_SHAPE | {"questions": 20, "samples": 6, "stressed": True}, "questions"
    )


def measure_runs(context):
    """A store of 20 and of 200 runs, each of 20 questions × 30 samples."""
    print_comparison(
        context, lambda directory, env, scale: time_many_runs(directory, env, 20 * scale)
    )


if __name__ == "__main__":
    run_cases([measure_questions, measure_personas, measure_stress, measure_runs], sys.argv[1:])
