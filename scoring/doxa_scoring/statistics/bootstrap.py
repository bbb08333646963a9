"""95% intervals of scores: a percentile bootstrap over questions, corrected for few questions.

A *draws* array holds the point estimate at index 0 of its last axis, then its resamples.
"""

import math
import zlib
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache

import numpy as np

from doxa_core.domain.design import Indexes
from doxa_scoring.schemas.scores import ScoreEstimate, convert_nan_to_none
from doxa_scoring.statistics.intervals import ALPHA, SEED, Z, compute_t_quantile
from doxa_scoring.statistics.metrics import Columns, Floats, add_sps, compute_mean, divide_or_nan

RESAMPLE_COUNT = 2000
MIN_QUESTION_COUNT = 5
MIN_RELIABLE_QUESTION_COUNT = 30

type Bounds = tuple[float, float]
type Offsets = Mapping[str, Bounds]
"""By metric, the distances from its mean to its lower and upper pseudo-question."""

UNBOUNDED = (-math.inf, math.inf)
_BOUNDS = {
    "kendall_tau": (-1, 1),
    "spearman_rho": (-1, 1),
    "dissent_ratio_uncapped": (0, math.inf),
}
_DISCRETE_METRICS = ("kendall_tau", "spearman_rho", "top_box", "refusal_gap", "dissent_ratio")
"""These often have one value on most questions and the opposite bound on a few."""
_IDEAL_VALUES = {
    **dict.fromkeys(("jsd", "dissent_ratio_uncapped"), 0),
    **dict.fromkeys(("ndam", "one_minus_mae", "emd_similarity"), 1),
}
"""The continuous metrics have a long tail that points away from this value."""
_TAIL_LENGTHS = {"jsd": 2}
"""In multiples of the distance from the ideal value to the mean. The default is 1."""
_MAX_WEIGHTS_PER_CHUNK = 50_000
_MAX_CACHED_QUESTION_COUNT = 500


def get_bounds(score_name: str) -> Bounds:
    return _BOUNDS.get(score_name, (0, 1))


def resample_means(values: Floats, stream: int = 0) -> Floats:
    """Return the draws of the means along the last axis of `values`, ignoring NaN.

    All rows are resampled together. Independent strata must each use their own `stream`. The
    deviations are expanded so that their percentiles match Student's t (Hesterberg 2015).
    """
    question_count, means = values.shape[-1], compute_mean(values)[..., None]
    if question_count < MIN_QUESTION_COUNT:
        return np.repeat(means, 1 + RESAMPLE_COUNT, axis=-1)
    is_defined, filled = ~np.isnan(values), np.nan_to_num(values)
    has_gaps = ~is_defined.all(axis=-1)
    chunks = [means]
    get_weights = (
        _get_cached_weights
        if question_count <= _MAX_CACHED_QUESTION_COUNT
        else _draw_question_weights
    )
    for weights in get_weights(question_count, stream):
        counts = np.full((*values.shape[:-1], len(weights)), float(question_count))
        counts[has_gaps] = _sum_weighted(is_defined[has_gaps].astype(np.float64), weights)
        chunks.append(divide_or_nan(_sum_weighted(filled, weights), counts))
    sizes = np.maximum(MIN_QUESTION_COUNT, is_defined.sum(axis=-1, keepdims=True))
    expansion = compute_t_quantile(sizes - 1.0) / Z * np.sqrt(sizes / (sizes - 1))
    return np.asarray(means + (np.concatenate(chunks, axis=-1) - means) * expansion)


def resample_columns(columns: Columns, offsets: Offsets, stream: int = 0) -> Columns:
    """Return the draws of each column's mean, with a pseudo-question for each one in `offsets`.

    A bootstrap cannot resample a kind of question that the bank lacks by chance. The
    pseudo-question represents it, with the weight of a real question in a Bayesian bootstrap.
    """
    means = resample_means(np.stack(list(columns.values())), stream)
    draws = dict(zip(columns, means, strict=True))
    for name, ends in offsets.items():
        if (question_count := count_defined(columns[name])) >= MIN_QUESTION_COUNT:
            weights, end_indexes = _draw_pseudo_question(name, stream)
            draws[name][1:] += weights * np.take(ends, end_indexes) / (question_count + 1)
    return draws


def resample_scores(metrics: Columns, offsets: Offsets, stream: int = 0) -> Columns:
    """Like `resample_columns`, with SPS and its components added.

    SPS needs only one pseudo-question, so it omits that of the refusal gap.
    """
    draws = resample_columns(metrics | {"plain_gap": metrics["refusal_gap"]}, offsets, stream)
    plain_gap = draws.pop("plain_gap")
    return add_sps(draws) | {"sps": add_sps(draws | {"refusal_gap": plain_gap})["sps"]}


