"""Ranks variants on one question set per dataset."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from math import inf
from statistics import fmean, stdev
from typing import NamedTuple

from doxa_scoring.aggregation.usage import sum_usage
from doxa_scoring.evaluation.metric_table import MetricTable
from doxa_scoring.evaluation.obstacles import ObstacleKind
from doxa_scoring.evaluation.summary import compute_sps, summarize_scores
from doxa_scoring.leaderboard.eligibility import (
    EligibleRun,
    select_comparable_runs,
    select_eligible_runs,
    select_ranked_questions,
)
from doxa_scoring.leaderboard.submission_validation import ValidatedSubmission
from doxa_scoring.publication.aggregate_plan import (
    PublicationPlan,
    list_withheld_references,
    plan_publication,
    remove_references,
)
from doxa_scoring.publication.redaction import redact_summary
from doxa_scoring.schemas.leaderboard import (
    Leaderboard,
    LeaderboardEntry,
    RankingScore,
    VariantRanking,
)
from doxa_scoring.schemas.questions import QuestionId
from doxa_scoring.schemas.result import Variant
from doxa_scoring.statistics.metrics import METRIC_VERSIONS, is_above
from doxa_scoring.transforms.alignment import align_shared_questions
from doxa_scoring.transforms.synthbench_convention import unify_conventions


class _ScoredRun(NamedTuple):
    run: EligibleRun
    table: MetricTable
    """The run's metrics on the ranked questions of one dataset."""


type _RunsByVariant = dict[tuple[str, Variant], list[_ScoredRun]]


def plan_submissions(submissions: Sequence[ValidatedSubmission]) -> dict[str, PublicationPlan]:
    """Return by source the joint publication plans of the submissions that are not rejected."""
    response_sets = {
        submission.validation.source: submission.response_set
        for submission in submissions
        if submission.response_set
    }
    return dict(zip(response_sets, plan_publication(response_sets.values()), strict=True))


def build_leaderboard(
    submissions: Sequence[ValidatedSubmission],
    *,
    include_simulated: bool = False,
    public: bool = False,
) -> Leaderboard:
    """Rank `submissions`. With `public`, redact the scores and ignore `include_simulated`."""
    waived = [ObstacleKind.SIMULATED] if include_simulated and not public else []
    runs, excluded = select_eligible_runs(submissions, waived=waived, is_public=public)
    response_sets = unify_conventions([run.response_set for run in runs])
    runs = [
        run._replace(response_set=response_set)
        for run, response_set in zip(runs, response_sets, strict=True)
    ]
    plans = plan_submissions(submissions) if public else {}
    by_dataset: dict[str, _RunsByVariant] = {}
    for dataset in sorted({*response_set.dataset_names for response_set in response_sets}):
        if questions := select_ranked_questions(runs, dataset):
            comparable, incomparable = select_comparable_runs(runs, dataset, questions)
            excluded += incomparable
            question_ids = {question_id for question_id, _ in questions}
            if by_variant := _score_runs(comparable, question_ids, plans):
                by_dataset[dataset] = by_variant
    boards = [_rank_variants([dataset], by_variant) for dataset, by_variant in by_dataset.items()]
    on_all_datasets = {
        variant: [*by_variant[variant] for by_variant in by_dataset.values()]
        for variant in next(iter(by_dataset.values()), {})
        if all(variant in by_variant for by_variant in by_dataset.values())
    }
    if len(boards) > 1 and on_all_datasets:
        boards.insert(0, _rank_variants(list(by_dataset), on_all_datasets))
    if any(plan.aggregated_references for plan in plans.values()):
        boards = [
            board.model_copy(update={"entries": [*map(redact_summary, board.entries)]})
            for board in boards
        ]
    return Leaderboard(
        made_at=datetime.now(UTC).isoformat(timespec="seconds"),
        metric_versions=METRIC_VERSIONS,
        convention=response_sets[0].convention if response_sets else "doxa",
        boards=boards,
        excluded=excluded,
    )


