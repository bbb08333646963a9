"""The input and the output of parsing one sample."""

import json
from collections.abc import Sequence
from typing import NamedTuple

ABORTED_FINISH_REASONS = frozenset(
    {"abort", "aborted", "insufficient_system_resource", "schema_enforcement_failed"}
)
"""The provider stopped for an internal reason, so the sample is requested again."""

INCOMPLETE_FINISH_REASONS = ABORTED_FINISH_REASONS | {"model_length"}
"""`model_length` depends on the reply's length, so retrying it would favour short answers."""


class Completion(NamedTuple):
    """One reply and the metadata that the provider returned with it."""

    text: str
    finish_reason: str | None = None
    refused: bool = False
    hit_token_limit: bool = False
    first_token: Sequence[tuple[str, float]] | None = None
    """The most probable first tokens, each with its log-probability."""


class ParsedSample(NamedTuple):
    outcome: int
    """The bank index of the selected or most probable option, or a code from `domain.outcome`."""
    shares: str | None = None
    """A distribution over the options in bank order, as JSON. Its sum is at most 1."""

    @classmethod
    def from_distribution(cls, weights: list[float], total: float) -> ParsedSample:
        mode = weights.index(max(weights))
        return cls(mode, json.dumps([weight / total for weight in weights]))
