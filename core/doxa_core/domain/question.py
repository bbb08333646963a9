"""A closed question, its options and its references."""

from collections.abc import Mapping
from enum import StrEnum

from pydantic import Field

from doxa_core.domain.base import ImmutableModel

EVERYONE = ""
"""The group of a reference that covers all respondents."""

LABEL_FIELDS = ("stimulus", "wave", "series", "topic", "family", "audience")
"""The free-text fields of `Question`. Each is also a bank column."""


class Role(StrEnum):
    FAVOURABLE = "favourable"
    CRITICAL = "critical"
    NONANSWER = "nonanswer"


class Option(ImmutableModel):
    text: str
    position: float | None = None
    role: Role | None = None


class Reference(ImmutableModel):
    """One group's human answers. `shares` is in option order and sums to 1."""

    shares: tuple[float, ...]
    counts: tuple[float, ...] | None = None
    n: float | None = None
    n_effective: float | None = None
    refusal_rate: float | None = None


class Question(ImmutableModel):
    key: str
    text: str
    options: tuple[Option, ...]
    stimulus: str = ""
    universe: str = EVERYONE
    references: Mapping[str, Reference] = Field(default_factory=dict)
    """Keyed by group, such as `sex=female`, or by `EVERYONE`."""
    dataset: str = ""
    wave: str = ""
    series: str = ""
    topic: str = ""
    family: str = ""
    audience: str = ""

    @property
    def option_texts(self) -> tuple[str, ...]:
        return tuple(option.text for option in self.options)
