"""Compares runs on the questions that they share."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean, median, stdev

import numpy as np

from doxa_core.domain.question import Reference
from doxa_core.errors import InputError
from doxa_core.utils.text import format_count
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.evaluation.metric_table import MetricTable
from doxa_scoring.evaluation.question_metrics import measure_pairs, pair_with_reference
from doxa_scoring.evaluation.score_changes import (
    estimate_changes,
)
from doxa_scoring.evaluation.summary import summarize_scores
from doxa_scoring.evaluation.validity import assess_validity
from doxa_scoring.schemas.comparison import (
    ComparedRun,
    Comparison,
    Concordance,
    QuestionChange,
    ReplicateSpread,
    RunDifference,
)
from doxa_scoring.schemas.scores import convert_nan_to_none
from doxa_scoring.statistics.bootstrap import (
    estimate_mean,
)
from doxa_scoring.statistics.intervals import ALPHA
from doxa_scoring.statistics.metrics import (
    METRIC_VERSIONS,
    TOLERANCE,
    Columns,
    Floats,
    compute_mean,
    propagate_nan,
)
from doxa_scoring.statistics.vectorization import DistributionPair
from doxa_scoring.transforms.alignment import align_shared_questions

MAX_CHANGED_QUESTION_COUNT = 10
_SAMPLE_SIZE_TOLERANCE = 0.1
"""Unparsed replies alone make effective sample sizes differ by up to this fraction."""


def compare_runs(response_sets: Sequence[ResponseSet]) -> Comparison:
    """Compare each later run with the first."""
    if len(response_sets) < 2:
        raise InputError("Give two or more runs or result files, or one run and --questions.")
    aligned = _select_common_responses(align_shared_questions(response_sets))
    tables = [MetricTable.from_responses(response_set) for response_set in aligned]
    runs = [
        ComparedRun(
            run=response_set.run,
            validity=assess_validity(response_set),
            usage=response_set.usage,
            n=median(responses.distribution.n for responses in shared.question_responses),
            summary=summarize_scores(table) if table else None,
        )
        for response_set, shared, table in zip(response_sets, aligned, tables, strict=True)
    ]
    metrics = [
        measure_pairs(
            [pair_with_reference(responses) for responses in response_set.question_responses]
        )
        for response_set in aligned
    ]
    pairwise_jsd = {
        (a, b): _compute_pairwise_jsd(aligned[a], aligned[b])
        for a, b in combinations(range(len(runs)), 2)
    }
    first, alpha = tables[0], ALPHA / (len(response_sets) - 1)
    changes = [
        estimate_changes(first, other, alpha) if first and other else ({}, None)
        for other in tables[1:]
    ]
    return Comparison(
        metric_versions=METRIC_VERSIONS,
        convention=aligned[0].convention,
        questions=len(aligned[0].question_responses),
        runs=runs,
        differences=[
            RunDifference(
                first=0,
                second=run_index,
                scores=scores,
                index=index,
                moved=_list_largest_changes(
                    aligned[0], pairwise_jsd[0, run_index], metrics[0], metrics[run_index]
                ),
            )
            for run_index, (scores, index) in enumerate(changes, 1)
        ],
        concordance=[
            Concordance(
                first=a,
                second=b,
                jsd=estimate_mean("jsd", jsd),
                first_to_humans=convert_nan_to_none(
                    compute_mean(propagate_nan(metrics[a]["jsd"], jsd))
                ),
                second_to_humans=convert_nan_to_none(
                    compute_mean(propagate_nan(metrics[b]["jsd"], jsd))
                ),
            )
            for (a, b), jsd in pairwise_jsd.items()
        ],
        replicates=list(_summarize_replicates(runs)),
        warnings=list(_list_warnings(response_sets, runs, len(aligned[0].question_responses))),
    )


def _select_common_responses(response_sets: Sequence[ResponseSet]) -> list[ResponseSet]:
    responded_ids = [
        {
            responses.id
            for responses in response_set.question_responses
            if responses.distribution.has_responses
        }
        for response_set in response_sets
    ]
    if not (shared := set.intersection(*responded_ids)):
        raise InputError("No question has a readable sample in all of these results.")
    return [response_set.select_questions(shared) for response_set in response_sets]


def _compute_pairwise_jsd(first: ResponseSet, second: ResponseSet) -> Floats:
    pairs = [
        DistributionPair(
            a.question,
            a.distribution,
            Reference(shares=b.distribution.shares) if b.distribution.shares else None,
        )
        for a, b in zip(first.question_responses, second.question_responses, strict=True)
    ]
    return measure_pairs(pairs)["jsd"]


def _list_largest_changes(
    response_set: ResponseSet, pairwise_jsd: Floats, first: Columns, second: Columns
) -> list[QuestionChange]:
    """Sort by the change in NDAM, then (or without references) by the JSD between the runs."""
    change = np.nan_to_num(np.abs(second["ndam"] - first["ndam"]))
    order = sorted(
        np.flatnonzero(pairwise_jsd > TOLERANCE).tolist(),
        key=lambda index: (-change[index], -pairwise_jsd[index]),
    )
    return [
        QuestionChange(
            dataset=response_set.question_responses[index].question.dataset,
            key=response_set.question_responses[index].question.key,
            jsd_between=pairwise_jsd[index],
            first_ndam=convert_nan_to_none(first["ndam"][index]),
            second_ndam=convert_nan_to_none(second["ndam"][index]),
        )
        for index in order[:MAX_CHANGED_QUESTION_COUNT]
    ]


def _summarize_replicates(runs: Sequence[ComparedRun]) -> Iterator[ReplicateSpread]:
    by_variant: dict[object, dict[int, float]] = {}
    for index, run in enumerate(runs):
        if run.summary and (sps := run.summary.scores.sps.value) is not None:
            by_variant.setdefault((run.run.model, run.run.variant), {})[index] = sps
    for sps_by_index in by_variant.values():
        pairs = combinations([runs[index].run for index in sps_by_index], 2)
        if len(sps_by_index) > 1 and not any(a.shares_samples_with(b) for a, b in pairs):
            sps_values = sps_by_index.values()
            yield ReplicateSpread(
                runs=list(sps_by_index),
                mean=fmean(sps_values),
                sd=stdev(sps_values),
                minimum=min(sps_values),
                maximum=max(sps_values),
            )


def _list_warnings(
    response_sets: Sequence[ResponseSet], runs: Sequence[ComparedRun], shared_count: int
) -> Iterator[str]:
    sizes = [run.n for run in runs]
    planned = {run.run.variant.samples for run in runs}
    if min(sizes) < max(sizes) * (1 - _SAMPLE_SIZE_TOLERANCE) or (
        len(planned) > 1 and len(set(sizes)) > 1
    ):
        formatted_sizes = ", ".join(f"{size:,.0f}" for size in sizes)
        yield f"The sample sizes differ ({formatted_sizes}), and more samples alone raise a score."
    for first, second in combinations(response_sets, 2):
        if first.run.id != second.run.id and first.run.shares_samples_with(second.run):
            yield f"Not independent: {first.label} and {second.label} share samples."
    for response_set, run in zip(response_sets, runs, strict=True):
        if unshared_count := len(response_set.question_responses) - shared_count:
            unshared = format_count(unshared_count, "question")
            yield f"Left out, as not shared: {unshared} of {response_set.label}."
        for reason in run.validity.reasons:
            yield f"Invalid: {response_set.label}. {reason}"
