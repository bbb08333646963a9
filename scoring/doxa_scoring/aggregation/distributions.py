"""Weighted response distributions, with their intervals and effective sample sizes."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from doxa_core.domain.outcome import REFUSAL
from doxa_scoring.aggregation.tally_aggregator import TallyAggregator, sum_by_bin
from doxa_scoring.schemas.field_types import MAX_MAGNITUDE
from doxa_scoring.schemas.questions import Distribution
from doxa_scoring.schemas.scores import convert_nan_to_none
from doxa_scoring.statistics.intervals import (
    compute_cluster_variance,
    compute_clustered_n,
    compute_wilson_interval,
)
from doxa_scoring.statistics.metrics import TOLERANCE, Floats, divide_or_nan
from doxa_scoring.statistics.persona_responses import PersonaMask

_POOLED_DEGREES_OF_FREEDOM = 1
"""The weight of the pooled within-persona correlation in each question's estimate."""


def compute_distributions(
    aggregator: TallyAggregator, mask: PersonaMask
) -> dict[int, Distribution]:
    """Return the distribution of the personas in `mask`, by index of each question asked."""
    sum_by_question, is_probabilistic = aggregator.sum_by_question, aggregator.is_probabilistic
    response_counts, cell_mask = aggregator.response_counts, mask[aggregator.cell_personas]
    audiences = aggregator.measure_audiences(mask)
    is_clustered = np.zeros(aggregator.question_count, dtype=np.bool_)
    is_clustered[[index for index, audience in audiences.items() if audience.persona_count > 1]] = 1

    def compute_question_n(cell_weights: Floats, counts: Floats) -> Floats:
        """Return Kish's n by question, where each cell's weight is divided among `counts`."""
        squares = sum_by_question(np.nan_to_num(divide_or_nan(cell_weights**2, counts)))
        return np.nan_to_num(divide_or_nan(sum_by_question(cell_weights) ** 2, squares)).round(9)

    response_weights = aggregator.compute_response_weights(mask)
    cell_weights = response_weights * response_counts
    responded_weights = sum_by_question(cell_weights)
    refusal_weights = response_weights * (response_counts - aggregator.answer_counts)
    declined = divide_or_nan(sum_by_question(refusal_weights), responded_weights)
    sample_counts = sum_by_question(aggregator.sample_counts * cell_mask)
    unparsed_counts = sample_counts - sum_by_question(response_counts * cell_mask)
    shares, low, high = _estimate_shares(aggregator, response_weights, is_clustered)
    n = compute_question_n(cell_weights, response_counts)
    effective_personas = compute_question_n(cell_weights, np.ones_like(cell_weights))
    n_effective = np.full_like(n, MAX_MAGNITUDE) if is_probabilistic else n
    if is_clustered.any():
        correlation = _estimate_correlation(aggregator, cell_weights, shares, declined)
        clustered_n = effective_personas / np.maximum(correlation, TOLERANCE)
        n_effective = np.where(is_clustered, np.minimum(n_effective, clustered_n), n)
    sizes = {
        "n": n,
        "n_drawn": compute_question_n(
            aggregator.cell_weights * cell_mask, aggregator.sample_counts
        ),
        "effective_personas": effective_personas,
        "personas": sum_by_question(cell_weights > 0).astype(int),
        "samples": sample_counts.round().astype(int),
        "unreadable": unparsed_counts.round().astype(int),
    }
    size_rows = list(zip(*(values.tolist() for values in sizes.values()), strict=True))
    share_list, low_list, high_list = shares.tolist(), low.tolist(), high.tolist()
    distributions = {}
    for index, audience in audiences.items():
        slots = slice(*aggregator.first_slots[index : index + 2])
        has_answers = convert_nan_to_none(share_list[slots.start]) is not None
        # The error of probabilistic shares can be estimated only from variation between personas.
        has_error = is_clustered[index] or not is_probabilistic
        has_interval = has_answers and has_error
        nonresponse = 1 - float(responded_weights[index]) / audience.weight
        distributions[index] = Distribution(
            **dict(zip(sizes, size_rows[index], strict=True)),
            shares=share_list[slots] if has_answers else None,
            low=low_list[slots] if has_interval else None,
            high=high_list[slots] if has_interval else None,
            interval=("personas" if is_clustered[index] else "panel") if has_interval else None,
            declined=convert_nan_to_none(declined[index]),
            n_effective=round(float(n_effective[index]), 9) if has_error else None,
            unheard_weight=round(max(0.0, nonresponse), 12),
            stated=is_probabilistic,
        )
    return distributions


