"""Deletes a run."""

from doxa_core.coordination.sample_reuse import reuse_stored_samples
from doxa_core.domain.run_state import RunStatus
from doxa_core.errors import DoxaError
from doxa_core.storage.database import Database, Transaction
from doxa_core.storage.repositories import runs
from doxa_core.storage.repositories.leases import list_held_lease_ids
from doxa_core.storage.repositories.overlaps import list_overlapping_runs
from doxa_core.storage.schema import Run
from doxa_scheduler.runs.submission import lock_submissions


def delete_run(database: Database, run_id: int) -> None:
    """Delete a run that is not being executed. Unfinished runs first copy what they need of it."""
    served_ids: set[int] = set()
    while True:
        with database.write() as transaction:
            lock_submissions(transaction, runs.get_run(transaction, run_id).request_key)
            run = runs.lock_run(transaction, run_id)
            check_deletable(transaction, run)
            dependent_ids = {
                other.id
                for other in list_overlapping_runs(transaction, run)
                if other.status != RunStatus.COMPLETE and other.id not in served_ids
            }
            if not dependent_ids:
                runs.delete_run(transaction, run_id)
                return
        for dependent_id in dependent_ids:
            reuse_stored_samples(database, dependent_id)
        served_ids |= dependent_ids


def check_deletable(transaction: Transaction, run: Run) -> None:
    """Raise `DoxaError` if paid samples may still arrive for `run`."""
    if run.open_batch_count or list_held_lease_ids(transaction, run.id):
        raise DoxaError(
            f"Run {run.public_id} has requests in flight. Cancel it, and let them finish."
        )
