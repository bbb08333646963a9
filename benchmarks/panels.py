"""Raking, and studies of many cells: `python -m benchmarks.panels [CASE...]`."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.harness import run_cases
from doxa_core.domain.raking import rake_weights, sample_personas
from testkit.gss import load_margins_and_respondents
from testkit.paths import GSS_DATA, NO_REAL_DATA

PERSONAS, QUESTIONS = 5000, 100
ONE_CHOICE = {"choices_per_request": 1, "concurrency": 256}


def measure_raking(context):
    """100,000 personas on six margins of the General Social Survey 2024."""
    if not GSS_DATA.is_dir():
        print(f"  skipped: {NO_REAL_DATA}")
        return
    margins, respondents = load_margins_and_respondents()
    indexes = np.random.default_rng(0).integers(len(respondents), size=100_000)
    panels = {
        "resampled respondents": lambda: [respondents[index] for index in indexes],
        "drawn from the margins": lambda: sample_personas(margins, len(indexes), seed=0),
    }
    for name, create_panel in panels.items():
        started = time.perf_counter()
        unweighted = create_panel()
        created_time = time.perf_counter()
        personas = rake_weights(unweighted, margins)
        seconds = time.perf_counter() - created_time
        weights = [persona.weight for persona in personas]
        gap = max(
            abs(
                np.average(
                    [member.attributes[key] == value for member in personas], weights=weights
                )
                - share
            )
            for key, shares in margins.items()
            for value, share in shares.items()
        )
        print(
            f"  {name}: made in {created_time - started:.2f} s, raked in {seconds:.2f} s, "
            f"largest gap {100 * gap:.1g} points"
        )


def measure_many_cells(context, personas=PERSONAS):
    """5,000 personas × 100 questions × 1 sample, beside as many samples in 100 cells."""
    shapes = {
        "many cells": {"personas": personas, "samples": 1},
        "few cells": {"samples": personas},
    }
    rates = []
    for name, shape in shapes.items():
        study = context.create_study(questions=QUESTIONS, **shape, **ONE_CHOICE)
        first_call, timing = time_first_request(context, study)
        rates.append(personas * QUESTIONS / timing.seconds)
        print(
            f"  {name}: first call after {first_call:.1f} s, {rates[-1]:,.0f} samples/s, "
            f"{timing.peak_mb:.0f} MB"
        )
    print(f"  many cells run at {rates[0] / rates[1]:.0%} of the speed of few")


def time_first_request(context, study):
    """Return the seconds until the first request, and the timing of the whole process."""
    before, started = context.simulator.bill.requests, time.perf_counter()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(context.time_doxa, study, context.create_sqlite_env())
        while context.simulator.bill.requests == before and not future.done():
            time.sleep(0.02)
        return time.perf_counter() - started, future.result()


if __name__ == "__main__":
    run_cases([measure_raking, measure_many_cells], sys.argv[1:])