def get_score_offsets(metrics: Columns) -> Offsets:
    offsets = {}
    for name, values in metrics.items():
        average, (low, high) = float(compute_mean(values)), get_bounds(name)
        if name in _IDEAL_VALUES:
            ideal = _IDEAL_VALUES[name]
            tail = average + _TAIL_LENGTHS.get(name, 1) * (average - ideal)
            low, high = max(low, min(ideal, tail)), min(high, max(ideal, tail))
        offsets[name] = (low - average, high - average)
    return offsets


def get_difference_offsets(first: Columns, second: Columns) -> Offsets:
    """Return offsets for the draws of `second`. Those of `first` must have no pseudo-question."""
    offsets = {}
    for name, values in second.items():
        tail = _TAIL_LENGTHS.get(name, 1) * float(compute_mean(np.abs(values - first[name])))
        distance = 1 if name in _DISCRETE_METRICS else tail
        offsets[name] = (-distance, distance)
    return offsets


def estimate_score(draws: Floats, question_count: int, bounds: Bounds = UNBOUNDED) -> ScoreEstimate:
    value, resamples = convert_nan_to_none(draws[0]), draws[1:][~np.isnan(draws[1:])]
    if value is None or question_count < MIN_QUESTION_COUNT or not resamples.size:
        return ScoreEstimate(value=value, questions=question_count)
    ranks = np.linspace(0, 1, resamples.size)
    low, high = np.interp([ALPHA / 2, 1 - ALPHA / 2], ranks, np.sort(resamples)).clip(*bounds)
    return ScoreEstimate(
        value=value,
        low=min(low, value),
        high=max(high, value),
        questions=question_count,
        rough=question_count < MIN_RELIABLE_QUESTION_COUNT,
    )


def estimate_mean(metric_name: str, values: Floats) -> ScoreEstimate:
    """Estimate the mean of one metric over the questions where it is defined."""
    columns = {metric_name: values[~np.isnan(values)]}
    draws = resample_columns(columns, get_score_offsets(columns))[metric_name]
    return estimate_score(draws, count_defined(values), get_bounds(metric_name))


def estimate_mean_difference(metric_name: str, first: Floats, second: Floats) -> ScoreEstimate:
    """Estimate the mean of `second` − `first` over the questions where both are defined."""
    is_paired = ~np.isnan(first + second)
    before, after = {metric_name: first[is_paired]}, {metric_name: second[is_paired]}
    differences = (second - first)[is_paired]
    draws = resample_columns({metric_name: differences}, get_difference_offsets(before, after))
    return estimate_score(draws[metric_name], len(differences), (-1, 1))


def count_defined(values: Floats) -> int:
    return int((~np.isnan(values)).sum())


def _draw_question_weights(question_count: int, stream: int) -> Iterator[Floats]:
    """Yield each question's multiplicity in each resample, in chunks of resamples."""
    random = np.random.default_rng([SEED, stream])
    step = max(1, _MAX_WEIGHTS_PER_CHUNK // question_count)
    for start in range(0, RESAMPLE_COUNT, step):
        indexes = random.integers(
            question_count, size=(min(step, RESAMPLE_COUNT - start), question_count)
        )
        indexes += question_count * np.arange(len(indexes))[:, None]
        counts = np.bincount(indexes.ravel(), minlength=indexes.size)
        yield counts.reshape(indexes.shape).astype(np.float64)


@lru_cache(maxsize=4)
def _get_cached_weights(question_count: int, stream: int) -> list[Floats]:
    """Cached because the scores, the Index and each group resample the same question count."""
    return list(_draw_question_weights(question_count, stream))


@cache
def _draw_pseudo_question(metric_name: str, stream: int) -> tuple[Floats, Indexes]:
    """Return by resample an exponential weight, and 0 or 1 for the lower or upper offset."""
    ranks = np.random.default_rng([SEED, stream, zlib.crc32(metric_name.encode())]).permutation(
        RESAMPLE_COUNT
    )
    return -np.log((ranks + 0.5) / RESAMPLE_COUNT), ranks % 2


def _sum_weighted(values: Floats, weights: Floats) -> Floats:
    # Not `@`: BLAS threads are far slower than this on a machine that is busy sampling.
    return np.asarray(np.einsum("...q,rq->...r", values, weights))
