"""Detection of the columns, app name and platform of a review export."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from doxa_core.errors import InputError
from doxa_core.formats.tabular.reader import Table

RATING = "rating"
RATING_ALIASES = dict.fromkeys(
    ("score", "stars", "star", "star_rating", "review_rating", "review_score", "review_stars"),
    RATING,
)

_ANDROID, _IOS = "Android", "iOS"
_PLATFORM_PATTERNS = {
    _ANDROID: r"android|google[\W_]?play(?:[\W_]?store)?|play[\W_]?store|gplay|google[\W_]?store",
    _IOS: r"ios|iphone|ipad|itunes|apple[\W_]?store"
    r"|(?:apple[\W_]?)?app[\W_]?store(?:[\W_]?connect)?",
}
_PLATFORM_ALIASES = {"google": _ANDROID, "play": _ANDROID, "apple": _IOS}
_PLATFORM_SPECIFIC_COLUMNS = {
    _ANDROID: {"review_submit_date_and_time", "thumbsupcount"},
    _IOS: {"isedited", "reviewernickname"},
}
_FILE_NAME_NOISE = re.compile(
    rf"(?:^|[-_ .]+)(?:reviews?|{'|'.join(_PLATFORM_PATTERNS.values())}"
    r"|20\d\d(?:[-_]?\d\d){0,2}|\(\d+\))(?![^-_ .])",
    re.IGNORECASE,
)
_STORE_SUFFIX = re.compile(r"[-_ .]+(apple|google)$", re.IGNORECASE)
"""Matches only a suffix: `notes_apple` is an app store's export, but `apple_music` is an app."""


class ColumnMapping(NamedTuple):
    """The column name for each field, or "" if the file has none.

    No other column is read, so reviewers' names are never loaded.
    """

    date: str
    edited: str
    text: str
    title: str
    id: str
    app: str
    category: str
    platform: str
    store: str
    """A column such as `type`, used only where its value names an app store."""


_COLUMN_ALIASES = ColumnMapping(
    date="date at review_submit_date_and_time review_date created_at created submitted_at "
    "created_date review_created submission_date published_date published_at "
    "date_time datetime timestamp time updated updated_at",
    edited="review_last_update_date_and_time",
    text="text content review review_text body review_body review_content review_description "
    "comment",
    title="title review_title",
    id="review_id review_link id",
    app="app app_name package_name app_id application product",
    category="category genre",
    platform="platform os",
    store="store type source",
)


def detect_column_mapping(table: Table) -> ColumnMapping:
    # Trustpilot writes "Review Created (UTC)".
    columns = {re.sub(r"_|\(\w+\)$", "", name): name for name in table.columns}

    def find_column(aliases: str) -> str:
        return next(
            (columns[name] for name in aliases.replace("_", "").split() if name in columns), ""
        )

    mapping = ColumnMapping(*map(find_column, _COLUMN_ALIASES))
    for field in ("date", "text"):
        if not getattr(mapping, field):
            message = (
                f"no column named {field!r}. Give that name to the one with a review's {field}."
            )
            raise InputError(message, table.path, "header")
    return mapping


def infer_app_name(path: Path) -> str:
    """Return the app name in the file name: "tinder" for `tinder_ios_reviews_2024-03.csv`."""
    name = _FILE_NAME_NOISE.sub("", path.stem).strip("-_ .")
    return _STORE_SUFFIX.sub("", name) or path.resolve().parent.name or "the app"


def infer_file_platform(path: Path, columns: Collection[str]) -> str:
    """Return the platform implied by a file's `columns` or else by its name, or ""."""
    by_columns = (
        platform
        for platform, specific_columns in _PLATFORM_SPECIFIC_COLUMNS.items()
        if specific_columns.intersection(columns)
    )
    store_match = _STORE_SUFFIX.search(_FILE_NAME_NOISE.sub("", path.stem))
    return (
        next(by_columns, "")
        or detect_platform(path.stem)
        or detect_platform(store_match[1] if store_match else "")
    )


def detect_platform(text: str) -> str:
    for platform, pattern in _PLATFORM_PATTERNS.items():
        if re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", text.lower()):
            return platform
    return _PLATFORM_ALIASES.get(text.lower(), "")
