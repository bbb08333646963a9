"""Reduces per-question metrics to scores with intervals, and to reference scores."""

from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from doxa_scoring.evaluation.ceilings import summarize_ceiling
from doxa_scoring.evaluation.metric_table import (
    CEILING,
    NOISE_FLOOR,
    PANEL,
    SPLIT_HALF,
    MetricTable,
)
from doxa_scoring.evaluation.noise_floor import find_noise_floor_limit
from doxa_scoring.evaluation.normalized_index import compute_index, estimate_index
from doxa_scoring.evaluation.question_metrics import BREAKDOWN_LABELS
from doxa_scoring.schemas.scores import (
    ParitySpread,
    ReferenceScore,
    ReferenceScores,
    Scores,
    ScoreSummary,
    convert_nan_to_none,
)
from doxa_scoring.statistics.bootstrap import (
    count_defined,
    estimate_score,
    get_bounds,
    get_score_offsets,
    resample_scores,
)
from doxa_scoring.statistics.metrics import (
    Columns,
    Floats,
    add_sps,
    compute_column_means,
    is_below,
)
from doxa_scoring.statistics.vectorization import DistributionPair

PARITY_THRESHOLD = 0.8

_METRIC_BY_SCORE = {
    "sps": "jsd",
    "p_dist": "jsd",
    "p_rank": "kendall_tau",
    "p_refuse": "refusal_gap",
}


def summarize_scores(table: MetricTable) -> ScoreSummary:
    reference_scores = {
        name: build_reference_score(columns, compute_index(table, name))
        for name, columns in table.columns.items()
        if name not in (PANEL, CEILING)
    }
    split_half, floor = reference_scores.pop(SPLIT_HALF), reference_scores.pop(NOISE_FLOOR)
    return ScoreSummary(
        scores=estimate_scores(table.pairs, table.panel),
        index=estimate_index(table),
        anchors=ReferenceScores(
            ceiling=summarize_ceiling(table.columns[CEILING]),
            # Counts exclude refusals, and SPS without P_refuse is not comparable to the panel's.
            split_half=split_half and split_half.model_copy(update={"sps": None, "index": None}),
            noise_floor=floor,
            noise_floor_limit=find_noise_floor_limit(table.pairs) if floor else None,
            baselines={name: score for name, score in reference_scores.items() if score},
        ),
    )


def summarize_breakdowns(table: MetricTable) -> dict[str, dict[str, ScoreSummary]]:
    """Return summaries by label and value, for each label that has more than one value."""
    return {
        label: {
            value: summarize_scores(table.select_indexes(indexes))
            for value, indexes in indexes_by_value.items()
        }
        for label in BREAKDOWN_LABELS
        if len(indexes_by_value := table.group_indexes(label)) > 1
    }


def estimate_scores(pairs: Sequence[DistributionPair], metrics: Columns) -> Scores:
    option_counts = [len(pair.question.options) for pair in pairs if pair.distribution.shares]
    resampled = resample_scores(metrics, get_score_offsets(metrics))
    return Scores(
        **{
            name: estimate_score(draws, count_covered_questions(metrics, name), get_bounds(name))
            for name, draws in resampled.items()
        },
        mean_options=fmean(option_counts) if option_counts else None,
        parity=_summarize_parity(metrics["ndam"]),
    )


def count_covered_questions(metrics: Columns, score_name: str) -> int:
    return count_defined(metrics[_METRIC_BY_SCORE.get(score_name, score_name)])


def build_reference_score(metrics: Columns, index: float | None = None) -> ReferenceScore | None:
    if not (question_count := count_defined(metrics["jsd"])):
        return None
    values = {
        name: convert_nan_to_none(value)
        for name, value in add_sps(compute_column_means(metrics)).items()
    }
    return ReferenceScore(**values, index=index, questions=question_count)


def compute_sps(metrics: Columns) -> float | None:
    return convert_nan_to_none(add_sps(compute_column_means(metrics))["sps"])


def _summarize_parity(ndam: Floats) -> ParitySpread | None:
    if not (values := ndam[~np.isnan(ndam)].tolist()):
        return None
    below_count = sum(is_below(value, PARITY_THRESHOLD) for value in values)
    return ParitySpread(
        mean=fmean(values),
        median=median(values),
        minimum=min(values),
        below_threshold=below_count,
        share_at_threshold=1 - below_count / len(values),
    )
