"""Per-question models: response distributions, with their references and metrics."""

from typing import Literal

from pydantic import Field

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.question import Role
from doxa_scoring.schemas.effects import (
    QuestionEffects,
)
from doxa_scoring.schemas.field_types import Count, Magnitude, Share
from doxa_scoring.schemas.scores import (
    Metrics,
)

type QuestionId = tuple[str, str]
"""Dataset and question key."""


type ReferenceId = tuple[str, str, str]
"""Dataset, question key and group."""


class Distribution(ImmutableModel):
    """The responses of the panel, or of one group, to one question."""

    shares: tuple[Share, ...] | None = None
    low: tuple[Share, ...] | None = None
    high: tuple[Share, ...] | None = None
    interval: Literal["personas", "panel"] | None = None
    """The error that the intervals cover: persona selection too, or only one persona's sampling."""
    declined: Share | None = None
    """The weight of refusals. None if no sample was parsed, or if a file omits it."""
    n: Magnitude = 0
    """Kish's n of the parsed samples."""
    n_drawn: Magnitude | None = None
    """Kish's n of all samples, parsed or not."""
    n_effective: Magnitude | None = None
    """The number of independent respondents that would give the same precision."""
    personas: Count | None = None
    """The number of personas with a parsed sample."""
    effective_personas: Magnitude | None = None
    """Kish's n of their weights."""
    samples: Count = 0
    unreadable: Count = 0
    unheard_weight: Share = 0
    """The nonresponse weight: that of the personas with no parsed sample."""
    stated: bool = False
    """Whether each sample is a probability distribution, and so has no multinomial noise."""
    off_options: Share | None = None
    """With logprobs, the probability assigned to no option. It is excluded from `shares`."""
    effects: QuestionEffects | None = None
    """This and `off_options` are measured for the whole panel only."""

    @property
    def has_responses(self) -> bool:
        """Whether any sample is an answer or a refusal."""
        return self.shares is not None or self.declined is not None


class ScoredDistribution(Distribution):
    """A distribution with its reference and metrics."""

    refusal_rate: Share | None = None
    thin: bool = False
    """The low-sample flag: whether `n` is below `LOW_SAMPLE_THRESHOLD`."""
    human_shares: tuple[Share, ...] | None = None
    human_counts: tuple[Magnitude, ...] | None = None
    human_n: Magnitude | None = None
    human_n_effective: Magnitude | None = None
    human_declined: Share | None = None
    human_refusal_rate: Share | None = None
    metrics: Metrics | None = None


class QuestionResult(ScoredDistribution):
    key: str
    text: str
    options: tuple[str, ...]
    positions: tuple[float | None, ...]
    roles: tuple[Role | None, ...]
    stimulus: str = ""
    dataset: str = ""
    wave: str = ""
    series: str = ""
    topic: str = ""
    family: str = ""
    audience: str = ""
    groups: dict[str, ScoredDistribution] = Field(default_factory=dict)
