"""A run's status, and the state machine that changes it."""

from collections.abc import Mapping
from enum import Enum, StrEnum, auto
from typing import Protocol

from doxa_core.domain.stop_remedy import Remedy, format_remedy


class RunStatus(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETE = "complete"
    FAILED = "failed"
    CANCELLED = "cancelled"


class RunEvent(Enum):
    PAUSE = auto()
    FAIL = auto()
    WORKER_PAUSE = auto()
    """Like `PAUSE`, but it also stops a cancelled run that is collecting its open batches."""
    WORKER_FAIL = auto()
    """Like `FAIL`, but it also stops a cancelled run that is collecting its open batches."""
    CANCEL = auto()
    RESUME = auto()
    COMPLETE = auto()
    EXCLUDE_SAMPLES = auto()
    """Stored samples were excluded, which leaves fewer than planned."""
    DETECT_INCONSISTENCY = auto()
    """The run's totals disagree with its shards."""


_RUNNING, _PAUSED, _FAILED = RunStatus.RUNNING, RunStatus.PAUSED, RunStatus.FAILED
_COMPLETE, _CANCELLED = RunStatus.COMPLETE, RunStatus.CANCELLED

TRANSITIONS: Mapping[RunEvent, tuple[set[RunStatus], RunStatus]] = {
    RunEvent.PAUSE: ({_RUNNING}, _PAUSED),
    RunEvent.FAIL: ({_RUNNING}, _FAILED),
    RunEvent.WORKER_PAUSE: ({_RUNNING, _CANCELLED}, _PAUSED),
    RunEvent.WORKER_FAIL: ({_RUNNING, _CANCELLED}, _FAILED),
    RunEvent.CANCEL: ({*RunStatus} - {_COMPLETE}, _CANCELLED),
    RunEvent.RESUME: ({*RunStatus}, _RUNNING),
    RunEvent.COMPLETE: ({*RunStatus} - {_CANCELLED}, _COMPLETE),
    RunEvent.EXCLUDE_SAMPLES: ({_COMPLETE}, _RUNNING),
    RunEvent.DETECT_INCONSISTENCY: ({*RunStatus} - {_CANCELLED}, _FAILED),
}
"""For each event, the statuses in which it applies and the status that results."""

WORKER_STOP_EVENTS = {_PAUSED: RunEvent.WORKER_PAUSE, _FAILED: RunEvent.WORKER_FAIL}
"""The event for each status that a worker can request."""


class RunState(Protocol):
    public_id: str
    status: RunStatus
    reason: str | None
    has_remedy: bool


def apply_event(
    run: RunState, event: RunEvent, reason: str | None = None, remedy: Remedy | None = None
) -> None:
    """Set the status and reason of `run`, unless `event` does not apply in its current status.

    The instructions for `remedy` are appended to `reason`. No other code assigns these fields.
    """
    source_statuses, new_status = TRANSITIONS[event]
    if run.status not in source_statuses:
        return
    if remedy is not None:
        reason = f"{reason} {format_remedy(remedy, run.public_id)}"
    run.status, run.reason, run.has_remedy = new_status, reason, remedy is not None
