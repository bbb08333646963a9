"""Reuse, archives and migration: `python -m benchmarks.reuse [CASE...]`.

RELEASED_DOXA is the path of version 0.1.0's command.
"""

import json
import os
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import run_cases, time_command
from testkit.database_inspector import DatabaseInspector
from testkit.processes import DOXA, Process, wait_until
from testkit.servers import PostgreSQL
from testkit.studies import make_question_text, replace_text

ROUND_COUNT = 5


def run_doxa(env, *arguments, is_release=False):
    command = [os.environ["RELEASED_DOXA"]] if is_release else DOXA
    timing = time_command([*command, *arguments], env)
    assert timing.exit_status == 0, arguments
    return timing


def get_store_bytes(env):
    url = env["DOXA_DATABASE_URL"]
    if url.startswith("sqlite"):
        return Path(url.removeprefix("sqlite:///")).stat().st_size
    inspector = DatabaseInspector(url)
    with inspector.database:
        return inspector.fetch_value("SELECT pg_database_size(current_database())")


def measure_against_release(context):
    """Sampling time and bytes per sample on SQLite, side by side with the release."""
    versions = {"release": True, "now": False}
    for sample_count, options in (
        (30_000, {"questions": 300, "choices_per_request": 1, "concurrency": 256}),
        (300_000, {"questions": 100, "personas": 30}),
    ):
        study = context.create_study(samples=100, **options)
        times, sizes = {name: [] for name in versions}, {}
        for _ in range(ROUND_COUNT):
            for name, is_release in versions.items():
                env = context.create_sqlite_env()
                times[name].append(run_doxa(env, "run", study, is_release=is_release).seconds)
                sizes[name] = get_store_bytes(env) / sample_count
        for name, seconds in times.items():
            spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
            print(f"  {options}, {name}: {median(seconds):.2f} s ({spread}), {sizes[name]:.1f} B")


def time_edit(context, env, study):
    """Reword one question, and print the time to the first request and to the end."""
    replace_text(study.with_name("bank.csv"), make_question_text(7), "Reworded.")
    print(f"  plan of an edit: {run_doxa(env, 'plan', study)}")
    billed_count, started = context.simulator.bill.samples, time.perf_counter()
    process = Process([*DOXA, "run", study], context.create_directory() / "log", env)
    wait_until(lambda: context.simulator.bill.samples > billed_count)
    print(f"  first request after {time.perf_counter() - started:.1f} s")
    assert process.wait(1200) == 0
    new_count = context.simulator.bill.samples - billed_count
    print(f"  complete after {time.perf_counter() - started:.0f} s, billing {new_count:,} samples")


def migrate_and_edit(context, env):
    study = context.create_study(questions=1000, personas=100, samples=100)
    timing = run_doxa(env, "run", study, is_release=True)
    print(f"  the release samples: {timing}")
    first, second = (run_doxa(env, "status").seconds for _ in range(2))
    print(f"  doxa status, with and without the migration: {first:.1f} s, {second:.1f} s")
    print(f"  store: {get_store_bytes(env) / 1e6:,.0f} MB")
    time_edit(context, env, study)
    print(f"  store: {get_store_bytes(env) / 1e6:,.0f} MB")


def measure_ten_million_sqlite(context):
    """The release stores ten million samples; they are migrated, and one question is reworded."""
    migrate_and_edit(context, context.create_sqlite_env())


def measure_ten_million_postgresql(context):
    """The same on PostgreSQL."""
    with PostgreSQL() as server:
        url = server.create_database()
        migrate_and_edit(context, context.create_sqlite_env() | {"DOXA_DATABASE_URL": url})


def measure_archive(context):
    """A million samples are archived on SQLite, restored on both databases, and deleted."""
    env, path = context.create_sqlite_env(), context.create_directory() / "run.zip"
    study = context.create_study(questions=200, personas=50, samples=100)
    scores = json.loads(run_doxa(env, "run", study, "--json").stdout)["scores"]
    timing = run_doxa(env, "archive", "pilot", "-o", path)
    print(f"  archive: {timing}, for a file of {path.stat().st_size / 1e6:.0f} MB")
    with PostgreSQL() as server:
        for variables in ({}, {"DOXA_DATABASE_URL": server.create_database()}):
            env = context.create_sqlite_env() | variables
            restore_timing = run_doxa(env, "restore", path)
            assert json.loads(run_doxa(env, "score", "pilot", "--json").stdout)["scores"] == scores
            delete_timing = run_doxa(env, "delete", "pilot", "--yes")
            database = env["DOXA_DATABASE_URL"].partition(":")[0]
            print(f"  {database}: restore {restore_timing}; delete {delete_timing}")


if __name__ == "__main__":
    run_cases(
        [
            measure_against_release,
            measure_ten_million_sqlite,
            measure_ten_million_postgresql,
            measure_archive,
        ],
        sys.argv[1:],
    )
