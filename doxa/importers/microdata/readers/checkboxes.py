"""Decoding of checkbox questions, which survey tools export as one column per choice."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from doxa.importers.microdata.readers.column import Column, build_column

YES, NO = "Yes", "No"
MULTI_SELECT_INSTRUCTION = re.compile(
    r"(?i)all that apply|as many as"
    r"|(?:select|choose|pick|tick|check|mark) (?:all|up to|any|multiple)"
    r"|multiple (?:answers|responses|selections)|more than one (?:answer|option)"
)

_FREE_TEXT_ENDINGS = ("specify)", "specify", "other")


def format_choice_question(question: str, choice: str) -> str:
    """Return the text of the yes-or-no question for one `choice` of a multi-select `question`."""
    return f"{question.strip()} Would you select “{choice.strip()}”?".strip()


def is_checkbox_block(block: Sequence[Column]) -> bool:
    """Return whether each column, free-text ones aside, holds at most one distinct value."""
    columns = [column for column in block if not column.label.lower().endswith(_FREE_TEXT_ENDINGS)]
    value_counts = [len(set(column.codes) - {""}) for column in columns]
    has_empty_cell = any("" in column.codes for column in columns)
    return len(columns) > 1 and has_empty_cell and max(value_counts) <= 1


def decode_checkboxes(block: Sequence[Column]) -> list[Column]:
    """Return a yes-or-no column per checkbox, empty for respondents who checked nothing."""
    checked = _build_checked_matrix(block)
    return [
        replace(
            build_column(column.name, ("", NO, YES), checked.max(axis=0) + is_checked),
            label=format_choice_question(*_split_label(column.label)),
            labels={YES: YES, NO: NO},
        )
        for column, is_checked in zip(block, checked, strict=True)
    ]


def merge_exclusive_checkboxes(name: str, block: Sequence[Column]) -> Column | None:
    """Merge a single-choice question that has a column per option. Return None if multi-select."""
    checked = _build_checked_matrix(block)
    labels = [_split_label(column.label) for column in block]
    question = labels[0][0]
    if checked.sum(axis=0).max(initial=0) > 1 or MULTI_SELECT_INSTRUCTION.search(question):
        return None
    codes = [str(number) for number in range(1, len(block) + 1)]
    column = build_column(name, ["", *codes], checked.max(axis=0) * (checked.argmax(axis=0) + 1))
    options = {code: option for code, (_, option) in zip(codes, labels, strict=True)}
    return replace(column, label=question, labels=options)


def _build_checked_matrix(block: Sequence[Column]) -> NDArray[np.int32]:
    """Return a column × respondent matrix that is 1 where the cell is not empty."""
    return np.array(
        [np.array([*map(bool, column.codes)], np.int32)[column.rows] for column in block]
    )


def _split_label(label: str) -> tuple[str, str]:
    """Split a column's `label` into its question and its choice."""
    for pattern in (r"(.*?[?.:]\s*)-(.+)", r"(.*?) - (.+)", r"(.*) \[(.+)\]", r"(.*)-(.+)"):
        if match := re.fullmatch(pattern, label, re.DOTALL):
            return match[1].strip(), match[2].strip().removeprefix("Selected Choice - ")
    return "", label
