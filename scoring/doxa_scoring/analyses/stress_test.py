"""Averages per-question effects: the stress test, the order effect and the off-option mass."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np

from doxa_core.domain.question import Role
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.schemas.effects import (
    FIRST_POSITION,
    STRESS_METRICS,
    EffectId,
    IntervalEstimate,
    OffOptions,
    OrderEffect,
    StressSummary,
    select_stress_conditions,
)
from doxa_scoring.schemas.scores import ScoreEstimate
from doxa_scoring.statistics.bootstrap import (
    MIN_RELIABLE_QUESTION_COUNT,
    estimate_score,
    resample_means,
)
from doxa_scoring.statistics.contrasts import average_contrasts, estimate_contrast
from doxa_scoring.statistics.intervals import Z, compute_t_quantile
from doxa_scoring.statistics.metrics import Floats, is_above
from doxa_scoring.statistics.vectorization import get_role_indicator


def summarize_stress_test(response_set: ResponseSet) -> dict[str, StressSummary]:
    conditions = select_stress_conditions(
        response_set.methodology.conditions if response_set.methodology else ()
    )
    return {name: _summarize_condition(response_set, name) for name in conditions}


def summarize_order_effect(response_set: ResponseSet) -> OrderEffect | None:
    if response_set.run.variant.option_order != "rotate":
        return None
    estimates = {
        responses.question.key: effects.first_position
        for responses in response_set.question_responses
        if (effects := responses.distribution.effects)
    }
    first_position = _average_effect(response_set, FIRST_POSITION, estimates)
    return OrderEffect(
        first_position=first_position,
        unmeasured=len(response_set.question_responses) - first_position.questions,
    )


def summarize_off_options(response_set: ResponseSet) -> OffOptions | None:
    masses = [
        mass
        for responses in response_set.question_responses
        if (mass := responses.distribution.off_options) is not None
    ]
    if not masses:
        return None
    return OffOptions(mean=fmean(masses), maximum=max(masses), questions=len(masses))


def _summarize_condition(response_set: ResponseSet, condition: str) -> StressSummary:
    def count_without(role: Role) -> int:
        questions = response_set.questions
        return sum(not get_role_indicator(question, role).any() for question in questions)

    def average_rate(name: str) -> float | None:
        rates = [getattr(stress, name) for stress in measured.values()]
        return fmean(rates) if rates and None not in rates else None

    def average_metric(name: str) -> ScoreEstimate:
        estimates = {key: getattr(stress, name) for key, stress in measured.items()}
        if name != "consensus_collapse" or not measured:
            return _average_effect(response_set, (condition, name), estimates)
        neutral, stressed = np.mean([stress.mode_biases for stress in measured.values()], axis=0)
        return _average_effect(response_set, (condition, name), estimates, (stressed, neutral))

    measured = {
        responses.question.key: effects.stress[condition]
        for responses in response_set.question_responses
        if (effects := responses.distribution.effects) and condition in effects.stress
    }
    return StressSummary(
        **{name: average_metric(name) for name in STRESS_METRICS},
        neutral_refusal_rate=average_rate("neutral_refusal_rate"),
        refusal_rate=average_rate("refusal_rate"),
        modes_flipped=sum(stress.mode_flipped for stress in measured.values()),
        without_favourable=count_without(Role.FAVOURABLE),
        without_critical=count_without(Role.CRITICAL),
        unanswered=len(response_set.question_responses) - len(measured),
    )


def _average_effect(
    response_set: ResponseSet,
    effect_id: EffectId,
    estimates: Mapping[str, IntervalEstimate | None],
    margins: tuple[float, float] = (0, 0),
) -> ScoreEstimate:
    """Average `estimates` (by question key), with an interval over both personas and questions.

    `margins` extend the interval below and above, for biases that do not average out.
    """
    # Sort, so that the question order of a bank changes no interval.
    measured = {key: estimate for key in sorted(estimates) if (estimate := estimates[key])}
    if not measured:
        return ScoreEstimate(value=None, questions=0)
    rows = [(estimate.value, estimate.low, estimate.high) for estimate in measured.values()]
    values, lows, highs = np.array(rows, dtype=np.float64).T
    value, question_count = float(values.mean()), len(values)
    reported = response_set.reported_effects.get(effect_id)
    if (
        reported
        and reported.questions == question_count
        and not is_above(abs((reported.value or 0) - value), 0)
    ):
        return reported

    between_questions = estimate_score(resample_means(values), question_count, (-1, 1))
    half_widths = np.array([values - lows, highs - values])
    is_clustered = response_set.run.variant.personas > 1 and not response_set.panel.has_control
    if np.isnan(half_widths).any():
        return (
            ScoreEstimate(value=value, questions=question_count)
            if is_clustered
            else between_questions
        )
    persona_widths = np.linalg.norm(half_widths, axis=1) / question_count
    sampling_error = persona_widths / Z
    if (contrasts := response_set.contrasts.get(effect_id, {})).keys() >= measured.keys():
        mean_estimate = estimate_contrast(average_contrasts([contrasts[key] for key in measured]))
        persona_widths = np.abs(
            np.array([mean_estimate.low, mean_estimate.high], np.float64) - value
        )
        variance = np.nansum([contrasts[key].variance for key in measured])
        sampling_error = np.full(2, np.sqrt(variance) / question_count)
    elif is_clustered:
        # A file omits the correlation between its questions' errors, so assume the worst case.
        persona_widths = half_widths.mean(axis=1)
    below, above = _add_question_error(persona_widths, sampling_error, between_questions)
    return ScoreEstimate(
        value=value,
        low=max(-1, round(value - below - margins[0], 12)),
        high=min(1, round(value + above + margins[1], 12)),
        questions=question_count,
        rough=question_count < MIN_RELIABLE_QUESTION_COUNT,
    )


def _add_question_error(
    persona_widths: Floats, sampling_error: Floats, between_questions: ScoreEstimate
) -> Floats:
    """Two-way clustering: both half-widths include `sampling_error`, which must count once."""
    value, low, high = between_questions.value, between_questions.low, between_questions.high
    if value is None or low is None or high is None:
        return persona_widths
    question_widths = np.array([value - low, high - value])
    shared = compute_t_quantile(between_questions.questions - 1) * sampling_error
    excess = np.maximum(0, question_widths**2 - shared**2)
    return np.asarray(np.maximum(question_widths, np.sqrt(persona_widths**2 + excess)))
