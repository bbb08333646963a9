"""Limits, errors and recovery, at default settings: `python -m benchmarks.resilience [CASE...]`."""

import signal
import sys
import time

from redis import Redis

from benchmarks.harness import run_cases, time_command
from testkit.database_inspector import DatabaseInspector
from testkit.processes import DOXA, Process, wait_until

LIMIT = 100


def measure_rate_limit(context):
    """Two workers against a limit of 100 requests a second, 3,000 samples, whole process."""
    scenarios = {
        "configured": ({"requests_per_minute": LIMIT * 60}, False),
        "not configured": ({}, False),
        "not configured, with quota headers": ({}, True),
    }
    for scenario, (options, headers) in scenarios.items():
        before = context.simulator.configure(
            latency=0.05, requests_per_second=LIMIT, quota_headers=headers
        )
        study = context.create_study(questions=30, samples=100, choices_per_request=1, **options)
        with context.start_cluster() as cluster:
            seconds = context.time_doxa(study, cluster.env).seconds
        bill = context.simulator.bill
        throttled = (bill.throttled - before.throttled) / (bill.requests - before.requests)
        print(f"  {scenario}: {3000 / seconds / LIMIT:.1%} of the limit, {throttled:.2%} throttled")


def measure_token_limit(context):
    """Two workers under 300,000 tokens a minute, with Redis stopped once they have begun."""
    limit = 300_000 / 60
    context.simulator.configure(latency=0.05)
    study = context.create_study(
        questions=500, samples=20, tokens_per_minute=limit * 60, choices_per_request=4
    )
    with context.start_cluster() as cluster:
        inspector = DatabaseInspector(cluster.env["DOXA_DATABASE_URL"])
        time_command([*DOXA, "run", study, "--detach"], cluster.env)
        wait_until(lambda: inspector.fetch_value("SELECT count(DISTINCT lease_id) FROM shard") == 2)
        Redis.from_url(cluster.env["DOXA_BROKER_URL"]).shutdown(nosave=True)
        before, started = context.simulator.bill, time.perf_counter()
        time.sleep(20)
        after, seconds = context.simulator.bill, time.perf_counter() - started
    used = after.input_tokens + after.output_tokens - before.input_tokens - before.output_tokens
    print(f"  {used / seconds / limit:.1%} of the limit")


def measure_server_errors(context):
    """2,000 samples with 30% of requests failing, 64 in flight, 50 ms a reply."""
    before = context.simulator.configure(latency=0.05, faults={"error": 0.3})
    peer = context.time_synthbench(20, 100, 64)
    answered = context.simulator.bill.samples - before.samples
    print(
        f"  SynthBench: {peer.seconds:.1f} s, {answered:,} samples, exit status {peer.exit_status}"
    )
    study = context.create_study(questions=20, samples=100, choices_per_request=1)
    seconds = context.time_doxa(study, context.create_sqlite_env()).seconds
    print(f"  in-process: {seconds:.1f} s, {peer.seconds / seconds:.1f}× sooner")


def measure_outage(context):
    """A run whose provider fails every request for 30 s."""
    context.simulator.configure(latency=0.05)
    study = context.create_study(questions=100, samples=100, choices_per_request=1)
    process = Process(
        [*DOXA, "run", study], context.create_directory() / "log", context.create_sqlite_env()
    )
    wait_until(lambda: context.simulator.bill.calls > 1000)
    counts = [context.simulator.configure(error={"status": 503}).requests]
    for seconds in (2, 28):
        time.sleep(seconds)
        counts.append(context.simulator.bill.requests)
    context.simulator.configure()
    print(f"  {counts[1] - counts[0]} requests in the first 2 s", end="; ")
    print(f"then {(counts[2] - counts[1]) / 28:.2f} a second; exit status {process.wait()}")


def measure_kill(context):
    """SIGKILL of a run at full speed, with 256 in flight."""
    study = context.create_study(questions=300, samples=100, choices_per_request=1, concurrency=256)
    env = context.create_sqlite_env()
    process = Process([*DOXA, "run", study], context.create_directory() / "log", env)
    wait_until(lambda: context.simulator.bill.calls > 5000)
    started, first = time.perf_counter(), context.simulator.bill.calls
    wait_until(lambda: context.simulator.bill.calls > 15_000)
    rate = (context.simulator.bill.calls - first) / (time.perf_counter() - started)
    process.kill()
    assert time_command([*DOXA, "run", study], env).exit_status == 0
    repeated_count = context.simulator.bill.calls - 30_000
    print(
        f"  {repeated_count:,} requested again; "
        f"the bound at {rate:,.0f} a second is {256 + rate / 4:,.0f}"
    )


def measure_frozen_worker(context):
    """How long a frozen worker keeps its shards."""
    context.simulator.configure(latency=0.2)
    study = context.create_study(questions=200, samples=100, choices_per_request=1)
    with context.start_cluster() as cluster:
        inspector = DatabaseInspector(cluster.env["DOXA_DATABASE_URL"])
        time_command([*DOXA, "run", study, "--detach"], cluster.env)
        wait_until(lambda: inspector.fetch_value("SELECT count(DISTINCT lease_id) FROM shard") == 2)
        cluster.workers[0].send_signal(signal.SIGSTOP)
        started = time.perf_counter()
        wait_until(lambda: inspector.fetch_value("SELECT 1 FROM lease WHERE state = 'lost'"))
        print(f"  {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    run_cases(
        [
            measure_rate_limit,
            measure_token_limit,
            measure_server_errors,
            measure_outage,
            measure_kill,
            measure_frozen_worker,
        ],
        sys.argv[1:],
    )
