"""Reader of the CSV files and spreadsheets that survey tools export."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from doxa.importers.microdata.codebook import normalize_code
from doxa.importers.microdata.readers.checkboxes import (
    decode_checkboxes,
    is_checkbox_block,
    merge_exclusive_checkboxes,
)
from doxa.importers.microdata.readers.column import Column, build_column
from doxa.importers.microdata.readers.header_rows import Header, parse_header
from doxa.importers.microdata.readers.selectors import split_selector
from doxa_core.errors import InputError
from doxa_core.formats.tabular.reader import (
    HeaderCandidate,
    build_table,
    describe_missing_columns,
    list_header_candidates,
    normalize_heading,
    score_header_match,
)

_EMPTY_MARKERS = ("NA", "NaN", "nan", "NULL", "#NULL!", "<NA>")


def read_table_columns(
    path: Path, selectors: Sequence[str], encoding: str | None
) -> dict[str, list[Column]]:
    """Return the columns of each selector. A grid or checkbox question selects all its columns."""
    nearest: tuple[list[str], list[str]] = [], [*map(normalize_heading, selectors)]
    for candidate in list_header_candidates(path, encoding, allow_one_cell=len(selectors) == 1):
        header = parse_header(candidate.cells, [cells for _, cells in candidate.next_lines[:10]])
        indexes = _index_names(header)
        names = {selector: _split_names(selector, indexes) for selector in selectors}
        required = [*selector_names for selector_names in names.values()]
        if indexes.keys() >= set(required):
            columns = _read_columns(
                path, candidate, header, {name: indexes[name] for name in required}
            )
            return {
                selector: [*columns[name] for name in names[selector]] for selector in selectors
            }
        nearest = max(nearest, ([*indexes], required), key=lambda pair: score_header_match(*pair))
    raise InputError(describe_missing_columns(*nearest), path, "header")


def _index_names(header: Header) -> dict[str, list[int]]:
    aliases = {name: [index] for name, index in header.aliases.items()}
    return (
        aliases
        | {**header.blocks}
        | {name: [index] for index, name in enumerate(header.names) if name}
    )


def _split_names(selector: str, known: Mapping[str, object]) -> list[str]:
    names = split_selector(selector, lambda name: normalize_heading(name) in known)
    return [*map(normalize_heading, names)]


def _read_columns(
    path: Path, candidate: HeaderCandidate, header: Header, selected: Mapping[str, Sequence[int]]
) -> dict[str, list[Column]]:
    """Return the columns for each name in `selected`, which maps names to column indexes."""
    for name in selected:
        if header.names.count(name) > 1:
            raise InputError(f"column {name!r} appears twice. Keep one.", path, "header")
    indexes = {*name_indexes for name_indexes in selected.values()}
    # An empty checkbox means "no" only if another is checked, so read the whole block.
    blocks = {name: block for name, block in header.blocks.items() if indexes.intersection(block)}
    columns = _read_cells(path, candidate, header, indexes.union(*blocks.values()))
    merged = {}
    for name, block in blocks.items():
        if is_checkbox_block(checkboxes := [columns[index] for index in block]):
            columns |= zip(block, decode_checkboxes(checkboxes), strict=True)
            if name not in header.names and (
                single := merge_exclusive_checkboxes(name, checkboxes)
            ):
                merged[name] = [single]
    return {
        name: merged.get(name) or [columns[index] for index in selected[name]] for name in selected
    }


def _read_cells(
    path: Path, candidate: HeaderCandidate, header: Header, indexes: set[int]
) -> dict[int, Column]:
    headings = [
        cell if cell.strip() else name
        for cell, name in zip_longest(candidate.cells, header.names, fillvalue="")
    ]
    data = candidate._replace(
        cells=headings, next_lines=candidate.next_lines[header.extra_row_count :]
    )
    keys = [str(index) * (index in indexes) for index in range(len(headings))]
    table = build_table(path, data, keys, keep_unfilled_rows=True)
    cells: dict[str, dict[str, int]] = {key: {} for key in table.columns}
    rows: dict[str, list[int]] = {key: [] for key in table.columns}
    for row in table.rows:
        for key, cell_indexes in cells.items():
            rows[key].append(cell_indexes.setdefault(row.cells.get(key, ""), len(cell_indexes)))
    markers = _find_empty_markers([cells for _, cells in data.next_lines])

    def parse_cell(cell: str) -> str:
        return "" if cell in markers else normalize_code(cell)

    return {
        index: replace(
            build_column(
                header.names[index], map(parse_cell, cells[keys[index]]), rows[keys[index]]
            ),
            label=header.question_texts[index],
            decimal_separator=table.decimal_separator,
        )
        for index in indexes
    }


def _find_empty_markers(rows: Sequence[Sequence[str]]) -> set[str]:
    """Return the file's null markers, such as R's NA: those that occur in several columns."""
    columns = [{*map(str.strip, column)} for column in zip_longest(*rows, fillvalue="")]
    return {marker for marker in _EMPTY_MARKERS if sum(marker in values for values in columns) > 1}
