"""Paired differences between the scores of two runs on the same questions."""

import numpy as np

from doxa_scoring.evaluation.metric_table import MetricTable
from doxa_scoring.evaluation.normalized_index import estimate_index_difference
from doxa_scoring.evaluation.summary import count_covered_questions
from doxa_scoring.schemas.scores import ScoreEstimate
from doxa_scoring.statistics.bootstrap import (
    estimate_score,
    get_difference_offsets,
    resample_scores,
)
from doxa_scoring.statistics.intervals import ALPHA, compute_sign_flip_p_values
from doxa_scoring.statistics.metrics import add_sps


def estimate_changes(
    first: MetricTable, second: MetricTable, alpha: float = ALPHA
) -> tuple[dict[str, ScoreEstimate], ScoreEstimate | None]:
    """Estimate the change in each score and in the Index, which is significant only if SPS is."""
    first, second = first.mask_unpaired(second), second.mask_unpaired(first)
    scores, index = (
        estimate_score_changes(first, second, alpha),
        estimate_index_difference(first, second),
    )
    is_significant = (scores["sps"].low or 0) > 0 or (scores["sps"].high or 0) < 0
    return scores, index if is_significant or index is None else _extend_to_zero(index)


def estimate_score_changes(
    first: MetricTable, second: MetricTable, alpha: float = ALPHA
) -> dict[str, ScoreEstimate]:
    """An interval excludes 0 only if a sign-flip test of all the scores rejects at `alpha`."""
    offsets = get_difference_offsets(first.panel, second.panel)
    before = resample_scores(first.panel, {})
    after = resample_scores(second.panel, offsets)
    first_values, second_values = add_sps(first.panel), add_sps(second.panel)
    differences = np.stack([second_values[name] - first_values[name] for name in before])
    changes = {}
    for name, p_value in zip(before, compute_sign_flip_p_values(differences), strict=True):
        change = estimate_score(
            after[name] - before[name], count_covered_questions(first.panel, name)
        )
        changes[name] = change if p_value <= alpha else _extend_to_zero(change)
    return changes


def _extend_to_zero(change: ScoreEstimate) -> ScoreEstimate:
    if change.low is None or change.high is None:
        return change
    return change.model_copy(update={"low": min(0, change.low), "high": max(0, change.high)})
