"""The held-out answer distributions of the questions generated from app reviews."""

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.design import Design
from doxa_core.domain.question import EVERYONE


class GroundTruth(ImmutableModel):
    key: str
    text: str
    shares: dict[str, float]
    """By option text."""
    test_reviews: int | None


def list_ground_truths(design: Design) -> list[GroundTruth]:
    return [
        GroundTruth(
            key=question.key,
            text=question.text,
            shares=dict(zip(question.option_texts, reference.shares, strict=True)),
            test_reviews=split.count_test_reviews(question.key, reference.n),
        )
        for question in design.questions
        if (split := design.metadata.datasets[question.dataset].review_split)
        and (reference := question.references.get(EVERYONE))
    ]
