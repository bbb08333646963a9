"""Filtering of respondents, and parsing of their weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from doxa.importers.microdata.missing_values import NULL_MARKERS, classify_missing_code
from doxa.importers.microdata.readers.column import Column
from doxa.importers.microdata.readers.selectors import split_selector
from doxa.importers.microdata.variables import InvalidVariableError, Variable
from doxa_core.errors import suggest_name
from doxa_core.formats.tabular.number_parser import detect_decimal_separator, parse_number
from doxa_core.utils.text import normalize_text


@contextmanager
def add_column_context(path: Path, column: str) -> Iterator[None]:
    """Add `path` and `column` to an InvalidVariableError raised in the block."""
    try:
        yield
    except InvalidVariableError as error:
        raise error.with_context(path, f"column {column!r}") from None


def read_weights(column: Column) -> NDArray[np.float64]:
    """Return each respondent's weight, or 0 where it is missing."""
    missing_codes = {
        code
        for code in column.codes
        if classify_missing_code(code)
        or code in column.missing
        or normalize_text(code) in NULL_MARKERS
    }
    separator = (
        detect_decimal_separator(code for code in column.codes if code not in missing_codes)
        or column.decimal_separator
    )
    try:
        weights = np.array(
            [0 if code in missing_codes else parse_number(code, separator) for code in column.codes]
        )
    except ValueError as error:
        raise InvalidVariableError(f"the weight {error}") from None
    if (weights < 0).any():
        raise InvalidVariableError(
            f"the weight {weights.min():g} is negative. Weights must be at least 0."
        )
    weights = weights.astype(np.float64)[column.rows]
    positive = weights[weights > 0]
    if len(positive) > 4 and np.isclose(positive[-1], positive[:-1].sum(), rtol=1e-3):
        raise InvalidVariableError("the last row is a total, not a respondent. Delete it.")
    return weights


def match_respondents(variable: Variable, selectors: Sequence[str]) -> NDArray[np.bool_]:
    """Return a mask of the respondents with any of the codes or labels in `selectors`."""
    codes = variable.column.codes
    names = [
        {normalize_text(code), normalize_text(variable.labels.get(code, code))} for code in codes
    ]
    known_names = set[str]().union(*names)
    values = [
        *split_selector(selector, lambda value: normalize_text(value) in known_names)
        for selector in selectors
    ]
    requested = set(map(normalize_text, values))
    if unknown := requested.difference(*names):
        suggestions = sorted(variable.labels.get(code, code) for code in codes if code)
        raise InvalidVariableError(
            f"nobody has the value {min(unknown)!r}. {suggest_name(min(unknown), suggestions)}"
        )
    return np.array([bool(code_names & requested) for code_names in names])[variable.column.rows]
