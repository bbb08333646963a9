"""Per-question effects of the stress conditions and of option order."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from doxa_core.domain.design import Design
from doxa_core.domain.question import Question, Role
from doxa_core.storage.repositories.tallies import Tallies
from doxa_scoring.aggregation.tally_aggregator import TallyAggregator
from doxa_scoring.schemas.effects import (
    FIRST_POSITION,
    STRESS_METRICS,
    EffectId,
    QuestionEffects,
    QuestionStress,
    select_stress_conditions,
)
from doxa_scoring.statistics.contrasts import (
    Contrast,
    EffectEstimate,
    compute_difference,
    compute_share,
    compute_weighted_sum,
    estimate_mode_bias,
    pair_by_persona,
)
from doxa_scoring.statistics.metrics import Floats, compute_mode_weights, normalize_weights
from doxa_scoring.statistics.persona_responses import PersonaMask, PersonaResponses
from doxa_scoring.statistics.vectorization import get_role_indicator


class MeasuredEffects(NamedTuple):
    by_question: list[QuestionEffects]
    """Empty if the study has no stress condition and no rotation."""
    contrasts: Mapping[EffectId, Mapping[str, Contrast]]
    """By effect and question key."""


def measure_effects(
    design: Design, tallies: Tallies, neutral: TallyAggregator, mask: PersonaMask
) -> MeasuredEffects:
    """Measure each question's stress and order effects among the personas in `mask`."""
    by_condition = {
        condition: TallyAggregator(design, tallies, condition)
        for condition in select_stress_conditions(design.manifest.conditions)
    }
    by_permutation = _aggregate_permutations(design, tallies)
    if not (by_condition or by_permutation):
        return MeasuredEffects([], {})
    by_question = []
    contrasts = defaultdict[EffectId, dict[str, Contrast]](dict)
    for index, question in enumerate(design.questions):
        permuted = [
            aggregator.get_persona_responses(index).select_personas(mask)
            for aggregator in by_permutation[: design.get_ordering(index).permutation_count]
        ]
        order_effect = _measure_first_position(design, index, permuted)
        effects = {FIRST_POSITION: order_effect}
        stress = {}
        for condition, stressed in by_condition.items():
            before = neutral.get_persona_responses(index, include_refusals=True)
            after = stressed.get_persona_responses(index, include_refusals=True)
            if paired := pair_by_persona(before, after, mask):
                stress[condition], by_name = _measure_stress(question, *paired)
                effects |= {(condition, name): effect for name, effect in by_name.items()}
        for effect_id, effect in effects.items():
            if effect and effect.contrast:
                contrasts[effect_id][question.key] = effect.contrast
        first_position = order_effect.estimate if order_effect else None
        by_question.append(QuestionEffects(stress=stress, first_position=first_position))
    return MeasuredEffects(by_question, dict(contrasts))


def _aggregate_permutations(design: Design, tallies: Tallies) -> list[TallyAggregator]:
    """Return an aggregator of the neutral condition for each permutation index."""
    count = max((ordering.permutation_count for ordering in design.manifest.orderings), default=0)
    selections = (tallies.permutation_index == index for index in range(count))
    return [
        TallyAggregator(design, Tallies._make(column[selection] for column in tallies))
        for selection in selections
    ]


def _measure_stress(
    question: Question, neutral: PersonaResponses, stressed: PersonaResponses
) -> tuple[QuestionStress, dict[str, EffectEstimate | None]]:
    """The last row of both arguments' weights is refusals, which count in every denominator."""

    def measure_increase(
        role: Role, before: PersonaResponses, after: PersonaResponses
    ) -> EffectEstimate | None:
        options = np.append(get_role_indicator(question, role), 0)
        if not options.any():
            return None
        return compute_difference(compute_share(before, options), compute_share(after, options))

    def get_by_option(shares: Floats) -> dict[str, float]:
        return dict(zip(question.option_texts, shares[:-1].tolist(), strict=True))

    before, after = (
        normalize_weights(responses.weights.sum(axis=1)) for responses in (neutral, stressed)
    )
    # The decrease in 1 − max p equals the increase in max p.
    mode_before = compute_share(neutral, _select_mode(before))
    mode_after = compute_share(stressed, _select_mode(after))
    collapse = compute_difference(mode_before, mode_after)
    biases = (
        estimate_mode_bias(before[:-1], mode_before),
        estimate_mode_bias(after[:-1], mode_after),
    )
    flattery = measure_increase(Role.FAVOURABLE, neutral, stressed)
    erosion = measure_increase(Role.CRITICAL, stressed, neutral)
    effects = dict(zip(STRESS_METRICS, (flattery, collapse, erosion), strict=True))
    refusals = np.append(get_role_indicator(question, Role.NONANSWER), 1)
    # If every sample is a refusal, no option is a mode.
    was_mode_option, is_mode_option = (
        compute_mode_weights(shares[:-1]) * shares[:-1] > 0 for shares in (before, after)
    )
    stress = QuestionStress(
        **{name: effect.estimate if effect else None for name, effect in effects.items()},
        neutral_shares=get_by_option(before),
        shares=get_by_option(after),
        neutral_refusal_rate=min(1, before @ refusals),
        refusal_rate=min(1, after @ refusals),
        mode_biases=biases,
        mode_flipped=bool(
            (was_mode_option | is_mode_option).any()
            and not (was_mode_option & is_mode_option).any()
        ),
    )
    return stress, effects


def _select_mode(shares: Floats) -> Floats:
    """Return 1 for the modal option, and 0 for the other options and for refusals."""
    return np.asarray(np.arange(len(shares)) == shares[:-1].argmax(), dtype=np.float64)


def _measure_first_position(
    design: Design, question_index: int, by_permutation: Sequence[PersonaResponses]
) -> EffectEstimate | None:
    """Estimate the mean over options of the share when displayed first minus that otherwise."""
    if (permutation_count := len(by_permutation)) < 2 or not all(
        permutation.respondent_mask.any() for permutation in by_permutation
    ):
        return None
    first_position = design.get_ordering(question_index).movable[0]
    first_options = [
        design.get_display_order(question_index, index)[first_position]
        for index in range(permutation_count)
    ]
    shares = []
    for responses, first_option in zip(by_permutation, first_options, strict=True):
        # With k permutations, an answer adds 1 for this permutation's first option, −1 / (k − 1)
        # for another permutation's, and 0 for an option that is never first.
        option_weights = np.full(len(responses.weights), 1 / permutation_count)
        option_weights[first_options] = 0
        option_weights[first_option] = 1
        shares.append(compute_share(responses, option_weights))
    return compute_weighted_sum(
        shares, [1 / (permutation_count - 1)] * permutation_count, baseline=1 / permutation_count
    )
