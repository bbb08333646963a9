"""Split a CSV file or a spreadsheet into numbered lines of cells."""

import csv
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from doxa_core.errors import InputError
from doxa_core.formats.file_input import read_lines
from doxa_core.formats.tabular.spreadsheets import SPREADSHEET_SUFFIXES, read_sheets

_DELIMITERS = ",;\t|"
_R_ADVICE = "is an R data file. In R, save the data frame with haven::write_sav() or write.csv()."
_UNSUPPORTED_FORMATS = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), _R_ADVICE),
    **dict.fromkeys((".zip", ".gz", ".bz2", ".xz", ".7z"), "is compressed. Extract it first."),
    **dict.fromkeys((".parquet", ".feather"), "is an Arrow file. Save the table as CSV."),
}

type Lines = Iterator[tuple[int, list[str]]]


class Grid(NamedTuple):
    lines: Lines
    decimal_separator: str | None
    """The decimal separator that the file type or the delimiter implies, if any."""


def read_grids(path: Path, encoding: str | None = None) -> Iterator[Grid]:
    """Return a grid for each sheet of a spreadsheet, or for each candidate CSV delimiter."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_FORMATS:
        raise InputError(_UNSUPPORTED_FORMATS[suffix], path)
    if suffix in SPREADSHEET_SUFFIXES:
        return (Grid(enumerate(rows, start=1), ".") for rows in read_sheets(path))
    return (
        Grid(_read_records(path, encoding, delimiter), "." if delimiter == "," else None)
        for delimiter in _DELIMITERS
    )


class QuoteError(InputError):
    """A quote is never closed, which can also mean that the delimiter is wrong."""


def _read_records(path: Path, encoding: str | None, delimiter: str) -> Lines:
    line_number, lines = 1, read_lines(path, encoding)
    try:
        for line in lines:
            cells, line_count = _parse_record(line, lines, delimiter)
            yield line_number, cells
            line_number += line_count
    except csv.Error as error:
        message = f'{error}. Close each opening quote, and write "" for a quote inside quotes.'
        raise QuoteError(message, path, f"line {line_number}") from None


def _parse_record(
    line: str, remaining_lines: Iterator[str], delimiter: str
) -> tuple[list[str], int]:
    """Return the cells and the line count of the record that starts at `line`."""
    if '"' not in line:
        # Several times faster than the csv module, which matters with thousands of columns.
        return line.split(delimiter), 1
    line = line.removesuffix("\n") + "\n"
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    if not cells[-1].endswith("\n"):
        return cells, 1
    # Use strict mode, because an unclosed quote would consume the remaining rows.
    lines = chain([line], remaining_lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    return next(reader), reader.line_num
