"""Decides the status of a run that has no shard left to execute."""

from doxa_core.coordination.quarantine import format_quarantine_reason
from doxa_core.domain.run_state import RunEvent, RunStatus, apply_event
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.answering_models import has_undecided_models
from doxa_core.storage.repositories.shards import (
    has_open_shards,
    list_quarantine_reasons,
    reopen_incomplete_shards,
)
from doxa_core.storage.schema import Run


def finalize_run_if_done(transaction: Transaction, run: Run) -> None:
    """End a locked run with no open shard or batch. It completes only with every planned sample."""
    if (
        run.status == RunStatus.CANCELLED
        or run.open_batch_count
        or has_open_shards(transaction, run.id)
    ):
        return
    stored_count, planned_count = run.stored_sample_count, run.planned_sample_count
    if run.is_piloting and stored_count < planned_count:
        apply_event(run, RunEvent.PAUSE, "The pilot has ended.")
    elif errors := list_quarantine_reasons(transaction, run.id):
        event = RunEvent.PAUSE if stored_count else RunEvent.FAIL
        apply_event(run, event, format_quarantine_reason(errors))
    elif stored_count == planned_count:
        # If another model gave the last samples, the user must still decide whether they count.
        if run.status == RunStatus.RUNNING or not has_undecided_models(transaction, run.id):
            apply_event(run, RunEvent.COMPLETE)
    elif not reopen_incomplete_shards(transaction, run.id, range(run.cell_count)):
        reason = (
            f"The store is inconsistent: it counts {stored_count:,} of {planned_count:,} planned "
            "samples, but no shard has a sample missing."
        )
        apply_event(run, RunEvent.DETECT_INCONSISTENCY, reason)