def _score_runs(
    runs: Sequence[EligibleRun], question_ids: set[QuestionId], plans: Mapping[str, PublicationPlan]
) -> _RunsByVariant:
    """With `plans`, a withheld reference counts only if every run's plan aggregates it."""
    response_sets = align_shared_questions(
        [run.response_set.select_questions(question_ids) for run in runs]
    )
    if plans:
        allowed = frozenset.intersection(
            *(plans[run.validation.source].aggregated_references for run in runs)
        )
        withheld = {*list_withheld_references(run.response_set) for run in runs}
        response_sets = [
            remove_references(response_set, withheld - allowed) for response_set in response_sets
        ]
    by_variant: _RunsByVariant = {}
    for run, response_set in zip(runs, response_sets, strict=True):
        if table := MetricTable.from_responses(response_set):
            key = response_set.run.model, response_set.run.variant
            by_variant.setdefault(key, []).append(_ScoredRun(run, table))
    return by_variant


def _rank_variants(datasets: list[str], by_variant: _RunsByVariant) -> VariantRanking:
    entries = [
        _build_entry(scored_runs, is_single_dataset=len(datasets) == 1)
        for scored_runs in by_variant.values()
    ]
    has_indexes = all(entry.index and entry.index.value is not None for entry in entries)
    ranked_by: RankingScore = "index" if has_indexes else "sps"

    def get_score(entry: LeaderboardEntry) -> float:
        value = entry.get_ranking_score(ranked_by).value
        return -inf if value is None else value

    def get_sort_key(entry: LeaderboardEntry) -> tuple[float, float, str]:
        return -get_score(entry), inf if entry.cost_usd is None else entry.cost_usd, entry.model

    def add_rank(entry: LeaderboardEntry) -> LeaderboardEntry:
        rank = 1 + sum(is_above(get_score(other), get_score(entry)) for other in entries)
        return entry.model_copy(update={"rank": rank})

    tables = (table for scored_runs in by_variant.values() for _, table in scored_runs)
    return VariantRanking(
        datasets=datasets,
        questions=len({pair.id for table in tables for pair in table.pairs}),
        ranked_by=ranked_by,
        entries=[add_rank(entry) for entry in sorted(entries, key=get_sort_key)],
    )


def _build_entry(scored_runs: Sequence[_ScoredRun], *, is_single_dataset: bool) -> LeaderboardEntry:
    tables = [table for _, table in scored_runs]
    summary = summarize_scores(MetricTable.from_replicates(tables))
    replicate_scores = [sps for table in tables if (sps := compute_sps(table.panel)) is not None]
    has_replicates = is_single_dataset and len(replicate_scores) > 1
    # A run on several datasets has one table for each.
    runs = list({run.validation.source: run for run, _ in scored_runs}.values())
    response_sets, first = [run.response_set for run in runs], runs[0].response_set.run
    holdout_statuses = {
        run.validation.holdout.status if run.validation.holdout else "unchecked" for run in runs
    }
    usages = [response_set.usage for response_set in response_sets]
    usage, sps = sum_usage(usages), summary.scores.sps.value
    cost_per_question = cost = None
    if usage.cost_usd is not None:
        question_responses = [*response_set.question_responses for response_set in response_sets]
        cost_per_question = usage.cost_usd / len(question_responses)
        cost = cost_per_question * len({responses.id for responses in question_responses})
    token_counts = [report.tokens_per_response for report in usages if report.tokens_per_response]
    return LeaderboardEntry(
        **vars(summary),
        model=first.model,
        variant=first.variant,
        runs=[response_set.run.id for response_set in response_sets],
        replicate_sd=stdev(replicate_scores) if has_replicates else None,
        holdout="flagged" if "flagged" in holdout_statuses else min(holdout_statuses),
        simulated=first.simulated,
        release_reasons=[reason for run in runs if (reason := run.validation.release_reason)],
        cost_usd=cost,
        is_cost_estimated=usage.is_cost_estimated,
        cost_per_100q=None if cost_per_question is None else 100 * cost_per_question,
        cost_per_sps_point=cost / sps if cost is not None and sps else None,
        tokens_per_response=fmean(token_counts) if len(token_counts) == len(usages) else None,
        prices=usage.prices,
    )
