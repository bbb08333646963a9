"""Personas, and the groups that they belong to."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.question import EVERYONE
from doxa_core.utils.text import normalize_text

type Margins = Mapping[str, Mapping[str, float]]
"""Population shares by attribute and value."""


def normalize_attribute_name(name: str) -> str:
    """Return `name` in snake case, so that `Age Band`, `age-band` and `age_band` are equal."""
    return "_".join(name.casefold().replace("-", " ").split())


def parse_group(group: str) -> tuple[str, str]:
    """Split a group such as `sex=Female` into its attribute and its normalized value."""
    attribute, _, value = group.partition("=")
    return attribute, normalize_text(value)


class Persona(ImmutableModel):
    key: str
    description: str = ""
    weight: float = 1.0
    attributes: Mapping[str, str] = Field(default_factory=dict)

    def get_normalized_attribute(self, attribute: str) -> str:
        return normalize_text(self.attributes.get(attribute, ""))

    def belongs_to(self, group: str) -> bool:
        """Return whether the persona is in a group or universe such as `sex=female`."""
        if group == EVERYONE:
            return True
        attribute, value = parse_group(group)
        return self.get_normalized_attribute(attribute) == value


CONTROL = Persona(key="control")
"""The model with no persona description."""


class PanelInfo(ImmutableModel):
    kind: Literal["weighted", "groups"] = "weighted"
    """A `groups` panel is the control plus one persona per group, so its personas overlap."""
    margins: Margins = Field(default_factory=dict)
    """The raking targets."""
    weights: Mapping[str, Mapping[str, float]] = Field(default_factory=dict)
    """Weight overrides by question key and persona key. An omitted persona has weight 0."""
    grounding: str | None = None
    """In a review benchmark, the fingerprint of the personas and evidence actually used."""

    def get_weight(self, persona: Persona, question_key: str) -> float:
        overrides = self.weights.get(question_key)
        return overrides.get(persona.key, 0.0) if overrides else persona.weight


class Panel(ImmutableModel):
    personas: tuple[Persona, ...] = (CONTROL,)
    info: PanelInfo = Field(default_factory=PanelInfo)


def describe_attributes(attributes: Mapping[str, str]) -> str:
    """Build a persona description from `attributes`."""
    return " ".join(
        f"{name.replace('_', ' ').capitalize()}: {value}."
        for name, value in sorted(attributes.items())
    )
