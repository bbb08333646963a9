"""A run in a subprocess is interrupted in each possible way, and resumed."""

import resource
import signal
import sys

import psutil
import pytest

import doxa
from doxa_core.formats.study_loader import read_study
from doxa_scheduler.planning.compiler import compile_study
from doxa_scheduler.runs.submission import submit_study
from testkit.processes import wait_until

CONCURRENCY = 16
LATENCY_SECONDS = 0.05
SLOW_STUDY = {"questions": 20, "samples": 100, "choices_per_request": 1, "concurrency": CONCURRENCY}


@pytest.fixture
def slow_study(study, simulator):
    simulator.configure(latency=LATENCY_SECONDS)
    return study(**SLOW_STUDY)


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"]
)
def test_graceful_shutdown_requests_no_sample_twice(
    cli, inspector, simulator, slow_study, spawn, signal_number
):
    process = spawn("run", slow_study)
    wait_until(lambda: inspector.stored_sample_count > 50)

    process.send_signal(signal_number)

    assert process.wait() == 130
    assert "doxa resume" in process.output
    assert inspector.status == "paused"
    simulator.configure()
    resumed = cli("run", slow_study, "--json").json
    assert resumed["usage"]["calls"] == simulator.bill.calls == 2000
    inspector.assert_consistent()


def test_a_second_ctrl_c_does_not_wait_for_calls_that_hang(
    cli, inspector, simulator, slow_study, spawn
):
    process = spawn("run", slow_study)
    wait_until(lambda: inspector.stored_sample_count > 50)
    completed_call_count = simulator.configure(faults={"hang": 1}).calls
    wait_until(
        lambda: (
            inspector.stored_sample_count
            == completed_call_count
            == simulator.bill.calls - CONCURRENCY
        )
    )
    wait_until(
        lambda: inspector.fetch_value("SELECT in_flight_call_count FROM lease") == CONCURRENCY
    )

    process.send_signal(signal.SIGINT)
    wait_until(lambda: "Ctrl-C again" in process.output)
    assert process.is_running
    process.send_signal(signal.SIGINT)

    assert process.wait() == 130
    simulator.configure()
    usage = cli("run", slow_study, "--json").json["usage"]
    assert usage["possibly_billed_calls"] == simulator.bill.calls - 2000 == CONCURRENCY


def test_sigkill_repeats_at_most_the_calls_in_flight_and_250_ms_of_responses(
    on_both_databases, cli, inspector, simulator, slow_study, spawn, monkeypatch
):
    # This lease outlasts the test, so the resumed run must detect that the process has died.
    monkeypatch.setenv("DOXA_LEASE_SECONDS", "3600")
    process = spawn("run", slow_study)
    wait_until(lambda: inspector.stored_sample_count > 200)

    process.kill()

    simulator.configure()
    usage = cli("run", slow_study, "--json").json["usage"]
    inspector.assert_consistent()
    assert simulator.bill.calls - 2000 <= CONCURRENCY * (1 + 0.25 / LATENCY_SECONDS)
    assert 0 < usage["possibly_billed_calls"] <= CONCURRENCY * (2 + 0.25 / LATENCY_SECONDS)


def test_two_runs_of_one_study_share_the_work(
    on_both_databases, inspector, simulator, slow_study, spawn
):
    processes = [spawn("run", slow_study) for _ in range(2)]
    wait_until(lambda: simulator.bill.peak_in_flight > CONCURRENCY)
    simulator.configure()

    assert [process.wait() for process in processes] == [0, 0]
    assert inspector.fetch_value("SELECT count(*) FROM run") == 1
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_lowering_and_raising_samples_under_a_worker_requests_each_sample_once(
    on_both_databases, inspector, simulator, spawn, study
):
    options = {"questions": 2, "choices_per_request": 1, "concurrency": 2}
    doxa.run(study(samples=10, **options))
    simulator.configure(latency=0.2)
    process = spawn("run", study(samples=20, **options))
    wait_until(lambda: inspector.stored_sample_count > 20)

    for samples in (10, 40):
        submit_study(
            inspector.database, compile_study(read_study(study(samples=samples, **options)))
        )
    simulator.configure()

    assert process.wait() == 0
    assert (inspector.status, inspector.stored_sample_count) == ("complete", 80)
    inspector.assert_matches_bill(simulator.bill)


def test_a_detached_run_can_be_paused_resumed_and_cancelled(cli, inspector, simulator, slow_study):
    def wait_for_lease_release():
        return wait_until(
            lambda: not inspector.fetch_value("SELECT 1 FROM lease WHERE state = 'held'")
        )

    run = cli("run", slow_study, "--detach").out.strip()
    wait_until(lambda: inspector.stored_sample_count)
    assert cli("pause", run).status == 0
    wait_for_lease_release()
    inspector.assert_matches_bill(simulator.bill)
    assert cli("score", run).status == 3

    paused_sample_count = inspector.stored_sample_count
    cli("resume", run, "--detach")
    wait_until(lambda: inspector.stored_sample_count > paused_sample_count)
    cli("cancel", run)
    wait_for_lease_release()
    simulator.configure()
    assert (cli("resume", run).status, cli("run", slow_study).status) == (1, 1)
    assert inspector.stored_sample_count < 2000

    assert cli("resume", run, "--reopen").status == 0
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_no_call_starts_or_is_lost_while_the_database_is_unwritable(
    inspector, simulator, slow_study, spawn
):
    process = spawn("run", slow_study)
    wait_until(lambda: inspector.stored_sample_count > 200)
    worker_process = psutil.Process(process.popen.pid)

    worker_process.rlimit(resource.RLIMIT_FSIZE, (10_000, resource.RLIM_INFINITY))
    wait_until(lambda: "No call starts" in process.output and not simulator.bill.in_flight)
    assert simulator.bill.calls - inspector.stored_sample_count <= CONCURRENCY * (
        1 + 0.25 / LATENCY_SECONDS
    )
    simulator.configure()
    worker_process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))

    assert process.wait() == 0
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)
