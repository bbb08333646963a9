"""The run state machine, checked for every event in every status."""

from types import SimpleNamespace

import pytest

from doxa_core.domain.run_state import RunEvent, RunStatus, apply_event

STATUSES = ("running", "paused", "complete", "failed", "cancelled")
# One column for each of STATUSES. None means that the event does not apply.
EXPECTED_STATUSES = {
    RunEvent.PAUSE: ("paused", None, None, None, None),
    RunEvent.FAIL: ("failed", None, None, None, None),
    RunEvent.WORKER_PAUSE: ("paused", None, None, None, "paused"),
    RunEvent.WORKER_FAIL: ("failed", None, None, None, "failed"),
    RunEvent.CANCEL: ("cancelled", "cancelled", None, "cancelled", "cancelled"),
    RunEvent.RESUME: ("running", "running", "running", "running", "running"),
    RunEvent.COMPLETE: ("complete", "complete", "complete", "complete", None),
    RunEvent.EXCLUDE_SAMPLES: (None, None, "running", None, None),
    RunEvent.DETECT_INCONSISTENCY: ("failed", "failed", "failed", "failed", None),
}


@pytest.mark.parametrize("event", RunEvent)
@pytest.mark.parametrize("status", RunStatus)
def test_an_event_sets_both_status_and_reason_or_neither(event, status):
    run = SimpleNamespace(status=status, reason="old")
    expected = EXPECTED_STATUSES[event][STATUSES.index(status)]

    apply_event(run, event, "new")

    assert (run.status, run.reason) == ((expected, "new") if expected else (status, "old"))


def test_an_event_without_a_reason_clears_the_previous_one():
    run = SimpleNamespace(status=RunStatus.PAUSED, reason="Paused on request.")

    apply_event(run, RunEvent.RESUME)

    assert (run.status, run.reason) == (RunStatus.RUNNING, None)
