"""The scheduler and Celery workers, on real Redis and PostgreSQL."""

import signal

from testkit.paths import GSS_EXAMPLE
from testkit.processes import wait_until
from testkit.studies import PRICES, write_study

SLOW_STUDY_OPTIONS = {"questions": 20, "samples": 100, "choices_per_request": 1, "concurrency": 8}

BUSY_WORKER_COUNT_SQL = """
    SELECT count(DISTINCT pid) FROM lease JOIN shard ON shard.lease_id = lease.id
    WHERE lease.in_flight_call_count > 0
"""


def test_two_workers_share_the_example_study_and_record_the_whole_bill(
    simulator, cluster, inspector, cli, spawn
):
    simulator.configure(latency=0.2)
    cluster()

    process = spawn("run", GSS_EXAMPLE / "study.toml")
    wait_until(lambda: inspector.fetch_value(BUSY_WORKER_COUNT_SQL) == 2)
    simulator.configure()

    assert process.wait() == 0
    assert cli("score", "gss2024", "--json").json["scores"]["sps"]["value"] > 0
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_a_run_started_in_process_is_finished_by_workers_which_stop_without_loss(
    simulator, cluster, inspector, cli, spawn, study
):
    simulator.configure(latency=0.05)
    process = spawn("run", study(**SLOW_STUDY_OPTIONS))
    wait_until(lambda: inspector.stored_sample_count)
    process.send_signal(signal.SIGINT)
    process.wait()
    stopped_worker, _ = cluster().workers

    resume_process = spawn("resume", "pilot")
    wait_until(lambda: inspector.fetch_value(BUSY_WORKER_COUNT_SQL) == 2)
    stopped_worker.send_signal(signal.SIGTERM)
    assert stopped_worker.wait() == 0
    resume_process.send_signal(signal.SIGINT)
    assert (resume_process.wait(), inspector.status) == (130, "paused")
    inspector.assert_matches_bill(simulator.bill)

    simulator.configure()
    assert cli("resume", "pilot").status == 0
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_a_frozen_workers_shards_are_reassigned_and_its_late_calls_are_billed_but_change_no_sample(
    simulator, cluster, inspector, cli, study
):
    simulator.configure(latency=0.3)
    frozen_worker, _ = cluster(DOXA_LEASE_SECONDS="2").workers
    cli("run", study(**SLOW_STUDY_OPTIONS), "--detach")
    wait_until(
        lambda: (
            inspector.fetch_value(BUSY_WORKER_COUNT_SQL) == 2 and inspector.stored_sample_count > 20
        )
    )

    frozen_worker.send_signal(signal.SIGSTOP)
    simulator.configure()
    wait_until(lambda: inspector.status == "complete")
    samples = inspector.fetch_rows(
        "SELECT cell, number, call, outcome FROM sample ORDER BY cell, number"
    )
    frozen_worker.send_signal(signal.SIGCONT)
    wait_until(lambda: not inspector.fetch_value("SELECT 1 FROM lease WHERE state != 'returned'"))

    assert (
        inspector.fetch_rows("SELECT cell, number, call, outcome FROM sample ORDER BY 1, 2")
        == samples
    )
    inspector.assert_consistent()
    usage = cli("status", "pilot", "--json").json["usage"]
    assert usage["calls"] + usage["possibly_billed_calls"] >= simulator.bill.calls > 2000
    assert usage["calls"] > 2000


def test_four_workers_keep_one_budget(simulator, cluster, inspector, cli, spawn, study):
    # Slow enough that three workers cannot spend the budget before the fourth has joined.
    simulator.configure(latency=2)
    cluster(workers=4)
    options = SLOW_STUDY_OPTIONS | {"prices": PRICES, "max_output_tokens": 30, "concurrency": 32}

    process = spawn("run", study(budget_usd=0.05, **options))
    wait_until(lambda: inspector.fetch_value(BUSY_WORKER_COUNT_SQL) == 4)
    simulator.configure(latency=0.01)

    assert process.wait() == 3
    bill = simulator.bill
    assert 0.049 < (bill.input_tokens + 4 * bill.output_tokens) / 1e6 <= 0.05
    assert cli("resume", "pilot", "--budget", "1").status == 0
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_a_killed_worker_leaves_most_of_the_budget_to_the_other(
    simulator, cluster, inspector, spawn, study
):
    simulator.configure(latency=0.2)
    killed_worker, _ = cluster().workers
    options = SLOW_STUDY_OPTIONS | {"prices": PRICES, "max_output_tokens": 30}
    process = spawn("run", study(budget_usd=0.1, **options))
    wait_until(
        lambda: (
            inspector.fetch_value(BUSY_WORKER_COUNT_SQL) == 2 and inspector.stored_sample_count > 50
        )
    )

    killed_worker.kill()
    simulator.configure()

    assert process.wait() == 3
    assert 0.09 < simulator.billed_usd <= 0.101


def test_a_small_run_is_not_starved_by_a_large_one_on_the_same_limit(
    simulator, cluster, inspector, cli, tmp_path
):
    cluster(workers=1)
    options = {"choices_per_request": 1, "requests_per_minute": 6000}
    cli("run", write_study(tmp_path / "large", questions=1000, samples=100, **options), "--detach")
    wait_until(lambda: inspector.stored_sample_count)

    assert cli("run", write_study(tmp_path / "small", title="small", **options)).status == 0
    assert inspector.stored_sample_count < 1000


def test_a_run_with_no_services_says_what_to_start(on_postgresql, redis, spawn, study):
    process = spawn("run", study(), env={"DOXA_BROKER_URL": redis.url})
    wait_until(lambda: "No scheduler and no worker is running" in process.output)
    assert "`doxa scheduler` and `doxa worker`" in process.output


def test_a_worker_without_the_key_stops_the_run_and_names_the_variable(
    simulator, cluster, cli, study, monkeypatch
):
    monkeypatch.setenv("OPENAI_BASE_URL", simulator.url)
    cluster(workers=1)

    failed = cli("run", study(name="openai/gpt-5.4-mini"))

    assert (failed.status, simulator.bill.requests) == (1, 0)
    assert "OPENAI_API_KEY" in failed.err
