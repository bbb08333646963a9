import re
import signal
import socket

import psutil
import pytest
from sqlalchemy import text

from testkit.processes import reserve_port, wait_until
from testkit.service_client import BEARER, sum_metric
from testkit.studies import PRICES


def test_the_service_tracks_a_run_and_ends_with_the_output_of_doxa_score(
    on_postgresql, cli, study, simulator, spawn, serve, inspector
):
    service = serve()
    simulator.configure(latency=0.2)
    path = study(questions=6, samples=60, concurrency=1, choices_per_request=1, prices=PRICES)
    run_process = spawn("run", path)
    wait_until(lambda: inspector.stored_sample_count)

    def count_scored_samples():
        return service.get("/api/runs/pilot").json()["samples"]["done"]

    first = count_scored_samples()
    wait_until(lambda: first < count_scored_samples() < 360, poll_seconds=0.2)
    assert cli("pause", "pilot").status == 0
    run_process.wait()
    (listed,) = service.get("/api/runs").json()
    assert (listed["status"], listed["done"], listed["planned"]) == (
        "paused",
        inspector.stored_sample_count,
        360,
    )
    assert count_scored_samples() == inspector.stored_sample_count

    simulator.configure()
    cli("resume", "pilot")
    score_json = cli("score", "pilot", "--json").json
    assert service.get(f"/api/runs/{listed['id']}").json() == score_json
    assert service.get("/api/runs").json()[0]["spend_usd"] == score_json["usage"]["cost_usd"]

    def count_scorings():
        return sum_metric(service.get("/metrics").text, "doxa_scoring_duration_seconds_count")

    before = count_scorings()
    assert "Survey Parity Score" in service.get("/runs/pilot").text
    assert count_scorings() == before

    # Like a reparse: answers move between options, and the run's totals do not change.
    with inspector.database.write() as transaction:
        transaction.connection().execute(text("UPDATE tally SET samples = 99 WHERE outcome = 1"))
    assert (
        service.get("/api/runs/pilot").json() == cli("score", "pilot", "--json").json != score_json
    )

    replies = service.get("/runs/pilot/questions/2").text
    rest = service.get("/runs/pilot/questions/2?offset=50").text
    assert re.findall(r"sample (\d+)<", replies + rest) == [*map(str, range(60))]
    answers = service.get("/runs/pilot/questions/2?outcome=answer").text
    assert '<td class="wraps"><span' not in answers


def test_the_service_returns_503_until_the_database_recovers(on_postgresql, postgresql, serve):
    service = serve()
    postgresql.crash()
    try:
        assert [service.get(path).status_code for path in ("/healthz", "/")] == [503, 503]
        assert sum_metric(service.get("/metrics").text, "doxa_store_up") == 0
    finally:
        postgresql.start()
    assert service.get("/healthz").is_success


def test_on_loopback_it_needs_no_token_and_outlives_its_scoring_process(cli, study, serve):
    cli("run", study())
    service = serve(token="")
    assert service.get("/healthz").json() == {"status": "ok"}
    assert "/api/runs/{reference}" in service.get("/openapi.json").json()["paths"]
    assert service.post("/api/runs").status_code == 405
    for path in (
        "/api/runs/nope",
        "/runs/%00",
        "/runs/pilot/questions/4",
        "/runs/pilot/questions/-1",
    ):
        assert service.get(path).status_code == 404
    assert service.get("/api/runs", headers={"Host": "elsewhere.example"}).status_code == 401
    assert service.get("/api/runs", headers=BEARER).status_code == 401
    generated_token = re.search(r"sign-in#(\w+)", service.process.output)[1]
    assert service.get(
        "/api/runs", headers={"Authorization": f"Bearer {generated_token}"}
    ).is_success

    parent = psutil.Process(service.process.popen.pid)
    for child in parent.children():
        if "spawn_main" in " ".join(child.cmdline()):
            child.kill()
    wait_until(lambda: service.get("/api/leaderboard", headers={"Connection": "close"}).is_success)
    children = parent.children()
    service.process.send_signal(signal.SIGTERM)
    assert service.process.wait() == 0
    wait_until(lambda: not any(map(is_alive, children)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_beyond_loopback_only_the_health_check_is_open(serve):
    service = serve("--host", "0.0.0.0")
    assert service.get("/healthz").is_success
    for path in ("/", "/api/runs", "/metrics", "/openapi.json"):
        assert service.get(path).status_code == 401
        assert service.get(path, headers=BEARER).is_success
    assert service.post("/session").status_code == 401
    assert "HttpOnly" in service.post("/session", headers=BEARER).headers["set-cookie"]
    assert service.get("/api/runs").is_success
    service.delete("/session")
    assert service.get("/api/runs").status_code == 401


@pytest.mark.parametrize(
    ("token", "host", "advice"),
    [
        ("", "0.0.0.0", "Set DOXA_TOKEN"),
        ("short", "::1", "16 or more"),
        ("", "127.0.0.1", "--port"),
    ],
)
def test_a_startup_error_names_its_fix(spawn, token, host, advice):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        process = spawn("serve", "--host", host, "--port", port, env={"DOXA_TOKEN": token})
        assert process.wait() == 2
    assert advice in process.output


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_the_service_can_be_stopped_while_it_waits_for_its_database(spawn, signal_number):
    unreachable_url = f"postgresql://doxa@127.0.0.1:{reserve_port()}/doxa"
    process = spawn("serve", "--port", 0, env={"DOXA_DATABASE_URL": unreachable_url})
    wait_until(lambda: "refused" in process.output)
    process.send_signal(signal_number)
    process.wait(20)
    assert "Traceback" not in process.output
