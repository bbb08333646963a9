"""The noise floor: the score of a perfect panel with the run's design and human sample size."""

from collections.abc import Iterable, Sequence
from typing import get_args

import numpy as np

from doxa_core.domain.question import Reference
from doxa_scoring.evaluation.baselines import DRAW_COUNT, NOISELESS_N, append_refusals
from doxa_scoring.schemas.questions import Distribution
from doxa_scoring.schemas.scores import NoiseFloorLimit
from doxa_scoring.statistics.metrics import (
    METRICS,
    Columns,
    Floats,
    compute_column_means,
    compute_metrics,
    divide_or_nan,
    normalize_weights,
)
from doxa_scoring.statistics.random_sampling import create_generator, stack_draws
from doxa_scoring.statistics.vectorization import (
    DistributionPair,
    add_draw_axis,
    compute_in_batches,
    stack_pairs,
)

_MAX_SIMULATED_PERSONAS = 16
_MIN_MULTINOMIAL_N = 30
"""At this effective n or above, a panel is simulated as that many independent samples."""
_MAX_CORRELATION = 0.999
_SHARE_DIGITS = 2
"""Rounding models that a persona never samples a very unlikely option, so such options tie."""


def compute_noise_floor(
    pairs: Sequence[DistributionPair],
    metric_names: Iterable[str] = METRICS,
    draw_count: int = DRAW_COUNT,
) -> Columns:
    """Simulate both the panel and the human sample from the reference shares. NaN if undefined."""

    def compute_batch(batch: Sequence[DistributionPair]) -> Columns:
        arrays = stack_pairs(batch)
        panel_draws, human_draws = [], []
        for pair, probabilities in zip(
            batch, append_refusals(arrays.q, arrays.q_declined).T, strict=True
        ):
            random = create_generator(pair.question.key.encode())
            panel_draws.append(_draw_panel(random, pair.distribution, probabilities, draw_count))
            # Do not resample an exact reference, so that its ties are preserved.
            human_n = round(min(_get_human_n(pair.reference), NOISELESS_N))
            is_exact = not 0 < human_n < NOISELESS_N
            exact = np.broadcast_to(probabilities, (draw_count, len(probabilities)))
            human_draws.append(
                exact if is_exact else random.multinomial(human_n, probabilities, draw_count)
            )
        panel, humans = stack_draws(panel_draws), stack_draws(human_draws)
        simulated = add_draw_axis(arrays)._replace(
            p=normalize_weights(panel[:-1]),
            q=normalize_weights(humans[:-1]),
            p_declined=divide_or_nan(panel[-1], panel.sum(axis=0)),
            q_declined=divide_or_nan(humans[-1], humans.sum(axis=0)),
        )
        return compute_column_means(compute_metrics(simulated, metric_names))

    return compute_in_batches(pairs, compute_batch, draw_count)


def find_noise_floor_limit(pairs: Sequence[DistributionPair]) -> NoiseFloorLimit:
    """Return the largest of the three variance components that keep the noise floor below 1."""
    variances = np.zeros(3)
    for _, distribution, reference in pairs:
        if not (effective_n := get_effective_n(distribution)):
            continue
        # With s samples per persona and correlation ρ, 1 / effective n = ρ / m + (1 − ρ) / (m s).
        persona_fraction = (distribution.effective_personas or 1) / (distribution.n or 1)
        if distribution.stated or (persona_fraction >= 1 and (distribution.personas or 1) > 1):
            between = 1 / effective_n
        else:
            between = (1 / effective_n - 1 / (distribution.n or 1)) / max(
                1 - persona_fraction, 1e-9
            )
        variances += between, 1 / effective_n - between, 1 / _get_human_n(reference)
    limit: NoiseFloorLimit = get_args(NoiseFloorLimit)[variances.argmax()]
    return limit


def get_effective_n(distribution: Distribution) -> float:
    """Return 0 for one persona's probabilistic shares, or if a file omits the correlation."""
    if distribution.n_effective is not None:
        return distribution.n_effective
    return (
        0
        if distribution.stated or (distribution.personas or 1) > 1
        else distribution.n or distribution.samples
    )


def _get_human_n(reference: Reference | None) -> float:
    return (reference and (reference.n_effective or reference.n)) or np.inf


def _draw_panel(
    random: np.random.Generator, distribution: Distribution, probabilities: Floats, draw_count: int
) -> Floats:
    """Return simulated response weights, with axes (draw, outcome)."""
    effective_n, effective_personas = (
        get_effective_n(distribution),
        distribution.effective_personas or 0,
    )
    is_small_panel = 1 <= effective_personas <= _MAX_SIMULATED_PERSONAS
    is_independent = distribution.personas == 1 and effective_n >= distribution.n
    if is_independent or not (is_small_panel and 0 < effective_n < _MIN_MULTINOMIAL_N):
        return random.multinomial(round(effective_n), probabilities, draw_count).astype(np.float64)
    # With few personas the shape of the noise matters too: each gets Dirichlet shares.
    persona_count = min(distribution.personas or 1, _MAX_SIMULATED_PERSONAS)
    correlation = min(effective_personas / effective_n, _MAX_CORRELATION)
    shares = random.dirichlet(probabilities * (1 / correlation - 1), (draw_count, persona_count))
    weights = _build_weights(persona_count, effective_personas)
    return np.asarray(np.einsum("p,dpo->do", weights, shares.round(_SHARE_DIGITS)))


def _build_weights(persona_count: int, effective_count: float) -> Floats:
    """Return weights that sum to 1 with Kish's n `effective_count`. All but the first are equal."""
    excess = max(0, (persona_count - 1) * (persona_count / effective_count - 1))
    first = (1 + np.sqrt(excess)) / persona_count
    return np.array([first, *[(1 - first) / max(1, persona_count - 1)] * (persona_count - 1)])
