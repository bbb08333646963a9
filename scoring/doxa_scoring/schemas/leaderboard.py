"""Models of `doxa leaderboard` output."""

from typing import Literal

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.billing.prices import Prices
from doxa_scoring.schemas.result import Convention, Variant
from doxa_scoring.schemas.scores import ScoreEstimate, ScoreSummary

RankingScore = Literal["index", "sps"]


class LeaderboardEntry(ScoreSummary):
    """One variant. Each question's metrics are the mean over its replicates."""

    rank: int = 0
    model: str
    variant: Variant
    runs: list[str]
    replicate_sd: float | None
    holdout: Literal["verified", "flagged", "unchecked"]
    simulated: bool
    release_reasons: list[str]
    cost_usd: float | None
    """The cost of one replicate, on all its questions."""
    is_cost_estimated: bool
    cost_per_100q: float | None
    cost_per_sps_point: float | None
    tokens_per_response: float | None
    prices: Prices | None

    def get_ranking_score(self, ranked_by: RankingScore) -> ScoreEstimate:
        return self.index if ranked_by == "index" and self.index else self.scores.sps


class VariantRanking(ImmutableModel):
    """The ranking of the variants on one dataset, or on all of them."""

    datasets: list[str]
    questions: int
    ranked_by: RankingScore
    entries: list[LeaderboardEntry]


class ExcludedSubmission(ImmutableModel):
    source: str
    name: str | None = None
    """The name of the study."""
    model: str | None
    reasons: list[str]


class Leaderboard(ImmutableModel):
    format: Literal["doxa-leaderboard/1"] = "doxa-leaderboard/1"
    made_at: str
    metric_versions: dict[str, str]
    convention: Convention
    boards: list[VariantRanking]
    """One ranking over all datasets, if any variant covers them all, then one per dataset."""
    excluded: list[ExcludedSubmission]
