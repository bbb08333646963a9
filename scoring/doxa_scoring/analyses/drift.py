"""The change in the references between waves of a repeated question."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from statistics import fmean

import numpy as np

from doxa_core.domain.question import EVERYONE, Question
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.schemas.scores import WaveDrift
from doxa_scoring.statistics.bootstrap import estimate_mean
from doxa_scoring.statistics.metrics import compute_jsd

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


def compute_drift(response_set: ResponseSet) -> list[WaveDrift]:
    """Estimate drift by gap in years. Each series counts once per gap, and is resampled whole."""
    gaps = defaultdict[int | None, dict[str, list[float]]](dict)
    for series, years, distance in _iter_wave_distances(response_set):
        gaps[years].setdefault(series, []).append(distance)
    return [
        WaveDrift(
            years=years,
            pairs=sum(map(len, by_series.values())),
            jsd=estimate_mean(
                "jsd", np.array([fmean(by_series[name]) for name in sorted(by_series)])
            ),
        )
        for years, by_series in sorted(gaps.items(), key=lambda gap: (gap[0] is None, gap[0]))
    ]


def _iter_wave_distances(response_set: ResponseSet) -> Iterator[tuple[str, int | None, float]]:
    by_series = defaultdict[tuple[str, ...], dict[tuple[str, str], Question]](dict)
    for question, _, _ in response_set.question_responses:
        if question.series and EVERYONE in question.references:
            waves = by_series[question.series, *sorted(question.option_texts)]
            waves.setdefault((question.dataset, question.wave), question)
    for (series, *_), waves in by_series.items():
        years = [_find_year(question, response_set) for question in waves.values()]
        shares = np.array([_get_sorted_shares(question) for question in waves.values()]).T
        distances = compute_jsd(shares[:, :, None], shares[:, None, :])
        for (a, first), (b, second) in combinations(enumerate(years), 2):
            yield series, abs(first - second) if first and second else None, distances[a, b]


def _get_sorted_shares(question: Question) -> list[float]:
    shares = question.references[EVERYONE].shares
    return [share for _, share in sorted(zip(question.option_texts, shares, strict=True))]


def _find_year(question: Question, response_set: ResponseSet) -> int | None:
    if match := _YEAR.search(question.wave):
        return int(match[0])
    info = response_set.datasets.get(question.dataset)
    # A single field date cannot distinguish the waves of a dataset.
    return info.field_start.year if info and info.field_start and not question.wave else None
