import json
import socket
from contextlib import closing

from prometheus_client import generate_latest

from doxa_core.observability import database_collector
from doxa_core.observability.metrics_server import create_registry
from testkit.processes import wait_until
from testkit.service_client import create_client, sum_metric
from testkit.studies import PRICES


def scrape_metrics(database):
    registry = create_registry()
    registry.register(database_collector.DatabaseCollector(database))
    return generate_latest(registry).decode()


def test_a_run_in_one_process_serves_its_metrics_on_loopback(study, simulator, spawn):
    simulator.configure(latency=0.05, faults={"throttle": 0.1})
    path = study(samples=500, choices_per_request=1, requests_per_minute=3000)
    process = spawn("run", path, "--metrics-port", 0)
    with closing(create_client(process, "Metrics are at")) as client:
        wait_until(lambda: "doxa_worker_calls_total{" in client.get("/metrics").text)
        for name, labels in {
            "doxa_run_samples_total": {"outcome": "answer"},
            "doxa_worker_retries_total": {"cause": "throttled"},
            "doxa_worker_limiter_wait_seconds_total": {},
        }.items():
            wait_until(lambda: sum_metric(client.get("/metrics").text, name, **labels))  # noqa: B023
        simulator.configure(faults={"hang": 1})
        wait_until(lambda: sum_metric(client.get("/metrics").text, "doxa_worker_calls_in_flight"))
    assert "http://127.0.0.1:" in process.output


def test_a_port_in_use_is_reported_before_any_call(cli, study, simulator):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = cli("run", study(), "--metrics-port", listener.getsockname()[1])
    assert (result.status, simulator.bill.requests) == (2, 0)
    assert "its own --metrics-port" in result.err


def test_totals_come_from_the_store_for_a_bounded_number_of_runs(
    cli, study, inspector, monkeypatch
):
    monkeypatch.setattr(database_collector, "MAX_REPORTED_RUNS", 1)
    cli("run", study())
    last = cli("run", study(prices=PRICES, budget_usd=5), "--fresh", "--json").json
    exposition = scrape_metrics(inspector.database)
    assert sum_metric(exposition, "doxa_runs", status="complete") == 2
    assert sum_metric(exposition, "doxa_run_info") == sum_metric(
        exposition, "doxa_run_info", run=last["run"]["id"]
    )
    assert sum_metric(exposition, "doxa_run_samples_total") == 40
    assert sum_metric(exposition, "doxa_run_spend_dollars") == last["usage"]["cost_usd"]
    assert sum_metric(exposition, "doxa_run_budget_dollars") == 5
    assert (
        sum_metric(exposition, "doxa_run_max_spend_dollars")
        == sum_metric(exposition, "doxa_run_spend_dollars")
        > 0
    )


def test_a_killed_worker_shows_in_the_metrics_and_in_the_logs(
    cluster, cli, study, simulator, inspector
):
    services = cluster(1, DOXA_LOG_FORMAT="json", DOXA_LEASE_SECONDS="4")
    simulator.configure(latency=0.02)
    run = cli("run", study(samples=2000, choices_per_request=1), "--detach").out.strip()
    wait_until(lambda: "Shards stored." in services.workers[0].output)
    services.scheduler.kill()
    services.workers[0].kill()
    wait_until(
        lambda: sum_metric(scrape_metrics(inspector.database), "doxa_run_shards", state="expired"),
        poll_seconds=0.1,
    )
    services.scheduler.start()
    wait_until(lambda: "reclaimed" in services.scheduler.output)
    exposition = scrape_metrics(inspector.database)
    assert sum_metric(exposition, "doxa_leases_lost_total") == 1
    assert sum_metric(exposition, "doxa_run_shards", state="expired") == 0

    for process, event in (
        (services.workers[0], "Shards stored."),
        (services.scheduler, "reclaimed"),
    ):
        lines = map(json.loads, process.output.splitlines())
        line = next(record for record in lines if event in record["message"])
        assert line["run"] == run
        assert set(line["shards"]) <= {
            shard for (shard,) in inspector.fetch_rows("SELECT id FROM shard")
        }
