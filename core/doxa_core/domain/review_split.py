"""The train/test split of a bank whose references come from held-out app reviews."""

from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import Annotated, Literal

from pydantic import Field
lazy import numpy as np
lazy from numpy.typing import ArrayLike, NDArray

from doxa_core.domain.base import ImmutableModel, compute_hash

TOPLINE = "topline"
"""The family of published survey questions, which the benchmark's headline score excludes."""

_ReviewCount = Annotated[int, Field(ge=0, le=100_000_000)]
_StarCounts = Annotated[tuple[_ReviewCount, ...], Field(min_length=5, max_length=5)]


class SplitMetadata(ImmutableModel):
    method: Literal["time", "random"]
    test_from: date | None = None
    """None for a random split."""
    first_day: date
    last_day: date
    training_reviews: _ReviewCount
    test_reviews: _ReviewCount
    persona_model: str
    without_personas: tuple[str, ...] = ()
    """The audiences that have no training review."""

    @property
    def summary(self) -> str:
        period = f"from {self.test_from} to {self.last_day}" if self.test_from else "at random"
        return (
            f"{self.method.capitalize()} split: {self.test_reviews:,} reviews held out {period}, "
            f"and {self.training_reviews:,} for training from {self.first_day}."
        )


class ReviewSplit(ImmutableModel):
    facts: SplitMetadata
    grounding: str = ""
    """The fingerprint of the personas and evidence built from the training reviews."""
    priors: Mapping[str, Mapping[str, Annotated[float, Field(ge=0, le=1)]]] = Field(
        default_factory=dict
    )
    """Shares in the training reviews, by question key and option text."""
    pairs: Mapping[str, tuple[_StarCounts, _StarCounts]] = Field(default_factory=dict)
    """For each pairwise question, both apps' counts of test reviews with 1 to 5 stars."""

    def count_test_reviews(self, question_key: str, sample_size: float | None) -> int | None:
        """Count the test reviews behind a reference. A pairwise question has no `sample_size`."""
        if question_key in self.pairs:
            return sum(map(sum, self.pairs[question_key]))
        return round(sample_size) if sample_size else None


def compute_grounding_hash(
    descriptions: Iterable[str],
    evidence: Mapping[tuple[str, str], str],
    question_keys: Collection[str],
) -> str:
    """Hash the persona descriptions and evidence in the prompts for `question_keys`."""
    relevant_evidence = (
        entry for entry in evidence.items() if entry[0][0] in question_keys or not entry[0][0]
    )
    return compute_hash([sorted(descriptions), sorted(relevant_evidence)])


def compute_win_probability(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """Return P(a random review of `first` has more stars than one of `second`); ties count half.

    Both hold review counts in ascending star order along their last axis.
    """
    first_counts, second_counts = np.asarray(first, np.float64), np.asarray(second, np.float64)
    lower_counts = second_counts.cumsum(axis=-1) - second_counts / 2
    return np.asarray(
        (first_counts * lower_counts).sum(axis=-1)
        / (first_counts.sum(axis=-1) * second_counts.sum(axis=-1))
    )
