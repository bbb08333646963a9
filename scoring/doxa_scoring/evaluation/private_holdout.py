"""The private holdout: the questions of each bank whose references are never published."""

import hashlib
import math
from collections.abc import Mapping

from doxa_core.domain.question import Question
from doxa_core.domain.question_bank import HOLDOUT_PERCENTS, BankInfo
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.evaluation.metric_table import MetricTable
from doxa_scoring.evaluation.summary import compute_sps
from doxa_scoring.schemas.questions import QuestionResult
from doxa_scoring.schemas.scores import HoldoutCheck
from doxa_scoring.statistics.bootstrap import MIN_QUESTION_COUNT, count_defined
from doxa_scoring.statistics.metrics import is_above

_MIN_VERIFIED_QUESTION_COUNT = 20
"""Per side. With fewer, the threshold spans the whole scale, and copied references would pass."""


def is_private(question: Question | QuestionResult, datasets: Mapping[str, BankInfo]) -> bool:
    digest = hashlib.sha256(f"{_get_base_name(question.dataset)}:{question.key}".encode())
    return int(digest.hexdigest()[:8], 16) % 100 < get_holdout_percent(question.dataset, datasets)


def get_holdout_percent(dataset: str, datasets: Mapping[str, BankInfo]) -> int:
    info = datasets.get(dataset)
    declared = info.holdout_percent if info else None
    return HOLDOUT_PERCENTS.get(_get_base_name(dataset), 0) if declared is None else declared


def _get_base_name(dataset: str) -> str:
    """A subset of a dataset, such as `gss (2024)`, shares the holdout of the full dataset."""
    return dataset.partition(" (")[0]


def check_holdout(response_set: ResponseSet, table: MetricTable) -> HoldoutCheck:
    """Compare SPS on the public and the private questions, to detect fitting to the former."""
    datasets = response_set.datasets
    private_ids = {pair.id for pair in table.pairs if is_private(pair.question, datasets)}
    public = table.filter_pairs(lambda pair: pair.id not in private_ids).panel
    private = table.filter_pairs(lambda pair: pair.id in private_ids).panel
    public_count, private_count = count_defined(public["jsd"]), count_defined(private["jsd"])
    min_count, smaller_side = min((private_count, "private"), (public_count, "public"))
    unchecked = HoldoutCheck(
        status="unchecked",
        reason=f"under {_MIN_VERIFIED_QUESTION_COUNT} {smaller_side} questions",
        public_questions=public_count,
        private_questions=private_count,
    )
    if not response_set.has_trusted_references:
        return unchecked.model_copy(update={"reason": "the human answers are the file's own"})
    public_sps, private_sps = compute_sps(public), compute_sps(private)
    if min_count < MIN_QUESTION_COUNT or public_sps is None or private_sps is None:
        return unchecked
    gap, threshold = abs(public_sps - private_sps), max(0.05, 0.5 / math.sqrt(min_count))
    scores = {"public_sps": public_sps, "private_sps": private_sps, "gap": gap}
    measured = unchecked.model_copy(update=scores | {"threshold": threshold})
    if is_above(gap, threshold):
        return measured.model_copy(update={"status": "flagged", "reason": None})
    if min_count >= _MIN_VERIFIED_QUESTION_COUNT:
        return measured.model_copy(update={"status": "verified", "reason": None})
    return measured
