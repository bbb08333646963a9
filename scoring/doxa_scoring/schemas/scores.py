"""Models of scores and metrics. None means undefined. docs/methods.md has the definitions."""

import math
from typing import Literal, SupportsFloat

from doxa_core.domain.base import ImmutableModel


def convert_nan_to_none(value: SupportsFloat) -> float | None:
    return None if math.isnan(value) else float(value)


class ScoreEstimate(ImmutableModel):
    """A score, its 95% interval, and the number of questions that it covers."""

    value: float | None
    low: float | None = None
    high: float | None = None
    questions: int
    rough: bool = False
    """Whether the interval is approximate, because it is based on few questions."""


class Metrics(ImmutableModel):
    """The metrics of one question."""

    jsd: float | None = None
    kendall_tau: float | None = None
    refusal_gap: float | None = None
    ndam: float | None = None
    one_minus_mae: float | None = None
    emd_similarity: float | None = None
    spearman_rho: float | None = None
    top_box: float | None = None
    dissent_ratio: float | None = None
    dissent_ratio_uncapped: float | None = None


class ParitySpread(ImmutableModel):
    """The distribution of NDAM over questions. The threshold is 0.8."""

    mean: float
    median: float
    minimum: float
    below_threshold: int
    share_at_threshold: float


class Scores(ImmutableModel):
    sps: ScoreEstimate
    p_dist: ScoreEstimate
    p_rank: ScoreEstimate
    p_refuse: ScoreEstimate
    jsd: ScoreEstimate
    kendall_tau: ScoreEstimate
    refusal_gap: ScoreEstimate
    ndam: ScoreEstimate
    one_minus_mae: ScoreEstimate
    emd_similarity: ScoreEstimate
    spearman_rho: ScoreEstimate
    top_box: ScoreEstimate
    dissent_ratio: ScoreEstimate
    dissent_ratio_uncapped: ScoreEstimate
    mean_options: float | None
    """The mean option count, which is the K in 1−MAE."""
    parity: ParitySpread | None


class ReferenceScore(Metrics):
    """The scores of a reference predictor on the same questions."""

    sps: float | None
    p_dist: float | None
    p_rank: float | None
    p_refuse: float | None
    index: float | None = None
    questions: int


CeilingQuality = Literal["high", "medium", "low"]
NoiseFloorLimit = Literal["personas", "samples", "respondents"]


class Ceiling(ImmutableModel):
    """1 − JSD between two human samples. `quality` is the median over questions."""

    value: float
    quality: CeilingQuality
    questions: int
    by_quality: dict[CeilingQuality, int]


class ReferenceScores(ImmutableModel):
    """The ceilings, noise floor and baselines that put a score in context."""

    ceiling: Ceiling | None
    split_half: ReferenceScore | None
    noise_floor: ReferenceScore | None
    noise_floor_limit: NoiseFloorLimit | None = None
    """The sample size whose increase would raise the noise floor most."""
    baselines: dict[str, ReferenceScore]
    baseline_cost_usd: float = 0


class DatasetIndex(ImmutableModel):
    index: ScoreEstimate
    sps: float | None
    random_sps: float | None
    ceiling: Ceiling


class NormalizedIndex(ScoreEstimate):
    """The mean of the per-dataset Index values."""

    datasets: dict[str, DatasetIndex]


class ScoreSummary(ImmutableModel):
    """The scores of a set of questions, such as one dataset, wave or topic."""

    scores: Scores
    index: NormalizedIndex | None
    anchors: ReferenceScores


class GroupScores(ImmutableModel):
    group: str
    personas: int
    human_n: float | None
    """The median over the group's scored questions."""
    below_minimum: int
    """The number of questions excluded for too few samples."""
    scores: Scores | None
    noise_floor: ReferenceScore | None
    ceiling: Ceiling | None
    conditioning_gain: float | None


class SubgroupScores(ImmutableModel):
    minimum_n: float
    groups: list[GroupScores]
    unmatched: list[str]
    """The groups that have references but no persona."""
    p_cond: ScoreEstimate | None
    conditioning_gain: ScoreEstimate | None
    p_sub: ScoreEstimate | None
    p_sub_reason: str | None = None
    """Why `p_sub` is None."""
    p_sub_by_attribute: dict[str, ScoreEstimate]


class HoldoutCheck(ImmutableModel):
    status: Literal["verified", "flagged", "unchecked"]
    reason: str | None = None
    public_questions: int = 0
    private_questions: int = 0
    public_sps: float | None = None
    private_sps: float | None = None
    gap: float | None = None
    threshold: float | None = None


class ConvergencePoint(ImmutableModel):
    samples: int
    """The number of samples per question."""
    sps: float | None
    ndam: float | None


class WaveDrift(ImmutableModel):
    """The change in the references between waves that are `years` apart."""

    years: int | None
    pairs: int
    jsd: ScoreEstimate
