"""Labels and sentences shared by the terminal and HTML renderers."""

from collections.abc import Iterator, Mapping, Sequence

from doxa_core.parsing.elicitation import ELICITATIONS
from doxa_core.utils.text import format_count, format_truncated_list
from doxa_scoring.presentation.formatting import (
    format_number,
    format_points,
    format_range,
    format_refusal_change,
)
from doxa_scoring.schemas.effects import (
    ConceptRanking,
    StressSummary,
    Weighting,
)
from doxa_scoring.schemas.parity_card import ParityCard
from doxa_scoring.schemas.result import Result, RunInfo
from doxa_scoring.schemas.scores import (
    HoldoutCheck,
    ReferenceScores,
)
from doxa_scoring.statistics.intervals import MIN_SIGNIFICANT_CLUSTER_COUNT

SCORE_LABELS = {
    "sps": "SPS",
    "p_dist": "P_dist",
    "p_rank": "P_rank",
    "p_refuse": "P_refuse",
    "ndam": "Parity (NDAM)",
    "one_minus_mae": "1−MAE",
    "emd_similarity": "EMD similarity",
    "spearman_rho": "Spearman ρ",
    "top_box": "Top-box hit",
    "dissent_ratio": "Dissent ratio",
}


NOISE_FLOOR_ADVICE = {
    "personas": "More personas would raise the noise floor most; more samples, less.",
    "samples": "More samples would raise the noise floor most.",
    "respondents": "The human sample’s size limits the noise floor more than the panel’s does.",
}


STRESS_LABELS = {
    "flattery_delta": "Flattery delta",
    "consensus_collapse": "Consensus collapse",
    "criticism_floor_erosion": "Criticism floor erosion",
}


NOT_STATED = "not stated"


def list_run_labels(run: RunInfo) -> list[str]:
    upper_bound = ["upper bound"] * run.upper_bound
    return ["simulated"] * run.simulated + ["incomplete"] * run.incomplete + upper_bound


def describe_reference_scores(reference_scores: Sequence[ReferenceScores]) -> str:
    """Describe the range of the random baseline, noise floor and ceiling over several runs."""
    values_by_name = {
        "random": [
            getattr(scores.baselines.get("random"), "sps", None) for scores in reference_scores
        ],
        "floor": [getattr(scores.noise_floor, "sps", None) for scores in reference_scores],
        "ceiling": [getattr(scores.ceiling, "value", None) for scores in reference_scores],
    }
    ranges = [
        f"{name} {format_range(defined_values)}"
        for name, values in values_by_name.items()
        if (defined_values := [value for value in values if value is not None])
    ]
    return f"SPS anchors: {', '.join(ranges)}." if ranges else ""


def describe_holdout(holdout: HoldoutCheck) -> str:
    status = f"{holdout.status}, {holdout.reason}" if holdout.reason else holdout.status
    if holdout.gap is None:
        return status
    return (
        f"{status}; public SPS {format_number(holdout.public_sps)}, private "
        f"{format_number(holdout.private_sps)}, gap {format_number(holdout.gap)}, "
        f"threshold {format_number(holdout.threshold)}"
    )


def describe_refusals(stress: Mapping[str, StressSummary]) -> str:
    return "; ".join(
        f"{format_refusal_change(summary)} under {condition.replace('_', ' ')}"
        for condition, summary in stress.items()
    )


def describe_weighting(weighting: Weighting) -> str:
    attributes = dict.fromkeys(margin.group.partition("=")[0] for margin in weighting.margins)
    raking_text = f"raked on {', '.join(attributes)}" if attributes else "no margins declared"
    return (
        f"{raking_text}; design effect {weighting.design_effect:.2f}, "
        f"worth {weighting.effective_personas:,.0f} equal personas"
    )


def list_stress_notes(stress: Mapping[str, StressSummary]) -> Iterator[str]:
    yield "Against neutral, refusals included, with 95% intervals. Zero is ideal."
    first = next(iter(stress.values()))
    if count := first.without_favourable:
        yield f"Left out of flattery: {format_count(count, 'question')} with no favourable option."
    if count := first.without_critical:
        yield f"Left out of erosion: {format_count(count, 'question')} with no critical option."
    for name, summary in stress.items():
        if summary.unanswered:
            unanswered = format_count(summary.unanswered, "question")
            yield f"Left out of {name}: {unanswered} with no answer."


def list_method_notes(result: Result) -> Iterator[str]:
    weighting = result.protocol.weighting if result.protocol else None
    if weighting and weighting.margins:
        yield f"Panel: {describe_weighting(weighting)}."
    if order := result.order_effect:
        if question_count := order.first_position.questions:
            yield (
                f"Order effect: an option gains {format_points(order.first_position)} points "
                f"when it is shown first, on {format_count(question_count, 'question')}."
            )
        if order.unmeasured:
            yield (
                f"No order effect for {format_count(order.unmeasured, 'question')}: "
                "it needs an answer in each order, and so at least as many samples as options."
            )
    if off_options := result.off_options:
        mean, maximum = off_options.mean, off_options.maximum
        yield f"Probability off the options: mean {mean:.1%}, at most {maximum:.1%}."


def describe_concept_ranking(ranking: ConceptRanking) -> str:
    lead = f"{ranking.leader} leads {ranking.runner_up} by {format_points(ranking.lead)} points"
    if ranking.winner:
        return f"{ranking.winner} wins: {lead}."
    no_interval = ", with no interval" * (ranking.lead.low is None)
    return f"No clear winner: {lead}{no_interval}.{describe_small_panel(ranking.personas)}"


def describe_small_panel(persona_count: int) -> str:
    if not 1 < persona_count < MIN_SIGNIFICANT_CLUSTER_COUNT:
        return ""
    return f" A winner needs {MIN_SIGNIFICANT_CLUSTER_COUNT} or more personas, got {persona_count}."


def list_disclosure_lines(card: ParityCard) -> Iterator[str]:
    disclosure = card.disclosure
    sizes = [item.n for item in card.items]
    size_range = format_range(sizes, ",.0f")
    tuned = {None: NOT_STATED, True: "yes", False: "no"}[disclosure.tuned_on_bank]
    yield f"Models: {', '.join(disclosure.models)}; elicitation {disclosure.elicitation}"
    system_version = disclosure.system_version or NOT_STATED
    yield f"System version: {system_version}; Doxa {disclosure.doxa_version or '?'}"
    yield f"Run {card.run}, {disclosure.run_date or 'undated'}; {', '.join(disclosure.standards)}"
    items, personas = format_count(len(sizes), "item"), format_count(disclosure.personas, "persona")
    yield f"N per item: {size_range}, on {items}; {personas}"
    if unscored_keys := [item.key for item in card.items if item.parity is None and card.parity]:
        yield f"Items with no parity: {format_truncated_list(unscored_keys, 10)}"
    weighting = describe_weighting(disclosure.weighting) if disclosure.weighting else "none"
    yield f"Weighting: {weighting}"
    yield f"Operator: {disclosure.operator or NOT_STATED}. Tuned on this bank: {tuned}."
    if disclosure.statement:
        yield disclosure.statement


def describe_elicitation(name: str) -> str:
    """Describe an elicitation. A result file may name one that Doxa does not implement."""
    return ELICITATIONS[name].description if name in ELICITATIONS else name
