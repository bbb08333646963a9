"""Parse numbers in any common locale format: 1234.5, 1,234.5, 1.234,5, 1 234,5 and 45%."""

import math
import re
from collections.abc import Iterable

_GROUPING_CHARACTERS = re.compile(r"[\s'’]")
_FAST_PATH = re.compile(r"\d{1,15}|0\.\d+")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMERIC_CODE = re.compile(r"-?\d+([.,]\d+)?")
_PATTERNS_BY_DECIMAL_SEPARATOR = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
}


def detect_decimal_separator(cells: Iterable[str]) -> str | None:
    """Return the decimal separator of the first unambiguous cell, if there is one."""
    for cell in cells:
        number_text = _normalize_number(cell)
        separators = [
            separator
            for separator, pattern in _PATTERNS_BY_DECIMAL_SEPARATOR.items()
            if pattern.fullmatch(number_text)
        ]
        if len(separators) == 1:
            return separators[0]
    return None


def parse_number(cell: str, decimal_separator: str | None, *, is_integer: bool = False) -> float:
    """Return the value of `cell`, ignoring a percent sign, or raise `ValueError`.

    1,234 and 1.234 are ambiguous. `is_integer` resolves them, or else `decimal_separator`.
    """
    if _FAST_PATH.fullmatch(cell):
        return float(cell)
    number_text = _normalize_number(cell)
    if not _AMBIGUOUS.fullmatch(number_text):
        decimal_separator = detect_decimal_separator([number_text]) or "."
    elif is_integer:
        return float(number_text.replace(",", "").replace(".", ""))
    elif decimal_separator is None:
        digits = re.sub("[.,]", "", number_text)
        raise ValueError(
            f"{cell!r} may have decimals or thousands. "
            f"Write {digits}, or {number_text}0 for decimals."
        )
    if _PATTERNS_BY_DECIMAL_SEPARATOR[decimal_separator].fullmatch(number_text):
        thousands_separator = "," if decimal_separator == "." else "."
        try:
            number = float(number_text.replace(thousands_separator, "").replace(",", "."))
        except ValueError:
            number = math.nan
        if math.isfinite(number):
            return number
    raise ValueError(f"{cell!r} is not a number. Write one, or leave the cell empty.")


def parse_numeric_code(code: str) -> float | None:
    """Return the value of a survey code such as -1, 2.5 or 2,5, or None for any other text.

    A code has no thousands separator, exponent or percent sign, so it is never ambiguous.
    """
    return float(code.replace(",", ".")) if _NUMERIC_CODE.fullmatch(code) else None


def is_percentage(cell: str) -> bool:
    return cell.endswith("%")


def scale_to_fraction(number: float, cell: str, default_scale: float = 1) -> float:
    """Divide `number`, parsed from `cell`, by 100 for a percentage, else by `default_scale`."""
    return number / (100 if is_percentage(cell) else default_scale)


def _normalize_number(cell: str) -> str:
    return _GROUPING_CHARACTERS.sub("", cell).replace("−", "-").removesuffix("%")
