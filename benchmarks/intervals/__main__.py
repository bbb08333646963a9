"""Coverage and false positives: `python -m benchmarks.intervals [--quick] [SUITE...]`.

Exits 1 if any setting misses its target. `--quick` runs a fixed sample of the settings.
"""

import argparse
import sys
import zlib
from collections import defaultdict

import numpy as np

from benchmarks.intervals import panels, questions

SUITES = panels.SUITES | questions.SUITES
QUICK_SETTING_COUNT = 10
MIN_TRIAL_COUNT = 100
MAX_TRIAL_COUNT = 2000


def measure_setting(suite, setting):
    """Add batches of trials until each rate is two standard errors better than its target."""
    random = np.random.default_rng(zlib.crc32(repr(setting).encode()))
    outcomes = defaultdict(list)

    def is_undecided(target, values):
        error = np.sqrt(target.threshold * (1 - target.threshold) / len(values))
        is_close = (np.mean(values) - target.threshold) * (
            1 if target.is_minimum else -1
        ) < 2 * error
        is_close = is_close or len(values) < MIN_TRIAL_COUNT
        return target.is_rate and is_close and len(values) < MAX_TRIAL_COUNT

    while not outcomes or any(is_undecided(*entry) for entry in outcomes.items()):
        for target, outcome in suite.simulate(random, *setting):
            outcomes[target].append(outcome)
    return {target: float(np.mean(values)) for target, values in outcomes.items()}


def run_suite(suite, is_quick):
    """Print a row per target, and return the number of missed targets."""
    settings = suite.settings
    if is_quick:
        order = np.random.default_rng(0).permutation(len(settings))
        settings = [settings[index] for index in order if suite.is_quick(*settings[index])]
        settings = settings[:QUICK_SETTING_COUNT]
    results, miss_count = defaultdict(list), 0
    for setting in settings:
        for target, value in measure_setting(suite, setting).items():
            results[target].append(value)
            if value < target.threshold if target.is_minimum else value > target.threshold:
                print(f"MISSED {target.name}: {value:.3f} at {setting}", flush=True)
                miss_count += 1
    for target, values in results.items():
        worst, median = (min if target.is_minimum else max)(values), np.median(values)
        summary = f"worst {worst:.3f}, median {median:.3f}, {len(values)} settings"
        print(f"{target.name}: {summary}", flush=True)
    return miss_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("suites", nargs="*", choices=SUITES)
    arguments = parser.parse_args()
    names = arguments.suites or SUITES
    sys.exit(sum(run_suite(SUITES[name], arguments.quick) for name in names) > 0)
