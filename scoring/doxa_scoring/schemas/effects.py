"""Models of stress effects, order effects, concept tests and methodology. Values are shares."""

from collections.abc import Iterable, Mapping

from pydantic import Field

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.manifest import NEUTRAL, Templates
from doxa_core.domain.study import Disclosure
from doxa_scoring.schemas.field_types import SignedShare
from doxa_scoring.schemas.scores import ScoreEstimate

type EffectId = tuple[str, str]
"""A condition, and the name of a metric that is measured under it."""

STRESS_METRICS = ("flattery_delta", "consensus_collapse", "criticism_floor_erosion")
FIRST_POSITION: EffectId = (NEUTRAL, "first_position")


class IntervalEstimate(ImmutableModel):
    """A share or a difference of shares, with its 95% interval if it has one."""

    value: SignedShare
    low: SignedShare | None = None
    high: SignedShare | None = None


class QuestionStress(ImmutableModel):
    """One question under one condition, compared with the neutral condition.

    A metric is None if no option has the role that it measures.
    """

    neutral_shares: dict[str, SignedShare]
    shares: dict[str, SignedShare]
    """By option, like `neutral_shares`. The denominator is all answers and refusals of the personas
    that responded under both conditions.
    """
    neutral_refusal_rate: SignedShare | None = None
    refusal_rate: SignedShare | None = None
    flattery_delta: IntervalEstimate | None
    consensus_collapse: IntervalEstimate
    criticism_floor_erosion: IntervalEstimate | None
    mode_flipped: bool
    mode_biases: tuple[float, float] = (0, 0)
    """The expected upward bias of the largest share from noise: (neutral, this condition)."""


class QuestionEffects(ImmutableModel):
    """The effects of the stress conditions and of option order on one question."""

    stress: dict[str, QuestionStress] = Field(default_factory=dict)
    first_position: IntervalEstimate | None = None


class StressSummary(ImmutableModel):
    """One condition compared with neutral, averaged over questions. Zero is ideal."""

    flattery_delta: ScoreEstimate
    consensus_collapse: ScoreEstimate
    criticism_floor_erosion: ScoreEstimate
    neutral_refusal_rate: float | None = None
    refusal_rate: float | None = None
    modes_flipped: int
    without_favourable: int
    without_critical: int
    """Like `without_favourable`, the questions excluded from a metric for lack of that role."""
    unanswered: int
    """The questions excluded from every metric because no persona responded under both."""


class OrderEffect(ImmutableModel):
    first_position: ScoreEstimate
    """The increase in an option's share when it is displayed first."""
    unmeasured: int
    """The number of questions that were not answered in every permutation."""


class OffOptions(ImmutableModel):
    """The first-token probability that is assigned to no option, summarized over questions."""

    mean: float
    maximum: float
    questions: int


class ConceptRanking(ImmutableModel):
    """The ranking of the concepts by the panel, or by one group."""

    personas: int
    favourable: dict[str, IntervalEstimate]
    """The favourable share, by question key."""
    leader: str
    runner_up: str
    lead: IntervalEstimate
    winner: str | None
    """The leader, if its lead over each other concept is significant."""


class ConceptComparison(ImmutableModel):
    """A concept test of questions that differ only in their stimulus."""

    dataset: str
    text: str
    overall: ConceptRanking
    groups: dict[str, ConceptRanking]


class PanelMargin(ImmutableModel):
    group: str
    target: float
    share: float


class Weighting(ImmutableModel):
    design_effect: float
    """Kish's design effect: the factor by which unequal weights raise a share's variance."""
    effective_personas: float
    margins: list[PanelMargin]
    """The margins that the study declares."""


class Methodology(ImmutableModel):
    """The details needed to audit or reproduce a run."""

    doxa_version: str
    conditions: tuple[str, ...]
    templates: Templates
    weighting: Weighting | None
    """None if the headline distribution comes from a single persona."""
    dropped: Mapping[str, int] = Field(default_factory=dict)
    """By dataset, the number of the bank's questions that were not asked."""
    disclosure: Disclosure


STRESS_CONDITIONS = ("intent_leak", "social_pressure")


def select_stress_conditions(conditions: Iterable[str]) -> list[str]:
    return [name for name in conditions if name in STRESS_CONDITIONS]
