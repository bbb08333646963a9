"""Prevent CSV injection: stop spreadsheets from evaluating text such as =1+1."""

import re

# Leading apostrophes are escaped too, so that `unescape_formula` is an exact inverse.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def escape_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
