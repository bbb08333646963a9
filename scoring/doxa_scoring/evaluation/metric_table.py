"""Per-question metrics of the panel and of each reference predictor."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.evaluation.baselines import compute_baselines
from doxa_scoring.evaluation.ceilings import compute_index_ceilings, compute_split_half_ceilings
from doxa_scoring.evaluation.noise_floor import compute_noise_floor
from doxa_scoring.evaluation.question_metrics import (
    list_referenced_pairs,
    measure_pairs,
)
from doxa_scoring.statistics.metrics import Columns, Floats, divide_or_nan, propagate_nan
from doxa_scoring.statistics.vectorization import DistributionPair, select_rows

PANEL = "panel"
RANDOM = "random"
NOISE_FLOOR = "noise_floor"
SPLIT_HALF = "split_half"
CEILING = "ceiling"


@dataclass(frozen=True)
class MetricTable:
    pairs: Sequence[DistributionPair]
    """Sorted by id, so that the question order of a bank changes no interval."""
    columns: Mapping[str, Columns]
    """By predictor: the constants above, and the other baselines."""

    @classmethod
    def from_responses(
        cls, response_set: ResponseSet, *, include_reference_scores: bool = True
    ) -> Self | None:
        """Return None if no question has both a reference and a parsed sample."""
        referenced = list_referenced_pairs(response_set)
        pairs = [pair for pair in referenced if not response_set.is_topline(pair.question)]
        if not any(pair.is_scored for pair in pairs):
            return None
        panel = measure_pairs(pairs)
        reference_columns = (
            _compute_reference_columns(pairs, response_set) if include_reference_scores else {}
        )
        masked_columns = {
            name: mask_unanswered(columns, panel) for name, columns in reference_columns.items()
        }
        return cls(pairs, {PANEL: panel} | masked_columns).filter_pairs(lambda pair: pair.is_scored)

    @classmethod
    def from_replicates(cls, tables: Sequence[Self]) -> Self:
        """Average each question's metrics over the `tables` that contain it."""
        pairs = {pair.id: pair for table in tables for pair in table.pairs}
        index_by_id = {question_id: index for index, question_id in enumerate(sorted(pairs))}
        bins = [index_by_id[pair.id] for table in tables for pair in table.pairs]

        def average_metric(predictor: str, metric: str) -> Floats:
            values = np.concatenate([table.columns[predictor][metric] for table in tables])
            sums = np.bincount(bins, np.nan_to_num(values))
            counts = np.bincount(bins, ~np.isnan(values))
            return divide_or_nan(sums.astype(np.float64), counts.astype(np.float64))

        return cls(
            [pairs[question_id] for question_id in index_by_id],
            {
                predictor: {metric: average_metric(predictor, metric) for metric in columns}
                for predictor, columns in tables[0].columns.items()
            },
        )

    @property
    def panel(self) -> Columns:
        return self.columns[PANEL]

    def select_indexes(self, indexes: Iterable[int]) -> Self:
        selected = list(indexes)
        columns = {name: select_rows(metrics, selected) for name, metrics in self.columns.items()}
        return type(self)([self.pairs[index] for index in selected], columns)

    def filter_pairs(self, predicate: Callable[[DistributionPair], bool]) -> Self:
        return self.select_indexes(
            index for index, pair in enumerate(self.pairs) if predicate(pair)
        )

    def mask_unpaired(self, other: Self) -> Self:
        """Set each value to NaN where it is NaN in `other`, which has the same questions."""
        columns = {
            predictor: {
                name: propagate_nan(metrics[name], other.columns[predictor][name])
                for name in metrics
            }
            for predictor, metrics in self.columns.items()
        }
        return type(self)(self.pairs, columns)

    def group_indexes(self, label: str) -> dict[str, list[int]]:
        """Return the question indexes for each value of `label`, such as "dataset"."""
        indexes: dict[str, list[int]] = {}
        for index, pair in enumerate(self.pairs):
            indexes.setdefault(getattr(pair.question, label), []).append(index)
        return dict(sorted(indexes.items()))


def _compute_reference_columns(
    pairs: Sequence[DistributionPair], response_set: ResponseSet
) -> dict[str, Columns]:
    return {
        CEILING: compute_index_ceilings(pairs, response_set.datasets),
        SPLIT_HALF: compute_split_half_ceilings(pairs),
        NOISE_FLOOR: compute_noise_floor(pairs),
        **compute_baselines(pairs),
    }


def mask_unanswered(columns: Columns, panel: Columns) -> Columns:
    """Keep the refusal gap where `panel` has one, and other metrics where `panel` has shares."""
    return {
        name: values
        if name == "quality"
        else propagate_nan(values, panel["refusal_gap" if name == "refusal_gap" else "jsd"])
        for name, values in columns.items()
    }
