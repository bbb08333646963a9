"""Baselines: the scores of predictors that call no model."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from doxa_scoring.statistics.metrics import (
    METRICS,
    Columns,
    Floats,
    compute_column_means,
    compute_metrics,
    compute_mode_weights,
    divide_or_nan,
    normalize_weights,
    propagate_nan,
)
from doxa_scoring.statistics.random_sampling import create_generator, stack_draws
from doxa_scoring.statistics.vectorization import (
    DistributionPair,
    add_draw_axis,
    compute_in_batches,
    stack_pairs,
)

DRAW_COUNT = 200

NOISELESS_N = 10**15
"""The sample size used for a probabilistic sample, which has no multinomial noise."""

type Predictor = Callable[[Floats], Floats]
"""Maps the reference shares to predicted shares."""

_FIXED_PREDICTORS: Mapping[str, Predictor] = {
    "uniform": lambda q: np.full_like(q, 1 / len(q)),
    "first_option": lambda q: np.eye(len(q), 1) + np.zeros_like(q),
    "human_mode": compute_mode_weights,
}


def compute_baselines(pairs: Sequence[DistributionPair]) -> dict[str, Columns]:
    """Return the per-question metrics of each baseline, by name."""
    predictors = {**_FIXED_PREDICTORS, "question_blind": _build_question_blind_predictor(pairs)}
    return {
        "random": _score_random_baseline(pairs),
        **{name: _score_predictor(pairs, predictor) for name, predictor in predictors.items()},
    }


def append_refusals(shares: Floats, declined: Floats) -> Floats:
    """Return the probability of each option and, in the last row, of a refusal."""
    declined = np.nan_to_num(declined)
    return normalize_weights(np.vstack([np.nan_to_num(shares) * (1 - declined), declined]))


def measure_counts(
    pairs: Sequence[DistributionPair], counts: Floats, metric_names: Iterable[str]
) -> Columns:
    """Return the mean metrics of simulated `counts`, with axes (outcome, question, draw).

    The outcomes are laid out as in `append_refusals`.
    """
    arrays = add_draw_axis(stack_pairs(pairs))._replace(
        p=normalize_weights(counts[:-1]), p_declined=divide_or_nan(counts[-1], counts.sum(axis=0))
    )
    return compute_column_means(compute_metrics(arrays, metric_names))


def _score_random_baseline(pairs: Sequence[DistributionPair]) -> Columns:
    def compute_batch(batch: Sequence[DistributionPair]) -> Columns:
        uniform = np.ones((len(batch[0].question.options), 1))
        probabilities = append_refusals(uniform, np.zeros(1))[:, 0]
        distributions = [pair.distribution for pair in batch]
        sizes = [
            NOISELESS_N if distribution.stated else round(distribution.n) or distribution.samples
            for distribution in distributions
        ]
        counts = [
            create_generator(pair.question.key.encode()).multinomial(
                size, probabilities, DRAW_COUNT
            )
            for pair, size in zip(batch, sizes, strict=True)
        ]
        return measure_counts(batch, stack_draws(counts), METRICS)

    metrics = compute_in_batches(pairs, compute_batch, DRAW_COUNT)
    # Rank correlations of random answers have a mean of exactly 0. Noise would shift the Index.
    rank_metrics = ("kendall_tau", "spearman_rho")
    return metrics | {name: propagate_nan(np.zeros(()), metrics[name]) for name in rank_metrics}


def _score_predictor(pairs: Sequence[DistributionPair], predictor: Predictor) -> Columns:
    def compute_batch(batch: Sequence[DistributionPair]) -> Columns:
        arrays = stack_pairs(batch)
        shares = predictor(arrays.q)
        return compute_metrics(
            arrays._replace(p=shares, p_declined=propagate_nan(np.zeros(()), shares[0]))
        )

    return compute_in_batches(pairs, compute_batch)


def _build_question_blind_predictor(pairs: Sequence[DistributionPair]) -> Predictor:
    by_option_count = defaultdict(list)
    for pair in pairs:
        if pair.reference:
            by_option_count[len(pair.reference.shares)].append(pair.reference.shares)
    totals = {size: np.sum(shares, axis=0)[:, None] for size, shares in by_option_count.items()}
    return lambda q: normalize_weights(np.maximum(0, totals[len(q)] - q))
