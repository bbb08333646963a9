"""Removes from a result what the holdout and the redistribution tiers protect."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import cast

from doxa_core.domain.design import Design
from doxa_core.domain.question_bank import BankInfo
from doxa_core.domain.review_split import ReviewSplit
from doxa_core.utils.text import format_count
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.analyses.drift import compute_drift
from doxa_scoring.publication.aggregate_plan import (
    SECONDARY_METRICS,
    PublicationPlan,
    get_redistribution_tier,
    is_withheld,
    remove_references,
)
from doxa_scoring.publication.subtraction_guard import MIN_WITHHELD_COUNT
from doxa_scoring.schemas.questions import QuestionResult, ScoredDistribution
from doxa_scoring.schemas.result import Result
from doxa_scoring.schemas.scores import (
    GroupScores,
    ReferenceScore,
    ReferenceScores,
    ScoreEstimate,
    ScoreSummary,
    SubgroupScores,
)

_CLEARED_REFERENCE_FIELDS = dict.fromkeys(
    name
    for name in ScoredDistribution.model_fields
    if name.startswith("human_") or name == "metrics"
)
_CLEARED_HOLDOUT_FIELDS = dict.fromkeys(("public_sps", "private_sps", "gap"))

_REDACTION_NOTE = "For publication: private questions and restricted datasets are withheld."


def redact_result(result: Result, plan: PublicationPlan) -> Result:
    """Redact `result`, which is the evaluation of `plan.response_set`.

    A private question keeps only the panel's distribution, and a restricted one only its wording.
    """
    response_set = plan.response_set
    withheld_flags = [is_withheld(question, response_set) for question in response_set.questions]
    if not any(withheld_flags):
        return result
    if plan.aggregated_references:
        result = _redact_aggregates(result, plan)
    return result.model_copy(
        update={
            "redacted": True,
            "unscored_references": sorted(response_set.withheld_references),
            "questions": [
                _redact_question(row, response_set) if is_row_withheld else row
                for row, is_row_withheld in zip(result.questions, withheld_flags, strict=True)
            ],
            # Its priors, star counts and small breakdowns would reveal withheld references.
            "reviews": None,
            "datasets": _redact_datasets(result.datasets),
            "concepts": [
                comparison
                for comparison in result.concepts
                if get_redistribution_tier(comparison.dataset, response_set) == "full"
            ],
            "notes": [_REDACTION_NOTE, *_describe_unscored_questions(response_set), *result.notes],
        }
    )


def redact_design(design: Design, response_set: ResponseSet) -> Design:
    """Remove the withheld references from the design that `response_set` was aggregated from."""
    withheld_flags = [is_withheld(question, response_set) for question in design.questions]
    if not any(withheld_flags):
        return design
    questions = [
        question.model_copy(update={"references": {}}) if is_question_withheld else question
        for question, is_question_withheld in zip(design.questions, withheld_flags, strict=True)
    ]
    datasets = _redact_datasets(design.metadata.datasets)
    metadata = design.metadata.model_copy(update={"datasets": datasets})
    return replace(design, questions=questions, metadata=metadata)


def redact_summary[Summary: Result | ScoreSummary | GroupScores](
    summary: Summary, hidden_metrics: Collection[str] = SECONDARY_METRICS
) -> Summary:
    """Redact scores that cover withheld references.

    The parity spread is always removed, since a minimum or a median is one question's score. So is
    the question-blind baseline, which is computed from the other questions' references.
    """

    def redact_reference_score(score: ReferenceScore | None) -> ReferenceScore | None:
        return score and score.model_copy(update=dict.fromkeys(hidden_metrics))

    hidden = dict.fromkeys(hidden_metrics, ScoreEstimate(value=None, questions=0)) | {
        "parity": None
    }
    update: dict[str, object] = {
        "scores": summary.scores and summary.scores.model_copy(update=hidden)
    }
    if isinstance(reference_scores := getattr(summary, "anchors", None), ReferenceScores):
        baselines = {
            name: redact_reference_score(score)
            for name, score in reference_scores.baselines.items()
        }
        baselines.pop("question_blind", None)
        update["anchors"] = reference_scores.model_copy(
            update={
                "split_half": redact_reference_score(reference_scores.split_half),
                "noise_floor": redact_reference_score(reference_scores.noise_floor),
                "baselines": baselines,
            }
        )
    return cast(Summary, summary.model_copy(update=update))


def _redact_aggregates(result: Result, plan: PublicationPlan) -> Result:
    holdout = result.holdout
    if holdout and plan.should_hide_holdout_scores:
        holdout = holdout.model_copy(update=_CLEARED_HOLDOUT_FIELDS)
    return redact_summary(result, plan.hidden_metrics).model_copy(
        update={
            "holdout": holdout,
            "subgroups": result.subgroups and _redact_subgroups(result.subgroups, plan),
            "breakdowns": {
                label: {
                    value: redact_summary(summary)
                    for value, summary in slices.items()
                    if (label, value) not in plan.hidden_slices
                }
                for label, slices in result.breakdowns.items()
            },
            "drift": compute_drift(
                remove_references(plan.response_set, plan.aggregated_references)
            ),
        }
    )


def _redact_subgroups(subgroups: SubgroupScores, plan: PublicationPlan) -> SubgroupScores:
    withheld = defaultdict[str, set[tuple[str, str]]](set)
    for dataset, key, group in plan.aggregated_references:
        withheld[group].add((dataset, key))
    scored_groups = [scores.group for scores in subgroups.groups if scores.scores]

    def is_safe(groups: Iterable[str]) -> bool:
        """P_sub covers the questions that its groups share, which must not be a new subset."""
        sets = [withheld[group] for group in groups]
        shared = set.intersection(*sets)
        return not shared or all(question_ids == shared for question_ids in sets)

    update: dict[str, object] = {
        "groups": [*map(redact_summary, subgroups.groups)],
        "p_sub_by_attribute": {
            attribute: p_sub
            for attribute, p_sub in subgroups.p_sub_by_attribute.items()
            if is_safe(group for group in scored_groups if group.partition("=")[0] == attribute)
        },
    }
    if subgroups.p_sub and not is_safe(scored_groups):
        update |= {"p_sub": None, "p_sub_reason": "its groups have different withheld questions"}
    return subgroups.model_copy(update=update)


def _redact_question(row: QuestionResult, response_set: ResponseSet) -> QuestionResult:
    if get_redistribution_tier(row.dataset, response_set) != "full":
        return row.model_copy(update=vars(ScoredDistribution()) | {"groups": {}})
    groups = {
        name: distribution.model_copy(update=_CLEARED_REFERENCE_FIELDS)
        for name, distribution in row.groups.items()
    }
    return row.model_copy(update=_CLEARED_REFERENCE_FIELDS | {"groups": groups})


def _describe_unscored_questions(response_set: ResponseSet) -> list[str]:
    if not (count := sum(not group for _, _, group in response_set.withheld_references)):
        return []
    return [
        f"Left out of the scores: {format_count(count, 'withheld question')}. These count only in "
        f"a complete run, {MIN_WITHHELD_COUNT} or more at a time, and never if citation-only."
    ]


def _redact_datasets(datasets: Mapping[str, BankInfo]) -> dict[str, BankInfo]:
    return {name: _redact_bank_info(info) for name, info in datasets.items()}


def _redact_bank_info(info: BankInfo) -> BankInfo:
    split = info.review_split and ReviewSplit(facts=info.review_split.facts)
    return info.model_copy(update={"review_split": split})
