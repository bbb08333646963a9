"""The scoring service during a large run: `python -m benchmarks.service`."""

import sys
import time
from contextlib import closing
from statistics import median

from benchmarks.harness import run_cases
from testkit.processes import DOXA, Process, wait_until
from testkit.service_client import create_client, sum_metric


def measure_live_pages(context):
    """Pages and /metrics while 1,000,000 samples are requested: 100 questions × 100 personas."""
    env, directory = context.create_sqlite_env(), context.create_directory()
    study = context.create_study(questions=100, personas=100, samples=100)
    seconds = {path: [] for path in ("/runs/pilot", "/metrics", "/")}
    score_versions = set()
    service = Process([*DOXA, "serve", "--port", 0], directory / "serve.log", env)
    run = Process([*DOXA, "run", study], directory / "run.log", env)
    try:
        with closing(create_client(service)) as client:
            wait_until(lambda: client.get("/api/runs").json(), poll_seconds=0.2)
            while client.get("/api/runs").json()[0]["status"] == "running":
                for path, times in seconds.items():
                    started = time.perf_counter()
                    page = client.get(path).raise_for_status().text
                    times.append(time.perf_counter() - started)
                    score_versions.add(page.partition("The figures below are from ")[2][:12])
                time.sleep(0.2)
            assert sum_metric(client.get("/metrics").text, "doxa_run_samples_total") == 1_000_000
    finally:
        run.kill()
        service.kill()
    for path, times in seconds.items():
        summary = f"median {median(times) * 1000:.0f} ms, slowest {max(times) * 1000:.0f} ms"
        print(f"  {path}: {summary}, of {len(times)} requests")
    print(f"  the page showed {len(score_versions - {''})} successive scores")


if __name__ == "__main__":
    run_cases([measure_live_pages], sys.argv[1:])
