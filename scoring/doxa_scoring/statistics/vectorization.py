"""Batches questions by option count, so that each metric is computed once per batch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from doxa_core.domain.question import Question, Reference, Role
from doxa_scoring.schemas.questions import Distribution, QuestionId
from doxa_scoring.statistics.metrics import (
    Columns,
    DistributionArrays,
    Floats,
    compute_refusal_rate,
)

_MAX_BATCH_VALUE_COUNT = 100_000
"""Arrays of this size fit in the CPU cache."""


class IncompleteReference(Reference):
    """A reference whose file omits the refusal rate. In a bank, an omitted rate means 0."""


def get_refusal_rate(reference: Reference | None) -> float | None:
    """Return the refusal rate of `reference`, or None if it is unknown."""
    if reference is None or isinstance(reference, IncompleteReference):
        return None
    return reference.refusal_rate or 0.0


class DistributionPair(NamedTuple):
    """The panel's distribution and the reference, for one question and one group."""

    question: Question
    distribution: Distribution
    reference: Reference | None

    @property
    def id(self) -> QuestionId:
        return self.question.dataset, self.question.key

    @property
    def is_scored(self) -> bool:
        return self.reference is not None and self.distribution.has_responses


def _iter_batches(option_counts: Iterable[int], draw_count: int = 1) -> Iterator[list[int]]:
    """Yield cache-sized lists of the indexes of questions with the same option count."""
    by_option_count = defaultdict(list)
    for index, option_count in enumerate(option_counts):
        by_option_count[option_count].append(index)
    for option_count, indexes in by_option_count.items():
        step = max(1, _MAX_BATCH_VALUE_COUNT // (option_count * draw_count))
        for start in range(0, len(indexes), step):
            yield indexes[start : start + step]


def compute_in_batches(
    pairs: Sequence[DistributionPair],
    compute_batch: Callable[[Sequence[DistributionPair]], Columns],
    draw_count: int = 1,
) -> Columns:
    """Apply `compute_batch` to each batch of `pairs`, and return its values in their order."""
    columns = defaultdict[str, Floats](lambda: np.full(len(pairs), np.nan))
    for batch in _iter_batches((len(pair.question.options) for pair in pairs), draw_count):
        for name, values in compute_batch([pairs[index] for index in batch]).items():
            columns[name][batch] = values
    return dict(columns)


def stack_pairs(pairs: Sequence[DistributionPair]) -> DistributionArrays:
    """Stack `pairs`, which must have the same option count. Missing values become NaN."""
    missing = (None,) * len(pairs[0].question.options)
    options = [pair.question.options for pair in pairs]
    references = [pair.reference for pair in pairs]
    return DistributionArrays(
        p=transpose_rows([pair.distribution.shares or missing for pair in pairs]),
        q=transpose_rows([human.shares if human else missing for human in references]),
        p_declined=np.array([pair.distribution.declined for pair in pairs], dtype=np.float64),
        q_declined=np.array([*map(get_refusal_rate, references)], dtype=np.float64),
        positions=transpose_rows([[option.position for option in row] for row in options]),
        nonanswers=transpose_rows(
            [[option.role is Role.NONANSWER for option in row] for row in options]
        ),
    )


def get_role_indicator(question: Question, role: Role) -> Floats:
    """Return 1 for each option that has `role`, and 0 for the others."""
    return np.array([option.role is role for option in question.options], dtype=np.float64)


def add_draw_axis(arrays: DistributionArrays) -> DistributionArrays:
    """Append an axis along which draws can broadcast."""
    return DistributionArrays(*(values[..., None] for values in arrays))


def transpose_rows(rows: Sequence[Sequence[float | None]]) -> Floats:
    return np.ascontiguousarray(np.array(rows, dtype=np.float64).T)


def compute_refusal_rates(arrays: DistributionArrays) -> Columns:
    return {
        "refusal_rate": compute_refusal_rate(arrays.p_declined, arrays.p, arrays.nonanswers),
        "human_refusal_rate": compute_refusal_rate(arrays.q_declined, arrays.q, arrays.nonanswers),
    }


def select_rows(columns: Columns, indexes: Sequence[int]) -> Columns:
    index_array = np.asarray(indexes, dtype=np.int64)
    return {name: values[..., index_array] for name, values in columns.items()}
