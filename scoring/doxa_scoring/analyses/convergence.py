"""The expected scores of a run at smaller sample sizes."""

from collections.abc import Sequence
from functools import partial
from statistics import median_low

import numpy as np

from doxa_scoring.evaluation.baselines import append_refusals, measure_counts
from doxa_scoring.evaluation.metric_table import MetricTable
from doxa_scoring.evaluation.summary import compute_sps
from doxa_scoring.schemas.scores import ConvergencePoint, convert_nan_to_none
from doxa_scoring.statistics.intervals import SEED
from doxa_scoring.statistics.metrics import SPS_METRICS, Columns, compute_mean, propagate_nan
from doxa_scoring.statistics.random_sampling import MAX_SAMPLE_SIZE, apportion_counts
from doxa_scoring.statistics.vectorization import DistributionPair, compute_in_batches, stack_pairs

_SAMPLE_SIZES = (5, 10, 30, 100, 300, 1000, 3000, 10_000)
_SUBSAMPLE_COUNT = 10


def compute_convergence(table: MetricTable) -> list[ConvergencePoint]:
    """Return the curve, which ends with the run itself at its median sample size.

    It is empty for probabilistic samples, which cannot be subsampled.
    """
    if any(pair.distribution.stated for pair in table.pairs):
        return []
    if not (full_size := round(median_low(pair.distribution.n for pair in table.pairs))):
        return []
    curve = {
        size: compute_in_batches(table.pairs, partial(_measure_subsamples, size), _SUBSAMPLE_COUNT)
        for size in _SAMPLE_SIZES
        if size < full_size
    }
    return [
        ConvergencePoint(
            samples=size,
            sps=compute_sps(metrics),
            ndam=convert_nan_to_none(compute_mean(metrics["ndam"])),
        )
        for size, metrics in (curve | {full_size: table.panel}).items()
    ]


def _measure_subsamples(size: int, pairs: Sequence[DistributionPair]) -> Columns:
    """Subsample each question without replacement, one outcome at a time."""
    random = np.random.default_rng([SEED, size])
    arrays = stack_pairs(pairs)
    n = np.round([min(pair.distribution.n, MAX_SAMPLE_SIZE) for pair in pairs])
    counts = apportion_counts(append_refusals(arrays.p, arrays.p_declined), n)[..., None]
    remaining_population = counts.sum(axis=0)
    remaining_draws = np.minimum(size, remaining_population).repeat(_SUBSAMPLE_COUNT, axis=-1)
    subsamples = []
    for outcome in counts:
        remaining_population = remaining_population - outcome
        subsamples.append(random.hypergeometric(outcome, remaining_population, remaining_draws))
        remaining_draws = remaining_draws - subsamples[-1]
    metrics = measure_counts(pairs, np.array(subsamples, dtype=np.float64), (*SPS_METRICS, "ndam"))
    return metrics | {"refusal_gap": propagate_nan(metrics["refusal_gap"], arrays.p_declined)}
