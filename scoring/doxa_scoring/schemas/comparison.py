"""Models of `doxa compare` output."""

from doxa_core.domain.base import ImmutableModel
from doxa_scoring.schemas.effects import IntervalEstimate
from doxa_scoring.schemas.result import Convention, RunInfo, UsageReport, Validity
from doxa_scoring.schemas.scores import ScoreEstimate, ScoreSummary


class ComparedRun(ImmutableModel):
    run: RunInfo
    validity: Validity
    usage: UsageReport
    n: float
    """The median of Kish's n."""
    summary: ScoreSummary | None
    """The scores on the shared questions."""


class QuestionChange(ImmutableModel):
    dataset: str
    key: str
    jsd_between: float
    first_ndam: float | None
    second_ndam: float | None


class RunDifference(ImmutableModel):
    """The second run minus the first, paired by question. Both are indexes into `runs`."""

    first: int
    second: int
    scores: dict[str, ScoreEstimate]
    index: ScoreEstimate | None
    moved: list[QuestionChange]


class Concordance(ImmutableModel):
    first: int
    second: int
    jsd: ScoreEstimate
    first_to_humans: float | None
    second_to_humans: float | None


class ReplicateSpread(ImmutableModel):
    """The spread of SPS between runs of one variant."""

    runs: list[int]
    mean: float
    sd: float
    minimum: float
    maximum: float


class Comparison(ImmutableModel):
    metric_versions: dict[str, str]
    convention: Convention
    questions: int
    runs: list[ComparedRun]
    differences: list[RunDifference]
    concordance: list[Concordance]
    replicates: list[ReplicateSpread]
    warnings: list[str]


class ShareDifference(IntervalEstimate):
    """The second favourable share minus the first, among the personas that answered both."""

    first: float
    second: float
    personas: int


class QuestionComparison(ImmutableModel):
    run: RunInfo
    validity: Validity
    questions: tuple[str, str]
    favourable: ShareDifference
    winner: str | None
    """None if the interval includes 0, or if there is no interval."""