def _estimate_shares(
    aggregator: TallyAggregator, response_weights: Floats, is_clustered: NDArray[np.bool_]
) -> tuple[Floats, Floats, Floats]:
    """Return by slot the share, and the lower and upper bounds of its interval."""

    def sum_over_question(cell_values: Floats) -> Floats:
        return aggregator.sum_by_question(cell_values)[aggregator.slot_questions]

    outcomes = aggregator.row_outcomes
    rows = np.flatnonzero((outcomes >= 0) & (response_weights[aggregator.row_cells] > 0))
    cells = aggregator.row_cells[rows]
    slots = aggregator.first_slots[aggregator.cell_questions[cells]] + outcomes[rows]
    sum_by_slot = partial(sum_by_bin, slots, len(aggregator.slot_questions))
    chosen = response_weights[cells] * aggregator.row_samples[rows]
    answered = response_weights * aggregator.answer_counts
    total, squares = sum_over_question(answered), sum_over_question(answered**2)
    shares = np.minimum(1, divide_or_nan(sum_by_slot(chosen), total))
    kish_n = divide_or_nan(
        total**2, sum_over_question(response_weights**2 * aggregator.answer_counts)
    )

    # The squared residuals of a ratio estimator over clusters: Σ (chosen − share × answered)².
    residuals = sum_by_slot(chosen**2) - 2 * shares * sum_by_slot(chosen * answered[cells])
    residuals = np.maximum(0, residuals + shares**2 * squares)
    variance = compute_cluster_variance(
        divide_or_nan(residuals, total**2),
        divide_or_nan(squares, total**2),
        divide_or_nan(sum_over_question(answered**3), total**3),
    )
    clustered_n = compute_clustered_n(shares, variance, divide_or_nan(total**2, squares))
    if not aggregator.is_probabilistic:
        clustered_n = np.minimum(kish_n, clustered_n)
    n = np.where(is_clustered[aggregator.slot_questions], clustered_n, kish_n)
    return shares, *compute_wilson_interval(shares, n)


def _estimate_correlation(
    aggregator: TallyAggregator, cell_weights: Floats, shares: Floats, declined: Floats
) -> Floats:
    """Return by question the fraction of the response variance that is between personas.

    It is 1 if each persona always gives the same response, or if the data cannot show otherwise.
    With few personas it is shrunk toward the fraction pooled over all questions.
    """
    sum_by_question = aggregator.sum_by_question
    question_weights = sum_by_question(cell_weights)[aggregator.cell_questions]
    fractions = np.nan_to_num(divide_or_nan(cell_weights, question_weights))
    is_response = aggregator.row_outcomes >= REFUSAL
    squares = aggregator.sum_by_cell(aggregator.row_samples**2 * is_response)
    # The probability that two responses agree, within one persona and within the whole panel.
    cell_agreement = np.nan_to_num(divide_or_nan(squares, aggregator.response_counts**2))
    persona_agreement = sum_by_question(fractions * cell_agreement)
    share_squares = sum_by_bin(aggregator.slot_questions, len(declined), np.nan_to_num(shares) ** 2)
    panel_agreement = np.nan_to_num((1 - declined) ** 2 * share_squares + declined**2)
    squared_fractions = sum_by_question(fractions**2)
    degrees_of_freedom = np.nan_to_num(divide_or_nan(1 - squared_fractions, squared_fractions))
    # `between` and `total` are sums of squares: a variance times its degrees of freedom.
    excess_agreement = np.maximum(0, persona_agreement - panel_agreement)
    between = np.nan_to_num(divide_or_nan(excess_agreement, squared_fractions))
    total = between + degrees_of_freedom * (1 - persona_agreement)
    pooled_weight = _POOLED_DEGREES_OF_FREEDOM / max(degrees_of_freedom.sum(), TOLERANCE)
    between, total = (sums + pooled_weight * sums.sum() for sums in (between, total))
    return np.where(total > TOLERANCE, divide_or_nan(between, total), 1)
