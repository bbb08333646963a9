"""SynthBench's scoring convention, for scores that must be comparable to its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from doxa_core.domain.question import Question, Reference, Role
from doxa_scoring.aggregation.response_set import QuestionResponses, ResponseSet
from doxa_scoring.schemas.questions import Distribution
from doxa_scoring.statistics.metrics import compute_refusal_rate
from doxa_scoring.statistics.vectorization import get_role_indicator

SYNTHBENCH_NOTE = (
    "SynthBench's convention: only refusals in words count as the panel's refusals, and a "
    "question with no answer is scored as uniform."
)


def unify_conventions(response_sets: Sequence[ResponseSet]) -> list[ResponseSet]:
    """Use SynthBench's convention if any set does, since its imputation is irreversible."""
    if all(response_set.convention == "doxa" for response_set in response_sets):
        return list(response_sets)
    return [apply_synthbench_convention(response_set) for response_set in response_sets]


def apply_synthbench_convention(response_set: ResponseSet) -> ResponseSet:
    question_responses = [
        QuestionResponses(
            _fold_nonanswers(question),
            _impute_uniform_shares(question, distribution),
            {
                group: _impute_uniform_shares(question, group_distribution)
                for group, group_distribution in groups.items()
            },
        )
        for question, distribution, groups in response_set.question_responses
    ]
    return replace(response_set, question_responses=question_responses, convention="synthbench")


def _impute_uniform_shares(question: Question, distribution: Distribution) -> Distribution:
    if distribution.shares or not distribution.samples:
        return distribution
    uniform = (1 / len(question.options),) * len(question.options)
    return distribution.model_copy(
        update={"shares": uniform, "declined": distribution.declined or 0.0}
    )


def _fold_nonanswers(question: Question) -> Question:
    """Move the human share of nonanswer options into the refusal rate, and clear their role."""
    nonanswers = get_role_indicator(question, Role.NONANSWER)
    if not nonanswers.any():
        return question

    def fold_reference(reference: Reference) -> Reference:
        rate = compute_refusal_rate(
            np.array(reference.refusal_rate or 0), np.array(reference.shares), nonanswers
        )
        return reference.model_copy(update={"refusal_rate": float(rate)})

    options = tuple(
        option.model_copy(update={"role": None}) if option.role is Role.NONANSWER else option
        for option in question.options
    )
    references = {
        group: fold_reference(reference) for group, reference in question.references.items()
    }
    return question.model_copy(update={"options": options, "references": references})
