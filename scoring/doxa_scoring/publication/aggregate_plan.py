"""Decides which aggregates of withheld references may be published."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from doxa_core.domain.question import EVERYONE, Question
from doxa_core.domain.question_bank import BankInfo
from doxa_core.limits import LOW_SAMPLE_THRESHOLD
from doxa_scoring.aggregation.response_set import QuestionResponses, ResponseSet
from doxa_scoring.evaluation.private_holdout import is_private
from doxa_scoring.evaluation.question_metrics import (
    BREAKDOWN_LABELS,
    has_group_minimum,
    measure_pairs,
    pair_with_reference,
)
from doxa_scoring.publication.subtraction_guard import SubtractionGuard
from doxa_scoring.schemas.questions import ReferenceId
from doxa_scoring.statistics.vectorization import DistributionPair, get_refusal_rate

SECONDARY_METRICS = (
    "one_minus_mae",
    "emd_similarity",
    "spearman_rho",
    "dissent_ratio",
    "dissent_ratio_uncapped",
)
"""These cover only some questions, or weight them by their option count."""
_WEIGHTED_BY_OPTION_COUNT = SECONDARY_METRICS[:2]


@dataclass(frozen=True)
class PublicationPlan:
    response_set: ResponseSet
    """The responses, without the references that no aggregate may use."""
    minimum_group_n: float
    aggregated_references: frozenset[ReferenceId]
    """The withheld references that aggregates may use."""
    hidden_slices: frozenset[tuple[str, str]]
    """The breakdowns to omit, each as a label (such as "topic") and a value."""
    hidden_metrics: frozenset[str]
    should_hide_holdout_scores: bool


def plan_publication(
    response_sets: Iterable[ResponseSet], minimum_group_n: float = LOW_SAMPLE_THRESHOLD
) -> list[PublicationPlan]:
    """Plan results that are published together. Each plan depends only on the earlier sets."""
    guard = SubtractionGuard()
    return [
        _plan_response_set(response_set, guard, minimum_group_n) for response_set in response_sets
    ]


def get_redistribution_tier(dataset: str, response_set: ResponseSet) -> str:
    info = response_set.datasets.get(dataset)
    return info.redistribution if info else BankInfo().redistribution


def is_withheld(question: Question, response_set: ResponseSet) -> bool:
    return get_redistribution_tier(question.dataset, response_set) != "full" or is_private(
        question, response_set.datasets
    )


def list_withheld_references(response_set: ResponseSet) -> list[ReferenceId]:
    return [
        (question.dataset, question.key, group)
        for question in response_set.questions
        if is_withheld(question, response_set)
        for group in question.references
    ]


def remove_references(
    response_set: ResponseSet, references: Collection[ReferenceId]
) -> ResponseSet:
    def filter_references(responses: QuestionResponses) -> QuestionResponses:
        current = responses.question.references
        remaining = {
            group: current[group] for group in current if (*responses.id, group) not in references
        }
        if len(remaining) == len(current):
            return responses
        return responses._replace(
            question=responses.question.model_copy(update={"references": remaining})
        )

    removed = response_set.withheld_references.union(references)
    return replace(
        response_set,
        question_responses=[*map(filter_references, response_set.question_responses)],
        withheld_references=removed,
    )


def _plan_response_set(
    response_set: ResponseSet, guard: SubtractionGuard, minimum_group_n: float
) -> PublicationPlan:
    candidates = dict(_list_candidates(response_set, minimum_group_n))
    coverages = {
        reference: _get_coverage(reference, pair) for reference, pair in candidates.items()
    }
    aggregated = frozenset(
        {*guard.admit_subset(part) for part in _partition_references(coverages).values()}
    )
    headline = {
        reference_id: candidates[reference_id]
        for reference_id in sorted(aggregated)
        if reference_id[2] == EVERYONE
    }
    private = [
        reference_id
        for reference_id, pair in headline.items()
        if is_private(pair.question, response_set.datasets)
    ]
    should_hide_holdout_scores = not guard.admit_all(private)
    hidden_slices = {
        (label, value)
        for label in BREAKDOWN_LABELS
        for value, part in _partition_references(
            {reference_id: getattr(pair.question, label) for reference_id, pair in headline.items()}
        ).items()
        if not guard.admit_all(part)
    }
    return PublicationPlan(
        response_set=remove_references(
            response_set, set(list_withheld_references(response_set)) - aggregated
        ),
        minimum_group_n=minimum_group_n,
        aggregated_references=aggregated,
        hidden_slices=frozenset(hidden_slices),
        hidden_metrics=frozenset(_list_unsafe_metrics(headline, guard)),
        should_hide_holdout_scores=should_hide_holdout_scores,
    )


def _list_candidates(
    response_set: ResponseSet, minimum_group_n: float
) -> Iterator[tuple[ReferenceId, DistributionPair]]:
    """Yield the withheld references that an unredacted result's aggregates would cover."""
    # Two successive results of an unfinished run can differ by a single question.
    if not response_set.run.is_complete:
        return
    for responses in response_set.question_responses:
        question = responses.question
        is_citation_only = (
            get_redistribution_tier(question.dataset, response_set) == "citation_only"
        )
        if (
            is_citation_only
            or response_set.is_topline(question)
            or not is_withheld(question, response_set)
        ):
            continue
        for group in question.references.keys() & {EVERYONE, *responses.groups}:
            pair = pair_with_reference(responses, group)
            if pair.is_scored and (
                group == EVERYONE or has_group_minimum(pair.distribution, minimum_group_n)
            ):
                yield (*responses.id, group), pair


def _get_coverage(reference_id: ReferenceId, pair: DistributionPair) -> Hashable:
    """Return a key that is equal for references in the same scores, reference scores and Index."""
    dataset, _, group = reference_id
    reference, distribution = pair.reference, pair.distribution
    has_n = bool(reference and (reference.n or reference.n_effective or reference.counts))
    has_refusal_gap = None not in (distribution.declined, get_refusal_rate(reference))
    return dataset, group, distribution.shares is None, has_refusal_gap, has_n


def _list_unsafe_metrics(
    pairs: Mapping[ReferenceId, DistributionPair], guard: SubtractionGuard
) -> Iterator[str]:
    metrics = measure_pairs(list(pairs.values()))
    for name in SECONDARY_METRICS if pairs else ():
        coverages = {
            reference: (
                is_undefined,
                len(pair.question.options) * (name in _WEIGHTED_BY_OPTION_COUNT),
            )
            for (reference, pair), is_undefined in zip(
                pairs.items(), np.isnan(metrics[name]), strict=True
            )
        }
        if not all(map(guard.admit_all, _partition_references(coverages).values())):
            yield name


def _partition_references[Key](keys: Mapping[ReferenceId, Key]) -> dict[Key, list[ReferenceId]]:
    """Group the references by key, in an order that is independent of the bank's."""
    parts = defaultdict[Key, list[ReferenceId]](list)
    for reference in sorted(keys):
        parts[keys[reference]].append(reference)
    return parts
