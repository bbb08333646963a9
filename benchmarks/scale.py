"""Size, start-up and cost: `python -m benchmarks.scale [CASE...]`."""

import sys
import time
from contextlib import suppress
from statistics import median

import psutil

from benchmarks.harness import run_cases, time_command
from doxa_core.domain.billing.usage import Tokens
from doxa_core.providers.pricing import find_prices
from testkit.database_inspector import DatabaseInspector
from testkit.paths import GSS_EXAMPLE
from testkit.processes import DOXA, Process, wait_until


def measure_start_up(context):
    """Whole commands, the median of five."""
    demo, env = (
        ["run", GSS_EXAMPLE / "study.toml"],
        context.create_sqlite_env() | {"SIMULATED_BASE_URL": ""},
    )
    for arguments in (["--help"], demo, ["status"], ["score", "gss2024"]):
        runs = [[*DOXA, *arguments, *["--fresh"] * (arguments is demo)] for _ in range(5)]
        timings = [time_command(command, env) for command in runs]
        assert not any(timing.exit_status for timing in timings)
        print(f"  doxa {arguments[0]}: {median(timing.seconds for timing in timings):.2f} s")


def measure_ten_million(context):
    """One and ten million samples with n = 100; then a top-up that is killed, and an export."""
    for personas in (50, 500):
        samples = 200 * personas * 100
        study, env = (
            context.create_study(questions=200, personas=personas, samples=100),
            context.create_sqlite_env(),
        )
        timing = time_command([*DOXA, "run", study], env)
        print(f"  {samples:,}: {samples / timing.seconds:,.0f} a second, {timing.peak_mb:.0f} MB")
        assert timing.exit_status == 0

        top_up_command = [*DOXA, "run", study, "--samples", 101]
        process = _start_until_first_call(context, top_up_command, env)
        process.kill()
        started = time.perf_counter()
        process = _start_until_first_call(context, top_up_command, env)
        print(f"    after a kill, calling again in {time.perf_counter() - started:.1f} s")
        assert process.wait(600) == 0

        export = time_command(
            [*DOXA, "export", "pilot", "-o", context.create_directory() / "samples.csv"], env
        )
        assert export.exit_status == 0
        print(f"    export: {export.seconds:.0f} s, {export.peak_mb:.0f} MB")


def _start_until_first_call(context, command, env):
    wait_until(lambda: not context.simulator.bill.in_flight)
    before = context.simulator.bill.calls
    process = Process(command, context.create_directory() / "log", env)
    wait_until(lambda: context.simulator.bill.calls > before)
    return process


def measure_shared_services(context):
    """Processor time for each sample, in microseconds, by the number of workers."""
    shapes = {
        "one choice": {"questions": 300, "choices_per_request": 1, "concurrency": 256},
        "n = 100": {"questions": 100, "personas": 50},
    }
    for workers in (1, 2, 4):
        with context.start_cluster(workers) as cluster:
            inspector = DatabaseInspector(cluster.env["DOXA_DATABASE_URL"])
            for shape, options in shapes.items():
                study = context.create_study(samples=100, **options)
                before, stored = _read_cpu_seconds(), inspector.stored_sample_count
                seconds = time_command([*DOXA, "run", study], cluster.env).seconds
                after, samples = _read_cpu_seconds(), inspector.stored_sample_count - stored
                summary = ", ".join(
                    f"{n} {(after[n] - before[n]) / samples * 1e6:.1f}" for n in after
                )
                cores = (after["postgres"] - before["postgres"]) / seconds
                print(f"  {workers} × {shape}: {summary}; PostgreSQL used {cores:.2f} cores")


def _read_cpu_seconds():
    totals = dict.fromkeys(("worker", "scheduler", "postgres", "redis-server"), 0.0)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            for name in totals.keys() & {process.name(), *process.cmdline()[-1:]}:
                totals[name] += sum(process.cpu_times()[:4])
    return totals


def measure_saving(context):
    """The GSS example at 100 samples, by the simulator's bill at gpt-5.4-mini's list prices."""
    prices, costs = find_prices("openai/gpt-5.4-mini"), []
    for max_choices in (1, 128):
        before = context.simulator.configure(max_choices=max_choices)
        command = [*DOXA, "run", GSS_EXAMPLE / "study.toml", "--samples", 100]
        assert time_command(command, context.create_sqlite_env()).exit_status == 0
        bill = context.simulator.bill
        tokens = Tokens(
            bill.input_tokens - before.input_tokens, bill.output_tokens - before.output_tokens
        )
        costs.append(prices.compute_cost(tokens, prompt_tokens=1000))
        print(f"  n up to {max_choices}: {bill.calls - before.calls:,} calls, ${costs[-1]:.2f}")
    print(f"  {costs[0] / costs[1]:.1f}× less")


if __name__ == "__main__":
    run_cases(
        [measure_start_up, measure_ten_million, measure_shared_services, measure_saving],
        sys.argv[1:],
    )
