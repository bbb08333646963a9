"""Pairs each distribution with its reference, and computes the per-question metrics."""

import math
from collections.abc import Sequence

from doxa_core.domain.question import EVERYONE
from doxa_core.limits import LOW_SAMPLE_THRESHOLD
from doxa_scoring.aggregation.response_set import QuestionResponses, ResponseSet
from doxa_scoring.schemas.questions import Distribution, QuestionResult, ScoredDistribution
from doxa_scoring.schemas.scores import Metrics
from doxa_scoring.statistics.metrics import METRICS, Columns, compute_metrics, is_below
from doxa_scoring.statistics.vectorization import (
    DistributionPair,
    compute_in_batches,
    compute_refusal_rates,
    stack_pairs,
)

BREAKDOWN_LABELS = ("dataset", "wave", "topic", "family", "audience")
"""The question fields by which scores are broken down."""
DESCRIPTIVE_FIELDS = ("key", "text", "stimulus", "series", *BREAKDOWN_LABELS)


def pair_with_reference(responses: QuestionResponses, group: str = EVERYONE) -> DistributionPair:
    question, headline, groups = responses
    distribution = headline if group == EVERYONE else groups[group]
    return DistributionPair(question, distribution, question.references.get(group))


def list_referenced_pairs(response_set: ResponseSet) -> list[DistributionPair]:
    """Return the headline pairs that have a reference, sorted by question id."""
    pairs = map(pair_with_reference, response_set.question_responses)
    return sorted((pair for pair in pairs if pair.reference), key=lambda pair: pair.id)


def is_low_sample(distribution: Distribution, minimum_n: float) -> bool:
    """Probabilistic samples have no multinomial noise, so `minimum_n` does not apply to them."""
    return not distribution.stated and is_below(distribution.n, minimum_n)


def has_group_minimum(distribution: Distribution, minimum_n: float) -> bool:
    """Count all samples, so that a few unparsed ones do not exclude a question.

    The parsed samples must still reach half of `minimum_n`.
    """
    requested_n = distribution.n if distribution.n_drawn is None else distribution.n_drawn
    return distribution.stated or not (
        is_below(requested_n, minimum_n) or is_below(distribution.n, minimum_n / 2)
    )


def measure_pairs(pairs: Sequence[DistributionPair]) -> Columns:
    return compute_in_batches(pairs, lambda batch: compute_metrics(stack_pairs(batch)))


def build_question_results(question_responses: Sequence[QuestionResponses]) -> list[QuestionResult]:
    pairs = [
        pair_with_reference(responses, group)
        for responses in question_responses
        for group in (EVERYONE, *responses.groups)
    ]
    columns = compute_in_batches(
        pairs,
        lambda batch: compute_metrics(arrays := stack_pairs(batch)) | compute_refusal_rates(arrays),
    )
    table = zip(*(values.tolist() for values in columns.values()), strict=True)
    distributions = (
        _build_scored_distribution(
            pair,
            {
                name: value
                for name, value in zip(columns, row, strict=True)
                if not math.isnan(value)
            },
        )
        for pair, row in zip(pairs, table, strict=True)
    )
    return [
        QuestionResult(
            **vars(next(distributions)),
            **{name: getattr(question, name) for name in DESCRIPTIVE_FIELDS},
            options=question.option_texts,
            positions=tuple(option.position for option in question.options),
            roles=tuple(option.role for option in question.options),
            groups={group: next(distributions) for group in groups},
        )
        for question, _, groups in question_responses
    ]


def _build_scored_distribution(
    pair: DistributionPair, values: dict[str, float]
) -> ScoredDistribution:
    reference = pair.reference
    metrics = {name: values[name] for name in METRICS if name in values}
    return ScoredDistribution(
        **vars(pair.distribution),
        refusal_rate=values.get("refusal_rate"),
        thin=is_low_sample(pair.distribution, LOW_SAMPLE_THRESHOLD),
        human_shares=reference.shares if reference else None,
        human_counts=reference.counts if reference else None,
        human_n=reference.n if reference else None,
        human_n_effective=reference.n_effective if reference else None,
        human_declined=reference.refusal_rate if reference else None,
        human_refusal_rate=values.get("human_refusal_rate"),
        metrics=Metrics(**metrics) if reference else None,
    )
