"""The per-question metrics, as pure array functions.

`p` is the panel's shares and `q` the reference's. Options lie along the first axis, and the other
axes (questions, draws) broadcast. NaN means undefined.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Columns = dict[str, Floats]
"""Parallel arrays, by metric."""

METRIC_VERSIONS = {"doxa": "2", "parity": "1.0"}
"""Increment the "doxa" version whenever a change in this package can alter a reported number."""

TOLERANCE = 1e-9
"""Smaller differences are floating-point error: they break no tie and cross no threshold."""


def is_above(value: float, threshold: float) -> bool:
    return value > threshold + TOLERANCE


def is_below(value: float, threshold: float) -> bool:
    return value < threshold - TOLERANCE


def divide_or_nan(numerator: Floats, denominator: NDArray[np.float64 | np.int64]) -> Floats:
    """Divide elementwise, with NaN where `denominator` is 0."""
    divisor: Floats = np.where(denominator == 0, np.nan, denominator)
    return numerator / divisor


def propagate_nan(values: Floats, source: Floats) -> Floats:
    """Return `values`, with NaN wherever `source` is NaN."""
    return np.where(np.isnan(source), np.nan, values)


def normalize_weights(weights: Floats) -> Floats:
    return divide_or_nan(weights, weights.sum(axis=0))


def compute_ndam(p: Floats, q: Floats) -> Floats:
    return _clip_to_unit(1 - np.abs(p - q).sum(axis=0) / 2)


def compute_one_minus_mae(p: Floats, q: Floats) -> Floats:
    return _clip_to_unit(1 - np.abs(p - q).mean(axis=0))


def compute_jsd(p: Floats, q: Floats) -> Floats:
    """Return the Jensen-Shannon divergence in bits."""
    return _clip_to_unit(
        _compute_entropy((p + q) / 2) - (_compute_entropy(p) + _compute_entropy(q)) / 2
    )


def compute_emd_similarity(p: Floats, q: Floats, positions: Floats) -> Floats:
    """Ignore options whose position is NaN. Equal positions share one step of the scale."""
    order = np.argsort(positions, axis=0)
    scale = np.take_along_axis(positions, order, axis=0)
    p, q = (
        normalize_weights(np.take_along_axis(x, order, axis=0) * ~np.isnan(scale)) for x in (p, q)
    )
    steps = scale[1:] > scale[:-1]
    distance = (np.abs(np.cumsum(p - q, axis=0)[:-1]) * steps).sum(axis=0)
    return _clip_to_unit(1 - divide_or_nan(distance, steps.sum(axis=0)))


def compute_kendall_tau(p: Floats, q: Floats) -> Floats:
    """Return tau-b, or 0 if either side is constant."""
    agreement = untied_p = untied_q = np.zeros(())
    for option in range(1, len(p)):
        p_signs, q_signs = (
            _compare_shares(p[:option], p[option]),
            _compare_shares(q[:option], q[option]),
        )
        agreement = agreement + (p_signs * q_signs).sum(axis=0, dtype=np.int16)
        untied_p = untied_p + np.abs(p_signs).sum(axis=0, dtype=np.int16)
        untied_q = untied_q + np.abs(q_signs).sum(axis=0, dtype=np.int16)
    return agreement / np.sqrt(np.maximum(untied_p * untied_q, 1))


def compute_spearman_rho(p: Floats, q: Floats) -> Floats:
    a, b = _compute_centred_ranks(p), _compute_centred_ranks(q)
    return divide_or_nan((a * b).sum(axis=0), np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0)))


def compute_top_box(p: Floats, q: Floats) -> Floats:
    """Return the probability that the modes agree, with ties broken at random."""
    return np.asarray((compute_mode_weights(p) * compute_mode_weights(q)).sum(axis=0))


def compute_mode_weights(shares: Floats) -> Floats:
    """Return a distribution that is uniform over the modal options."""
    return normalize_weights((shares >= shares.max(axis=0) - TOLERANCE).astype(np.float64))


def compute_dissent_ratio(p: Floats, q: Floats) -> Floats:
    """Return the uncapped ratio of the weight outside the mode in `p` to that in `q`."""
    dissent = 1 - q.max(axis=0)
    return divide_or_nan(_clip_to_unit(1 - p.max(axis=0)), dissent * (dissent > TOLERANCE))


def compute_refusal_rate(declined: Floats, shares: Floats, nonanswers: Floats) -> Floats:
    """Return the weight of refusals plus that of the options flagged in `nonanswers`."""
    return _clip_to_unit(declined + (1 - declined) * np.nansum(shares * nonanswers, axis=0))


class DistributionArrays(NamedTuple):
    """Panel and reference distributions of questions with the same option count."""

    p: Floats
    q: Floats
    p_declined: Floats
    q_declined: Floats
    positions: Floats
    nonanswers: Floats


def compute_refusal_gap(arrays: DistributionArrays) -> Floats:
    return np.abs(
        compute_refusal_rate(arrays.p_declined, arrays.p, arrays.nonanswers)
        - compute_refusal_rate(arrays.q_declined, arrays.q, arrays.nonanswers)
    )


METRICS: Mapping[str, Callable[[DistributionArrays], Floats]] = {
    "jsd": lambda arrays: compute_jsd(arrays.p, arrays.q),
    "kendall_tau": lambda arrays: compute_kendall_tau(arrays.p, arrays.q),
    "refusal_gap": compute_refusal_gap,
    "ndam": lambda arrays: compute_ndam(arrays.p, arrays.q),
    "one_minus_mae": lambda arrays: compute_one_minus_mae(arrays.p, arrays.q),
    "emd_similarity": lambda arrays: compute_emd_similarity(arrays.p, arrays.q, arrays.positions),
    "spearman_rho": lambda arrays: compute_spearman_rho(arrays.p, arrays.q),
    "top_box": lambda arrays: compute_top_box(arrays.p, arrays.q),
    "dissent_ratio": lambda arrays: _clip_to_unit(compute_dissent_ratio(arrays.p, arrays.q)),
    "dissent_ratio_uncapped": lambda arrays: compute_dissent_ratio(arrays.p, arrays.q),
}
SPS_METRICS = ("jsd", "kendall_tau", "refusal_gap")


def compute_metrics(arrays: DistributionArrays, names: Iterable[str] = METRICS) -> Columns:
    """If either side has no shares, every metric but the refusal gap is NaN."""
    nan_source = arrays.p[0] + arrays.q[0]
    columns = {name: METRICS[name](arrays) for name in names}
    return {
        name: values if name == "refusal_gap" else propagate_nan(values, nan_source)
        for name, values in columns.items()
    }


def add_sps(averages: Columns) -> Columns:
    """Return `averages` with the Survey Parity Score (SPS) and its three components added.

    If the refusal rates are unknown, SPS is the mean of the other two, as in SynthBench.
    """
    parts = {
        "p_dist": 1 - averages["jsd"],
        "p_rank": (1 + averages["kendall_tau"]) / 2,
        "p_refuse": 1 - averages["refusal_gap"],
    }
    two_part_sps = (parts["p_dist"] + parts["p_rank"]) / 2
    sps = (parts["p_dist"] + parts["p_rank"] + parts["p_refuse"]) / 3
    return averages | parts | {"sps": np.where(np.isnan(sps), two_part_sps, sps)}


def compute_mean(values: Floats) -> Floats:
    """Return the mean along the last axis, ignoring NaN."""
    is_defined = ~np.isnan(values)
    return divide_or_nan(np.where(is_defined, values, 0).sum(axis=-1), is_defined.sum(axis=-1))


def compute_column_means(columns: Columns) -> Columns:
    return dict(zip(columns, compute_mean(np.stack(list(columns.values()))), strict=True))


def _clip_to_unit(values: Floats) -> Floats:
    return np.clip(values, 0, 1)


def _compute_entropy(shares: Floats) -> Floats:
    terms = np.log2(np.maximum(shares, np.finfo(np.float64).tiny))
    terms *= shares
    return np.asarray(-terms.sum(axis=0))


def _compare_shares(a: Floats, b: Floats) -> NDArray[np.int8]:
    difference = a - b
    return (difference > TOLERANCE).view(np.int8) - (difference < -TOLERANCE).view(np.int8)


def _compute_centred_ranks(shares: Floats) -> Floats:
    doubled = [_compare_shares(share, shares).sum(axis=0, dtype=np.int16) for share in shares]
    return np.array(doubled, dtype=np.float64) / 2
