"""Loading of reviews from CSV files and spreadsheets."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from doxa.importers.app_reviews import column_mapping
from doxa.importers.app_reviews.column_mapping import RATING, ColumnMapping
from doxa.importers.app_reviews.dates import detect_day_first, extract_time, parse_date
from doxa.importers.common.import_warnings import ImportWarnings
from doxa_core.errors import InputError
from doxa_core.formats.tabular.reader import Row, Table, read_table
from doxa_core.utils.text import format_count, sanitize_line

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")
_STARS = re.compile(
    r"([0-5])(?:[.,]0+)?(?:\s*(?:/|out of)\s*5)?\s*(?:stars?|★)?|(★{1,5})☆*", re.IGNORECASE
)
_ROW_NUMBER = re.compile(r"\d{1,6}")
_UNIQUE_CONTENT_LENGTH = 40
_MIN_DATE = date(2000, 1, 1)


class Review(NamedTuple):
    day: date
    id: str
    stars: int
    text: str
    app: str
    platform: str
    category: str

    @property
    def deduplication_key(self) -> tuple[str, str, str]:
        """A key shared by copies of a review.

        An id that looks like a row number repeats across files, so the key then includes content.
        """
        content = f"{self.day} {self.stars} {self.text}" if _ROW_NUMBER.fullmatch(self.id) else ""
        return self.app.casefold(), self.id, content


def read_reviews(
    paths: Sequence[Path],
    is_day_first: bool | None,
    warnings: ImportWarnings,
    encoding: str | None = None,
) -> list[Review]:
    reviews = [
        review for path in paths for review in _read_file(path, is_day_first, warnings, encoding)
    ]
    if not reviews:
        raise InputError("has no review with a rating and a date. Check the export.", paths[0])
    return reviews


def list_review_files(paths: Sequence[Path]) -> Iterator[Path]:
    """Yield `paths`, replacing each directory with the table files in it."""
    for path in paths:
        if not path.is_dir():
            yield path
        elif tables := sorted(filter(_is_table, path.iterdir())):
            yield from tables
        else:
            raise InputError("contains no CSV or Excel file. Give the review files.", path)


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLE_SUFFIXES and not path.name.startswith((".", "~$"))


def _read_file(
    path: Path, is_day_first: bool | None, warnings: ImportWarnings, encoding: str | None
) -> Iterator[Review]:
    open_table = partial(
        read_table, path, [RATING], column_mapping.RATING_ALIASES, encoding=encoding
    )
    table = open_table()
    mapping = column_mapping.detect_column_mapping(table)
    parser = _RowParser(table, mapping, is_day_first, open_table)
    incomplete_count = 0
    for row in table.rows:
        if mapping.date in row.cells and (stars := parser.parse_stars(row)):
            yield parser.parse_review(row, stars)
        else:
            incomplete_count += 1
    if incomplete_count:
        case = f"{format_count(incomplete_count, 'row')} of {path.name}"
        warnings.add("Left out, with no rating or no date", case)


class _RowParser:
    def __init__(
        self,
        table: Table,
        mapping: ColumnMapping,
        is_day_first: bool | None,
        reopen_table: Callable[[], Table],
    ) -> None:
        self._reopen_table = reopen_table
        self._table, self._mapping, self._is_day_first = table, mapping, is_day_first
        self._is_date_order_final = is_day_first is not None
        self._default_app = column_mapping.infer_app_name(table.path)
        self._default_platform = column_mapping.infer_file_platform(table.path, table.columns)
        self._max_date = datetime.now(UTC).date() + timedelta(1)
        self._occurrence_counts = Counter[tuple[str, str]]()

    def parse_stars(self, row: Row) -> int:
        """Return the star rating, or 0 if there is none, as scrapers write it."""
        cell = row.cells.get(RATING, "0")
        if not (match := _STARS.fullmatch(cell)):
            raise self._table.create_error(
                row,
                f"the rating {sanitize_line(cell, 40)!r} is not a whole number of stars "
                "from 1 to 5. Correct it, or delete the row.",
            )
        return int(match[1] or len(match[2]))

    def parse_review(self, row: Row, stars: int) -> Review:
        mapping, get_cell = self._mapping, row.cells.get
        text = "\n".join(filter(None, (get_cell(mapping.title), get_cell(mapping.text))))
        app = _sanitize_label(get_cell(mapping.app, self._default_app))
        # An edited review's text and rating date from the edit.
        day = self._parse_date(row, mapping.edited if mapping.edited in row.cells else mapping.date)
        return Review(
            day=day,
            id=self._get_review_id(row, app, f"{stars} {text}"),
            stars=stars,
            text=text,
            app=app,
            platform=_resolve_platform(get_cell(mapping.platform, ""), get_cell(mapping.store, ""))
            or self._default_platform,
            category=_sanitize_label(get_cell(mapping.category, "")),
        )

    def _get_review_id(self, row: Row, app: str, content: str) -> str:
        """Return the id in `row` or, if it has none, one derived from its date and `content`."""
        if explicit_id := row.cells.get(self._mapping.id):
            return explicit_id
        day, time = (
            self._parse_date(row, self._mapping.date),
            extract_time(row.cells[self._mapping.date]),
        )
        key = f"{day} {time} {content}"
        if time or len(content) > _UNIQUE_CONTENT_LENGTH:
            return key
        # Short reviews such as "Good" recur within a day, so number them: only another file can
        # hold duplicates.
        self._occurrence_counts[app, key] += 1
        return f"{key} {self._occurrence_counts[app, key]}"

    def _parse_date(self, row: Row, column: str) -> date:
        """Parse `column`. On the first failure, detect the file's date order and retry."""
        cell = row.cells[column]
        try:
            day = parse_date(cell, self._is_day_first)
        except ValueError as error:
            if self._is_date_order_final:
                raise self._table.create_error(
                    row, f"{sanitize_line(cell, 40)!r} {error}"
                ) from None
            self._is_date_order_final = True
            rows = self._reopen_table().rows
            self._is_day_first = detect_day_first(other.cells.get(column, "") for other in rows)
            return self._parse_date(row, column)
        if not _MIN_DATE <= day <= self._max_date:
            # One mistyped year would shift the test period.
            raise self._table.create_error(row, f"no review can date from {day}. Correct the date.")
        return day


@cache
def _sanitize_label(cell: str) -> str:
    return sanitize_line(cell, 80)


@cache
def _resolve_platform(platform_cell: str, store_cell: str) -> str:
    return (
        column_mapping.detect_platform(platform_cell)
        or _sanitize_label(platform_cell)
        or column_mapping.detect_platform(store_cell)
    )
