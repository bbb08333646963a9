"""The actions that continue a stopped run, and the command that performs each."""

import shlex
from dataclasses import dataclass


@dataclass(frozen=True)
class Resume:
    """Resume with the same settings, once the cause has been fixed outside Doxa."""


@dataclass(frozen=True)
class EditStudyOrResume:
    """Change the study's settings, or retry with the current ones."""


@dataclass(frozen=True)
class RaiseBudget:
    """Resume with a higher `budget_usd`."""


@dataclass(frozen=True)
class RemoveBudget:
    """Resume with no budget, since the provider's responses cannot be priced."""


@dataclass(frozen=True)
class ChooseModelIds:
    """Declare which of two answering model ids count toward the scores."""

    accepted_id: str
    unexpected_id: str


@dataclass(frozen=True)
class AllowUnreadable:
    """Count unreadable replies as samples."""


@dataclass(frozen=True)
class AbandonBatches:
    """Request the samples of the batches that the provider has lost again."""


@dataclass(frozen=True)
class CollectOtherBatches:
    """Store the results of another run's batches, so that they are not billed twice."""

    other_run_id: str


type Remedy = (
    Resume
    | EditStudyOrResume
    | RaiseBudget
    | RemoveBudget
    | ChooseModelIds
    | AllowUnreadable
    | AbandonBatches
    | CollectOtherBatches
)


def format_remedy(remedy: Remedy, run_id: str) -> str:
    """Return the instructions for `remedy`, for the run whose public id is `run_id`."""
    resume = f"doxa resume {run_id}"
    match remedy:
        case Resume():
            return f"Then `{resume}`."
        case EditStudyOrResume():
            return f"`doxa run` applies an edited study; `{resume}` retries with the same settings."
        case RaiseBudget():
            return f"Raise budget_usd, or `{resume} --budget USD`."
        case RemoveBudget():
            return f"`{resume} --budget none` continues without a budget."
        case ChooseModelIds(accepted_id, unexpected_id):
            return (
                f"If both ids are one model, `{resume} --use-model {shlex.quote(accepted_id)} "
                f"--use-model {shlex.quote(unexpected_id)}`. Otherwise name only the one that "
                "should count, and the other's samples are requested again."
            )
        case AllowUnreadable():
            return f"To count such replies and continue: `{resume} --allow-unreadable`."
        case AbandonBatches():
            return (
                f"If the results have been deleted, `{resume} --give-up-batches` requests those "
                "samples again, and they are billed again."
            )
        case CollectOtherBatches(other_run_id):
            return (
                f"To avoid paying twice, collect them with `doxa resume {other_run_id}` or "
                f"`doxa cancel {other_run_id}`. Then `{resume}`."
            )
