"""A database and a result file from release 9cfc344, which wrote both JSON files, still load."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from alembic.command import upgrade
from sqlalchemy import JSON, LargeBinary, MetaData, create_engine, text

import doxa
from doxa_core.domain.base import compute_hash
from doxa_core.storage.migrations import create_alembic_config, read_revision
from testkit.database_inspector import DatabaseInspector

DATABASE_ROWS_FILE = Path(__file__).with_name("release_store.json")
RESULT_FILE = Path(__file__).with_name("release_result.json")


def decode_value(column, value):
    if isinstance(column.type, LargeBinary):
        return value.encode()
    return json.loads(value) if isinstance(column.type, JSON) and value else value


@pytest.fixture
def release_url(on_both_databases, simulator):
    """Two runs: "paused" has lost calls and a lost lease, and "short" is complete at 8 of 12."""
    url = os.environ["DOXA_DATABASE_URL"]
    rows_by_table = json.loads(
        DATABASE_ROWS_FILE.read_text().replace("SIMULATOR_URL", simulator.url)
    )
    # The release hashed the simulator's URL, which differs in each test.
    for run, manifest in zip(rows_by_table["run"], rows_by_table["manifest"], strict=True):
        run["identity"] = compute_hash(sorted(json.loads(manifest["identity_parts"]).items()))
    engine, metadata = create_engine(url.replace("postgresql:", "postgresql+psycopg:")), MetaData()
    with engine.begin() as connection:
        upgrade(create_alembic_config(connection), "0001")
        metadata.reflect(connection)
        for table in metadata.sorted_tables:
            for row in rows_by_table.get(table.name, ()):
                values = {name: decode_value(table.c[name], value) for name, value in row.items()}
                connection.execute(table.insert(), values)
            if engine.name == "postgresql" and table.name in ("run", "shard"):
                connection.execute(text(f"SELECT setval('{table.name}_id_seq', 100)"))
    engine.dispose()
    return url


@pytest.fixture
def release_inspector(release_url):
    inspector = DatabaseInspector(release_url)
    with inspector.database:
        yield inspector


def test_a_paused_run_keeps_its_scores_and_resumes_without_requesting_a_sample_again(
    release_inspector, cli, simulator
):
    released = json.loads(RESULT_FILE.read_text())

    migrated = cli("score", "paused", "--json").json

    for before, after in zip(released["questions"], migrated["questions"], strict=True):
        for name, value in before.items():
            assert after[name] == (
                pytest.approx(value) if name in ("low", "high") and value else value
            )
    for key in ("calls", "possibly_billed_calls", "cost_usd"):
        assert migrated["usage"][key] == pytest.approx(released["usage"][key])
    lost_call_count = release_inspector.fetch_value(
        "SELECT count(*) FROM call WHERE status = 'unknown'"
    )
    assert migrated["usage"]["max_possibly_billed_tokens"]["output"] >= lost_call_count * 5 * 30 > 0
    assert cli("resume", "paused", "--budget", 1).status == 0
    assert simulator.bill.samples == 30 - released["samples"]["done"]


def test_a_complete_run_with_samples_missing_is_paused_and_repaired_by_resume(
    release_inspector, cli, simulator
):
    before = cli("status", "short", "--json").json
    assert (before["run"]["status"], before["samples"]["done"]) == ("paused", 8)

    repaired = cli("resume", "short", "--json").json

    assert (repaired["run"]["status"], repaired["samples"]["done"]) == ("complete", 12)
    assert simulator.bill.samples == 4


def test_a_study_adopts_its_paused_run(release_inspector, simulator, study):
    released = json.loads(RESULT_FILE.read_text())

    result = doxa.run(study(title="paused", questions=3, max_output_tokens=30, budget_usd="none"))

    assert (result.run.id, result.run.status) == (released["run"]["id"], "complete")
    assert simulator.bill.samples == 30 - released["samples"]["done"]


def test_an_edited_study_reuses_the_samples_and_their_cost(release_inspector, simulator, study):
    stored_count = json.loads(RESULT_FILE.read_text())["samples"]["done"]

    result = doxa.run(study(title="paused", questions=4, max_output_tokens=30))

    assert (result.samples.reused, simulator.bill.samples) == (stored_count, 40 - stored_count)
    assert result.usage.input_tokens == simulator.bill.input_tokens + 4 * 66


def test_an_archive_keeps_the_bounds_that_the_migration_derived(release_inspector, cli, tmp_path):
    before = cli("score", "paused", "--json").json
    cli("archive", "paused", "-o", tmp_path / "run.zip")
    cli("delete", "paused", "--yes")

    assert cli("restore", tmp_path / "run.zip").status == 0

    assert cli("score", "paused", "--json").json["usage"] == before["usage"]


def test_a_migration_that_is_killed_changes_nothing_and_can_be_repeated(release_url, cli, tmp_path):
    script = """
import os, sqlalchemy
from doxa.application.connection import open_database

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def exit_before_the_last_step(connection, cursor, statement, *_):
    if "SET request_key" in statement:
        os._exit(9)

open_database()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    engine = create_engine(release_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.connect() as connection:
        assert read_revision(connection) == "0001"
        assert connection.scalar(text("SELECT count(identity) FROM run")) == 2
    engine.dispose()

    assert cli("resume", "paused", "--budget", 1).status == 0


def test_a_result_file_keeps_its_estimate_and_gains_no_upper_bound():
    released, usage = json.loads(RESULT_FILE.read_text())["usage"], doxa.score(RESULT_FILE).usage
    assert usage.possibly_billed_usd == pytest.approx(released["possibly_billed_usd"])
    assert usage.max_possibly_billed_usd is None
