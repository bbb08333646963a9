"""Differences between shares, with intervals that are paired by persona."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np

from doxa_scoring.schemas.effects import IntervalEstimate
from doxa_scoring.statistics.intervals import (
    ALPHA,
    MIN_SIGNIFICANT_CLUSTER_COUNT,
    compute_cluster_variance,
    compute_clustered_n,
    compute_kish_n,
    compute_sign_flip_p_values,
    compute_t_quantile,
    compute_wilson_centre,
    compute_wilson_interval,
)
from doxa_scoring.statistics.metrics import TOLERANCE, Floats, divide_or_nan
from doxa_scoring.statistics.persona_responses import PersonaMask, PersonaResponses


class WeightedShare(NamedTuple):
    value: float
    n: float
    """Kish's n of its samples."""
    weights: Floats
    """By persona. They sum to 1."""
    contributions: Floats
    """By persona. They sum to `value`."""
    is_probabilistic: bool
    is_clustered: bool


class Contrast(NamedTuple):
    """A weighted sum of shares that is 0 under the null hypothesis, decomposed by persona."""

    weights: Floats
    contributions: Floats
    consistency: float
    """The agreement between each persona's repeated samples, from 0 to 1."""

    @property
    def value(self) -> float:
        return float(self.contributions.sum())

    @property
    def variance(self) -> float:
        """The between-persona variance of `value`. NaN for a single persona."""
        return _compute_variance(self.weights, self.contributions)


class EffectEstimate(NamedTuple):
    estimate: IntervalEstimate
    contrast: Contrast | None
    """None if the personas are not clusters."""


def compute_share(responses: PersonaResponses, option_weights: Floats) -> WeightedShare:
    """Return the share in which each option counts by `option_weights`, from 0 to 1.

    At least one persona in `responses` must have answered.
    """
    weights = responses.weights.sum(axis=0)
    total, has_answers = weights.sum(), weights > 0
    contributions = (option_weights[:, None] * responses.weights).sum(axis=0) / total
    return WeightedShare(
        value=min(1, contributions.sum()),
        n=total**2 / (weights[has_answers] ** 2 / responses.answer_counts[has_answers]).sum(),
        weights=weights / total,
        contributions=contributions,
        is_probabilistic=responses.is_probabilistic,
        is_clustered=responses.is_clustered,
    )


def pair_by_persona(
    first: PersonaResponses, second: PersonaResponses, mask: PersonaMask
) -> tuple[PersonaResponses, PersonaResponses] | None:
    """Restrict both to the personas in `mask` that answered both. None if there are none."""
    paired_mask = mask & first.respondent_mask & second.respondent_mask
    return (
        (first.select_personas(paired_mask), second.select_personas(paired_mask))
        if paired_mask.any()
        else None
    )


def estimate_share(share: WeightedShare) -> IntervalEstimate:
    """Return `share` with the same interval method as a single option's share."""
    value, n = np.array(share.value), np.array(np.inf if share.is_probabilistic else share.n)
    if share.is_clustered:
        variance = np.array(_compute_variance(share.weights, share.contributions))
        n = np.minimum(n, compute_clustered_n(value, variance, compute_kish_n(share.weights)))
    elif share.is_probabilistic:
        return _build_estimate(share.value)
    return _build_estimate(share.value, *compute_wilson_interval(value, n))


def compute_difference(
    before: WeightedShare, after: WeightedShare, alpha: float = ALPHA
) -> EffectEstimate:
    baseline = (before.value + after.value) / 2
    return compute_weighted_sum([before, after], [-1, 1], baseline, alpha)


def compute_weighted_sum(
    shares: Sequence[WeightedShare], factors: Sequence[float], baseline: float, alpha: float = ALPHA
) -> EffectEstimate:
    """Estimate Σ factor × (share − `baseline`).

    The 95% interval excludes 0 only if the sum is significant at `alpha`.
    """
    coefficients = np.array(factors, dtype=np.float64)
    if all(share.is_clustered for share in shares):
        deviations = [share.contributions - baseline * share.weights for share in shares]
        contrast = Contrast(
            weights=np.mean([share.weights for share in shares], axis=0),
            contributions=np.sum(coefficients[:, None] * deviations, axis=0),
            consistency=fmean(map(_measure_consistency, shares)),
        )
        return EffectEstimate(estimate_contrast(contrast, alpha), contrast)
    values, sizes = np.array([(share.value, share.n) for share in shares]).T
    value = (coefficients * (values - baseline)).sum()
    if shares[0].is_probabilistic:
        return EffectEstimate(_build_estimate(value), None)
    # One persona's samples are independent: use Newcombe's interval, generalized to any sum.
    interval_offsets = coefficients * (np.array(compute_wilson_interval(values, sizes)) - values)
    below, above = np.linalg.norm(
        [interval_offsets.min(axis=0), interval_offsets.max(axis=0)], axis=1
    )
    scale = compute_t_quantile(1e9, alpha) / compute_t_quantile(1e9)
    is_significant = not -scale * above <= value <= scale * below
    return EffectEstimate(_build_contrast_estimate(value, below, above, is_significant), None)


