"""Ceilings: the human respondents' agreement with themselves. They depend only on the bank."""

from collections.abc import Mapping, Sequence
from statistics import median_low

import numpy as np

from doxa_core.domain.question import Reference
from doxa_core.domain.question_bank import BankInfo
from doxa_scoring.evaluation.ceiling_cache import load_or_compute
from doxa_scoring.schemas.scores import Ceiling, CeilingQuality
from doxa_scoring.statistics.metrics import (
    METRICS,
    Columns,
    Floats,
    compute_column_means,
    compute_metrics,
    is_below,
    normalize_weights,
    propagate_nan,
)
from doxa_scoring.statistics.random_sampling import (
    MAX_SAMPLE_SIZE,
    Counts,
    apportion_counts,
    create_generator,
    stack_draws,
)
from doxa_scoring.statistics.vectorization import (
    DistributionPair,
    add_draw_axis,
    compute_in_batches,
    stack_pairs,
    transpose_rows,
)

SPLIT_COUNT = 200

_QUALITIES: tuple[CeilingQuality, ...] = ("low", "medium", "high")
_MIN_SERIES_MEAN = 40
_TERM_COUNT = 120
"""A binomial with a mean below `_MIN_SERIES_MEAN` has negligible mass above this count."""


def compute_index_ceilings(
    pairs: Sequence[DistributionPair], datasets: Mapping[str, BankInfo]
) -> Columns:
    """Return each question's `ceiling`, and its `quality` from 0 to 2. NaN without an n."""
    ceiling = np.full(len(pairs), np.nan)
    if indexes := _find_splittable(pairs):
        ceiling[indexes] = compute_in_batches(
            [pairs[index] for index in indexes], _score_independent_halves, _TERM_COUNT
        )["ceiling"]
    quality = [_rate_quality(pair.reference, datasets.get(pair.question.dataset)) for pair in pairs]
    return {"ceiling": ceiling, "quality": propagate_nan(np.array(quality, np.float64), ceiling)}


def compute_split_half_ceilings(pairs: Sequence[DistributionPair]) -> Columns:
    table = np.full((len(METRICS), len(pairs)), np.nan)
    if indexes := _find_splittable(pairs):
        splittable = [pairs[index] for index in indexes]
        inputs = [
            (
                _get_respondent_weights(pair.reference),
                [option.position for option in pair.question.options],
            )
            for pair in splittable
        ]
        table[:, indexes] = load_or_compute(
            [list(METRICS), SPLIT_COUNT, inputs],
            (len(METRICS), len(indexes)),
            lambda: np.stack(
                list(compute_in_batches(splittable, _score_disjoint_halves, SPLIT_COUNT).values())
            ),
        )
    return dict(zip(METRICS, table, strict=True))


def compute_expected_jsd(shares: Floats, size: Floats) -> Floats:
    """Return the expected JSD between two independent multinomial samples of `size` each.

    JSD is the entropy of the pooled samples minus the mean of their entropies, and the pool is
    itself a sample of twice the size.
    """
    return np.maximum(
        0, _compute_expected_entropy(shares, 2 * size) - _compute_expected_entropy(shares, size)
    )


def summarize_ceiling(columns: Columns) -> Ceiling | None:
    is_defined = ~np.isnan(columns["ceiling"])
    if not (ranks := columns["quality"][is_defined].astype(int).tolist()):
        return None
    return Ceiling(
        value=columns["ceiling"][is_defined].mean(),
        quality=_QUALITIES[median_low(ranks)],
        questions=len(ranks),
        by_quality={quality: ranks.count(rank) for rank, quality in enumerate(_QUALITIES)},
    )


def _rate_quality(reference: Reference | None, info: BankInfo | None) -> int:
    n = (reference and (reference.n_effective or reference.n)) or 0
    max_quality = 1 if info and info.n_inferred else 2
    return min(max_quality, (not is_below(n, 200)) + (not is_below(n, 400)))


def _get_respondent_weights(reference: Reference | None) -> tuple[Sequence[float], int]:
    """Return weights proportional to the respondent counts, and the total count."""
    if reference is None:
        return (), 0
    n = reference.n or reference.n_effective or 0
    counts = reference.counts
    # Counts that are fractional or exceed the respondent count are weighted, not raw.
    if counts and all(count.is_integer() for count in counts) and 0 < sum(counts) <= (n or np.inf):
        return counts, min(MAX_SAMPLE_SIZE, round(sum(counts)))
    return reference.shares, min(MAX_SAMPLE_SIZE, round(n))


def _find_splittable(pairs: Sequence[DistributionPair]) -> list[int]:
    return [
        index for index, pair in enumerate(pairs) if _get_respondent_weights(pair.reference)[1] >= 2
    ]


def _compute_respondent_counts(pairs: Sequence[DistributionPair]) -> Counts:
    """Return integer counts, with axes (question, option)."""
    weights, totals = zip(*(_get_respondent_weights(pair.reference) for pair in pairs), strict=True)
    return apportion_counts(normalize_weights(transpose_rows(weights)), np.array(totals)).T


def _score_independent_halves(pairs: Sequence[DistributionPair]) -> Columns:
    counts = _compute_respondent_counts(pairs).T.astype(np.float64)
    return {"ceiling": 1 - compute_expected_jsd(normalize_weights(counts), counts.sum(axis=0) // 2)}


def _compute_expected_entropy(shares: Floats, size: Floats) -> Floats:
    """Return a multinomial sample's expected entropy in bits, as a sum of binomial terms."""
    p, n = np.broadcast_arrays(np.clip(shares, 1e-15, 1 - 1e-15), size)
    terms = -p * np.log(p) - (1 - p) / (2 * n) - (1 - p**2) / (12 * n**2 * p)
    # Harris's series needs a large expected count. For a rare option, sum the binomial directly.
    is_rare = n * p < _MIN_SERIES_MEAN
    p, n, counts = p[is_rare][:, None], n[is_rare][:, None], np.arange(1, _TERM_COUNT)
    steps = np.log(np.maximum(n - counts + 1, 1e-100) / counts * p / (1 - p))
    probabilities = np.exp(n * np.log1p(-p) + np.cumsum(steps, axis=1))
    terms[is_rare] = -(probabilities * counts / n * np.log(counts / n)).sum(axis=1)
    return np.asarray(terms.sum(axis=0) / np.log(2))


def _score_disjoint_halves(pairs: Sequence[DistributionPair]) -> Columns:
    counts = _compute_respondent_counts(pairs)
    first = stack_draws(
        [
            create_generator(row.tobytes()).multivariate_hypergeometric(
                row, row.sum() // 2, SPLIT_COUNT
            )
            for row in counts
        ]
    )
    second = counts.T[..., None] - first
    # Counts exclude refusals, so the refusal gap of their halves is undefined.
    halves = add_draw_axis(stack_pairs(pairs))._replace(
        p=normalize_weights(first), q=normalize_weights(second), p_declined=np.array(np.nan)
    )
    return compute_column_means(compute_metrics(halves))
