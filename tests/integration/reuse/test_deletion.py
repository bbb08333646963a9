"""`doxa delete`."""

import io

import pytest
from sqlmodel import SQLModel

import doxa
from doxa_core.formats.study_loader import read_study
from doxa_scheduler.planning.compiler import compile_study
from doxa_scheduler.runs.lifecycle import pause_run
from doxa_scheduler.runs.submission import submit_study
from testkit.processes import wait_until


def test_every_row_of_the_run_is_deleted(on_both_databases, cli, inspector, simulator, study):
    simulator.configure(copies_choices=True)
    runs = [doxa.run(study(samples=100, questions=count, batch=True)).run for count in (8, 9)]

    for run in runs:
        assert cli("delete", run.id, "--yes").status == 0

    for table in SQLModel.metadata.tables:
        assert (table, inspector.fetch_value(f"SELECT count(*) FROM {table}")) == (table, 0)
    doxa.run(study())
    assert inspector.fetch_value("SELECT id FROM run") == 3


def test_other_runs_keep_the_samples_that_they_use(cli, inspector, simulator, study):
    source, finished = doxa.run(study(title="source")), doxa.run(study(questions=2))
    path = study(title="unfinished", questions=5)
    submit_study(inspector.database, compile_study(read_study(path)))
    pause_run(inspector.database, "unfinished")

    cli("delete", source.run.id, "--yes")

    assert doxa.score(finished) == finished
    assert doxa.run(path).samples.reused == 40
    assert simulator.bill.samples == 50


@pytest.mark.parametrize(("answer", "run_count"), [("y\n", 0), ("\n", 1), ("", 1)])
def test_it_asks_first(cli, inspector, simulator, study, monkeypatch, answer, run_count):
    doxa.run(study())
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))

    result = cli("delete", "pilot")

    assert "40 samples" in result.err
    assert result.status == inspector.fetch_value("SELECT count(*) FROM run") == run_count


def test_a_name_with_several_runs_is_refused(cli, inspector, simulator, study):
    ids = [doxa.run(study(questions=count)).run.id for count in (4, 5)]

    refused = cli("delete", "pilot", "--yes")

    assert refused.status == 2
    assert all(run_id in refused.err for run_id in ids)


def test_a_run_can_be_deleted_only_with_no_request_in_flight(cli, simulator, spawn, study):
    simulator.configure(latency=60)
    process = spawn("run", study())
    wait_until(lambda: simulator.bill.in_flight)

    refused = cli("delete", "pilot", "--yes")
    process.kill()

    assert (refused.status, "in flight" in refused.err) == (1, True)
    assert cli("delete", "pilot", "--yes").status == 0
