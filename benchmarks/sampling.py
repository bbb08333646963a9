"""Sampling speed: `python -m benchmarks.sampling [CASE...]`. SYNTHBENCH is the peer's path."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from math import exp
from statistics import median

from benchmarks.harness import run_cases

ROUND_COUNT = 5
CONCURRENCY = 256
ONE_CHOICE = {"choices_per_request": 1, "concurrency": CONCURRENCY}


def compare_with_peer(context, questions):
    study = context.create_study(questions=questions, samples=100, **ONE_CHOICE)
    times = {"SynthBench": [], "in-process": [], "Celery, 2 workers": []}
    for _ in range(ROUND_COUNT):
        before = context.simulator.bill.samples
        times["SynthBench"].append(context.time_synthbench(questions, 100, CONCURRENCY).seconds)
        assert context.simulator.bill.samples - before == questions * 100
        times["in-process"].append(context.time_doxa(study, context.create_sqlite_env()).seconds)
        with context.start_cluster() as cluster:
            times["Celery, 2 workers"].append(context.time_doxa(study, cluster.env).seconds)
    for name, seconds in times.items():
        ratio = median(times["SynthBench"]) / median(seconds)
        spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
        print(f"  {name}: {median(seconds):.1f} s ({spread}), {ratio:.1f}× SynthBench")


def measure_peer_100(context):
    """100 questions × 100 samples, one choice a request, 256 in flight, instant replies."""
    compare_with_peer(context, 100)


def measure_peer_300(context):
    """The same with 300 questions."""
    compare_with_peer(context, 300)


def measure_million(context):
    """A million samples with n = 100 honoured."""
    study = context.create_study(questions=200, personas=50, samples=100)
    timing = context.time_doxa(study, context.create_sqlite_env())
    print(f"  in-process: {1e6 / timing.seconds:,.0f} samples/s, {timing.peak_mb:.0f} MB")
    with context.start_cluster() as cluster:
        timing = context.time_doxa(study, cluster.env)
        print(f"  Celery, 2 workers: {1e6 / timing.seconds:,.0f} samples/s")


def measure_slow_replies(context):
    """Replies take 0.4 s (log-normal median, σ 0.5), with 256 in flight."""
    latency, sigma, samples = 0.4, 0.5, 20_000
    context.simulator.configure(latency=latency, latency_sigma=sigma)
    study = context.create_study(questions=samples // 100, samples=100, **ONE_CHOICE)
    rate = compute_steady_rate(context, study, context.create_sqlite_env(), samples)
    limit = CONCURRENCY / (latency * exp(sigma**2 / 2))
    print(f"  {rate:.0f} samples/s, {rate / limit:.1%} of the concurrency limit of {limit:.0f}")


def compute_steady_rate(context, study, env, samples):
    """Return calls per second by the simulator's bill, between 10% and 90% of the run."""
    first, observations = context.simulator.bill.calls, []
    with ThreadPoolExecutor() as pool:
        future = pool.submit(context.time_doxa, study, env)
        while not future.done():
            calls = context.simulator.bill.calls - first
            if 0.1 * samples <= calls <= 0.9 * samples:
                observations.append((time.perf_counter(), calls))
            time.sleep(0.1)
        future.result()
    (started, from_calls), (ended, to_calls) = observations[0], observations[-1]
    return (to_calls - from_calls) / (ended - started)


if __name__ == "__main__":
    run_cases(
        [measure_peer_100, measure_peer_300, measure_million, measure_slow_replies], sys.argv[1:]
    )
