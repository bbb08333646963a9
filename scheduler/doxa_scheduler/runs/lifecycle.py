"""Pauses, resumes and cancels runs."""

from collections.abc import Collection

from doxa_core.coordination.batch_lifecycle import abandon_missing_batches
from doxa_core.coordination.finalization import finalize_run_if_done
from doxa_core.coordination.quarantine import retry_quarantined_shards
from doxa_core.domain.manifest import RunSettings
from doxa_core.domain.run_state import RunEvent, RunStatus, apply_event
from doxa_core.domain.study import Budget
from doxa_core.errors import DoxaError
from doxa_core.providers.pricing import find_prices
from doxa_core.storage.database import Database, Transaction
from doxa_core.storage.repositories.answering_models import accept_all_models, list_answering_models
from doxa_core.storage.repositories.exclusions import restrict_to_models
from doxa_core.storage.repositories.leases import count_active_leases
from doxa_core.storage.repositories.runs import find_run, lock_run, read_run
from doxa_core.storage.schema import Run
from doxa_scheduler.planning.settings_update import merge_study_settings, replace_budget
from doxa_scheduler.planning.sharding import end_pilot
from doxa_scheduler.runs.errors import RunCancelledError, UnknownModelError


def pause_run(database: Database, reference: str, reason: str = "Paused on request.") -> Run:
    with database.write() as transaction:
        run = _find_and_lock_run(transaction, reference)
        apply_event(run, RunEvent.PAUSE, reason)
        return run


def cancel_run(database: Database, reference: str) -> Run:
    with database.write() as transaction:
        run = _find_and_lock_run(transaction, reference)
        apply_event(run, RunEvent.CANCEL, "Cancelled on request.")
        return run


def resume_run(
    database: Database,
    reference: str,
    *,
    study_settings: RunSettings | None = None,
    budget: Budget | None = None,
    allow_unreadable: bool = False,
    accept_model: bool = False,
    model_ids: Collection[str] = (),
    reopen: bool = False,
    abandon_batches: bool = False,
) -> Run:
    """Apply the given changes to a run, and restart it.

    `study_settings` come from the run's study file, and `budget` takes precedence over them. Raise
    `RunCancelledError` for a cancelled run unless `reopen` is set, and `UnknownModelError` if one
    of `model_ids` has not responded in the run.
    """
    run = read_run(database, reference)
    prices = find_prices(run.model, run.settings.study_prices) or run.settings.prices
    changes: dict[str, object] = {"prices": prices}
    if allow_unreadable:
        changes["allow_unreadable"] = True

    with database.write() as transaction:
        run = lock_run(transaction, run.id)
        if run.status == RunStatus.CANCELLED and not reopen:
            raise RunCancelledError(run.public_id)
        run.settings = run.settings.model_copy(update=changes)
        if study_settings:
            run.settings = merge_study_settings(run.settings, study_settings)
        if budget is not None:
            run.settings = replace_budget(run.settings, budget, run.model)
        if accept_model:
            accept_all_models(transaction, run.id)
        if model_ids:
            _accept_only_models(transaction, run, model_ids)
        if abandon_batches:
            abandon_missing_batches(transaction, run)
        restart_run(transaction, run)
        return run


def restart_run(transaction: Transaction, run: Run) -> None:
    """Set a locked run to running, or finalize it if it has nothing left to request."""
    apply_event(run, RunEvent.RESUME)
    run.consecutive_loss_count = 0
    end_pilot(transaction, run)
    retry_quarantined_shards(transaction, run.id)
    finalize_run_if_done(transaction, run)


def _accept_only_models(transaction: Transaction, run: Run, model_ids: Collection[str]) -> None:
    """Treat `model_ids` as one model, and exclude the samples of every other id."""
    models = list_answering_models(transaction, run.id)
    known_ids = [model.name for model in models if model.name]
    for model_id in model_ids:
        if model_id not in known_ids:
            raise UnknownModelError(model_id, known_ids)
    if run.open_batch_count or count_active_leases(transaction, run.id):
        raise DoxaError(f"Run {run.public_id} has calls in flight. Pause it, and let them finish.")
    for model in models:
        if model.name:
            model.is_accepted, model.is_decided = model.name in model_ids, True
    restrict_to_models(transaction, run, model_ids)


def _find_and_lock_run(transaction: Transaction, reference: str) -> Run:
    return lock_run(transaction, find_run(transaction, reference).id)
