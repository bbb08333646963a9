"""Select the questions of a bank that a study asks."""

from collections.abc import Collection, Sequence

from doxa_core.domain.base import compute_hash
from doxa_core.domain.question import Question
from doxa_core.domain.question_bank import Bank
from doxa_core.domain.study import QuestionsSection
from doxa_core.errors import InputError, suggest_name


def select_questions(bank: Bank, section: QuestionsSection) -> Bank:
    """Filter `bank` by key or topic, then sample from the result, keeping the bank's order."""
    questions = bank.questions
    _check_names(section.keys, [question.key for question in questions], "keys")
    _check_names(section.topics, [question.topic for question in questions], "topics")
    if section.keys or section.topics:
        keys, topics = set(section.keys), set(section.topics)
        questions = tuple(
            question for question in questions if question.key in keys or question.topic in topics
        )
    if section.sample is not None:
        questions = _sample_questions(questions, section.sample, section.seed)
    datasets = {question.dataset: bank.datasets[question.dataset] for question in questions}
    return Bank(questions=questions, datasets=datasets)


def _sample_questions(questions: Sequence[Question], count: int, seed: int) -> tuple[Question, ...]:
    """Rank by a hash of the text, so that the sample is independent of keys, order and version."""
    if count > len(questions):
        message = f"there are only {len(questions):,} questions to sample from, got {count:,}."
        raise InputError(f"{message} Lower it.", location="questions.sample")

    def compute_rank(question: Question) -> str:
        return compute_hash([seed, question.stimulus, question.text, question.option_texts])

    keys = {question.key for question in sorted(questions, key=compute_rank)[:count]}
    return tuple(question for question in questions if question.key in keys)


def _check_names(names: Sequence[str], bank_values: Collection[str], section_key: str) -> None:
    known_names = dict.fromkeys(filter(None, bank_values))
    for name in names:
        if name not in known_names:
            suggestion = (
                suggest_name(name, known_names) if known_names else "Add a topic column to it."
            )
            raise InputError(
                f"the bank has no {name!r}. {suggestion}", location=f"questions.{section_key}"
            )
