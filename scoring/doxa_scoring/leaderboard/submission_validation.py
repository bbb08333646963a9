"""Validates submissions in three tiers: format, consistency and plausibility."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal, Self

from doxa_core.domain.base import ImmutableModel
from doxa_core.errors import InputError, suggest_name
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.evaluation.metric_table import MetricTable
from doxa_scoring.evaluation.private_holdout import check_holdout
from doxa_scoring.evaluation.summary import estimate_scores
from doxa_scoring.evaluation.validity import assess_validity
from doxa_scoring.formats.loader import ResponseSetLoader, is_result_file, read_result_file
from doxa_scoring.leaderboard.anomalies import AnomalyProfile, detect_anomalies
from doxa_scoring.leaderboard.consistency import list_mismatches
from doxa_scoring.leaderboard.coverage import (
    check_bank_coverage,
    check_holdout_coverage,
)
from doxa_scoring.schemas.validation import ValidationIssue, ValidationResult
from doxa_scoring.transforms.alignment import (
    align_to_bank,
)

_MAX_ISSUE_COUNT = 10


@dataclass(frozen=True)
class ValidatedSubmission:
    validation: ValidationResult
    response_set: ResponseSet | None = None
    """Aligned to the operator's bank. None if the submission is rejected."""
    profile: AnomalyProfile | None = None


class ValidationReport(ImmutableModel):
    passed: bool
    verdicts: list[ValidationResult]

    @classmethod
    def from_submissions(cls, submissions: Sequence[ValidatedSubmission]) -> Self:
        results = [submission.validation for submission in submissions]
        return cls(passed=all(result.passed for result in results), verdicts=results)


def validate_submissions(
    names: Sequence[str],
    loader: ResponseSetLoader,
    releases: Mapping[str, str],
    peers: Sequence[str] = (),
) -> list[ValidatedSubmission]:
    """Validate the runs or files `names`, each with the others and `peers` as its tier 3 peers.

    `releases` maps a name or run id to the operator's reason for releasing it from review.
    """
    for name in (*names, *peers):
        if is_result_file(name) and not Path(name).exists():
            raise InputError("does not exist. Check the path.", Path(name))
    validated = [_validate_submission(name, loader) for name in dict.fromkeys((*names, *peers))]
    submissions = validated[: len(set(names))]
    known_names = [
        name for submission in submissions for name in _list_names(submission.validation)
    ]
    if unknown := [name for name in releases if name not in known_names]:
        raise InputError(
            f"{unknown[0]!r} is not under review. {suggest_name(unknown[0], known_names)}"
        )
    profiles = {
        (peer.profile.model, peer.profile.shares_digest): peer.profile
        for peer in validated
        if peer.profile
    }
    return [_check_plausibility(submission, profiles, releases) for submission in submissions]


def _list_names(validation: ValidationResult) -> list[str]:
    return [validation.source, *([validation.run.id] if validation.run else [])]


def _validate_submission(name: str, loader: ResponseSetLoader) -> ValidatedSubmission:
    """Apply tiers 1 and 2 to the run or file `name`."""
    bank, file = loader.bank, None
    original = None if is_result_file(name) else loader.load_run(name)
    try:
        if original is None:
            file = read_result_file(Path(name))
            original = file.response_set
        response_set = align_to_bank(original, bank) if bank else original
        if bank:
            check_bank_coverage(response_set, bank)
        elif file:
            check_holdout_coverage(response_set)
        if not response_set.has_references:
            raise InputError("It has no human answers to be scored against. Give --bank.")
    except InputError as error:
        # `error.path` is omitted, because it is the `source` of the validation result.
        message = f"{error.location}: {error.message}" if error.location else error.message
        return _reject_submission(name, original, 1, [message])
    mismatches = list_mismatches(file, response_set, bank) if file else ()
    if messages := list(islice(mismatches, _MAX_ISSUE_COUNT)):
        return _reject_submission(name, original, 2, messages)

    table = MetricTable.from_responses(response_set, include_reference_scores=False)
    validity = assess_validity(response_set)
    validation = ValidationResult(
        source=name,
        status="accepted" if validity.valid else "invalid",
        findings=[],
        run=response_set.run,
        validity=validity,
        sps=estimate_scores(table.pairs, table.panel).sps if table else None,
        holdout=check_holdout(response_set, table) if table else None,
    )
    profile = AnomalyProfile.from_responses(response_set, table) if validity.valid else None
    return ValidatedSubmission(validation, response_set, profile)


def _reject_submission(
    name: str, response_set: ResponseSet | None, tier: Literal[1, 2], messages: Sequence[str]
) -> ValidatedSubmission:
    run = response_set.run if response_set else None
    issues = [ValidationIssue(tier=tier, problem=message) for message in messages]
    return ValidatedSubmission(
        ValidationResult(source=name, status="rejected", findings=issues, run=run)
    )


def _check_plausibility(
    submission: ValidatedSubmission,
    profiles: Mapping[tuple[str, str], AnomalyProfile],
    releases: Mapping[str, str],
) -> ValidatedSubmission:
    """Apply tier 3, and return `submission` as held or released if it has anomalies."""
    profile, validation = submission.profile, submission.validation
    # A run in the operator's database has its samples there, and so cannot be fabricated.
    if profile is None or not is_result_file(validation.source):
        return submission
    own_key = profile.model, profile.shares_digest
    anomalies = detect_anomalies(profile, [profiles[key] for key in profiles if key != own_key])
    if not (issues := [ValidationIssue(tier=3, problem=message) for message in anomalies]):
        return submission
    reason = next((releases[name] for name in _list_names(validation) if name in releases), None)
    status = "released" if reason else "held for review"
    update = {"status": status, "findings": issues, "release_reason": reason}
    return replace(submission, validation=validation.model_copy(update=update))
