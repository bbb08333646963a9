"""Combines response sets: as an ensemble, or as one model's runs on different datasets."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from doxa_core.domain.base import compute_hash
from doxa_core.domain.question import Question, Role
from doxa_core.errors import InputError
from doxa_core.utils.text import format_count
from doxa_scoring.aggregation.response_set import QuestionResponses, ResponseSet
from doxa_scoring.aggregation.usage import sum_usage
from doxa_scoring.evaluation.noise_floor import get_effective_n
from doxa_scoring.evaluation.validity import assess_validity
from doxa_scoring.schemas.field_types import MAX_MAGNITUDE
from doxa_scoring.schemas.questions import Distribution
from doxa_scoring.schemas.result import MemberRun, PanelSummary, RunInfo, SampleCounts, Variant
from doxa_scoring.statistics.metrics import (
    Floats,
    compute_refusal_rate,
    divide_or_nan,
    normalize_weights,
)
from doxa_scoring.statistics.vectorization import get_role_indicator
from doxa_scoring.transforms.alignment import align_shared_questions
from doxa_scoring.transforms.synthbench_convention import unify_conventions


def concatenate_results(members: Sequence[ResponseSet]) -> ResponseSet:
    """Concatenate one variant's responses on different datasets, to compute one Index."""
    if len(members) == 1:
        return members[0]
    members = unify_conventions(members)
    dataset_counts = Counter(name for member in members for name in member.dataset_names)
    if repeated := [name for name, count in dataset_counts.items() if count > 1]:
        raise InputError(
            f"More than one of these covers {repeated[0]!r}, and one Index takes one result for "
            "each dataset. `doxa compare` and `doxa blend` take results on the same questions."
        )
    first = members[0]
    for member in members:
        if differences := _list_variant_differences(first.run, member.run):
            raise InputError(
                f"{first.label} and {member.label} differ in {' and '.join(differences)}, and "
                "variants are never pooled. Score them separately, or use `doxa leaderboard`."
            )
    weights = [1 / len(members)] * len(members)
    return replace(
        _merge_metadata(members, weights, first.run.model, first.run.variant),
        question_responses=[*member.question_responses for member in members],
        concepts=[*member.concepts for member in members],
    )


def build_ensemble(
    members: Sequence[ResponseSet], weights: Sequence[float] | None = None
) -> ResponseSet:
    """Return the weighted mean of the distributions and refusal rates of `members`."""
    if len(members) < 2:
        raise InputError(f"An ensemble needs at least 2 runs or result files, got {len(members)}.")
    weights = [1.0] * len(members) if weights is None else weights
    if len(weights) != len(members) or not all(0 < weight < math.inf for weight in weights):
        raise InputError(
            f"weights must be {len(members)} finite numbers above 0, one per member, "
            f"got {list(weights)}."
        )
    shares = normalize_weights(np.array(weights) / max(weights))
    variants = [member.run.variant for member in members]
    composition = sorted(zip((variant.id for variant in variants), shares.tolist(), strict=True))
    models = " + ".join(dict.fromkeys(member.run.model for member in members))
    variant = Variant(id=compute_hash(composition)[:12], elicitation="ensemble")
    aligned = align_shared_questions(members)
    merged = _merge_metadata(members, shares.tolist(), f"ensemble of {models}", variant)
    is_one_panel = len({variant.panel for variant in variants}) == 1
    by_question = zip(*(member.question_responses for member in aligned), strict=True)
    averaged = [_average_responses(copies, shares, is_one_panel) for copies in by_question]
    notes = merged.notes
    if dropped_count := max(len(member.question_responses) for member in members) - len(averaged):
        notes += (f"Left out: {format_count(dropped_count, 'question')} that a member lacks.",)
    return replace(
        merged, question_responses=averaged, convention=aligned[0].convention, notes=notes
    )


def _list_variant_differences(first: RunInfo, second: RunInfo) -> list[str]:
    """Ignore the panel, since each dataset has its own population."""
    settings = [name for name in Variant.model_fields if name not in ("id", "panel", "personas")]
    if None in (first.variant.endpoint, second.variant.endpoint):
        # A result file may omit these two.
        settings = [name for name in settings if name not in ("max_output_tokens", "endpoint")]
    differences = [
        name for name in settings if getattr(first.variant, name) != getattr(second.variant, name)
    ]
    return ["model"] * (first.model != second.model) + differences


