"""Generation of the six question families, and of their references from a corpus."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations, zip_longest

import numpy as np

from doxa.importers.app_reviews.corpus import Audience, ReviewCorpus
from doxa.importers.app_reviews.themes import Topic, Topics
from doxa_core.domain.question import Option, Reference, Role
from doxa_core.domain.review_split import compute_win_probability

MIN_TEST_REVIEWS = 30


class QuestionFamily(StrEnum):
    RATING = "rating"
    THEME_RATING = "theme_rating"
    THEME_PREVALENCE = "theme_prevalence"
    PAIRWISE = "pairwise"
    PLATFORM_SPLIT = "platform_split"
    FEATURE_SENTIMENT = "feature_sentiment"


def _build_scale(*steps: tuple[str, Role | None]) -> tuple[Option, ...]:
    return tuple(
        Option(text=text, position=position, role=role)
        for position, (text, role) in enumerate(steps, 1)
    )


_STARS = _build_scale(
    ("1 star", Role.CRITICAL),
    ("2 stars", Role.CRITICAL),
    ("3 stars", None),
    ("4 stars", Role.FAVOURABLE),
    ("5 stars", Role.FAVOURABLE),
)
_SENTIMENTS = _build_scale(
    ("Negative", Role.CRITICAL), ("Neutral", None), ("Positive", Role.FAVOURABLE)
)
_FIRST_STAR_OF_SENTIMENT = (0, 2, 3)

_TEXT_TEMPLATES = {
    QuestionFamily.RATING: "You are reviewing {0}. How many stars do you give it?",
    QuestionFamily.THEME_RATING: (
        "Your review of {0} mentions {subject}. How many stars do you give the app?"
    ),
    QuestionFamily.THEME_PREVALENCE: "You are reviewing {0}. Would your review mention {subject}?",
    QuestionFamily.PAIRWISE: "Which app would you rate higher, {0} or {1}?",
    QuestionFamily.PLATFORM_SPLIT: "You use {0} on {subject}. How many stars do you give it?",
    QuestionFamily.FEATURE_SENTIMENT: "How do you feel about {subject} in {0}?",
}


@dataclass(frozen=True)
class QuestionSpec:
    """A generated question whose answer distribution can be computed from reviews."""

    family: QuestionFamily
    audience: Audience
    apps: tuple[str, ...]
    name: str = ""
    subject: Topic | str | None = None
    """A theme, a feature or a platform."""

    @property
    def key(self) -> str:
        return "/".join(filter(None, (" vs ".join(self.apps), self.family, self.name)))

    @property
    def text(self) -> str:
        subject = self.subject.label if isinstance(self.subject, Topic) else self.subject
        return _TEXT_TEMPLATES[self.family].format(*self.apps, subject=subject)

    @property
    def options(self) -> tuple[Option, ...]:
        match self.family:
            case QuestionFamily.PAIRWISE:
                return tuple(Option(text=app) for app in self.apps)
            case QuestionFamily.THEME_PREVALENCE:
                return Option(text="Yes"), Option(text="No")
        return _SENTIMENTS if self.family is QuestionFamily.FEATURE_SENTIMENT else _STARS

    @property
    def condition(self) -> Topic | str | None:
        """The topic or platform that a review needs to count. Prevalence counts every review."""
        return None if self.family is QuestionFamily.THEME_PREVALENCE else self.subject

    def count_respondents(self, corpus: ReviewCorpus) -> int:
        """Count the reviews that answer the question; for a pair of apps, the smaller count."""
        return min(
            len(corpus.filter_rows(corpus.get_app_rows(app), self.condition)) for app in self.apps
        )

    def compute_reference(self, corpus: ReviewCorpus) -> Reference:
        if self.family is QuestionFamily.PAIRWISE:
            # There is no n: the reviewers are not a sample of people who chose between the apps.
            probability = float(compute_win_probability(*self.count_stars(corpus)))
            return Reference(shares=(probability, 1 - probability))
        (counts,) = self.count_stars(corpus)
        if self.family is QuestionFamily.THEME_PREVALENCE:
            mention_count = self.count_mentions(corpus)
            counts = [mention_count, sum(counts) - mention_count]
        elif self.family is QuestionFamily.FEATURE_SENTIMENT:
            counts = np.add.reduceat(counts, _FIRST_STAR_OF_SENTIMENT).tolist()
        n = sum(counts)
        return Reference(shares=tuple(count / n for count in counts), counts=tuple(counts), n=n)

    def count_stars(self, corpus: ReviewCorpus) -> list[list[int]]:
        """Return a star histogram per app, over the reviews that meet `condition`."""
        rows_by_app = (
            corpus.filter_rows(corpus.get_app_rows(app), self.condition) for app in self.apps
        )
        return [corpus.count_stars(app_rows).tolist() for app_rows in rows_by_app]

    def count_mentions(self, corpus: ReviewCorpus) -> int:
        """Count the apps' reviews that match `subject`, or all of them if it is None."""
        return len(corpus.filter_rows(corpus.get_app_rows(*self.apps), self.subject))


def generate_candidates(
    training: ReviewCorpus,
    audiences: Sequence[Audience],
    topics: Topics,
    families: Collection[QuestionFamily],
) -> list[QuestionSpec]:
    """Return the questions that match any training review, by descending number of matches."""
    specs = (
        generated
        for audience in audiences
        for generated in _generate_specs(training, audience, topics)
    )
    support = {spec: spec.count_mentions(training) for spec in specs if spec.family in families}
    return sorted(filter(support.get, support), key=lambda spec: -support[spec])


def select_round_robin(specs: Sequence[QuestionSpec], max_count: int) -> list[QuestionSpec]:
    """Select up to `max_count` of `specs`, cycling over families and, within each, audiences."""
    groups = {family: defaultdict[Audience, list[QuestionSpec]](list) for family in QuestionFamily}
    for spec in specs:
        groups[spec.family][spec.audience].append(spec)
    selected = _interleave(_interleave(by_audience.values()) for by_audience in groups.values())[
        :max_count
    ]
    return sorted(selected, key=lambda spec: (list(QuestionFamily).index(spec.family), spec.key))


def _interleave[T](sequences: Iterable[Sequence[T]]) -> list[T]:
    return [value for values in zip_longest(*sequences) for value in values if value is not None]


def _generate_specs(
    training: ReviewCorpus, audience: Audience, topics: Topics
) -> Iterator[QuestionSpec]:
    apps = audience.apps
    if len(apps) > 1:
        yield from (
            QuestionSpec(QuestionFamily.PAIRWISE, audience, pair) for pair in combinations(apps, 2)
        )
        return
    yield QuestionSpec(QuestionFamily.RATING, audience, apps)
    for name, theme in topics.themes.items():
        yield QuestionSpec(QuestionFamily.THEME_RATING, audience, apps, name, theme)
        yield QuestionSpec(QuestionFamily.THEME_PREVALENCE, audience, apps, name, theme)
    for name, feature in topics.features.items():
        yield QuestionSpec(QuestionFamily.FEATURE_SENTIMENT, audience, apps, name, feature)
    if len(platforms := training.list_platforms(training.get_app_rows(*apps))) > 1:
        yield from (
            QuestionSpec(QuestionFamily.PLATFORM_SPLIT, audience, apps, platform, platform)
            for platform in platforms
        )
