"""Pairs the values in a Doxa result file with their recomputed counterparts."""

from collections.abc import Iterable, Iterator

from doxa_core.domain.base import ImmutableModel
from doxa_scoring.formats.result_file import ReportedValue
from doxa_scoring.schemas.effects import STRESS_METRICS
from doxa_scoring.schemas.questions import ScoredDistribution
from doxa_scoring.schemas.result import Result
from doxa_scoring.schemas.review_benchmark import BenchmarkScores
from doxa_scoring.schemas.scores import Metrics, ScoreEstimate, Scores

_TOLERANCE = 1e-6
_INDEX_TOLERANCE = 1
"""The Index depends on random draws, which can differ between NumPy versions."""
_REVIEW_TOLERANCE = 0.01
"""The ceiling on held-out reviews depends on random draws too."""


def iter_reported_values(reported: Result, rescored: Result) -> Iterator[ReportedValue]:
    rows = zip(reported.questions, rescored.questions, strict=True)
    for index, (reported_row, rescored_row) in enumerate(rows):
        yield from _pair_metrics(f"questions.{index}", reported_row, rescored_row)
        for group, distribution in reported_row.groups.items():
            field = f"questions.{index}.groups.{group}"
            yield from _pair_metrics(field, distribution, rescored_row.groups[group])
    yield from _pair_estimates("scores.", reported.scores, rescored.scores, Scores.model_fields)
    yield from _pair_estimates("", reported, rescored, ["index"], _INDEX_TOLERANCE)
    yield from _pair_estimates(
        "reviews.overall.",
        reported.reviews and reported.reviews.overall,
        rescored.reviews and rescored.reviews.overall,
        BenchmarkScores.model_fields,
        _REVIEW_TOLERANCE,
    )
    for condition, stress in reported.stress.items():
        rescored_stress = rescored.stress.get(condition)
        yield from _pair_estimates(f"stress.{condition}.", stress, rescored_stress, STRESS_METRICS)
    yield from _pair_estimates(
        "subgroups.", reported.subgroups, rescored.subgroups, ["p_cond", "p_sub"]
    )


def _pair_metrics(
    field: str, reported: ScoredDistribution, rescored: ScoredDistribution
) -> Iterator[ReportedValue]:
    yield ReportedValue(
        f"{field}.refusal_rate", reported.refusal_rate, rescored.refusal_rate, _TOLERANCE
    )
    for name, value in reported.metrics or Metrics():
        recomputed = getattr(rescored.metrics, name, None)
        yield ReportedValue(f"{field}.metrics.{name}", value, recomputed, _TOLERANCE)


def _pair_estimates(
    prefix: str,
    reported: ImmutableModel | None,
    rescored: ImmutableModel | None,
    names: Iterable[str],
    tolerance: float = _TOLERANCE,
) -> Iterator[ReportedValue]:
    """Yield a pair for each field in `names` that holds a `ScoreEstimate` in `reported`."""
    for name in names:
        if isinstance(estimate := getattr(reported, name, None), ScoreEstimate):
            recomputed = getattr(getattr(rescored, name, None), "value", None)
            yield ReportedValue(f"{prefix}{name}.value", estimate.value, recomputed, tolerance)
