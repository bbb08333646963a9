"""Aligns response sets to the operator's bank, or to the questions that they share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from doxa_core.domain.question import EVERYONE, Question
from doxa_core.domain.question_bank import Bank
from doxa_core.errors import InputError
from doxa_core.utils.text import format_count, format_truncated_list
from doxa_scoring.aggregation.response_set import QuestionResponses, ResponseSet
from doxa_scoring.schemas.questions import Distribution
from doxa_scoring.statistics.metrics import is_above
from doxa_scoring.statistics.vectorization import get_refusal_rate
from doxa_scoring.transforms.synthbench_convention import (
    apply_synthbench_convention,
    unify_conventions,
)

REFERENCE_TOLERANCE = 1e-3
"""Allows for the rounding of shares in result files."""


def align_to_bank(response_set: ResponseSet, bank: Bank) -> ResponseSet:
    """Replace the questions and references of `response_set` with those of `bank`."""
    bank_questions = match_bank_questions(response_set, bank)
    by_key = {
        question.key: align_options(question, responses)
        for responses, question in zip(response_set.question_responses, bank_questions, strict=True)
        if question
    }
    if not by_key:
        raise InputError("None of its questions is in the bank.")
    datasets = {responses.question.dataset for responses in by_key.values()}
    missing_counts = Counter(
        question.dataset
        for question in bank.questions
        if question.dataset in datasets and question.key not in by_key
    )
    notes = list(response_set.notes)
    if unknown_count := len(response_set.question_responses) - len(by_key):
        notes.append(f"Left out: {format_count(unknown_count, 'question')} that the bank lacks.")
    if missing_count := missing_counts.total():
        notes.append(f"Not answered: {format_count(missing_count, 'question')} of the bank.")
    if methodology := response_set.methodology:
        methodology = methodology.model_copy(update={"dropped": dict(missing_counts)})
    aligned = replace(
        response_set,
        question_responses=list(by_key.values()),
        datasets={name: info for name, info in bank.datasets.items() if name in datasets},
        has_trusted_references=True,
        methodology=methodology,
        notes=tuple(notes),
    )
    return apply_synthbench_convention(aligned) if aligned.convention == "synthbench" else aligned


def match_bank_questions(response_set: ResponseSet, bank: Bank) -> list[Question | None]:
    """Match by key, because a file may use another name for the dataset."""
    by_key = {question.key: question for question in bank.questions}
    return [by_key.get(question.key) for question in response_set.questions]


def align_shared_questions(response_sets: Sequence[ResponseSet]) -> list[ResponseSet]:
    """Return `response_sets` with the same convention, questions, options and references."""
    response_sets = unify_conventions(response_sets)
    if not (shared := _find_shared_questions(response_sets)):
        labels = format_truncated_list([response_set.label for response_set in response_sets], 5)
        names = sorted({*response_set.dataset_names for response_set in response_sets})
        raise InputError(
            f"{labels} share no question (datasets: {', '.join(names)}). "
            "If they answer one bank under different names, give it with --bank."
        )
    questions = [_select_canonical_question(response_sets, copies) for copies in shared]
    datasets = {**response_set.datasets for response_set in response_sets}
    return [
        replace(
            response_set,
            question_responses=[
                align_options(question, copies[index])
                for question, copies in zip(questions, shared, strict=True)
            ],
            datasets=datasets,
        )
        for index, response_set in enumerate(response_sets)
    ]


def align_options(question: Question, responses: QuestionResponses) -> QuestionResponses:
    """Attach `responses` to `question`, another copy of their question, in its option order."""
    texts = responses.question.option_texts
    if texts == question.option_texts:
        return responses._replace(question=question)
    if set(texts) != set(question.option_texts):
        raise InputError(
            f"its options differ from the bank's: {', '.join(question.option_texts)}.",
            location=f"question {question.key!r}",
        )
    order = [texts.index(text) for text in question.option_texts]

    def reorder_options(distribution: Distribution) -> Distribution:
        per_option = {name: getattr(distribution, name) for name in ("shares", "low", "high")}
        update = {
            name: tuple(values[index] for index in order)
            for name, values in per_option.items()
            if values
        }
        return distribution.model_copy(update=update)

    groups = {
        group: reorder_options(distribution) for group, distribution in responses.groups.items()
    }
    return QuestionResponses(question, reorder_options(responses.distribution), groups)


def has_same_reference(first: Question, second: Question, group: str = EVERYONE) -> bool:
    """Return whether two copies of a question agree on the shares of `group`, if both have any."""
    if group not in first.references or group not in second.references:
        return True
    second_shares = dict(zip(second.option_texts, second.references[group].shares, strict=True))
    first_shares = zip(first.option_texts, first.references[group].shares, strict=True)
    return not any(
        is_above(abs(share - second_shares[text]), REFERENCE_TOLERANCE)
        for text, share in first_shares
    )


def _select_canonical_question(
    response_sets: Sequence[ResponseSet], copies: Sequence[QuestionResponses]
) -> Question:
    """Return the most complete copy of a question. Raise if another contradicts its reference."""

    def rank_completeness(index: int) -> tuple[bool, ...]:
        reference = copies[index].question.references.get(EVERYONE)
        return (
            bool(reference),
            response_sets[index].has_trusted_references,
            get_refusal_rate(reference) is not None,
            bool(reference and reference.n),
        )

    best_index = max(range(len(copies)), key=rank_completeness)
    canonical = copies[best_index].question
    for response_set, (question, _, _) in zip(response_sets, copies, strict=True):
        if question is canonical or EVERYONE not in question.references:
            continue
        expected, rate = (copy.references[EVERYONE].refusal_rate for copy in (canonical, question))
        rate_gap = 0 if expected is None or rate is None else abs(expected - rate)
        if is_above(rate_gap, REFERENCE_TOLERANCE) or not has_same_reference(canonical, question):
            raise InputError(
                f"{response_sets[best_index].label} and {response_set.label} give different human "
                f"answers to {canonical.key!r}. Give --bank to score both against one bank."
            )
    return canonical


def _find_shared_questions(response_sets: Sequence[ResponseSet]) -> list[list[QuestionResponses]]:
    """Return every set's copy of each question that all of them have with the same options."""
    lookups = [
        {responses.id: responses for responses in response_set.question_responses}
        for response_set in response_sets
    ]
    shared = [
        [lookup[question_id] for lookup in lookups]
        for question_id in lookups[0]
        if all(question_id in lookup for lookup in lookups)
    ]
    return [
        copies
        for copies in shared
        if len({frozenset(copy.question.option_texts) for copy in copies}) == 1
    ]
