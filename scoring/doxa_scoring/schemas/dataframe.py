"""Conversion of question results to a tidy pandas DataFrame."""

from collections.abc import Sequence

import pandas as pd

from doxa_core.domain.question import EVERYONE
from doxa_scoring.schemas.questions import QuestionResult, ScoredDistribution
from doxa_scoring.schemas.scores import Metrics

_LABEL_COLUMNS = ("dataset", "question", "text", "group", "option")
_NUMERIC_COLUMNS = (
    "share",
    "low",
    "high",
    "human_share",
    "n",
    "refusal_rate",
    "human_refusal_rate",
)


def build_dataframe(questions: Sequence[QuestionResult], *, include_groups: bool) -> pd.DataFrame:
    rows = [
        (
            question.dataset,
            question.key,
            question.text,
            group,
            option,
            *_get_numeric_values(distribution, index),
        )
        for question in questions
        for group, distribution in (
            {EVERYONE: question} | (question.groups if include_groups else {})
        ).items()
        for index, option in enumerate(question.options)
    ]
    numeric_columns = [*_NUMERIC_COLUMNS, *Metrics.model_fields]
    return pd.DataFrame(rows, columns=[*_LABEL_COLUMNS, *numeric_columns]).astype(
        dict.fromkeys(numeric_columns, float)
    )


def _get_numeric_values(distribution: ScoredDistribution, option_index: int) -> list[float | None]:
    per_option = (
        distribution.shares,
        distribution.low,
        distribution.high,
        distribution.human_shares,
    )
    return [
        *(values[option_index] if values else None for values in per_option),
        distribution.n,
        distribution.refusal_rate,
        distribution.human_refusal_rate,
        *(value for _, value in distribution.metrics or Metrics()),
    ]
