"""Removes the incorrect estimates from a result of metric version 1.

A file has no per-persona answers, so these cannot be recomputed. Version 1 treated the samples of
under 10 personas as independent, and tested each group of a concept test on its own.
"""

from doxa_scoring.schemas.effects import (
    STRESS_METRICS,
    ConceptComparison,
    ConceptRanking,
    IntervalEstimate,
    QuestionEffects,
)
from doxa_scoring.schemas.questions import ScoredDistribution
from doxa_scoring.schemas.result import Result

UPGRADE_NOTE = (
    "The file has metric version 1, and no per-persona answers to update it from. With several "
    "personas it has no noise floor, and with under 10 no interval or winner; its stress figures "
    "ignore refusals. Export the run again to correct these."
)
_MIN_CLUSTERED_PERSONA_COUNT = 10


def needs_upgrade(result: Result) -> bool:
    is_affected = result.run.variant.personas > 1 or bool(result.stress)
    return is_affected and result.metric_versions.get("doxa") == "1"


def upgrade_result(result: Result) -> Result:
    persona_count = 1 if result.panel.has_control else result.run.variant.personas
    questions = [
        _upgrade_distribution(row, persona_count).model_copy(
            update={
                "groups": {
                    name: _upgrade_distribution(
                        distribution, result.panel.personas_by_group.get(name, 1)
                    )
                    for name, distribution in row.groups.items()
                }
            }
        )
        for row in result.questions
    ]
    concepts = [
        _upgrade_concept_comparison(comparison, persona_count) for comparison in result.concepts
    ]
    return result.model_copy(update={"questions": questions, "concepts": concepts})


def _upgrade_distribution[Row: ScoredDistribution](distribution: Row, persona_count: int) -> Row:
    update: dict[str, object] = {"personas": persona_count}
    if persona_count > 1 and distribution.interval != "personas":
        effects = distribution.effects and _remove_effect_intervals(distribution.effects)
        update |= {"low": None, "high": None, "interval": None, "effects": effects}
    return distribution.model_copy(update=update)


def _remove_effect_intervals(effects: QuestionEffects) -> QuestionEffects:
    stress = {
        condition: question_stress.model_copy(
            update={
                name: _remove_interval(getattr(question_stress, name)) for name in STRESS_METRICS
            }
        )
        for condition, question_stress in effects.stress.items()
    }
    return QuestionEffects(stress=stress, first_position=_remove_interval(effects.first_position))


def _upgrade_concept_comparison(
    comparison: ConceptComparison, persona_count: int
) -> ConceptComparison:
    def upgrade_ranking(ranking: ConceptRanking) -> ConceptRanking:
        if persona_count == 1 or ranking.personas >= _MIN_CLUSTERED_PERSONA_COUNT:
            return ranking
        favourable = {key: _remove_interval(share) for key, share in ranking.favourable.items()}
        lead = _remove_interval(ranking.lead)
        return ranking.model_copy(update={"favourable": favourable, "lead": lead, "winner": None})

    groups = {
        name: upgrade_ranking(ranking).model_copy(update={"winner": None})
        for name, ranking in comparison.groups.items()
    }
    overall = upgrade_ranking(comparison.overall)
    return comparison.model_copy(update={"overall": overall, "groups": groups})


def _remove_interval(estimate: IntervalEstimate | None) -> IntervalEstimate | None:
    return estimate and IntervalEstimate(value=estimate.value)
