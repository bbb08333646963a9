"""Scores of each group that has references, with P_cond and P_sub."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from doxa_core.domain.question import EVERYONE
from doxa_scoring.aggregation.response_set import QuestionResponses, ResponseSet
from doxa_scoring.evaluation.ceilings import compute_index_ceilings, summarize_ceiling
from doxa_scoring.evaluation.metric_table import mask_unanswered
from doxa_scoring.evaluation.noise_floor import compute_noise_floor
from doxa_scoring.evaluation.question_metrics import (
    has_group_minimum,
    measure_pairs,
    pair_with_reference,
)
from doxa_scoring.evaluation.summary import build_reference_score, estimate_scores
from doxa_scoring.schemas.scores import (
    GroupScores,
    ScoreEstimate,
    SubgroupScores,
    convert_nan_to_none,
)
from doxa_scoring.statistics.bootstrap import (
    count_defined,
    estimate_score,
    get_score_offsets,
    resample_columns,
    resample_means,
)
from doxa_scoring.statistics.metrics import SPS_METRICS, Floats, compute_mean, divide_or_nan

_NOISE_FLOOR_DRAW_COUNT = 3000
"""The total over a group's questions, since only their mean is reported."""


class _GroupMetrics(NamedTuple):
    summary: GroupScores
    jsd: Floats
    gain: Floats
    """Like `jsd`, one value per question with any group, and NaN where this group is unscored."""


def score_groups(response_set: ResponseSet, minimum_n: float) -> SubgroupScores | None:
    """Return None if no question has a group reference."""
    question_responses = [
        responses
        for responses in response_set.question_responses
        if responses.question.references.keys() - {EVERYONE}
    ]
    question_responses.sort(key=lambda responses: responses.id)
    published = dict.fromkeys([*question.references for question in response_set.questions])
    published.pop(EVERYONE, None)
    if not published:
        return None
    matched = [group for group in published if response_set.panel.personas_by_group.get(group)]
    group_metrics = [
        _score_group(response_set, question_responses, group, minimum_n) for group in matched
    ]
    scored_groups = [metrics for metrics in group_metrics if count_defined(metrics.jsd)]
    by_attribute: dict[str, list[Floats]] = {}
    for metrics in scored_groups:
        by_attribute.setdefault(metrics.summary.group.partition("=")[0], []).append(metrics.jsd)
    p_cond, gain = estimate_conditioning([metrics.gain for metrics in scored_groups])
    p_sub = estimate_p_sub([metrics.jsd for metrics in scored_groups])
    return SubgroupScores(
        minimum_n=minimum_n,
        groups=[metrics.summary for metrics in group_metrics],
        unmatched=[group for group in published if group not in matched],
        p_cond=p_cond,
        conditioning_gain=gain,
        p_sub=p_sub,
        p_sub_reason=None if p_sub else _explain_missing_p_sub(len(scored_groups), minimum_n),
        p_sub_by_attribute={
            name: estimate
            for name, jsds in by_attribute.items()
            if (estimate := estimate_p_sub(jsds))
        },
    )


def _score_group(
    response_set: ResponseSet,
    question_responses: Sequence[QuestionResponses],
    name: str,
    minimum_n: float,
) -> _GroupMetrics:
    candidates = {
        index: pair_with_reference(responses, name)
        for index, responses in enumerate(question_responses)
        if name in responses.groups and name in responses.question.references
    }
    eligible = {
        index: pair
        for index, pair in candidates.items()
        if pair.is_scored and has_group_minimum(pair.distribution, minimum_n)
    }
    pairs = list(eligible.values())
    sizes = [pair.reference.n for pair in pairs if pair.reference and pair.reference.n]
    jsd, gain = np.full((2, len(question_responses)), np.nan)
    scores = floor = ceiling = None
    if pairs:
        metrics = measure_pairs(pairs)
        jsd[list(eligible)] = metrics["jsd"]
        if response_set.panel.has_control:
            control = [
                pair._replace(distribution=question_responses[index].distribution)
                for index, pair in eligible.items()
            ]
            gain[list(eligible)] = measure_pairs(control)["jsd"] - metrics["jsd"]
        scores = estimate_scores(pairs, metrics)
        draw_count = math.ceil(_NOISE_FLOOR_DRAW_COUNT / len(pairs))
        floors = compute_noise_floor(pairs, (*SPS_METRICS, "ndam"), draw_count)
        floor = build_reference_score(mask_unanswered(floors, metrics))
        ceiling = summarize_ceiling(
            mask_unanswered(compute_index_ceilings(pairs, response_set.datasets), metrics)
        )
    group = GroupScores(
        group=name,
        personas=response_set.panel.personas_by_group[name],
        human_n=median(sizes) if sizes else None,
        below_minimum=len(candidates) - len(eligible),
        scores=scores,
        noise_floor=floor,
        ceiling=ceiling,
        conditioning_gain=convert_nan_to_none(compute_mean(gain)),
    )
    return _GroupMetrics(group, jsd, gain)


def estimate_conditioning(
    group_gains: Sequence[Floats],
) -> tuple[ScoreEstimate | None, ScoreEstimate | None]:
    """Estimate P_cond and the unclipped gain, from each group's gain on each question."""
    if not (gains := [gain for gain in group_gains if count_defined(gain)]):
        return None, None
    table = np.stack(gains)
    table = table[:, ~np.isnan(table).all(axis=0)]
    draws, question_count = resample_means(table).T, table.shape[1]
    p_cond = estimate_score(compute_mean(np.maximum(0, draws)), question_count)
    # Clipping biases the gain upward, by at most the positive part of each group's error.
    inflation = estimate_score(compute_mean(np.maximum(0, draws - draws[0])), question_count).high
    if p_cond.value is not None and inflation is not None:
        p_cond = p_cond.model_copy(update={"low": max(0, p_cond.value - inflation)})
    return p_cond, estimate_score(compute_mean(draws), question_count)


def estimate_p_sub(group_jsds: Sequence[Floats]) -> ScoreEstimate | None:
    """Estimate P_sub from per-question JSDs. None unless two or more groups share a question."""
    if len(group_jsds) < 2:
        return None
    table = np.stack(group_jsds)
    shared = table[:, ~np.isnan(table).any(axis=0)]
    if not (question_count := shared.shape[1]):
        return None
    columns = {f"group {index}": jsd for index, jsd in enumerate(shared)}
    offsets = {name: get_score_offsets({"jsd": jsd})["jsd"] for name, jsd in columns.items()}
    p_dist = 1 - np.stack(list(resample_columns(columns, offsets).values()))
    average = p_dist.mean(axis=0)
    p_sub = estimate_score(1 - divide_or_nan(p_dist.std(axis=0), average), question_count)
    # Noise adds spread even between equal groups, by at most the SD of their errors.
    inflation = estimate_score(
        divide_or_nan((p_dist - p_dist[:, :1]).std(axis=0), average), question_count
    ).high
    if p_sub.value is None or inflation is None:
        return p_sub
    return p_sub.model_copy(update={"high": min(1, p_sub.value + inflation)})


def _explain_missing_p_sub(scored_group_count: int, minimum_n: float) -> str:
    if scored_group_count < 2:
        return f"it needs 2 scored groups, got {scored_group_count}"
    return f"no question has human answers and {minimum_n:g} samples in every scored group"
