"""Process-wide interpreter settings: garbage collector thresholds and the GIL switch interval."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SWITCH_INTERVAL_SECONDS = 0.0005


def raise_gc_thresholds() -> None:
    """Collect less often: imports, samples and results allocate many objects but few cycles.

    Call this only from a process entry point, never from library code.
    """
    gc.set_threshold(100_000, 20, 100)


@contextmanager
def shorten_switch_interval() -> Iterator[None]:
    """Let the database thread reacquire the GIL promptly after each SQL statement."""
    previous_seconds = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(previous_seconds)
