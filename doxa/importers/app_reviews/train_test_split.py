"""Splitting of reviews into a training set for the panel and a test set for the references."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from doxa.importers.app_reviews.loader import Review

_RANDOM_TEST_PERCENT = 20


@dataclass(frozen=True)
class SplitRule:
    test_days: int = 90
    test_from: date | None = None
    is_random: bool = False

    def get_first_test_day(self, last_day: date) -> date | None:
        if self.is_random:
            return None
        return self.test_from or last_day - timedelta(self.test_days - 1)


class TrainTestSplit(NamedTuple):
    training: list[Review]
    test: list[Review]
    test_from: date | None
    duplicate_count: int


def split_reviews(reviews: Sequence[Review], rule: SplitRule) -> TrainTestSplit:
    """Split and deduplicate `reviews`. Each side is sorted, so input order has no effect."""
    test_from = rule.get_first_test_day(max(review.day for review in reviews))

    def is_test(review: Review) -> bool:
        if test_from:
            return review.day >= test_from
        digest = hashlib.sha256(review.id.encode()).hexdigest()
        return int(digest[:8], 16) % 100 < _RANDOM_TEST_PERCENT

    # Deduplicate each side separately, so that a later edit cannot alter the training set.
    training = _keep_latest_versions(review for review in reviews if not is_test(review))
    test = _keep_latest_versions(filter(is_test, reviews))
    unseen = sorted(review for key, review in test.items() if key not in training)
    duplicate_count = len(reviews) - len(training) - len(unseen)
    return TrainTestSplit(sorted(training.values()), unseen, test_from, duplicate_count)


def _keep_latest_versions(reviews: Iterable[Review]) -> dict[tuple[str, ...], Review]:
    chronological = sorted(reviews, key=lambda review: review.day)
    return {review.deduplication_key: review for review in chronological}
