"""95% intervals of shares, and the small-sample statistics that all intervals use."""

from functools import cache
from statistics import NormalDist

import numpy as np

from doxa_scoring.statistics.metrics import TOLERANCE, Floats, divide_or_nan

SEED = 42
ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)

MIN_SIGNIFICANT_CLUSTER_COUNT = 6
"""Fewer clusters all agree by chance with a probability above `ALPHA`."""

_ENUMERATED_CLUSTER_COUNT = 12
"""The sign-flip test is exact up to this many clusters, and uses 2**12 random flips above it."""
_MAX_FLIPPED_CLUSTER_COUNT = 128


def compute_t_quantile(degrees_of_freedom: Floats | float, alpha: float = ALPHA) -> Floats:
    """Return the two-sided critical value of Student's t, by Wallace's (1959) approximation.

    It is within 0.5% from 4 degrees of freedom up, and too large below that. Importing
    `scipy.special` for the exact value would add 0.4 s to every command that scores.
    """
    df = np.maximum(1.0, degrees_of_freedom)
    z = NormalDist().inv_cdf(1 - alpha / 2) * (8 * df + 3) / (8 * df + 1)
    return np.asarray(np.sqrt(df * np.expm1(z**2 / df)))


def compute_wilson_interval(share: Floats, n: Floats) -> tuple[Floats, Floats]:
    centre = compute_wilson_centre(share, n)
    half_width = Z * np.sqrt(n * share * (1 - share) + Z**2 / 4) / (n + Z**2)
    return np.clip(centre - half_width, 0, share), np.clip(centre + half_width, share, 1)


def compute_wilson_centre(share: Floats, n: Floats) -> Floats:
    """Return `share` after adding z² pseudo-observations, half of which choose the option."""
    return (n * share + Z**2 / 2) / (n + Z**2)


def compute_kish_n(weights: Floats) -> Floats:
    """Return the number of equal weights that give the same variance as `weights`."""
    return np.asarray(weights.sum() ** 2 / (weights**2).sum())


def compute_cluster_variance(
    squared_residuals: Floats, squared_weights: Floats, cubed_weights: Floats
) -> Floats:
    """Return the unbiased variance of a weighted mean of clusters. NaN for a single cluster.

    Each argument is a sum over the clusters, whose weights sum to 1; residuals are weighted.
    With m equal weights, the correction is the usual m / (m − 1).
    """
    expected = squared_weights - 2 * cubed_weights + squared_weights**2
    return divide_or_nan(squared_residuals * squared_weights, expected * (expected > 1e-12))


def compute_clustered_n(share: Floats, variance: Floats, persona_count: Floats) -> Floats:
    """Return the effective n of `share`, from its between-persona `variance` and Kish's n of them.

    A few personas that agree do not show that all would. So the within-persona variance is
    measured after adding Wilson's z² pseudo-observations, as personas that always or never choose
    the option. The factor (z / t)² is Korn and Graubard's correction for few clusters.
    """
    padded_count = persona_count + Z**2
    centre = compute_wilson_centre(share, persona_count)
    within = np.nan_to_num(share * (1 - share) - persona_count * variance)
    correlation = 1 - within * persona_count / padded_count / (centre * (1 - centre))
    return persona_count / correlation * (Z / compute_t_quantile(padded_count - 1)) ** 2


def compute_sign_flip_p_values(differences: Floats) -> Floats:
    """Return for each row of paired `differences` the p-value of symmetry about 0.

    Columns are independent clusters, and NaN counts as 0. The p-values are adjusted jointly over
    all rows, by the maximum statistic (Westfall and Young).
    """
    clusters = np.nan_to_num(differences)
    clusters = clusters[:, clusters.any(axis=0)]
    if clusters.shape[1] > _MAX_FLIPPED_CLUSTER_COUNT:
        # Sums of independent clusters are independent clusters.
        blocks = np.array_split(clusters, _MAX_FLIPPED_CLUSTER_COUNT, axis=1)
        clusters = np.stack([block.sum(axis=1) for block in blocks], axis=1)
    norms = np.linalg.norm(clusters, axis=1, keepdims=True)
    clusters = clusters / np.where(norms > TOLERANCE, norms, np.inf)
    signs = _get_signs()[:, : clusters.shape[1]]
    maxima = np.abs(np.einsum("mc,fc->mf", clusters, signs)).max(axis=0)
    observed = np.abs(clusters.sum(axis=1, keepdims=True))
    return np.asarray((maxima >= observed - TOLERANCE).mean(axis=1))


@cache
def _get_signs() -> Floats:
    """Return a row of ±1 per flip. The first columns enumerate every combination."""
    flips = np.arange(2**_ENUMERATED_CLUSTER_COUNT)[:, None]
    bits = np.random.default_rng(SEED).integers(2, size=(len(flips), _MAX_FLIPPED_CLUSTER_COUNT))
    bits[:, :_ENUMERATED_CLUSTER_COUNT] = flips >> np.arange(_ENUMERATED_CLUSTER_COUNT) & 1
    return 1.0 - 2.0 * bits
