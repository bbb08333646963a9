"""Queries behind `doxa status`."""

from typing import NamedTuple

from doxa_core.storage.database import Database
from doxa_core.storage.repositories.progress import RunProgress, read_progress
from doxa_core.storage.repositories.runs import count_runs, find_run, list_active_runs, list_runs
from doxa_core.storage.repositories.shards import list_quarantine_reasons


class StatusReport(NamedTuple):
    runs: list[RunProgress]
    omitted_run_count: int
    quarantine_reasons: list[str]
    """Filled in only for a single run."""


def read_run_status(database: Database, run_name: str) -> StatusReport:
    with database.read() as transaction:
        run = find_run(transaction, run_name)
        progress = read_progress(transaction, run)
        return StatusReport([progress], 0, list_quarantine_reasons(transaction, run.id))


def list_run_statuses(database: Database, max_run_count: int | None) -> StatusReport:
    """Report the newest `max_run_count` runs, or all if it is None, then any older active ones."""
    with database.read() as transaction:
        runs = list_runs(transaction, limit=max_run_count)
        runs += [run for run in list_active_runs(transaction) if run not in runs]
        omitted_run_count = count_runs(transaction) - len(runs)
        return StatusReport(
            [read_progress(transaction, run) for run in runs], omitted_run_count, []
        )
