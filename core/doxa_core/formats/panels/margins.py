"""Load population margins from the columns attribute, value and share."""

import math
from pathlib import Path

from doxa_core.domain.persona import Margins, normalize_attribute_name
from doxa_core.errors import InputError
from doxa_core.formats.tabular.reader import read_table
from doxa_core.utils.text import normalize_text

_COLUMNS = ("attribute", "value", "share")
_SUM_TOLERANCE = 0.02


def read_margins(path: Path, encoding: str | None = None) -> Margins:
    """Return each attribute's shares, normalized to sum to 1."""
    table = read_table(path, _COLUMNS, {"percent": "share"}, encoding=encoding)
    rows = list(table.rows)
    table.infer_decimal_separator(rows, ["share"])
    margins: dict[str, dict[str, float]] = {}
    lines_by_group: dict[tuple[str, str], int] = {}
    attribute = ""
    for row in rows:
        # Spreadsheets often name an attribute only on the row of its first value.
        attribute = normalize_attribute_name(row.cells.get("attribute", attribute))
        value, share = row.cells.get("value"), table.parse_weight(row, "share")
        if not (attribute and value) or share is None:
            raise table.create_error(
                row, "a cell is empty. Fill in the attribute, value and share."
            )
        if (
            first_line := lines_by_group.setdefault((attribute, normalize_text(value)), row.line)
        ) != row.line:
            raise table.create_error(
                row, f"{attribute}={value} is on line {first_line} too. Keep one."
            )
        margins.setdefault(attribute, {})[value] = share
    if not margins:
        raise InputError("has no margin. Add a row for each value of each attribute.", path)
    return {name: _normalize_shares(path, name, shares) for name, shares in margins.items()}


def _normalize_shares(path: Path, attribute: str, shares: dict[str, float]) -> dict[str, float]:
    total = math.fsum(shares.values())
    if not any(abs(total / scale - 1) <= _SUM_TOLERANCE + 1e-9 for scale in (1, 100)):
        message = f"its shares add up to {total:g}. List each value once, to add up to 1 or 100%."
        raise InputError(message, path, f"margin {attribute!r}")
    return {value: share / total for value, share in shares.items()}
