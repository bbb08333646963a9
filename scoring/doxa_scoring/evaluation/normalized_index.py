"""The Index: SPS rescaled so that the random baseline is 0 and the human ceiling is 100."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from doxa_scoring.evaluation.ceilings import summarize_ceiling
from doxa_scoring.evaluation.metric_table import CEILING, PANEL, RANDOM, MetricTable
from doxa_scoring.schemas.scores import (
    Ceiling,
    DatasetIndex,
    NormalizedIndex,
    ScoreEstimate,
    convert_nan_to_none,
)
from doxa_scoring.statistics.bootstrap import (
    Offsets,
    estimate_score,
    get_difference_offsets,
    get_score_offsets,
    resample_scores,
)
from doxa_scoring.statistics.metrics import (
    SPS_METRICS,
    TOLERANCE,
    Columns,
    Floats,
    add_sps,
    compute_column_means,
    divide_or_nan,
)
from doxa_scoring.statistics.vectorization import select_rows


@dataclass(frozen=True)
class _IndexDraws:
    index: Floats
    sps: Floats
    random_sps: Floats


@dataclass(frozen=True)
class _Stratum:
    """One dataset's questions for which the predictor, baseline and ceiling are all defined."""

    name: str
    metrics: Columns
    reference_metrics: Columns
    ceiling: Ceiling

    def resample_index(self, offsets: Offsets, stream: int) -> _IndexDraws:
        return _normalize_sps(
            resample_scores(self.metrics | self.reference_metrics, offsets, stream)
        )


def estimate_index(table: MetricTable) -> NormalizedIndex | None:
    """Return None if no reference has an n."""
    if not (strata := list(_split_by_dataset(table, PANEL))):
        return None
    draws = [
        part.resample_index(get_score_offsets(part.metrics), stream)
        for stream, part in enumerate(strata)
    ]
    datasets = {
        stratum.name: DatasetIndex(
            index=estimate_score(scaled.index, stratum.ceiling.questions),
            sps=convert_nan_to_none(scaled.sps[0]),
            random_sps=convert_nan_to_none(scaled.random_sps[0]),
            ceiling=stratum.ceiling,
        )
        for stratum, scaled in zip(strata, draws, strict=True)
    }
    return NormalizedIndex(
        **vars(_estimate_mean_index([part.index for part in draws], strata)), datasets=datasets
    )


def estimate_index_difference(first: MetricTable, second: MetricTable) -> ScoreEstimate | None:
    """Estimate the Index of `second` minus that of `first`. Apply `mask_unpaired` to both first."""
    before, after = (list(_split_by_dataset(table, PANEL)) for table in (first, second))
    changes = [
        b.resample_index(get_difference_offsets(a.metrics, b.metrics), stream).index
        - a.resample_index({}, stream).index
        for stream, (a, b) in enumerate(zip(before, after, strict=True))
    ]
    return _estimate_mean_index(changes, before) if before else None


def compute_index(table: MetricTable, predictor: str) -> float | None:
    strata = _split_by_dataset(table, predictor)
    values = [
        _normalize_sps(
            add_sps(compute_column_means(stratum.metrics | stratum.reference_metrics))
        ).index
        for stratum in strata
    ]
    return convert_nan_to_none(np.mean(values)) if values else None


def _estimate_mean_index(draws: Sequence[Floats], strata: Sequence[_Stratum]) -> ScoreEstimate:
    question_counts = [stratum.ceiling.questions for stratum in strata]
    # Datasets have equal weight, so the smallest determines the reliability of the interval.
    return estimate_score(np.mean(draws, axis=0), min(question_counts)).model_copy(
        update={"questions": sum(question_counts)}
    )


def _split_by_dataset(table: MetricTable, predictor: str) -> Iterator[_Stratum]:
    predicted, random, ceilings = (table.columns[name] for name in (predictor, RANDOM, CEILING))
    metrics = {name: predicted[name] for name in SPS_METRICS}
    reference_metrics = {f"random_{name}": random[name] for name in SPS_METRICS}
    reference_metrics["ceiling"] = ceilings["ceiling"]
    # A question has no JSD if it has only refusals, and no refusal gap if its file has no rate.
    predicted_values, random_values = (
        np.fmax(columns["jsd"], columns["refusal_gap"]) for columns in (predicted, random)
    )
    is_defined = ~np.isnan(predicted_values + random_values + ceilings["quality"])
    for name, indexes in table.group_indexes("dataset").items():
        selected = [index for index in indexes if is_defined[index]]
        if ceiling := summarize_ceiling(select_rows(ceilings, selected)):
            yield _Stratum(
                name,
                select_rows(metrics, selected),
                select_rows(reference_metrics, selected),
                ceiling,
            )


def _normalize_sps(averages: Columns) -> _IndexDraws:
    """Compute the Index from the means of a stratum's metrics and reference metrics."""
    sps = averages["sps"]
    random_sps = add_sps({name: averages[f"random_{name}"] for name in SPS_METRICS})["sps"]
    scale_range = averages["ceiling"] - random_sps
    return _IndexDraws(
        100 * divide_or_nan(sps - random_sps, scale_range * (scale_range > TOLERANCE)),
        sps,
        random_sps,
    )
