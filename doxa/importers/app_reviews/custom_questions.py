"""Loading of user-supplied banks: the user's own questions and published toplines."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from doxa.importers.app_reviews.corpus import Audience
from doxa.importers.app_reviews.persona_builder import AUDIENCE
from doxa_core.domain.question import EVERYONE, Question
from doxa_core.domain.question_bank import BankInfo
from doxa_core.domain.review_split import TOPLINE
from doxa_core.errors import InputError, suggest_name
from doxa_core.formats.banks.loader import read_banks


class CustomBank(NamedTuple):
    """The questions of a single dataset, since a bank's TOML file can describe only one."""

    name: str
    info: BankInfo
    questions: Sequence[Question]


def read_custom_banks(
    questions_path: Path | None,
    toplines_path: Path | None,
    audiences: Sequence[Audience],
    reserved_keys: Collection[str],
) -> list[CustomBank]:
    """Read both banks, assign each question to one of `audiences`, and split them by dataset."""
    custom_banks, keys = [], set(reserved_keys)
    for kind, path in (("own", questions_path), (TOPLINE, toplines_path)):
        if path is None:
            continue
        bank = read_banks([path])
        by_dataset = defaultdict(list)
        for question in bank.questions:
            try:
                if question.key in keys:
                    raise InputError("another question has this key. Rename it.")
                if kind == TOPLINE:
                    _check_topline_source(question, bank.datasets[question.dataset])
                audience = _resolve_audience(question, audiences)
            except InputError as error:
                raise error.with_context(path, f"question {question.key!r}") from None
            keys.add(question.key)
            family = kind if kind == TOPLINE else question.family
            update = {"audience": audience, "universe": f"{AUDIENCE}={audience}", "family": family}
            by_dataset[question.dataset].append(
                question.model_copy(update=update | {"dataset": ""})
            )
        for number, (dataset, questions) in enumerate(by_dataset.items(), 1):
            name = f"bank-{kind}-{number}"
            custom_banks.append(CustomBank(name, bank.datasets[dataset], questions))
    return custom_banks


def _check_topline_source(question: Question, info: BankInfo) -> None:
    reference = question.references.get(EVERYONE)
    fields = {
        "share": reference,
        "n": reference and reference.n,
        "source_url": info.source_url,
        "year": info.year,
        "country": info.country,
    }
    if missing_fields := [name for name, value in fields.items() if not value]:
        raise InputError(
            f"a published topline needs its {', '.join(missing_fields)}. Add the columns."
        )


def _resolve_audience(question: Question, audiences: Sequence[Audience]) -> str:
    """Return the name of the one audience for `question`.

    There must be only one, because a category's personas overlap those of its apps.
    """
    names = {audience.name.casefold(): audience.name for audience in audiences}
    largest = max(audiences, key=lambda audience: len(audience.apps))
    if question.universe:
        raise InputError("these personas have no universes. Use an audience column.")
    if not question.audience and all(
        set(audience.apps) <= set(largest.apps) for audience in audiences
    ):
        return largest.name
    if name := names.get(question.audience.casefold()):
        return name
    suggestion = suggest_name(question.audience, names.values())
    raise InputError(f"its audience column must name an audience that has personas. {suggestion}")
