"""Exit statuses of the `doxa` command."""

from enum import IntEnum

lazy from doxa_scoring.schemas.result import Result


class ExitStatus(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


def get_exit_status(result: Result) -> ExitStatus:
    if result.run.status in ("failed", "cancelled"):
        return ExitStatus.FAILED
    if not result.run.is_complete:
        return ExitStatus.INCOMPLETE
    return ExitStatus.OK if result.validity.valid else ExitStatus.FAILED
