"""What the worker's observers receive."""

from typing import NamedTuple

from doxa_core.coordination.messages import CheckpointRequest, CheckpointResponse


class CheckpointEvent(NamedTuple):
    """A committed checkpoint."""

    request: CheckpointRequest
    response: CheckpointResponse
    duration_seconds: float
    limiter_wait_seconds: float
    """How long calls have waited for the account's limiter since its previous event."""
