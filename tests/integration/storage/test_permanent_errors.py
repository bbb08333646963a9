"""A non-retryable database error fails the run, and loses as few samples as possible."""

import signal

import pytest
from sqlalchemy import text

import doxa
from doxa_core.errors import DatabaseError, DatabaseUnavailableError
from testkit.processes import wait_until
from testkit.studies import PRICES

STUDY_OPTIONS = {"questions": 200, "samples": 10, "choices_per_request": 1, "prices": PRICES}


def execute_sql(inspector, statement):
    with inspector.database.write() as transaction:
        transaction.connection().execute(text(statement))


def reject_rows(inspector, table, condition):
    """Make inserts into `table` violate a constraint where `condition` holds."""
    if inspector.database.is_sqlite:
        statement = (
            f"CREATE TRIGGER rejects BEFORE INSERT ON {table} WHEN NEW.{condition} "
            "BEGIN SELECT RAISE(ABORT, 'violates constraint rejects'); END"
        )
    else:
        statement = f"ALTER TABLE {table} ADD CONSTRAINT rejects CHECK (NOT {condition})"
    execute_sql(inspector, statement)


def test_only_the_rejected_samples_are_lost_and_the_run_resumes_after_a_repair(
    on_both_databases, cli, inspector, simulator, study
):
    reject_rows(inspector, "sample", "cell = 20")

    result = cli("run", study(**STUDY_OPTIONS), "--json")

    assert (result.status, inspector.status) == (1, "failed")
    assert "rejects" in result.json["run"]["reason"]
    usage = result.json["usage"]
    assert usage["possibly_billed_calls"] <= 10
    assert inspector.stored_sample_count == simulator.bill.calls - usage["possibly_billed_calls"]

    is_sqlite = inspector.database.is_sqlite
    execute_sql(
        inspector,
        f"{'DROP TRIGGER' if is_sqlite else 'ALTER TABLE sample DROP CONSTRAINT'} rejects",
    )
    assert cli("resume", "pilot").status == 0
    inspector.assert_consistent()


def test_calls_that_cannot_be_stored_at_all_fail_the_run_and_count_as_possibly_billed(
    on_both_databases, cli, inspector, simulator, study
):
    reject_rows(inspector, "call", "number >= 100")

    result = cli("run", study(budget_usd=50, **STUDY_OPTIONS))

    assert (result.status, inspector.status) == (1, "failed")
    assert "rejects" in result.err
    assert simulator.billed_usd <= cli("status", "pilot", "--json").json["usage"]["max_spend_usd"]


def test_a_lease_that_cannot_be_stored_fails_the_run_before_any_request(
    inspector, simulator, study
):
    reject_rows(inspector, "lease", "pid > 0")

    with pytest.raises(DatabaseError, match="rejects"):
        doxa.run(study())

    assert (inspector.status, simulator.bill.requests) == ("failed", 0)


def test_a_batch_that_cannot_be_stored_fails_the_run_and_stays_open(inspector, simulator, study):
    reject_rows(inspector, "sample", "cell = 0")

    with pytest.raises(DatabaseError, match="rejects"):
        doxa.run(study(batch=True))

    assert inspector.fetch_rows("SELECT status, open_batch_count FROM run") == [("failed", 1)]


def test_a_worker_fails_the_run_and_still_stops_on_sigterm(
    simulator, cluster, inspector, cli, study
):
    reject_rows(inspector, "call", "number >= 100")
    (worker,) = cluster(workers=1).workers
    cli("run", study(**STUDY_OPTIONS), "--detach")
    wait_until(lambda: inspector.status == "failed")

    worker.send_signal(signal.SIGTERM)

    assert worker.wait() == 0


def test_a_stopped_run_does_not_wait_indefinitely_for_an_unavailable_database(
    on_postgresql, postgresql, inspector, simulator, spawn, study
):
    simulator.configure(latency=0.05)
    process = spawn(
        "run", study(concurrency=2, **STUDY_OPTIONS), env={"DOXA_OUTAGE_SECONDS": "0.5"}
    )
    wait_until(lambda: inspector.stored_sample_count)
    postgresql.crash()
    try:
        with pytest.raises(DatabaseUnavailableError):
            inspector.fetch_value("SELECT 1")
        wait_until(lambda: "No call starts" in process.output)

        process.send_signal(signal.SIGTERM)

        assert process.wait() == 1
    finally:
        postgresql.start()
