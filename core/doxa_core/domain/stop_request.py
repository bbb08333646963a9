"""A worker's request to pause or fail a run."""

from typing import NamedTuple

from doxa_core.domain.run_state import RunStatus
from doxa_core.domain.stop_remedy import Remedy


class StopRequest(NamedTuple):
    status: RunStatus
    cause: str
    """What was observed, and any study or provider setting to check. It names no command."""
    remedy: Remedy | None = None
    """How the user can continue the run, if that needs explaining."""
