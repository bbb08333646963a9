"""Validation of a study against the environment, and submission of its run or pilot."""

import logging
from collections.abc import Sequence
from math import inf
from pathlib import Path

from doxa.application.spend_notices import (
    log_budget_change,
    log_cost_and_budget,
    log_reuse,
    warn_about_active_runs,
)
from doxa_core.coordination.sample_reuse import reuse_stored_samples
from doxa_core.domain.manifest import Manifest
from doxa_core.domain.run_state import RunStatus
from doxa_core.errors import DoxaError, InputError
from doxa_core.formats.study_loader import apply_overrides, read_study
from doxa_core.providers.credentials import find_credentials
from doxa_core.settings import Settings
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.leases import count_active_leases
from doxa_core.storage.repositories.runs import get_run, read_run
from doxa_core.storage.schema import Run
from doxa_core.utils.text import format_count
from doxa_scheduler.planning.compiler import CompiledStudy, compile_study
from doxa_scheduler.planning.estimator import UsageForecast, forecast_usage
from doxa_scheduler.planning.overlap import find_run_and_scope
from doxa_scheduler.planning.run_lookup import find_latest_run
from doxa_scheduler.runs.submission import SubmissionResult, submit_study

_REUSE_HEAD_START_SECONDS = 1
"""How long copying may delay the first request. The workers copy the rest as they go."""

log = logging.getLogger(__name__)


def compile_studies(
    study_path: Path, models: Sequence[str], samples_per_cell: int | None
) -> list[CompiledStudy]:
    """Compile the study once for each of `models` or, if there are none, for its own model."""
    study = read_study(study_path)
    return [
        compile_study(apply_overrides(study, model, samples_per_cell))
        for model in dict.fromkeys(models) or [None]
    ]


def check_credentials(
    settings: Settings, manifest: Manifest, study_path: Path | None = None
) -> None:
    """Raise InputError if this process lacks the API key. With a broker, only workers need it."""
    if settings.broker_url is None:
        try:
            find_credentials(manifest)
        except InputError as error:
            raise error.with_context(study_path, "model.name" if study_path else None) from None


def check_runnable(
    database: Database, settings: Settings, study: CompiledStudy, study_path: Path, *, fresh: bool
) -> UsageForecast:
    """Return what `study` still needs, for `submit_run`.

    Raise InputError if it needs a new run that cannot start, or a missing API key.
    """
    with database.read() as transaction:
        run, scope = find_run_and_scope(transaction, study, fresh=fresh)
        forecast = forecast_usage(transaction, run, scope, study.design, study.samples_per_cell)
    if forecast.remaining_work.sample_count:
        check_credentials(settings, study.design.manifest, study_path)
    return forecast


def submit_run(
    database: Database,
    study: CompiledStudy,
    forecast: UsageForecast,
    *,
    fresh: bool,
    allow_unreadable: bool,
) -> Run:
    """Create or resume the run of `study`, and log its size, estimated cost and budget."""
    if allow_unreadable:
        study = study._replace(
            settings=study.settings.model_copy(update={"allow_unreadable": True})
        )
    submission = submit_study(database, study, fresh=fresh)
    log.info("%s", _describe_submission(submission, forecast))
    _log_spend_warnings(database, submission)
    return prepare_execution(database, submission.run, forecast)


def prepare_execution(database: Database, run: Run, forecast: UsageForecast) -> Run:
    """Log what a running `run` will reuse and spend, start reusing, and return its new state.

    A run with nothing to request completes here, with no worker, API key or budget.
    """
    if run.status != RunStatus.RUNNING:
        return run
    needs_requests = forecast.remaining_work.sample_count > 0
    log_reuse(forecast)
    if needs_requests:
        log_cost_and_budget(database, run, forecast)
    if forecast.reusable_count:
        reuse_stored_samples(database, run.id, _REUSE_HEAD_START_SECONDS if needs_requests else inf)
        with database.read() as transaction:
            return get_run(transaction, run.id)
    return run


def submit_pilot(
    database: Database,
    settings: Settings,
    study: CompiledStudy,
    sample_count: int,
    study_path: Path,
) -> Run | None:
    """Submit a pilot. Return None if the run has `sample_count` samples or is being executed."""
    with database.read() as transaction:
        run = find_latest_run(transaction, study)
        is_executing = run and (run.open_batch_count or count_active_leases(transaction, run.id))
    if sample_count <= (run.stored_sample_count if run else 0) or is_executing:
        return None
    check_credentials(settings, study.design.manifest, study_path)
    submission = submit_study(database, study, pilot_sample_count=sample_count)
    _log_spend_warnings(database, submission)
    return submission.run


def check_pilot_size(database: Database, run: Run, sample_count: int) -> None:
    """Raise DoxaError if the pilot of `run` stopped before it had stored `sample_count` samples."""
    run = read_run(database, run.public_id)
    if run.stored_sample_count < min(sample_count, run.planned_sample_count):
        stored = format_count(run.stored_sample_count, "sample")
        raise DoxaError(f"The pilot stopped after {stored}. {run.reason}")


def _log_spend_warnings(database: Database, submission: SubmissionResult) -> None:
    if not submission.is_new:
        log_budget_change(submission.run, submission.previous_budget_usd)
    warn_about_active_runs(database, submission.run)


def _describe_submission(submission: SubmissionResult, forecast: UsageForecast) -> str:
    run = submission.run
    label = f"Run {run.public_id} ({run.name}, {run.model})"
    if run.status == RunStatus.COMPLETE:
        return f"{label} is complete. Nothing to request; --fresh starts a replicate."
    if run.status == RunStatus.CANCELLED:
        return f"{label} was cancelled. --fresh starts a new run."
    remaining = f"{format_count(forecast.remaining_work.sample_count, 'sample')} to request"
    if not submission.is_new:
        return f"{label} resumes: {run.stored_sample_count:,} stored, {remaining}."
    if change := submission.change:
        difference = f"{change.previous_run_id} in {', '.join(change.changed_parts)}"
        return f"{label} is new, as it differs from {difference}: {remaining}."
    return f"{label}: {remaining}."
