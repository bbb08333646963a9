"""Decoding of a column's codes into option texts and missing values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from doxa.importers.microdata.codebook import CodebookEntry, normalize_code
from doxa.importers.microdata.labels import clean_option_label
from doxa.importers.microdata.missing_values import (
    NULL_MARKERS,
    MissingReason,
    classify_missing_code,
    classify_missing_label,
    is_off_scale_label,
)
from doxa.importers.microdata.readers.column import Column
from doxa.importers.microdata.scales import find_known_scale
from doxa_core.errors import InputError
from doxa_core.formats.tabular.number_parser import parse_numeric_code
from doxa_core.utils.text import normalize_text

REFUSED, NOT_ASKED = -1, -2
"""The values of `Variable.encode_choices` for a respondent with no answer."""

_COUNTRY_CODE = re.compile(r"[A-Z]{2}")


class InvalidVariableError(InputError):
    """A variable cannot be used as the question, group, filter or weight that was requested."""


@dataclass(frozen=True)
class Variable:
    column: Column
    entry: CodebookEntry
    labels: Mapping[str, str]
    """The label of each code that has one in the file or the codebook."""
    answers: Mapping[str, str]
    """The option text of each non-missing code, in order. Codes with equal text are merged."""
    missing: Mapping[str, MissingReason]

    @property
    def name(self) -> str:
        return self.entry.name or self.column.name

    @property
    def options(self) -> list[str]:
        return list(dict.fromkeys(self.answers.values()))

    def encode_choices(self) -> NDArray[np.int32]:
        """Return each respondent's index into `options`, or REFUSED or NOT_ASKED."""
        option_indexes = {option: position for position, option in enumerate(self.options)}
        choice_by_code = {code: option_indexes[option] for code, option in self.answers.items()} | {
            code: REFUSED if reason is MissingReason.REFUSED else NOT_ASKED
            for code, reason in self.missing.items()
        }
        return np.array([choice_by_code[code] for code in self.column.codes], np.int32)[
            self.column.rows
        ]


def decode_variable(column: Column, entry: CodebookEntry) -> Variable:
    labels = _merge_labels(column, entry)
    codes = list(dict.fromkeys((*labels, *column.codes)))
    missing = {
        code: reason for code in codes if (reason := _classify_code(code, labels, column, entry))
    }
    answer_codes = [code for code in codes if code not in missing]
    missing |= dict.fromkeys(
        _find_placeholder_codes(answer_codes, labels, entry), MissingReason.NOT_ASKED
    )
    answer_codes = _sort_codes([code for code in answer_codes if code not in missing], entry)
    # "Agree" and "agree" are one option, with the labelled or else the most frequent spelling.
    counts = dict(zip(column.codes, np.bincount(column.rows), strict=True))
    by_preference = sorted(answer_codes, key=lambda code: (code in labels, counts.get(code, 0)))
    cleaned = {
        code: clean_option_label(label)
        for code, label in labels.items()
        if code not in entry.values
    }
    labels |= {code: cleaned[code] for code in answer_codes if code in cleaned}
    spellings = {
        normalize_text(labels.get(code, code)): labels.get(code, code) for code in by_preference
    }
    answers = {code: spellings[normalize_text(labels.get(code, code))] for code in answer_codes}
    return Variable(column, entry, labels, answers, missing)


def _sort_codes(codes: list[str], entry: CodebookEntry) -> list[str]:
    """Sort in codebook order if it lists all `codes`; else by known scale, number or text."""
    codebook_order = [normalize_text(code) for code in entry.values]
    if all(normalize_text(code) in codebook_order for code in codes):
        return sorted(codes, key=lambda code: codebook_order.index(normalize_text(code)))
    off_scale = sorted(filter(is_off_scale_label, codes), key=normalize_text)
    on_scale = [code for code in codes if code not in off_scale]
    if on_scale and (scale := find_known_scale(on_scale)):
        return sorted(on_scale, key=lambda code: scale.index(normalize_text(code))) + off_scale
    return sorted(
        codes,
        key=lambda code: (
            parse_numeric_code(code) is None,
            parse_numeric_code(code) or 0,
            normalize_text(code),
        ),
    )


