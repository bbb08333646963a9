"""The scored run: the model behind `--json` output, reports and result files."""

from typing import Literal

from pydantic import Field
lazy import pandas as pd

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.billing.prices import Prices
from doxa_core.domain.question_bank import BankInfo
from doxa_core.domain.study import StudyPrices
from doxa_scoring.schemas.effects import (
    ConceptComparison,
    Methodology,
    OffOptions,
    OrderEffect,
    StressSummary,
)
from doxa_scoring.schemas.field_types import Count, Magnitude, Share
from doxa_scoring.schemas.parity_card import ParityCard
from doxa_scoring.schemas.questions import (
    QuestionResult,
    ReferenceId,
)
from doxa_scoring.schemas.review_benchmark import ReviewBenchmark
from doxa_scoring.schemas.scores import (
    ConvergencePoint,
    HoldoutCheck,
    NormalizedIndex,
    ReferenceScores,
    Scores,
    ScoreSummary,
    SubgroupScores,
    WaveDrift,
)
lazy from doxa_scoring.schemas.dataframe import build_dataframe

Convention = Literal["doxa", "synthbench"]


class Variant(ImmutableModel):
    """A run's settings. Two runs are replicates only if their variants have the same `id`."""

    id: str
    temperature: float | None = None
    reasoning_effort: str | None = None
    max_output_tokens: Count | None = None
    endpoint: str | None = None
    """A digest of the base URL, `system_role` and `extra_body`."""
    elicitation: str = "text"
    option_order: str = "written"
    template: str | None = None
    panel: str | None = None
    personas: Count = 1
    samples: Count | None = None
    """The number of samples per cell."""


class MemberRun(ImmutableModel):
    """One run of an ensemble, or of a result concatenated over several datasets."""

    id: str
    model: str
    weight: Share
    valid: bool


class RunInfo(ImmutableModel):
    id: str
    name: str
    model: str
    status: Literal["running", "paused", "complete", "failed", "cancelled"]
    reason: str | None = None
    incomplete: bool = False
    simulated: bool = False
    random_split: bool = False
    upper_bound: bool = False
    """Whether the personas may have been built from the held-out reviews."""
    variant: Variant
    replicate: Count | None = None
    reused_from: tuple[str, ...] = ()
    """The ids of the runs whose samples it reuses, directly or not."""
    started_at: str | None = None
    answering_models: tuple[str, ...] = ()
    are_models_declared_equal: bool = False
    """Whether the operator declared the `answering_models` to be ids of one model."""
    set_aside: tuple[str, ...] = ()
    """The reason for each quarantined shard."""
    members: tuple[MemberRun, ...] = ()

    @property
    def is_complete(self) -> bool:
        return self.status == "complete" and not self.incomplete

    def shares_samples_with(self, other: RunInfo) -> bool:
        """Return whether the runs may have a sample in common, and so are not independent."""
        return not {self.id, *self.reused_from}.isdisjoint({other.id, *other.reused_from})


class SampleCounts(ImmutableModel):
    """`done` is the sum of the four outcomes, and includes the samples that are `left_out`."""

    planned: Count = 0
    done: Count = 0
    answer: Count = 0
    refusal: Count = 0
    unparsed: Count = 0
    truncated: Count = 0
    reused: Count = 0
    """Those of `done` that another run requested."""
    left_out: Count = 0
    left_out_by_model: dict[str, Count] = Field(default_factory=dict)
    excluded: dict[str, Count] = Field(default_factory=dict)
    """By provider fault, billed samples that were requested again. They are not in `done`."""


class UsageReport(ImmutableModel):
    """The usage behind all of a result's samples, including those that another run paid for."""

    calls: Count = 0
    """Successful calls."""
    rejected_calls: Count = 0
    possibly_billed_calls: Count = 0
    unmetered_calls: Count = 0
    """Successful calls that reported no token counts."""
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_write_tokens: Count = 0
    cache_read_tokens: Count = 0
    reasoning_tokens: Count = 0
    batch_calls: Count = 0
    batch_tokens: dict[str, Count] = Field(default_factory=dict)
    """With `batch_calls`, the part of the totals above that used a batch API."""
    charged_calls: Count = 0
    """Successful calls whose response reported the provider's charge, which is their cost."""
    charged_usd: Magnitude = 0
    tokens_per_response: float | None = None
    cost_usd: Magnitude | None = None
    is_cost_estimated: bool = False
    possibly_billed_usd: Magnitude | None = None
    """An estimate. It is not included in `cost_usd`."""
    max_possibly_billed_usd: Magnitude | None = None
    possibly_billed_choices: Count = 0
    max_possibly_billed_tokens: dict[str, Count] = Field(default_factory=dict)
    cost_per_100q: float | None = None
    cost_per_sps_point: float | None = None
    prices: Prices | None = None
    study_prices: StudyPrices | None = None


class Validity(ImmutableModel):
    valid: bool
    reasons: list[str]
    publishable: bool
    """Valid, complete, not simulated, not from a random split of reviews, and with no warning."""
    warnings: list[str] = Field(default_factory=list)
    """Why a run that may be valid cannot be published."""


class PanelSummary(ImmutableModel):
    has_control: bool = False
    """Whether the headline comes from the control persona alone, and each group from its own."""
    personas_by_group: dict[str, Count] = Field(default_factory=dict)


class Result(ImmutableModel):
    format: Literal["doxa-result/1"] = "doxa-result/1"
    metric_versions: dict[str, str]
    convention: Convention = "doxa"
    redacted: bool = False
    """Whether data protected by the holdout or a redistribution tier has been removed."""
    unscored_references: list[ReferenceId] = Field(default_factory=list)
    """If `redacted`, the withheld references that are also excluded from the aggregates."""
    run: RunInfo
    samples: SampleCounts
    usage: UsageReport
    validity: Validity
    scores: Scores | None
    """None if no question has both a response and a reference."""
    index: NormalizedIndex | None = None
    anchors: ReferenceScores | None = None
    holdout: HoldoutCheck | None = None
    subgroups: SubgroupScores | None = None
    reviews: ReviewBenchmark | None = None
    stress: dict[str, StressSummary] = Field(default_factory=dict)
    """By condition."""
    order_effect: OrderEffect | None = None
    off_options: OffOptions | None = None
    concepts: list[ConceptComparison] = Field(default_factory=list)
    card: ParityCard | None = None
    """None for a result on several datasets."""
    protocol: Methodology | None = None
    """None unless the result comes from a single Doxa run."""
    breakdowns: dict[str, dict[str, ScoreSummary]] = Field(default_factory=dict)
    convergence: list[ConvergencePoint] = Field(default_factory=list)
    drift: list[WaveDrift] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    panel: PanelSummary
    datasets: dict[str, BankInfo]
    questions: list[QuestionResult]

    def to_frame(self, *, groups: bool = False) -> pd.DataFrame:
        """Return one row per question and option. With `groups`, add the rows of each group."""
        return build_dataframe(self.questions, include_groups=groups)

    def __repr__(self) -> str:
        sps = self.scores and self.scores.sps.value
        return f"<Result {self.run.id} {self.run.model!r}: {self.run.status}, SPS {sps}>"
