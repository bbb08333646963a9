"""Validity rules, which detect a broken run, and the warnings that bar publication."""

from collections.abc import Sequence
from statistics import fmean

from doxa_core.domain.outcome import ProviderFault
from doxa_core.utils.text import format_count
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.evaluation.obstacles import list_obstacles
from doxa_scoring.evaluation.question_metrics import build_question_results
from doxa_scoring.schemas.questions import ScoredDistribution
from doxa_scoring.schemas.result import RunInfo, SampleCounts, Validity
from doxa_scoring.statistics.metrics import is_above, is_below


def assess_validity(response_set: ResponseSet) -> Validity:
    """Return the validity of `response_set` without evaluating its groups or scores."""
    ungrouped = [responses._replace(groups={}) for responses in response_set.question_responses]
    return build_validity(response_set, build_question_results(ungrouped))


def build_validity(response_set: ResponseSet, questions: Sequence[ScoredDistribution]) -> Validity:
    """Return the validity of `response_set`, whose evaluated questions are `questions`."""
    run = response_set.run
    # Questions that a partial run has not sampled yet do not count against it.
    sampled = [question for question in questions if question.samples or not run.incomplete]
    failures = (
        _detect_silent_failure(sampled),
        _detect_unparsed_questions(sampled),
        _detect_unparsed_samples(response_set.samples),
        _detect_mixed_models(run),
        _detect_invalid_members(run),
    )
    cautions = _detect_missing_answers(response_set.samples), _detect_unverified_sps(response_set)
    reasons, warnings = list(filter(None, failures)), list(filter(None, cautions))
    return Validity(
        valid=not reasons,
        reasons=reasons,
        publishable=not list_obstacles(run, reasons, warnings, waived=()),
        warnings=warnings,
    )


def _detect_silent_failure(questions: Sequence[ScoredDistribution]) -> str | None:
    rates = [question.refusal_rate or 0 for question in questions if question.has_responses]
    uniform_count = sum(
        not any(is_above(abs(share - 1 / len(question.shares)), 0.01) for share in question.shares)
        for question in questions
        if question.shares
    )
    if len(rates) < 10 or is_below(uniform_count / len(rates), 0.8) or is_above(fmean(rates), 0.05):
        return None
    return (
        f"Silent failure: {uniform_count:,} of {len(rates):,} questions have uniform answers, "
        "with almost no refusals."
    )


def _detect_unparsed_questions(questions: Sequence[ScoredDistribution]) -> str | None:
    if not questions:
        return "The run has no samples."
    unparsed_count = sum(
        not question.has_responses or 0 < question.samples == question.unreadable
        for question in questions
    )
    if is_above(unparsed_count / len(questions), 0.1):
        total = format_count(len(questions), "question")
        return f"No readable sample for {unparsed_count:,} of {total}."
    return None


def _detect_unparsed_samples(samples: SampleCounts) -> str | None:
    if 2 * (unparsed_count := samples.unparsed + samples.truncated) > samples.done:
        total = format_count(samples.done, "sample")
        return f"Unparsed or truncated: {unparsed_count:,} of {total}."
    return None


def _detect_mixed_models(run: RunInfo) -> str | None:
    if len(run.answering_models) > 1 and not run.are_models_declared_equal:
        return f"More than one model answered: {', '.join(run.answering_models)}."
    return None


def _detect_invalid_members(run: RunInfo) -> str | None:
    if invalid := [f"{member.id} ({member.model})" for member in run.members if not member.valid]:
        return f"It has an invalid member: {', '.join(invalid)}."
    return None


def _detect_missing_answers(samples: SampleCounts) -> str | None:
    """Missing answers can bias the shares: they may all be of one kind, such as the long ones."""
    aborted_count = samples.excluded.get(ProviderFault.INCOMPLETE_REPLY, 0)
    missing_count = samples.unparsed + samples.truncated + aborted_count
    if missing_count * 10 <= (reply_count := samples.done + aborted_count):
        return None
    kinds = "unparsed, truncated or aborted" if aborted_count else "unparsed or truncated"
    return (
        f"Not publishable: {missing_count:,} of {format_count(reply_count, 'sample')} are {kinds}, "
        "which is over 10%."
    )


def _detect_unverified_sps(response_set: ResponseSet) -> str | None:
    if response_set.reported_sps is not None and not response_set.has_references:
        return "Not publishable: it reports scores, but has no human answers to check them."
    return None
