"""Scoring a large run: `python -m benchmarks.scoring [CASE...]`."""

import sys

from benchmarks.harness import run_cases, time_command
from benchmarks.surveys import write_survey
from testkit.processes import DOXA


def time_commands(context, **shape):
    env, directory = context.create_sqlite_env(), context.create_directory()
    run = time_command([*DOXA, "run", write_survey(directory, **shape)], env)
    assert run.exit_status == 0
    print(f"  doxa run: {run}")
    env["XDG_CACHE_HOME"] = str(context.create_directory())
    for name, command in (("score", "score"), ("score, cached", "score"), ("report", "report")):
        timing = time_command([*DOXA, command, "survey"], env, directory)
        assert timing.exit_status == 0
        print(f"  doxa {name}: {timing}")
    print(f"  the report takes {(directory / 'report.html').stat().st_size / 1e6:.1f} MB")


def measure_many_groups(context):
    """1,500 questions × 20 groups × 100 samples."""
    time_commands(context, questions=1500, groups=20, samples=100)


def measure_max_questions(context):
    """10,000 and 100,000 questions × 1 sample."""
    for questions in (10_000, 100_000):
        time_commands(context, questions=questions, samples=1)


def measure_max_personas(context):
    """10,000 and 100,000 personas in 30 groups × 2 questions × 1 sample."""
    for personas in (10_000, 100_000):
        time_commands(context, questions=2, personas=personas, groups=30, samples=1)


if __name__ == "__main__":
    run_cases([measure_many_groups, measure_max_questions, measure_max_personas], sys.argv[1:])
