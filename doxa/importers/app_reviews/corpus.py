"""Column-oriented storage of the training or test reviews, with lookups by app and topic."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from doxa.importers.app_reviews.loader import Review
from doxa.importers.app_reviews.themes import Topic, Topics
from doxa_core.domain.design import Indexes

_NO_ROWS: Indexes = np.empty(0, dtype=np.int64)


class Audience(NamedTuple):
    """The reviewers of an app, or of a category's apps."""

    name: str
    apps: tuple[str, ...]


class ReviewCorpus:
    """One side of the train/test split. Methods represent a subset as an array of row indexes."""

    def __init__(self, reviews: Sequence[Review], topics: Topics) -> None:
        self.reviews = reviews
        self.stars = np.array([review.stars for review in reviews], dtype=np.int64)
        self.mentions = topics.find_mentions([review.text for review in reviews])
        self._by_app = _index_rows(review.app for review in reviews)
        self._by_platform = _index_rows(review.platform for review in reviews)

    @property
    def apps(self) -> list[str]:
        return _deduplicate_names(self.reviews[rows[0]].app for rows in self._by_app.values())

    def get_app_rows(self, *apps: str) -> Indexes:
        return np.concatenate([self._by_app.get(app.casefold(), _NO_ROWS) for app in apps])

    def filter_rows(self, rows: Indexes, subject: Topic | str | None) -> Indexes:
        """Return the `rows` that mention the topic `subject` or are from the platform `subject`."""
        if isinstance(subject, Topic):
            return rows[self.mentions[subject][rows]]
        return (
            intersect_rows(rows, self._by_platform.get(subject.casefold(), _NO_ROWS))
            if subject
            else rows
        )

    def list_platforms(self, rows: Indexes) -> list[str]:
        return _deduplicate_names(self.reviews[row].platform for row in rows.tolist())

    def count_stars(self, rows: Indexes) -> Indexes:
        return np.bincount(self.stars[rows] - 1, minlength=5)

    def list_audiences(self, default_category: str) -> list[Audience]:
        """Return an audience per app, then one per category with two or more apps."""
        categories = defaultdict(list)
        for app in self.apps:
            counts = Counter(
                filter(None, (self.reviews[row].category for row in self.get_app_rows(app)))
            )
            category = max(counts, key=counts.__getitem__, default=default_category)
            categories[category.lower()].append(app)
        return [Audience(app, (app,)) for app in self.apps] + [
            Audience(f"{name.removesuffix(' apps')} apps", tuple(apps))
            for name, apps in sorted(categories.items())
            if len(apps) > 1
        ]


def intersect_rows(rows: Indexes, others: Indexes) -> Indexes:
    """Return the `rows` that are also in `others`, preserving their order."""
    return rows[np.isin(rows, others, kind="table")]


def _index_rows(names: Iterable[str]) -> dict[str, Indexes]:
    rows_by_name = defaultdict(list)
    for row, name in enumerate(names):
        rows_by_name[name.casefold()].append(row)
    return {name: np.array(rows, dtype=np.int64) for name, rows in rows_by_name.items()}


def _deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return the first spelling of each case-insensitive name, in alphabetical order."""
    spellings: dict[str, str] = {}
    for name in filter(None, names):
        spellings.setdefault(name.casefold(), name)
    return [spellings[key] for key in sorted(spellings)]
