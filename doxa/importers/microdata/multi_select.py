"""Splitting of multi-select cells, such as "Bus, Tram", into a yes-or-no variable per choice."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from doxa.importers.microdata.missing_values import MissingReason
from doxa.importers.microdata.readers.checkboxes import (
    MULTI_SELECT_INSTRUCTION,
    NO,
    YES,
    format_choice_question,
)
from doxa.importers.microdata.readers.column import build_column
from doxa.importers.microdata.variables import InvalidVariableError, Variable
from doxa_core.domain.persona import normalize_attribute_name
from doxa_core.limits import MAX_OPTIONS

_SEPARATORS = (";", "|", ",")
_MIN_COUNT_FOR_WRITE_INS = 50
"""With at least this many respondents, a choice that occurs once is treated as a write-in."""


def detect_multi_select(variable: Variable) -> dict[str, list[str]] | None:
    """Return the choices in each answer code, or None if `variable` is single-choice."""
    if variable.labels.keys() >= variable.answers.keys():
        return None
    has_instruction = MULTI_SELECT_INSTRUCTION.search(
        f"{variable.entry.question} {variable.column.label}"
    )
    for separator in _SEPARATORS:
        choices = {code: _split_cell(code, separator) for code in variable.answers}
        if any(len(pieces) > 1 for pieces in choices.values()) and (
            has_instruction or _are_recombined(list(choices.values()))
        ):
            return choices
    return None


def split_by_choice(variable: Variable, choices: Mapping[str, Sequence[str]]) -> list[Variable]:
    column, entry = variable.column, variable.entry
    counts = Counter[str]()
    for code, count in zip(column.codes, np.bincount(column.rows).tolist(), strict=True):
        counts.update(dict.fromkeys(choices.get(code, ()), count))
    min_count = 1 if len(column.rows) < _MIN_COUNT_FOR_WRITE_INS else 2
    offered = [choice for choice, count in counts.most_common() if count >= min_count]
    if not 1 <= len(offered) <= MAX_OPTIONS:
        raise InvalidVariableError(f"it has {len(offered):,} choices, and looks like free text.")
    question_text = entry.question or entry.label or column.label or column.name
    variables = []
    for choice in offered:
        cells = [
            (YES if choice in choices[code] else NO)
            if code in choices
            else variable.missing[code].value
            for code in column.codes
        ]
        label = variable.labels.get(choice, choice)
        update = {"name": f"{variable.name}_{normalize_attribute_name(label)}", "ordered": False}
        update |= {"question": format_choice_question(question_text, label)}
        variables.append(
            Variable(
                column=build_column(column.name, cells, column.rows),
                entry=entry.model_copy(update=update),
                labels={},
                answers={YES: YES, NO: NO},
                missing={reason.value: reason for reason in MissingReason},
            )
        )
    return variables


def _split_cell(cell: str, separator: str) -> list[str]:
    # A comma is part of a choice inside brackets, in a number, and before a lower-case word.
    lookahead = r"(?!\d{3}\b)" + r"(?! [a-z])" * cell[:1].isupper() if separator == "," else ""
    pieces = re.split(rf"{re.escape(separator)}{lookahead}(?![^()]{{0,200}}\))", cell)
    return [piece.strip() for piece in pieces if piece.strip()]


def _are_recombined(answers: Sequence[Sequence[str]]) -> bool:
    """Return whether the pieces of `answers` occur in several combinations, unlike fixed text."""
    single_pieces = {answer[0] for answer in answers if len(answer) == 1}
    first_pieces, later_pieces = (
        {answer[0] for answer in answers if answer},
        {*answer[1:] for answer in answers},
    )
    is_numeric = all(piece.lstrip("-").isdecimal() for piece in first_pieces | later_pieces)
    if is_numeric and max(map(len, answers)) < 3:
        return False  # "1,5" is more likely a decimal.
    is_union_of_singles = any(
        len(answer) > 1 and single_pieces.issuperset(answer) for answer in answers
    )
    return is_union_of_singles or len(first_pieces & later_pieces) > 1
