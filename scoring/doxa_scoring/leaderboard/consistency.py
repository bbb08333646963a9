"""Tier 2 checks that a file's reported values follow from its distributions and the bank."""

import re
from collections.abc import Iterator

from doxa_core.domain.question import EVERYONE, Question
from doxa_core.domain.question_bank import Bank
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.formats.result_file import ResultFile
from doxa_scoring.pipeline import score_responses
from doxa_scoring.publication.aggregate_plan import remove_references
from doxa_scoring.schemas.result import Convention
from doxa_scoring.statistics.metrics import is_above
from doxa_scoring.transforms.alignment import (
    REFERENCE_TOLERANCE,
    has_same_reference,
    match_bank_questions,
)

_SYNTHBENCH_REFUSAL = re.compile(r"\b(refused?|don'?t know)\b", re.IGNORECASE)


def list_mismatches(file: ResultFile, aligned: ResponseSet, bank: Bank | None) -> Iterator[str]:
    """Yield a message per inconsistency. `aligned` is the file's responses, aligned to `bank`."""
    response_set = file.response_set
    yield from file.contradictions
    if bank:
        bank_questions = {question.key: question for question in aligned.questions}
        for question in response_set.questions:
            if expected := bank_questions.get(question.key):
                yield from _list_reference_mismatches(question, expected, response_set.convention)
    if file.has_withheld_references:
        if not bank or None in match_bank_questions(response_set, bank):
            yield "It withholds human answers. Give --bank, with all its questions."
            return
        # Match by key, because the file may use another name for the dataset.
        unscored_keys = {(key, group) for _, key, group in file.unscored_references}
        unscored_references = {
            (question.dataset, question.key, group)
            for question in aligned.questions
            for group in question.references
            if (question.key, group) in unscored_keys
        }
        response_set = remove_references(aligned, unscored_references)
    rescored = score_responses(response_set, minimum_group_n=file.minimum_group_n)
    for value in file.iter_reported_values(rescored):
        if not value.is_consistent:
            recomputed = "none" if value.recomputed is None else f"{value.recomputed:.6g}"
            yield f"{value.field} is {value.reported:.6g}, but its distributions give {recomputed}."


def _list_reference_mismatches(
    question: Question, bank_question: Question, convention: Convention
) -> Iterator[str]:
    for group, reference in question.references.items():
        location = f"question {question.key!r}" + f", group {group!r}" * (group != EVERYONE)
        expected = bank_question.references.get(group)
        if not has_same_reference(question, bank_question, group):
            yield f"The human shares of {location} are not the bank's."
        elif expected and (reported_rate := reference.refusal_rate) is not None:
            rates = [expected.refusal_rate or 0]
            if convention == "synthbench":
                # SynthBench derives the rate from the option texts, never from a bank's rate.
                shares = zip(bank_question.option_texts, expected.shares, strict=True)
                rates.append(
                    sum(share for text, share in shares if _SYNTHBENCH_REFUSAL.search(text))
                )
            if all(is_above(abs(reported_rate - rate), REFERENCE_TOLERANCE) for rate in rates):
                yield f"The human refusal rate of {location} is not the bank's."