def _merge_labels(column: Column, entry: CodebookEntry) -> dict[str, str]:
    labels = dict(entry.values)
    labels |= {code: label for code, label in column.labels.items() if code not in labels}
    # A spreadsheet turns the code 01 into 1.
    data_code_by_number = {
        parse_numeric_code(code): code for code in column.codes if code.isdecimal()
    }
    data_codes = set(column.codes)
    return {
        code
        if code in data_codes
        else data_code_by_number.get(parse_numeric_code(code), code): _strip_code_prefix(
            code, label
        )
        for code, label in labels.items()
        # Some publishers label the inner points of a scale with their own numbers.
        if label.strip()
        and (
            code in entry.values
            or parse_numeric_code(code) is None
            or normalize_code(label) != code
        )
    }


def _strip_code_prefix(code: str, label: str) -> str:
    """Remove the code that some publishers prefix to a label, as in "1. Approve"."""
    return " ".join(re.sub(rf"^\s*({re.escape(code)}|\.[a-z])[.:]\s+(?=\S)", "", label).split())


def _classify_code(
    code: str, labels: Mapping[str, str], column: Column, entry: CodebookEntry
) -> MissingReason | None:
    """Return the reason why `code` is a missing value, or None if it is an answer."""
    names = {normalize_text(code), normalize_text(labels.get(code, code))}
    if names.intersection(map(normalize_text, entry.refused)):
        return MissingReason.REFUSED
    if names.intersection(map(normalize_text, entry.not_asked)):
        return MissingReason.NOT_ASKED
    if code in entry.nonanswer:
        return None
    if code not in labels and _COUNTRY_CODE.fullmatch(code) and _has_country_codes(column):
        return None
    if code not in labels and normalize_text(code) == "na":
        # With a known scale, NA can only be R's null marker. With other text it is an answer.
        others = [other for other in column.codes if other and not classify_missing_label(other)]
        return MissingReason.NOT_ASKED if find_known_scale(others) else None
    declared = MissingReason.NOT_ASKED if code in column.missing else None
    return classify_missing_label(labels.get(code, code)) or classify_missing_code(code) or declared


def _has_country_codes(column: Column) -> bool:
    """Return whether `column` has two-letter country codes, among which DK is Denmark."""
    return sum(_COUNTRY_CODE.fullmatch(code) is not None for code in column.codes[:300]) > 3


def _find_placeholder_codes(
    codes: list[str], labels: Mapping[str, str], entry: CodebookEntry
) -> list[str]:
    """Return the null markers and labelled negative off-scale codes of a numeric column."""
    null_codes = [code for code in codes if normalize_text(code) in NULL_MARKERS]
    numbers = {code: value for code in codes if (value := parse_numeric_code(code)) is not None}
    if len(numbers) + len(null_codes) < len(codes):
        return []
    minimum = _find_scale_minimum(set(numbers.values()))
    labelled_values = sorted(value for code, value in numbers.items() if code in labels)
    # A scale that labels only its ends, such as -5 and 5, need not have every point in the data.
    if (
        len(labelled_values) in (2, 3)
        and labelled_values[0] == -labelled_values[-1] < -1
        and len(numbers) > len(labelled_values)
    ):
        minimum = min(minimum, labelled_values[0])
    declared = entry.values if entry.ordered else ()
    negative = [code for code in labels if numbers.get(code, 0) < minimum and code not in declared]
    return [code for code in null_codes if code not in labels] + negative


def _find_scale_minimum(values: set[float]) -> float:
    """Return the lowest point, negative only if `values` are symmetric or contiguous through 0."""
    if all(-value in values for value in values):
        return min(values, default=0)
    minimum = 0
    while {minimum, minimum - 1} <= values:
        minimum -= 1
    return minimum
