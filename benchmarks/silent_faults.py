"""What silent faults cost: `python -m benchmarks.silent_faults [CASE...]`."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import run_cases, time_command
from testkit.processes import DOXA

FAULTS = {
    "copied choices": {"copies_choices": True},
    "empty replies": {"reply": ""},
    "content filter": {"filters_content": True},
}
LATENCY_SECONDS = 0.05


def run_study(context, study):
    return json.loads(
        time_command([*DOXA, "run", study, "--json"], context.create_sqlite_env()).stdout
    )


def measure_from_start(context):
    """Excluded samples at 100 samples a cell and default settings."""
    study = context.create_study(questions=60, samples=100)
    for name, config in FAULTS.items():
        context.simulator.configure(latency=LATENCY_SECONDS, **config)
        result = run_study(context, study)
        print(f"  {name}: {result['samples']['excluded']}, {result['run']['status']}")


def measure_mid_run(context):
    """The same when the fault begins with 64 calls in flight."""
    for choices in ("auto", 1):
        questions = 400 if choices == "auto" else 40
        study = context.create_study(questions=questions, samples=100, choices_per_request=choices)
        for name, config in FAULTS.items():
            if choices == 1 and name == "copied choices":
                continue
            first_call = context.simulator.configure(latency=4 * LATENCY_SECONDS).calls
            with ThreadPoolExecutor() as pool:
                future = pool.submit(run_study, context, study)
                while context.simulator.bill.calls < first_call + 200 and not future.done():
                    time.sleep(0.01)
                context.simulator.configure(latency=LATENCY_SECONDS, **config)
            samples = future.result()["samples"]
            counted = {key: samples[key] for key in ("refusal", "unparsed")}
            print(f"  {name}, {choices} a request: {samples['excluded']}; counted {counted}")


def measure_extra_calls(context):
    """Calls for 2,000 prompts of 100 samples on a healthy provider."""
    study = context.create_study(questions=100, personas=20, samples=100)
    for name, config in {"varied": {}, "deterministic": {"reply": "B"}}.items():
        context.simulator.configure(**config)
        result = run_study(context, study)
        print(f"  {name}: {result['usage']['calls']:,}, excluded {result['samples']['excluded']}")


if __name__ == "__main__":
    run_cases([measure_from_start, measure_mid_run, measure_extra_calls], sys.argv[1:])
