"""Models of the review benchmark. Each score is an NDAM against the held-out reviews."""

from typing import Annotated

from pydantic import Field

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.review_split import SplitMetadata
from doxa_scoring.schemas.scores import ScoreEstimate


class BenchmarkScores(ImmutableModel):
    """Means over the questions that the panel answered. Differences are paired by question."""

    panel: ScoreEstimate
    uniform: ScoreEstimate
    prior: ScoreEstimate
    ungrounded: ScoreEstimate
    ceiling: ScoreEstimate
    gain_over_prior: ScoreEstimate
    gain_over_ungrounded: ScoreEstimate
    room_under_ceiling: ScoreEstimate


class QuestionBenchmarkScores(ImmutableModel):
    key: str
    test_reviews: int | None
    panel: float | None
    uniform: float | None
    prior: float | None
    ungrounded: float | None
    ceiling: float | None
    ungrounded_shares: dict[str, Annotated[float, Field(ge=0, le=1)]] | None
    """By option."""


class Topline(ImmutableModel):
    key: str
    text: str
    source_url: str | None
    year: int | None
    country: str | None
    n: float | None
    panel: float | None
    uniform: float | None
    ungrounded: float | None
    ungrounded_shares: dict[str, Annotated[float, Field(ge=0, le=1)]] | None


class ReviewBenchmark(ImmutableModel):
    split: SplitMetadata
    overall: BenchmarkScores
    families: dict[str, BenchmarkScores]
    audiences: dict[str, BenchmarkScores]
    questions: list[QuestionBenchmarkScores]
    toplines: list[Topline]
    """Published survey results. They are excluded from every other score."""
    caveats: list[str]

    @property
    def ungrounded_shares(self) -> dict[str, dict[str, float]]:
        """By question key and option, the shares under the ungrounded condition."""
        rows: list[QuestionBenchmarkScores | Topline] = [*self.questions, *self.toplines]
        return {row.key: row.ungrounded_shares for row in rows if row.ungrounded_shares}
