"""Tier 1 checks that a submission covers every question, including the private ones."""

from collections import defaultdict

from doxa_core.domain.question_bank import Bank
from doxa_core.errors import InputError
from doxa_core.utils.text import format_count
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.evaluation.private_holdout import get_holdout_percent, is_private

_MAX_CHANCE_OF_NO_PRIVATE_QUESTION = 0.004
"""The probability for 25 questions and a 20% holdout, at which SynthBench starts to check."""


def check_bank_coverage(response_set: ResponseSet, bank: Bank) -> None:
    sampled_keys = {question.key for question in response_set.sampled_questions}
    missing_keys = [
        question.key
        for question in bank.questions
        if question.dataset in response_set.datasets and question.key not in sampled_keys
    ]
    if missing_keys:
        raise InputError(
            f"It lacks {format_count(len(missing_keys), 'question')} of the bank, such as "
            f"{missing_keys[0]!r}. A submission covers every question, the private ones too."
        )


def check_holdout_coverage(response_set: ResponseSet) -> None:
    """Without the bank, detect removed private questions from their low proportion."""
    by_dataset = defaultdict[str, list[bool]](list)
    for question in response_set.sampled_questions:
        by_dataset[question.dataset].append(is_private(question, response_set.datasets))
    for dataset, flags in by_dataset.items():
        fraction = get_holdout_percent(dataset, response_set.datasets) / 100
        is_testable = (1 - fraction) ** len(flags) < _MAX_CHANCE_OF_NO_PRIVATE_QUESTION
        if is_testable and sum(flags) < fraction * len(flags) / 4:
            raise InputError(
                f"Only {sum(flags)} of its {len(flags)} questions of {dataset!r} are private, "
                f"where about {fraction:.0%} should be. A submission covers every question."
            )
