"""Models of `doxa validate` output."""

from typing import Literal

from doxa_core.domain.base import ImmutableModel
from doxa_scoring.schemas.result import RunInfo, Validity
from doxa_scoring.schemas.scores import HoldoutCheck, ScoreEstimate


class ValidationIssue(ImmutableModel):
    tier: Literal[1, 2, 3]
    problem: str


class ValidationResult(ImmutableModel):
    source: str
    status: Literal["accepted", "released", "held for review", "invalid", "rejected"]
    findings: list[ValidationIssue]
    release_reason: str | None = None
    run: RunInfo | None = None
    validity: Validity | None = None
    sps: ScoreEstimate | None = None
    """Recomputed from the distributions."""
    holdout: HoldoutCheck | None = None

    @property
    def passed(self) -> bool:
        return self.status in ("accepted", "released")
