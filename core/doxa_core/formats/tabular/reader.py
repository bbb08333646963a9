"""Read a table from a CSV file or a spreadsheet, detecting its header. Cells are strings."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from doxa_core.domain.persona import normalize_attribute_name
from doxa_core.errors import InputError
from doxa_core.formats.file_input import open_binary
from doxa_core.formats.tabular.backends import Lines, QuoteError, read_grids
from doxa_core.formats.tabular.formula_escaping import unescape_formula
from doxa_core.formats.tabular.number_parser import (
    detect_decimal_separator,
    parse_number,
    scale_to_fraction,
)

_MAX_HEADER_LINE_COUNT = 30
_LOOKAHEAD_LINE_COUNT = 10


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """The non-empty cells, by column name."""


@dataclass
class Table:
    path: Path
    columns: list[str]
    rows: Iterator[Row]
    """Read lazily, so that a file that exceeds a limit is rejected early."""
    decimal_separator: str | None
    """None until the file type or a cell determines it."""

    def create_error(self, row: Row, message: str) -> InputError:
        return InputError(message, self.path, f"line {row.line}")

    def find_consistent_row(self, subject: str, column: str, rows: Iterable[Row]) -> Row | None:
        """Return the first of `rows` with a value in `column`, or raise if their values differ."""
        if column not in self.columns:
            return None
        filled_rows = [row for row in rows if column in row.cells]
        for row in filled_rows[1:]:
            if row.cells[column] != filled_rows[0].cells[column]:
                raise self.create_error(
                    row,
                    f"{subject} has another {column} on line {filled_rows[0].line}. "
                    "Make them the same or, if this is a duplicate key, use a new key.",
                )
        return filled_rows[0] if filled_rows else None

    def get_consistent_text(self, subject: str, column: str, rows: Iterable[Row]) -> str:
        row = self.find_consistent_row(subject, column, rows)
        return row.cells[column] if row else ""

    def infer_decimal_separator(self, rows: Iterable[Row], columns: Collection[str]) -> None:
        cells = (row.cells[name] for row in rows for name in columns if name in row.cells)
        self.decimal_separator = detect_decimal_separator(cells) or self.decimal_separator

    def parse_number_cell(self, row: Row, column: str, *, is_integer: bool = False) -> float | None:
        if column not in row.cells:
            return None
        try:
            return parse_number(row.cells[column], self.decimal_separator, is_integer=is_integer)
        except ValueError as error:
            raise self.create_error(row, f"{column} {error}") from None

    def parse_non_negative(
        self, row: Row, column: str, *, is_integer: bool = False
    ) -> float | None:
        number = self.parse_number_cell(row, column, is_integer=is_integer)
        if number is not None and number < 0:
            raise self.create_error(
                row, f"{column} {row.cells[column]} is negative. Write 0 or more."
            )
        return number

    def parse_weight(self, row: Row, column: str) -> float | None:
        """Parse a non-negative number, converting a percentage such as 45% to 0.45."""
        number = self.parse_non_negative(row, column)
        return None if number is None else scale_to_fraction(number, row.cells[column])

    def reject_misspelled_columns(self, known_columns: Collection[str]) -> None:
        """Raise for a near match of `known_columns`, which would otherwise be silently ignored."""
        missing_columns = [name for name in known_columns if name not in self.columns]
        for column in self.columns:
            # Typos rarely change the first letter, and "height" must not match "weight".
            candidates = [name for name in missing_columns if name[0] == column[0]]
            if column not in known_columns and (
                matches := get_close_matches(column, candidates, 1, 0.8)
            ):
                message = f"unknown column. Did you mean {matches[0]!r}? If not, rename it."
                raise InputError(message, self.path, f"column {column!r}")


def read_table(
    path: Path,
    required: Collection[str],
    aliases: Mapping[str, str] | None = None,
    *,
    encoding: str | None = None,
) -> Table:
    """Return the table whose header is the first row that has all `required` columns.

    `aliases` maps alternative names to column names, and applies only if the header lacks that
    column.
    """
    aliases = aliases or {}
    closest_header: list[str] = []
    for candidate in list_header_candidates(path, encoding, allow_one_cell=len(required) == 1):
        names = [normalize_heading(cell) for cell in candidate.cells]
        header = [
            aliases[name] if name in aliases and aliases[name] not in names else name
            for name in names
        ]
        if set(required) <= set(header):
            return build_table(path, candidate, header)
        closest_header = max(
            closest_header, header, key=lambda columns: score_header_match(columns, required)
        )
    raise InputError(describe_missing_columns(closest_header, required), path, "header")


class HeaderCandidate(NamedTuple):
    cells: list[str]
    next_lines: list[tuple[int, list[str]]]
    """The next few non-empty lines, each with its line number."""
    remaining_lines: Lines
    decimal_separator: str | None


def list_header_candidates(
    path: Path, encoding: str | None, *, allow_one_cell: bool
) -> Iterator[HeaderCandidate]:
    """Yield the first rows of each grid. Single-cell rows, usually titles, come last."""
    open_binary(path).close()
    for min_cell_count in (2, 1) if allow_one_cell else (2,):
        for lines, decimal_separator in read_grids(path, encoding):
            head, rest = _read_head(lines)
            for index, (_, cells) in enumerate(head[:_MAX_HEADER_LINE_COUNT]):
                if sum(bool(cell.strip()) for cell in cells) >= min_cell_count:
                    yield HeaderCandidate(cells, head[index + 1 :], rest, decimal_separator)


def build_table(
    path: Path, header: HeaderCandidate, names: list[str], *, keep_unfilled_rows: bool = False
) -> Table:
    """Build the table below `header`. `names` has one name per column, or "" to skip it.

    With `keep_unfilled_rows`, keep a row even if only skipped columns are filled.
    """
    rows = _parse_rows(path, header.cells, names, chain(header.next_lines, header.remaining_lines))
    kept_rows = rows if keep_unfilled_rows else (row for row in rows if row.cells)
    return Table(path, _validate_column_names(path, names), kept_rows, header.decimal_separator)


def normalize_heading(cell: str) -> str:
    return normalize_attribute_name(_normalize_cell(cell))


def _normalize_cell(cell: str) -> str:
    # Compose accents, so that group names match across files.
    return unescape_formula(normalize("NFC", cell))


def _read_head(lines: Lines) -> tuple[list[tuple[int, list[str]]], Lines]:
    """Return the first non-empty lines and an iterator over the remaining lines."""

    def raise_on_iteration(error: QuoteError) -> Lines:
        raise error
        yield

    head: list[tuple[int, list[str]]] = []
    try:
        nonempty_lines = (line for line in lines if any(map(str.strip, line[1])))
        head.extend(islice(nonempty_lines, _MAX_HEADER_LINE_COUNT + _LOOKAHEAD_LINE_COUNT))
    except QuoteError as error:
        # A valid file can appear to have an unclosed quote under the wrong delimiter.
        return head, raise_on_iteration(error)
    return head, lines


def score_header_match(header: list[str], required: Collection[str]) -> tuple[int, int]:
    return len(set(header).intersection(required)), len(header)


def describe_missing_columns(header: list[str], required: Collection[str]) -> str:
    missing_columns = [name for name in required if name not in header]
    message = f"no column named {', '.join(map(repr, missing_columns[:10]))}."
    if matches := get_close_matches(missing_columns[0], set(header).difference(required), 1, 0.7):
        return f"{message} The nearest is {matches[0]!r}. Make the two the same."
    return f"{message} The file must be CSV or Excel, with a row that names each column."


def _validate_column_names(path: Path, header: list[str]) -> list[str]:
    counts = Counter(name for name in header if name)
    for name, count in counts.items():
        if count > 1:
            raise InputError(f"column {name!r} appears twice. Keep one.", path, "header")
    return list(counts)


def _parse_rows(path: Path, header: list[str], names: list[str], lines: Lines) -> Iterator[Row]:
    selected_columns = [(index, name) for index, name in enumerate(names) if name]
    width = max(index for index, cell in enumerate(header) if cell.strip()) + 1
    for line, cells in lines:
        if any(map(str.strip, cells[width:])):
            message = (
                "has more cells than the header. Name each column, and put quotes around text "
                "and numbers that have commas."
            )
            raise InputError(message, path, f"line {line}")
        # Skip the repeated header of concatenated files, and a Markdown code fence.
        if cells == header or (len(cells) == 1 and cells[0].strip() == "```"):
            continue
        cells += [""] * (width - len(cells))
        filled_cells = {
            name: _normalize_cell(cell)
            for index, name in selected_columns
            if (cell := cells[index].strip())
        }
        if filled_cells or any(map(str.strip, cells)):
            yield Row(line, filled_cells)