def _merge_metadata(
    members: Sequence[ResponseSet], weights: list[float], model: str, variant: Variant
) -> ResponseSet:
    runs = [member.run for member in members]
    unfinished = next((run for run in runs if run.status != "complete"), None)
    counts = {
        name: sum(getattr(member.samples, name) for member in members)
        for name in SampleCounts.model_fields.keys() - {"left_out_by_model", "excluded"}
    } | {"excluded": sum((Counter(member.samples.excluded) for member in members), Counter())}
    return ResponseSet(
        run=RunInfo(
            id=compute_hash([[run.id for run in runs], weights])[:8],
            name=" + ".join(dict.fromkeys(run.name for run in runs)),
            model=model,
            status=unfinished.status if unfinished else "complete",
            reason=unfinished.reason if unfinished else None,
            incomplete=any(run.incomplete for run in runs),
            simulated=any(run.simulated for run in runs),
            random_split=any(run.random_split for run in runs),
            upper_bound=any(run.upper_bound for run in runs),
            variant=variant,
            members=tuple(
                MemberRun(
                    id=source.run.id,
                    model=source.run.model,
                    weight=weight,
                    valid=assess_validity(source).valid,
                )
                for source, weight in zip(members, weights, strict=True)
            ),
        ),
        samples=SampleCounts(**counts),
        usage=sum_usage([member.usage for member in members]),
        panel=PanelSummary(
            has_control=all(member.panel.has_control for member in members),
            personas_by_group={
                group: max(other.panel.personas_by_group.get(group, 0) for other in members)
                for member in members
                for group in member.panel.personas_by_group
            },
        ),
        datasets={name: info for member in members for name, info in member.datasets.items()},
        question_responses=[],
        has_trusted_references=all(member.has_trusted_references for member in members),
        convention=members[0].convention,
        notes=tuple(dict.fromkeys(note for member in members for note in member.notes)),
    )


def _average_responses(
    members: Sequence[QuestionResponses], weights: Floats, is_one_panel: bool
) -> QuestionResponses:
    question = members[0].question
    average = partial(_average_distributions, question, weights, is_one_panel)
    groups = {
        group: average([member.groups[group] for member in members])
        for group in members[0].groups
        if all(group in member.groups for member in members)
    }
    return QuestionResponses(question, average([member.distribution for member in members]), groups)


def _average_distributions(
    question: Question, weights: Floats, is_one_panel: bool, members: Sequence[Distribution]
) -> Distribution:
    """Average over the members that responded, and the shares over those that answered."""
    counts_only = Distribution(
        samples=sum(distribution.samples for distribution in members),
        unreadable=sum(distribution.unreadable for distribution in members),
        unheard_weight=min(
            1.0, float(weights @ [distribution.unheard_weight for distribution in members])
        ),
        stated=any(distribution.stated for distribution in members),
    )
    response_weights = weights * [distribution.has_responses for distribution in members]
    if not response_weights.any():
        return counts_only
    response_weights = normalize_weights(response_weights)
    nonanswers = get_role_indicator(question, Role.NONANSWER)
    shares = np.array([distribution.shares or (0,) * len(nonanswers) for distribution in members]).T
    mean_shares = normalize_weights(shares @ response_weights)
    declined = np.array([distribution.declined or 0 for distribution in members])
    rate = compute_refusal_rate(declined, shares, nonanswers[:, None]) @ response_weights
    # Solve for the `declined` weight at which the refusal rate equals the members' mean.
    nonanswer_share = np.asarray(np.nansum(mean_shares * nonanswers))
    declined_share = np.nan_to_num(
        divide_or_nan(rate - nonanswer_share, 1 - nonanswer_share), nan=declined @ response_weights
    )
    responding = [member for member in members if member.has_responses]
    has_refusal_rate = all(member.declined is not None for member in responding)
    return counts_only.model_copy(
        update={
            "shares": None if np.isnan(mean_shares[0]) else tuple(mean_shares.tolist()),
            "declined": float(np.clip(declined_share, 0, 1)) if has_refusal_rate else None,
            **_combine_sizes(responding, response_weights[response_weights > 0], is_one_panel),
        }
    )


def _combine_sizes(
    members: Sequence[Distribution], weights: Floats, is_one_panel: bool
) -> dict[str, float | None]:
    def combine_sizes(sizes: Sequence[float]) -> float:
        return float(1 / (weights**2 / sizes).sum()) if all(sizes) else 0.0

    effective_sizes = [get_effective_n(member) for member in members]
    n_effective = combine_sizes(effective_sizes)
    if n_effective and is_one_panel:
        # The error from persona selection is common to all members, so it does not average out.
        sample_variances = [
            0 if distribution.stated else 1 / (distribution.n or distribution.samples)
            for distribution in members
        ]
        errors = weights * np.sqrt(np.fmax(0, 1 / np.array(effective_sizes) - sample_variances))
        n_effective = float(1 / (1 / n_effective + errors.sum() ** 2 - (errors**2).sum()))
    return {
        "n": combine_sizes([member.n for member in members]),
        "n_drawn": combine_sizes([member.n_drawn or member.n for member in members]),
        "n_effective": min(n_effective, MAX_MAGNITUDE) or None,
        "personas": max(member.personas or 0 for member in members) or None,
    }
