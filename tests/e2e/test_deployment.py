"""compose.yaml and deploy/, with processes on loopback in place of containers."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import pytest
import yaml

from testkit.paths import ROOT
from testkit.processes import Process, accepts_connections, reserve_port, wait_until
from testkit.servers import find_program
from testkit.service_client import sum_metric
from testkit.studies import PRICES

pytestmark = pytest.mark.slow

PROMETHEUS = ROOT / "deploy" / "prometheus"


@pytest.fixture
def promtool(require_program):
    program = require_program(lambda: find_program("promtool"))

    def run_promtool(*arguments, stdin_text=None):
        completed = subprocess.run(
            [program, *arguments], input=stdin_text, capture_output=True, text=True
        )
        assert completed.returncode == 0, completed.stdout + completed.stderr

    return run_promtool


@pytest.fixture
def compose(require_program, tmp_path):
    """Run `docker-compose config` with an env file."""
    cached = ROOT / ".cache" / "compose" / "bin" / "docker-compose"
    program = cached if cached.exists() else require_program(lambda: find_program("docker-compose"))

    def render_config(variables):
        command = [program, "-f", ROOT / "compose.yaml", "--env-file", variables, "--profile", "*"]
        return subprocess.run(
            [*command, "config", "--format", "json"], env={}, capture_output=True, text=True
        )

    return render_config


@pytest.fixture
def services(compose, tmp_path):
    subprocess.run([ROOT / "deploy" / "make-env"], cwd=tmp_path, check=True)
    config = compose(tmp_path / ".env")
    assert (config.returncode, config.stderr) == (0, "")
    return json.loads(config.stdout)["services"]


def test_compose_has_no_default_password_and_publishes_only_on_loopback(
    compose, services, tmp_path
):
    lines = (tmp_path / ".env").read_text().splitlines()
    for omitted_line in lines:
        (tmp_path / "part.env").write_text("\n".join(set(lines) - {omitted_line}))
        assert omitted_line.partition("=")[0] in compose(tmp_path / "part.env").stderr
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert [name for name, item in services.items() if "healthcheck" not in item] == ["doxa"]


def test_the_alerts_pass_their_tests_and_each_has_a_test_and_advice(promtool):
    promtool("test", "rules", PROMETHEUS / "alerts.test.yml")
    (group,) = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]:
        assert rule["annotations"]["action"]
        for page in (PROMETHEUS / "alerts.test.yml", ROOT / "docs" / "operations.md"):
            assert rule["alert"] in page.read_text()


class Deployment:
    """Starts services with their Compose commands and variables. Only hosts and ports differ."""

    def __init__(self, services, spawn, database, broker):
        self._services, self._spawn = services, spawn
        self._addresses = {
            "postgres:5432/doxa": database.partition("@")[2],
            "redis:6379": urlsplit(broker).netloc,
            "0.0.0.0": "127.0.0.1",
        }
        self.targets = {}

    def get_environment(self, name):
        variables = self._services[name]["environment"]
        return {key: apply_replacements(value, self._addresses) for key, value in variables.items()}

    def start_service(self, name):
        port, service = reserve_port(), self._services[name]
        ports = dict.fromkeys(("9464", "8080"), str(port))
        env = {key: ports.get(value, value) for key, value in self.get_environment(name).items()}
        process = self._spawn(*(ports.get(part, part) for part in service["command"]), env=env)
        wait_until(lambda: " ready." in process.output)
        _, _, *check = (apply_replacements(part, ports) for part in service["healthcheck"]["test"])
        subprocess.run([sys.executable, *check], check=True, env={})
        self.targets.setdefault(name, []).append(f"127.0.0.1:{port}")
        return process

    def write_prometheus_config(self, directory):
        config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
        config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
        for job in config["scrape_configs"]:
            name = job["job_name"]
            if dns_configs := job.pop("dns_sd_configs", None):
                configured_target = f"{dns_configs[0]['names'][0]}:{dns_configs[0]['port']}"
            else:
                (configured_target,) = job["static_configs"][0]["targets"]
            port = self.get_environment(name).get("DOXA_METRICS_PORT")
            assert configured_target == f"{name}:{port or self._services[name]['command'][-1]}"
            job["static_configs"] = [{"targets": self.targets[name]}]
            if "authorization" in job:
                (token := directory / "token").write_text(self.get_environment(name)["DOXA_TOKEN"])
                job["authorization"]["credentials_file"] = str(token)
        (path := directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        return path


def apply_replacements(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def list_dashboard_queries():
    dashboard = json.loads((ROOT / "deploy/grafana/dashboards/doxa.json").read_text())
    return [
        apply_replacements(target["expr"], {"$run": ".+", "$__rate_interval": "1m"})
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]


@pytest.fixture
def prometheus(require_program, tmp_path):
    """Start Prometheus with a config file, and return a function that evaluates a query."""
    program, port = require_program(lambda: find_program("prometheus")), reserve_port()
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)

    def query(expression):
        data = client.get("/api/v1/query", params={"query": expression}).json()["data"]
        return [float(value) for series in data["result"] if (value := series["value"][1]) != "NaN"]

    def start_prometheus(config):
        options = f"--config.file={config}", f"--web.listen-address=127.0.0.1:{port}"
        command = [program, *options, f"--storage.tsdb.path={tmp_path / 'tsdb'}"]
        stack.callback(Process(command, tmp_path / "prometheus.log").kill)
        wait_until(lambda: accepts_connections(port) and client.get("/-/ready").is_success)
        return query

    with ExitStack() as stack, client:
        yield start_prometheus


def test_prometheus_watches_a_run_on_the_services_of_compose(
    services,
    on_postgresql,
    inspector,
    redis,
    simulator,
    spawn,
    study,
    promtool,
    prometheus,
    tmp_path,
):
    redis.client.config_set("requirepass", services["redis"]["command"][-1])
    deployment = Deployment(services, spawn, inspector.url, redis.url)
    scheduler = deployment.start_service("scheduler")
    for name in ("scoring", *["worker"] * services["worker"]["scale"]):
        deployment.start_service(name)
    promtool("check", "config", config := deployment.write_prometheus_config(tmp_path))
    query = prometheus(config)
    wait_until(lambda: query("up") == [1] * 4, poll_seconds=0.2)

    simulator.configure(latency=0.3, faults={"error": 0.05})
    path = study(samples=1000, choices_per_request=1, concurrency=8, prices=PRICES, budget_usd=5)
    run = spawn("run", path, env=deployment.get_environment("doxa"))
    for expression in list_dashboard_queries():
        wait_until(lambda: query(expression), poll_seconds=0.2)  # noqa: B023
    wait_until(lambda: query("sum(doxa_worker_retries_total) > 0"), poll_seconds=0.2)
    assert inspector.status == "running"
    for name in set(re.findall(r"doxa_\w+", (PROMETHEUS / "alerts.yml").read_text())):
        assert query(name), name
    simulator.configure()
    assert run.wait() == 0

    queries_by_metric = {
        "samples_total": "SELECT count(*) FROM sample",
        'samples_total{outcome="refusal"}': "SELECT count(*) FROM sample WHERE outcome = -1",
        "calls_total": "SELECT count(*) FROM call",
        'calls_total{status="ok"}': "SELECT count(*) FROM call WHERE status = 'ok'",
        'tokens_total{kind="input"}': "SELECT sum(input_tokens) FROM call",
        'tokens_total{kind="output"}': "SELECT sum(output_tokens) FROM call",
    }
    expected = {
        f"sum(doxa_{source}_{name})": [inspector.fetch_value(sql)]
        for name, sql in queries_by_metric.items()
        for source in ("run", "worker")
    } | {
        "sum(doxa_worker_retries_total)": [inspector.fetch_value("SELECT count(error) FROM call")],
        "count(sum by (instance) (doxa_worker_samples_total) > 0)": [2],
        "sum(doxa_worker_calls_in_flight)": [0],
    }
    wait_until(lambda: {item: query(item) for item in expected} == expected, poll_seconds=0.2)

    scheduler.kill()
    scheduler.start()
    wait_until(lambda: scheduler.output.count(" ready.") == 2)
    bearer = {"Authorization": f"Bearer {deployment.get_environment('scoring')['DOXA_TOKEN']}"}
    for name, (target, *_) in deployment.targets.items():
        exposition = httpx.get(f"http://{target}/metrics", headers=bearer, trust_env=False).text
        promtool("check", "metrics", stdin_text=exposition)
        assert name == "worker" or sum_metric(exposition, "doxa_run_samples_total") == 4000
