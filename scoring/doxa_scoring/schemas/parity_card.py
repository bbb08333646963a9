"""Models of the parity card. None means not measured, or not declared."""

from typing import Literal

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.study import Disclosure
from doxa_scoring.schemas.effects import StressSummary, Weighting
from doxa_scoring.schemas.scores import ParitySpread, ScoreEstimate


class GroupParity(ImmutableModel):
    group: str
    personas: int | None = None
    parity: ScoreEstimate | None
    smallest_n: float | None
    """Kish's n of all samples, parsed or not, in the group's smallest scored cell."""
    noise_floor: float | None


class CardItem(ImmutableModel):
    key: str
    n: float
    human_n: float | None
    parity: float | None


class CardDisclosure(Disclosure):
    """The operator's disclosure, extended with the run's metadata."""

    models: tuple[str, ...]
    doxa_version: str | None
    run_date: str | None
    elicitation: str
    personas: int
    weighting: Weighting | None
    standards: tuple[str, ...] = ("parity/1.0", "SST/1.0")


class Conformance(ImmutableModel):
    verdict: Literal["conforming", "incomplete", "non-conforming"]
    """"non-conforming" takes precedence over "incomplete"."""
    missing: list[str]
    """Why the card is incomplete."""
    reasons: list[str]
    """Why the card is non-conforming."""


class ParityCard(ImmutableModel):
    run: str
    simulated: bool
    instrument: str
    market: str | None
    language: str | None
    conformance: Conformance
    parity: ScoreEstimate | None
    parity_spread: ParitySpread | None
    noise_floor: float | None
    minimum_cell: float | None
    """Also None for probabilistic samples, to which no minimum applies."""
    groups: list[GroupParity]
    dissent_ratio: ScoreEstimate | None
    stress: dict[str, StressSummary]
    disclosure: CardDisclosure
    items: list[CardItem]
