"""Parsing of review dates in the formats of scrapers, store consoles and spreadsheets."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from dateutil import parser

_TIME = re.compile(r"(?:T|,?\s(?:at )?)(\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[AaPp][Mm])?)")
_YEAR_LAST = re.compile(r"(\d{1,2})([/.\- ])\s?(\d{1,2})\2\s?(?:\d{4}|\d\d)\b")
_UNIX_TIME = re.compile(r"(\d{10})(?:\d{3})?(?:\.\d+)?")
_SPREADSHEET_DAY = re.compile(r"(\d{5})(?:[.,]\d+)?")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_PARSER_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2001, 3, 2, tzinfo=UTC))


def detect_day_first(cells: Iterable[str]) -> bool | None:
    """Return whether the first unambiguous date has the day first, or None if all are ambiguous."""
    for cell in cells:
        if match := _YEAR_LAST.match(cell):
            first, second = int(match[1]), int(match[3])
            if max(first, second) > 12:
                return first > 12
    return None


def parse_date(cell: str, is_day_first: bool | None) -> date:
    """Return the calendar date in `cell`, ignoring its time zone.

    Raise ValueError with a message that reads as a predicate of the cell, such as "is not a date".
    """
    if match := _UNIX_TIME.fullmatch(cell):
        return datetime.fromtimestamp(int(match[1]), UTC).date()
    if match := _SPREADSHEET_DAY.fullmatch(cell):
        return _SPREADSHEET_EPOCH + timedelta(int(match[1]))
    with suppress(ValueError):
        return datetime.fromisoformat(cell).date()
    # Replacing the time with a constant leaves few distinct strings, so most hit the cache.
    return _parse_text_date(_TIME.sub(" 0:00", cell), is_day_first)


def extract_time(cell: str) -> str:
    """Return the time in `cell` verbatim, or "" for midnight, which spreadsheets add to dates."""
    if _UNIX_TIME.fullmatch(cell):
        return cell
    match = _TIME.search(cell)
    return match[1] if match and match[1].strip("0:.") else ""


@lru_cache(20_000)
def _parse_text_date(text: str, is_day_first: bool | None) -> date:
    year_last_match = _YEAR_LAST.match(text)
    if (
        year_last_match
        and is_day_first is None
        and int(year_last_match[1]) != int(year_last_match[3])
    ):
        # Dot-separated dates are always day-first.
        if year_last_match[2] != ".":
            raise ValueError("may have the day or the month first. Add --dates dmy or --dates mdy.")
        is_day_first = True
    try:
        # dateutil fills missing fields from `default`, so two defaults expose an incomplete date.
        (day,) = {
            parser.parse(
                text,
                dayfirst=bool(year_last_match and is_day_first),
                default=default,
                ignoretz=True,
            ).date()
            for default in _PARSER_DEFAULTS
        }
    except ValueError, OverflowError:
        raise ValueError("is not a date. Write it as 2024-03-31.") from None
    if year_last_match and day.day != int(year_last_match[1 if is_day_first else 3]):
        raise ValueError("has its day and month in another order than the rest. Use one order.")
    return day
