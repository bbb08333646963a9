"""Selection of the runs and questions that a leaderboard ranks."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from doxa_core.domain.question import EVERYONE
from doxa_core.utils.text import format_count
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.evaluation.obstacles import ObstacleKind, list_obstacles
from doxa_scoring.evaluation.question_metrics import pair_with_reference
from doxa_scoring.leaderboard.submission_validation import ValidatedSubmission
from doxa_scoring.publication.aggregate_plan import get_redistribution_tier
from doxa_scoring.schemas.leaderboard import ExcludedSubmission
from doxa_scoring.schemas.questions import QuestionId
from doxa_scoring.schemas.validation import ValidationResult

_PUBLIC_MESSAGES = {
    2: "Its figures do not follow from its answers.",
    3: "Its answers are implausibly close to the human answers, or unlike its model's.",
}
"""By tier. They replace the validation messages, whose values cover private questions."""

type QuestionSet = frozenset[tuple[QuestionId, frozenset[str]]]
"""Question ids, each with its option texts."""


class EligibleRun(NamedTuple):
    validation: ValidationResult
    response_set: ResponseSet

    def get_questions(self, dataset: str, *, require_reference: bool = False) -> QuestionSet:
        """Return the sampled questions of `dataset`, including those with no parsed sample."""
        return frozenset(
            ((dataset, question.key), frozenset(question.option_texts))
            for question in self.response_set.sampled_questions
            if question.dataset == dataset
            and (EVERYONE in question.references or not require_reference)
        )


def select_eligible_runs(
    submissions: Sequence[ValidatedSubmission], *, waived: Container[ObstacleKind], is_public: bool
) -> tuple[list[EligibleRun], list[ExcludedSubmission]]:
    """Partition `submissions` into the runs to rank, without duplicates, and the exclusions."""
    eligible: dict[object, EligibleRun] = {}
    excluded = []
    for submission in submissions:
        validation, response_set = submission.validation, submission.response_set
        reasons = list(_list_exclusion_reasons(validation, waived, is_public=is_public))
        if response_set and not reasons:
            key = response_set.run.model, response_set.run.variant, response_set.shares_digest
            pairs = map(pair_with_reference, response_set.question_responses)
            if is_public and _is_citation_only(response_set):
                reasons.append("Its bank is citation-only, so no score may be published.")
            elif not any(pair.is_scored for pair in pairs):
                reasons.append("It has no human answers to be scored against.")
            elif key in eligible:
                reasons.append(f"It duplicates {eligible[key].validation.source}.")
            else:
                eligible[key] = EligibleRun(validation, response_set)
        if reasons:
            excluded.append(_build_exclusion(validation, reasons))
    return list(eligible.values()), excluded


def select_ranked_questions(runs: Sequence[EligibleRun], dataset: str) -> QuestionSet:
    """Return the largest question set of any run. Ties go to the most common set."""
    counts = Counter(run.get_questions(dataset, require_reference=True) for run in runs)
    return max(counts, key=lambda questions: (len(questions), counts[questions]))


def select_comparable_runs(
    runs: Sequence[EligibleRun], dataset: str, questions: QuestionSet
) -> tuple[list[EligibleRun], list[ExcludedSubmission]]:
    """Return the runs that can be ranked on `questions`, and the dataset's other runs."""
    covering, excluded = [], []
    for run in runs:
        if (sampled := run.get_questions(dataset)) >= questions:
            covering.append(run)
        elif sampled:
            total = format_count(len(questions), "question")
            reason = (
                f"It covers {len(sampled & questions):,} of the {total} of the {dataset} board."
            )
            excluded.append(_build_exclusion(run.validation, [reason]))
    # SPS without P_refuse is on another scale, so such runs are ranked only among themselves.
    comparable = [run for run in covering if _has_refusal_rates(run.response_set)] or covering
    reason = f"It states no refusal rates, so its SPS does not compare on the {dataset} board."
    sources = {run.validation.source for run in comparable}
    excluded += [
        _build_exclusion(run.validation, [reason])
        for run in covering
        if run.validation.source not in sources
    ]
    independent, dependent = _drop_dependent_runs(comparable)
    return independent, excluded + dependent


def _drop_dependent_runs(
    runs: Sequence[EligibleRun],
) -> tuple[list[EligibleRun], list[ExcludedSubmission]]:
    """Of a variant's runs that share samples, keep only the newest: they are not replicates."""
    kept_by_variant: dict[object, list[EligibleRun]] = {}
    exclusions = {}
    for run in sorted(runs, key=lambda run: run.response_set.run.started_at or "")[::-1]:
        info = run.response_set.run
        kept = kept_by_variant.setdefault((info.model, info.variant), [])
        for other in kept:
            if info.id != other.response_set.run.id and info.shares_samples_with(
                other.response_set.run
            ):
                reason = f"It shares samples with {other.validation.source}, which is newer."
                exclusions[run.validation.source] = _build_exclusion(run.validation, [reason])
                break
        else:
            kept.append(run)
    return [run for run in runs if run.validation.source not in exclusions], [*exclusions.values()]


def _list_exclusion_reasons(
    validation: ValidationResult, waived: Container[ObstacleKind], *, is_public: bool
) -> Iterator[str]:
    replacements = _PUBLIC_MESSAGES if is_public else {}
    for issue in validation.findings if not validation.passed else ():
        message = replacements.get(issue.tier, issue.problem)
        yield f"{validation.status.capitalize()}, tier {issue.tier}: {message}"
    if run := validation.run:
        # A rejected submission has no validity. The warnings of an invalid run are redundant.
        validity = validation.validity
        reasons = validity.reasons if validity else []
        warnings = validity.warnings if validity and not reasons else []
        for obstacle in list_obstacles(run, reasons, warnings, waived=waived):
            yield obstacle.message


def _build_exclusion(validation: ValidationResult, reasons: list[str]) -> ExcludedSubmission:
    name, model = (validation.run.name, validation.run.model) if validation.run else (None, None)
    return ExcludedSubmission(
        source=validation.source, name=name, model=model, reasons=[*dict.fromkeys(reasons)]
    )


def _is_citation_only(response_set: ResponseSet) -> bool:
    tiers = {get_redistribution_tier(name, response_set) for name in response_set.dataset_names}
    return tiers == {"citation_only"}


def _has_refusal_rates(response_set: ResponseSet) -> bool:
    return all(
        distribution.declined is not None
        for _, distribution, _ in response_set.question_responses
        if distribution.shares
    )
