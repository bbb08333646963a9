"""Parsing of the one to three header rows that survey tools write."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from doxa.importers.microdata.missing_values import NULL_MARKERS, classify_missing_label
from doxa_core.formats.tabular.number_parser import parse_numeric_code
from doxa_core.formats.tabular.reader import normalize_heading

_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")
_QUALTRICS_FIELD = re.compile(r"(?i)response ?(?:id|set)|(?:start|end|recorded) ?date")
_RESPONDENT_ID = re.compile(r"(?i)respondent[ _]?id")
_SINGLE_ANSWER = re.compile(r"(?i)(?:open-ended )?response|respuesta|réponse|resposta|antwort")
"""What SurveyMonkey writes under a question that takes one column."""
_HEADING_WITH_ITEM = re.compile(r"(.+?) (?:- .+|\[.+\])")
_NAME_WITH_NUMBER = re.compile(r"(.+)_\d+")


class Header(NamedTuple):
    names: list[str]
    question_texts: list[str]
    """The question of each column, or "" if the file has none."""
    blocks: Mapping[str, list[int]]
    """The column indexes of each grid or checkbox question, by the question's name."""
    aliases: Mapping[str, int]
    extra_row_count: int
    """The number of header rows after the first."""


def parse_header(cells: Sequence[str], following: Sequence[Sequence[str]]) -> Header:
    """Parse the header that starts with the row `cells` and may continue into `following`."""
    top_row, *rows = ([cell.strip() for cell in row] for row in (cells, *following))
    id_index = next(
        (index for index, row in enumerate(rows[:2]) if any(map(_IMPORT_ID.match, row))), None
    )
    if rows and id_index is None and _is_subheading_row(top_row, rows[0]):
        return _parse_subheadings(top_row, rows[0])
    names = [*map(normalize_heading, top_row)]
    is_qualtrics = id_index == 1 or (rows and any(map(_QUALTRICS_FIELD.fullmatch, rows[0])))
    if not (
        is_qualtrics or (rows and id_index is None and _is_question_text_row(rows[0], rows[1:]))
    ):
        # Form tools use the question as the column heading.
        question_texts = [
            cell if cell.count(" ") > 1 or cell.endswith("?") else "" for cell in top_row
        ]
        blocks = _find_blocks(top_row, _HEADING_WITH_ITEM)
        return Header(names, question_texts, blocks, {}, int(id_index == 0))
    question_texts = [*rows[0], *[""] * len(top_row)][: len(top_row)]
    # Below a title, the row that resembles question text is the real header, and must not match
    # twice.
    is_title = any(cell and not name for name, cell in zip_longest(top_row, rows[0]))
    aliases = _index_unique(question_texts) if is_qualtrics and not is_title else {}
    blocks = _find_blocks(top_row, _NAME_WITH_NUMBER)
    return Header(names, question_texts, blocks, aliases, 2 if id_index == 1 else 1)


def _find_blocks(headings: Sequence[str], pattern: re.Pattern[str]) -> dict[str, list[int]]:
    """Group column indexes by the block name that `pattern` captures from their heading."""
    blocks = defaultdict(list)
    for index, heading in enumerate(headings):
        if match := pattern.fullmatch(heading):
            blocks[normalize_heading(match[1])].append(index)
    return blocks


def _is_subheading_row(top_row: Sequence[str], row: Sequence[str]) -> bool:
    if any(map(_SINGLE_ANSWER.fullmatch, row)):
        return True
    has_unnamed_column = any(cell and not name for name, cell in zip_longest(top_row, row))
    return bool(
        top_row[0] and not row[0] and (has_unnamed_column or _RESPONDENT_ID.fullmatch(top_row[0]))
    )


def _parse_subheadings(top_row: Sequence[str], subheadings: Sequence[str]) -> Header:
    """Parse a SurveyMonkey header, which names a question only above its first column."""
    question_texts, blocks, question = [], defaultdict(list), ""
    for index, (heading, subheading) in enumerate(zip_longest(top_row, subheadings, fillvalue="")):
        question = heading or question
        if subheading and not _SINGLE_ANSWER.fullmatch(subheading):
            question_texts.append(f"{question} - {subheading}")
            blocks[normalize_heading(question)].append(index)
        else:
            question_texts.append(heading)
    return Header(
        [*map(normalize_heading, question_texts)],
        question_texts,
        blocks,
        _index_unique(subheadings),
        1,
    )


def _is_question_text_row(row: Sequence[str], later_rows: Sequence[Sequence[str]]) -> bool:
    """Return whether `row` is mostly questions, or has text above every numeric column."""
    non_empty = [cell for cell in row if cell]
    if 2 * sum(cell.endswith("?") for cell in non_empty) > len(non_empty):
        return True
    numeric_headings = [
        cell
        for cell, *below in zip_longest(row, *later_rows, fillvalue="")
        if cell
        and any(below)
        and all(parse_numeric_code(value) is not None for value in below if value)
    ]
    return len(numeric_headings) > 1 and all(map(_is_question_text, numeric_headings))


def _is_question_text(cell: str) -> bool:
    is_missing = cell.lower() in NULL_MARKERS or classify_missing_label(cell)
    return any(map(str.isalpha, cell)) and not is_missing


def _index_unique(cells: Sequence[str]) -> dict[str, int]:
    counts = Counter(names := [*map(normalize_heading, cells)])
    return {name: index for index, name in enumerate(names) if name and counts[name] == 1}
