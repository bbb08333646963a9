"""The check that precedes writing one result for publication."""

from doxa_core.errors import InputError
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.evaluation.obstacles import ObstacleKind, list_obstacles
from doxa_scoring.evaluation.validity import assess_validity

_ERROR_TEMPLATES = {
    ObstacleKind.SIMULATED: "is simulated, and such runs are never published.",
    ObstacleKind.INCOMPLETE: "is incomplete, and such runs are never published.",
    ObstacleKind.RANDOM_SPLIT: "is from a random split, which is never published.",
    ObstacleKind.WARNING: "{message}",
    ObstacleKind.INVALID: "is invalid, and such runs are never published. {message}",
}


def check_publishable(response_set: ResponseSet) -> None:
    """Raise `InputError` unless the `Validity` of `response_set` is `publishable`."""
    validity = assess_validity(response_set)
    if obstacles := list_obstacles(
        response_set.run, validity.reasons, validity.warnings, waived=()
    ):
        kind, message = min(obstacles, key=lambda obstacle: obstacle.kind)
        raise InputError(
            _ERROR_TEMPLATES[kind].format(message=message), location=response_set.label
        )
