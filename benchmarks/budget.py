"""The simulator's bill against `budget_usd`: `python -m benchmarks.budget [CASE...]`."""

import json
import sqlite3
import sys
from contextlib import closing

from benchmarks.harness import run_cases, time_command
from testkit.billing_cases import BILLING_CASES, BillingCase, run_billing_case
from testkit.processes import DOXA

ROUND_COUNT = 3
HEALTHY_CASES = {
    "healthy": BillingCase({}, 0.15),
    "healthy, with reasoning": BillingCase({"reasoning_tokens": 300, "reasoning_sigma": 0.5}, 5),
}


def measure_bill_share(context, case, env, model_name):
    """Return the bill as a share of the budget, and the run's final status."""
    case = case._replace(study_options=(case.study_options or {}) | {"name": model_name})
    billed_before = context.simulator.billed_usd
    timing = run_billing_case(
        case,
        context.simulator,
        context.create_directory(),
        lambda *arguments: time_command([*DOXA, *arguments], env),
    )
    status = json.loads(timing.stdout)["run"]["status"]
    return (context.simulator.billed_usd - billed_before) / case.budget_usd, status


def print_bill_shares(context, env):
    for case_index, (name, case) in enumerate((HEALTHY_CASES | BILLING_CASES).items()):
        shares, statuses = zip(
            *(
                measure_bill_share(context, case, env, f"simulated/{case_index}-{round_index}")
                for round_index in range(ROUND_COUNT)
            ),
            strict=True,
        )
        print(f"  {name}: {min(shares):.1%} to {max(shares):.1%}, {' or '.join(set(statuses))}")


def measure_in_process(context):
    """The bill as a share of the budget, in-process on SQLite."""
    print_bill_shares(context, context.create_sqlite_env())


def measure_celery(context):
    """The same on two Celery workers."""
    with context.start_cluster() as cluster:
        print_bill_shares(context, cluster.env)


def measure_shared_rate_limit(context):
    """Three `doxa.run` threads under one limit of 600 requests a minute."""
    options = {"choices_per_request": 1, "requests_per_minute": 600, "samples": 20}
    paths = [str(context.create_study(name=f"simulated/{name}", **options)) for name in "abc"]
    script = (
        "import doxa, sys; from concurrent.futures import ThreadPoolExecutor; "
        "list(ThreadPoolExecutor().map(doxa.run, sys.argv[1:]))"
    )
    env = context.create_sqlite_env()
    time_command([sys.executable, "-c", script, *paths], env)
    with closing(sqlite3.connect(env["DOXA_DATABASE_URL"].removeprefix("sqlite:///"))) as database:
        query = "SELECT count(*) / (max(recorded_at) - min(recorded_at)) FROM call"
        print(f"  {60 * database.execute(query).fetchone()[0]:.0f} requests a minute")


if __name__ == "__main__":
    run_cases([measure_in_process, measure_celery, measure_shared_rate_limit], sys.argv[1:])
