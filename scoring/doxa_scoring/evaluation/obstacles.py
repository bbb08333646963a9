"""The obstacles to publishing a run. Every publishability check derives from `list_obstacles`."""

from collections.abc import Container, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from doxa_scoring.schemas.result import RunInfo


class ObstacleKind(IntEnum):
    """In order of precedence, for a caller that reports only one obstacle."""

    SIMULATED = auto()
    INCOMPLETE = auto()
    RANDOM_SPLIT = auto()
    WARNING = auto()
    """The run may be valid, but too many answers are missing or its scores cannot be checked."""
    INVALID = auto()


class Obstacle(NamedTuple):
    kind: ObstacleKind
    message: str


def list_obstacles(
    run: RunInfo,
    invalidity_reasons: Sequence[str],
    warnings: Sequence[str],
    *,
    waived: Container[ObstacleKind],
) -> list[Obstacle]:
    """Return the obstacles to publishing `run` whose kinds are not in `waived`.

    `invalidity_reasons` and `warnings` are the lists of the run's `Validity`.
    """
    obstacles = [Obstacle(ObstacleKind.INVALID, reason) for reason in invalidity_reasons]
    obstacles += [Obstacle(ObstacleKind.WARNING, warning) for warning in warnings]
    if not run.is_complete:
        obstacles.append(Obstacle(ObstacleKind.INCOMPLETE, "It is incomplete."))
    if run.simulated:
        obstacles.append(Obstacle(ObstacleKind.SIMULATED, "It is simulated."))
    if run.random_split:
        obstacles.append(
            Obstacle(ObstacleKind.RANDOM_SPLIT, "It is from a random split of reviews.")
        )
    return [obstacle for obstacle in obstacles if obstacle.kind not in waived]
