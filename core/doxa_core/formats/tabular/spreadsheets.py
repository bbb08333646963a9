"""Read the sheets of a workbook, rejecting sparse ones that would exhaust memory."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO
lazy from xml.etree import ElementTree
lazy from zipfile import BadZipFile, ZipFile, is_zipfile

lazy from python_calamine import CalamineError, CalamineWorkbook

from doxa_core.errors import InputError
from doxa_core.formats.file_input import open_binary

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_MAX_SPARSE_CELL_COUNT = 2_000_000
"""A larger sheet must have at least one byte of XML per cell, as any real table does."""
_CHUNK_BYTES = 8_000_000
_FILLED_CELL = re.compile(rb"""c [^>]*?\br=["']([A-Z]{1,3})(\d{1,7})["'][^>]*>\s*<(?:\w+:)?[vif]""")
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_sheets(path: Path) -> Iterator[Iterator[list[str]]]:
    """Yield an iterator over each sheet's rows, starting at cell A1."""
    try:
        with open_binary(path) as file:
            if is_zipfile(file):
                _check_sheet_sizes(ZipFile(file), path)
            file.seek(0)
            workbook = CalamineWorkbook.from_filelike(file)
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            yield ([*map(_format_cell, row)] for row in sheet.to_python(skip_empty_area=False))
    except (CalamineError, BadZipFile, ElementTree.ParseError) as error:
        raise InputError(f"is not a spreadsheet ({error}). Save it again.", path) from None


def _check_sheet_sizes(archive: ZipFile, path: Path) -> None:
    """Reject sparse sheets, because calamine allocates every cell up to the last filled one."""
    for member in archive.infolist():
        if member.filename == "content.xml":
            measure_extent = _measure_ods_extent
        elif re.search(r"worksheets/[^/]+\.xml$", member.filename):
            measure_extent = _measure_xlsx_extent
        else:
            continue
        with archive.open(member) as file:
            row_count, column_count = measure_extent(file)
        if row_count * column_count > max(_MAX_SPARSE_CELL_COUNT, member.file_size):
            raise InputError(
                f"a sheet spans {row_count:,} rows and {column_count:,} columns, but is almost "
                "empty. Delete the cells far from the table, or save it as CSV.",
                path,
            )


def _measure_xlsx_extent(file: IO[bytes]) -> tuple[int, int]:
    row_count = column_count = 0
    for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
        if cells := _FILLED_CELL.findall(chunk):
            columns, rows = map(set, zip(*cells, strict=True))
            row_count = max(row_count, *map(int, rows))
            column_count = max(column_count, *map(_parse_column_letters, columns))
    return row_count, column_count


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))


def _measure_ods_extent(file: IO[bytes]) -> tuple[int, int]:
    row_count = column_count = row_index = 0
    for _, element in ElementTree.iterparse(file):
        if element.tag == f"{_ODS_TABLE}table":
            row_index = 0
        elif element.tag == f"{_ODS_TABLE}table-row":
            row_index += _get_repeat_count(element, "rows")
            column_index = 0
            for cell in element:
                column_index += _get_repeat_count(cell, "columns")
                if any(name.endswith("}value-type") for name in cell.attrib):
                    row_count = max(row_count, row_index)
                    column_count = max(column_count, column_index)
            element.clear()
    return row_count, column_count


def _get_repeat_count(element: ElementTree.Element, axis: str) -> int:
    count = element.get(f"{_ODS_TABLE}number-{axis}-repeated", "1")
    return int(count[:12]) if count.isdecimal() else 1


def _format_cell(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