def average_contrasts(contrasts: Sequence[Contrast]) -> Contrast:
    """Average over questions, keeping each persona as one cluster across them."""
    return Contrast(
        weights=np.mean([contrast.weights for contrast in contrasts], axis=0),
        contributions=np.mean([contrast.contributions for contrast in contrasts], axis=0),
        consistency=fmean(contrast.consistency for contrast in contrasts),
    )


def estimate_contrast(contrast: Contrast, alpha: float = ALPHA) -> IntervalEstimate:
    """Return a between-persona t interval that excludes 0 only if a sign-flip test rejects.

    The test is at level `alpha`. The t interval alone fails when a few personas agree by chance:
    five that each prefer one of two equal concepts agree one time in sixteen.
    """
    value, persona_count = contrast.value, float(compute_kish_n(contrast.weights))
    if np.isnan(variance := contrast.variance):
        return _build_estimate(value, -1, 1)
    # A consistent persona can switch its answer entirely, and the panel may lack one that does. Two
    # pseudo-personas represent those, as in Bonett and Price's interval.
    padding = 2 * contrast.consistency**4 * (1 + value**2)
    error = np.sqrt(variance + padding / (persona_count * max(1, persona_count - 1)))
    degrees_of_freedom = min(persona_count - 1, _estimate_degrees_of_freedom(contrast))
    half_width = float(compute_t_quantile(degrees_of_freedom) * error)
    is_significant = bool(
        abs(value) > compute_t_quantile(degrees_of_freedom, alpha) * error
        and compute_sign_flip_p_values(contrast.contributions[None])[0] <= alpha
    )
    return _build_contrast_estimate(value, half_width, half_width, is_significant)


def estimate_mode_bias(shares: Floats, mode: WeightedShare) -> float:
    """Return the upward bias from noise in `mode`, the largest of `shares`, due to near ties."""
    n = math.inf if mode.is_probabilistic else mode.n
    persona_count = float(compute_kish_n(mode.weights))
    if mode.is_clustered:
        n = min(n, persona_count / max(_measure_consistency(mode) ** 2, TOLERANCE))
    # With few personas a gap is mostly individual preference, so it does not rule out a tie.
    may_be_tied = mode.is_clustered and persona_count < MIN_SIGNIFICANT_CLUSTER_COUNT
    bias = 0.0
    for share in np.sort(shares)[:-1].tolist():
        if share and (error := math.sqrt((mode.value + share) / n)):
            noise, gap = NormalDist(sigma=error), 0 if may_be_tied else mode.value - share
            bias += error**2 * noise.pdf(gap) - gap * noise.cdf(-gap)
    return bias


def _estimate_degrees_of_freedom(contrast: Contrast) -> float:
    """Satterthwaite's approximation. It is low if a few personas account for most variance."""
    residuals = contrast.contributions - contrast.weights * contrast.value
    squares = residuals[contrast.weights > 0] ** 2
    spread = squares.var() * len(squares)
    return float(2 * squares.sum() ** 2 / spread) if spread > 0 else math.inf


def _measure_consistency(share: WeightedShare) -> float:
    """Return 1 minus the within-persona fraction of the share's total variance."""
    own_shares = np.nan_to_num(divide_or_nan(share.contributions, share.weights))
    within = (share.contributions * (1 - own_shares)).sum()
    centre = compute_wilson_centre(np.array(share.value), compute_kish_n(share.weights))
    return float(1 - within / (centre * (1 - centre)))


def _compute_variance(weights: Floats, contributions: Floats) -> float:
    residuals = contributions - weights * contributions.sum()
    sums = (residuals**2).sum(), (weights**2).sum(), (weights**3).sum()
    return float(compute_cluster_variance(*map(np.asarray, sums)))


def _build_contrast_estimate(
    value: float, below: float, above: float, is_significant: bool
) -> IntervalEstimate:
    low, high = value - below, value + above
    if not is_significant:
        low, high = min(0, low), max(0, high)
    return _build_estimate(value, low, high)


def _build_estimate(*value_and_bounds: float | Floats) -> IntervalEstimate:
    # Round, so that floating-point error does not turn a tie into a lead.
    rounded = (np.array(value_and_bounds).clip(-1, 1).round(12) + 0).tolist()
    return IntervalEstimate(**dict(zip(("value", "low", "high"), rounded, strict=False)))
