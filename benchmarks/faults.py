"""The long form of the fault suite: `python -m benchmarks.faults [SEED]`."""

import sys
import tempfile
import time
from pathlib import Path

from testkit.faults import FaultSuite

SAMPLES, FAULTS = 200_000, 100


def main(seed):
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as directory,
        FaultSuite(Path(directory), samples=SAMPLES, seed=seed) as suite,
    ):
        suite.run_with_faults(FAULTS)
        inspector, bill = suite.inspector, suite.simulator.bill
        print(f"Seed {seed}, {time.monotonic() - started:.0f} s: {dict(suite.injected_counts)}")
        print(
            f"The runs are {suite.read_statuses()}, with {inspector.stored_sample_count:,} samples."
        )
        print(f"They requested {suite.requested_sample_count:,} of them, for {SAMPLES:,} distinct.")
        inspector.assert_consistent()
        print("Each is stored once, and every total agrees with the rows.")
        answered = inspector.fetch_value("SELECT count(*) FROM call WHERE status = 'ok'")
        unknown = inspector.fetch_value("SELECT count(*) FROM call WHERE status = 'unknown'")
        lost = inspector.fetch_value(
            "SELECT coalesce(sum(in_flight_call_count), 0) FROM lease WHERE state = 'lost'"
        )
        print(f"Billed {bill.calls:,}; answered {answered:,}; possibly billed {unknown + lost:,}.")
        spend = suite.read_spend()
        print(
            f"Billed ${suite.simulator.billed_usd:.2f}; estimated ${spend.total:.2f}; "
            f"at most ${spend.upper_bound:.2f}."
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
