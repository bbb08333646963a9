"""The fields of SynthBench's result file that Doxa reads and writes. Older files omit many."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from doxa_core.domain.base import ImmutableModel
from doxa_scoring.schemas.field_types import Count, Share
from doxa_scoring.schemas.result import RunInfo, SampleCounts, UsageReport

Tau = Annotated[float, Field(ge=-1, le=1, strict=True)]


class _ExtensibleModel(ImmutableModel):
    model_config = ConfigDict(extra="ignore")


class RunConfig(_ExtensibleModel):
    dataset: str
    provider: str
    samples_per_question: Count | None = None
    n_evaluated: Count | None = None
    temperature: float | None = None
    effort: str | None = None
    elicitation: str | None = None
    persona_pack: object = None
    prompt_template_hash: str | None = None
    question_set_hash: str | None = None


class ReportedScores(_ExtensibleModel):
    sps: Share | None = None
    p_dist: Share | None = None
    p_rank: Share | None = None
    p_refuse: Share | None = None
    p_sub: Share | None = None
    p_cond: Share | None = None


class TokenUsage(_ExtensibleModel):
    input_tokens: Count = 0
    output_tokens: Count = 0
    call_count: Count = 0
    source: str = "measured"


class AggregateMetrics(_ExtensibleModel):
    mean_jsd: Share | None = None
    mean_kendall_tau: Tau | None = None
    composite_parity: Share | None = None
    n_questions: Count | None = None
    token_usage: TokenUsage | None = None


class QuestionRow(_ExtensibleModel):
    key: str
    text: str = ""
    options: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] | None = None
    human_distribution: dict[str, Share] | None = None
    model_distribution: dict[str, Share]
    jsd: Share | None
    kendall_tau: Tau | None
    model_refusal_rate: Share | None = None
    human_refusal_rate: Share | None = None
    n_samples: Annotated[int, Field(ge=0, le=10**9, strict=True)] | None = None
    n_parse_failures: Annotated[int, Field(ge=0, le=10**9, strict=True)] = 0
    temporal_year: int | None = None
    answer_withheld: bool = False


class RawResponse(_ExtensibleModel):
    key: str
    raw_text: str | None = None
    selected_option: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None


class DoxaExtension(ImmutableModel):
    """Doxa's addition to its exports, which preserves a run's flags and cost on import."""

    convention: str
    run: RunInfo
    samples: SampleCounts
    usage: UsageReport


class SynthBenchDocument(_ExtensibleModel):
    benchmark: Literal["synthbench"]
    version: str
    timestamp: str | None = None
    config: RunConfig
    scores: ReportedScores = Field(default_factory=ReportedScores)
    aggregate: AggregateMetrics
    per_question: list[QuestionRow]
    raw_responses: list[RawResponse] | None = None
    doxa: DoxaExtension | None = None
