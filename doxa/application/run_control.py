"""Resuming, pausing, cancelling, detaching and deleting runs."""

import logging
import os
import subprocess
import sys
from collections.abc import Collection, Sequence
from itertools import combinations
from pathlib import Path

from doxa.application.spend_notices import (
    log_budget_change,
    warn_about_active_runs,
)
from doxa_core.domain.run_state import RunStatus
from doxa_core.errors import DoxaError, InputError
from doxa_core.settings import Settings, get_data_directory, load_settings
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.designs import load_design, load_manifest
from doxa_core.storage.repositories.runs import (
    find_run,
    list_active_runs_named,
    list_runs_named,
    read_run,
)
from doxa_core.storage.schema import Run
from doxa_core.utils.text import format_truncated_list
from doxa_scheduler.runs import lifecycle
from doxa_scheduler.runs.lease_recovery import reclaim_lost_leases
lazy from doxa.application.run_monitor import supervise_run
lazy from doxa.application.run_submission import check_credentials, prepare_execution
lazy from doxa_core.domain.study import Budget
lazy from doxa_scheduler.planning.compiler import CompiledStudy
lazy from doxa_scheduler.planning.estimator import forecast_usage
lazy from doxa_scheduler.planning.overlap import read_scope
lazy from doxa_scheduler.runs.deletion import check_deletable

log = logging.getLogger(__name__)


def resume_run(
    database: Database,
    settings: Settings,
    run_name: str,
    study: CompiledStudy | None,
    *,
    budget: Budget | None,
    allow_unreadable: bool,
    accept_model: bool,
    model_ids: Collection[str],
    reopen: bool,
    give_up_batches: bool,
) -> Run:
    """Check credentials, resume the run with the settings of `study`, and log cost and budget.

    The keyword arguments are those of `lifecycle.resume_run`.
    """
    with database.read() as transaction:
        run = find_run(transaction, run_name)
        namesakes = list_runs_named(transaction, run_name)
        if any(
            run.is_of_other_study(other) and other.status != RunStatus.COMPLETE
            for other in namesakes
        ):
            raise _build_ambiguity_error(run_name, namesakes)
        design = study.design if study else load_design(transaction, run.id)
        scope = read_scope(transaction, run)
        forecast = forecast_usage(transaction, run, scope, design, run.samples_per_cell)
        if forecast.remaining_work.sample_count or run.open_batch_count:
            check_credentials(settings, load_manifest(transaction, run.id))
    resumed = lifecycle.resume_run(
        database,
        run.public_id,
        study_settings=study.settings if study else None,
        budget=budget,
        allow_unreadable=allow_unreadable,
        accept_model=accept_model,
        model_ids=model_ids,
        reopen=reopen,
        abandon_batches=give_up_batches,
    )
    log_budget_change(resumed, run.settings.budget_usd)
    warn_about_active_runs(database, resumed)
    if model_ids:
        # The samples of other ids have just been excluded, and cannot be reused either.
        with database.read() as transaction:
            forecast = forecast_usage(transaction, resumed, scope, design, run.samples_per_cell)
    return prepare_execution(database, resumed, forecast)


def pause_runs(database: Database, run_name: str) -> None:
    """Pause every active run of the study `run_name`, or else the one run that it identifies."""
    runs = [lifecycle.pause_run(database, run_id) for run_id in _find_run_ids(database, run_name)]
    _log_stopped_runs(database, runs)


def cancel_runs(database: Database, run_name: str) -> None:
    """Cancel the runs that `pause_runs` would pause, and wait for their batches to close."""
    runs = [lifecycle.cancel_run(database, run_id) for run_id in _find_run_ids(database, run_name)]
    _log_stopped_runs(database, [_cancel_batches(database, run) for run in runs])


def find_deletable_run(database: Database, settings: Settings, run_name: str) -> Run:
    """Return the one run that `run_name` identifies. Raise DoxaError if it is being executed."""
    reclaim_lost_leases(database, settings.lease_seconds)
    with database.read() as transaction:
        if len(runs := list_runs_named(transaction, run_name)) > 1:
            raise _build_ambiguity_error(run_name, runs)
        run = find_run(transaction, run_name)
        check_deletable(transaction, run)
        return run


def spawn_background_execution(settings: Settings, run: Run) -> Path:
    """Execute `run` in a detached process, and return the path of its log."""
    log_path = get_data_directory() / "logs" / f"{run.public_id}.log"
    log_path.parent.mkdir(parents=True, exist_ok=True)
    port = "" if settings.metrics_port is None else str(settings.metrics_port)
    with log_path.open("ab") as log_file:
        subprocess.Popen(
            [sys.executable, "-P", "-m", "doxa", "follow", run.public_id],
            env=os.environ | {"DOXA_METRICS_PORT": port},
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    return log_path


def _find_run_ids(database: Database, run_name: str) -> list[str]:
    with database.read() as transaction:
        runs = list_active_runs_named(transaction, run_name) or [find_run(transaction, run_name)]
    if any(run.is_of_other_study(other) for run, other in combinations(runs, 2)):
        raise _build_ambiguity_error(run_name, runs)
    return [run.public_id for run in runs]


def _build_ambiguity_error(name: str, runs: Sequence[Run]) -> InputError:
    labels = [f"{run.public_id} ({run.study_path or run.model})" for run in runs]
    return InputError(
        f"{name!r} names several runs: {format_truncated_list(labels, 10)}. Give one id."
    )


def _cancel_batches(database: Database, run: Run) -> Run:
    if run.is_active:
        log.info("Cancelling the batches of run %s, and storing their results.", run.public_id)
        supervise_run(database, load_settings(), run, lambda _: None)
        run = read_run(database, run.public_id)
        if run.open_batch_count:
            raise DoxaError(f"Its batches are still open. {run.reason} Then cancel it again.")
    return run


def _log_stopped_runs(database: Database, runs: list[Run]) -> None:
    for run in runs:
        log.info("Run %s is %s.", run.public_id, run.status)
    warn_about_active_runs(database, runs[0])
