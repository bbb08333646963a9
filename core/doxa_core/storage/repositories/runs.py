"""Finds, lists and locks runs."""

from collections import Counter

from sqlmodel import col, delete, func, or_, select

from doxa_core.domain.run_state import RunEvent, RunStatus, apply_event
from doxa_core.errors import InputError
from doxa_core.storage.database import Database, Transaction, execute_on_postgresql
from doxa_core.storage.schema import Batch, BatchLines, Run, RunManifest


def get_run(transaction: Transaction, run_id: int) -> Run:
    return transaction.get_one(Run, run_id)


def find_run(transaction: Transaction, reference: str) -> Run:
    """Return the newest run named `reference`, or else the run whose public id starts with it."""
    if reference and reference.isprintable():
        newest_first = select(Run).order_by(col(Run.id).desc())
        if run := transaction.exec(newest_first.where(Run.name == reference)).first():
            return run
        has_prefix = col(Run.public_id).startswith(reference, autoescape=True)
        matches = transaction.exec(newest_first.where(has_prefix).limit(2)).all()
        if len(matches) > 1:
            raise InputError(f"More than one run starts with {reference!r}. Give more of the id.")
        if matches:
            return matches[0]
    raise InputError(f"There is no run {reference!r}. `doxa status` lists the runs.")


def read_run(database: Database, reference: str) -> Run:
    """Call `find_run` in a transaction of its own."""
    with database.read() as transaction:
        return find_run(transaction, reference)


def find_run_id(transaction: Transaction, public_id: str) -> int | None:
    return transaction.exec(select(Run.id).where(Run.public_id == public_id)).first()


def list_runs_named(transaction: Transaction, name: str) -> list[Run]:
    """Return the runs of every study named `name`, newest first."""
    return list(transaction.exec(select(Run).where(Run.name == name).order_by(col(Run.id).desc())))


def count_runs(transaction: Transaction) -> int:
    return transaction.exec(select(func.count()).select_from(Run)).one()


def count_runs_by_status(transaction: Transaction) -> Counter[str]:
    query = select(Run.status, func.count()).group_by(Run.status)
    return Counter(dict(transaction.exec(query).all()))


def list_runs(
    transaction: Transaction, limit: int | None = None, *, status: RunStatus | None = None
) -> list[Run]:
    """Return up to `limit` runs, newest first."""
    query = select(Run).order_by(col(Run.id).desc()).limit(limit)
    return list(transaction.exec(query.where(Run.status == status) if status else query))


def list_runs_running_first(transaction: Transaction, limit: int, offset: int) -> list[Run]:
    """Return one page of runs: the running ones, then the others, each newest first."""
    order = (col(Run.status) == RunStatus.RUNNING).desc(), col(Run.id).desc()
    return list(transaction.exec(select(Run).order_by(*order).limit(limit).offset(offset)))


def list_recently_active_runs(transaction: Transaction, limit: int) -> list[Run]:
    """Return the running runs, then the others, each with the most recently sampled first."""
    last_active_at = func.coalesce(Run.last_sample_at, Run.created_at)
    order = (col(Run.status) == RunStatus.RUNNING).desc(), last_active_at.desc()
    return list(transaction.exec(select(Run).order_by(*order).limit(limit)))


def list_active_runs(transaction: Transaction) -> list[Run]:
    """Return the runs that need a worker, newest first."""
    query = select(Run).where(or_(Run.status == RunStatus.RUNNING, Run.open_batch_count > 0))
    return [run for run in transaction.exec(query.order_by(col(Run.id).desc())) if run.is_active]


def list_active_runs_named(transaction: Transaction, name: str) -> list[Run]:
    return [run for run in list_active_runs(transaction) if run.name == name]


def list_complete_runs(transaction: Transaction) -> list[tuple[Run, str]]:
    """Return each complete run with the hash of its inputs, oldest first."""
    query = select(Run, RunManifest.inputs_hash).join(RunManifest)
    query = query.where(Run.status == RunStatus.COMPLETE).order_by(col(Run.id))
    return list(transaction.exec(query))


def list_run_ids(transaction: Transaction) -> list[str]:
    """Return every run's public id, oldest first."""
    return list(transaction.exec(select(Run.public_id).order_by(col(Run.id))))


def list_earlier_complete_run_ids(transaction: Transaction, public_id: str) -> list[str]:
    """Return the public ids of the complete runs created before `public_id`, oldest first."""
    run_id = select(Run.id).where(Run.public_id == public_id).scalar_subquery()
    query = select(Run.public_id).where(Run.status == RunStatus.COMPLETE, col(Run.id) < run_id)
    return list(transaction.exec(query.order_by(col(Run.id))))


def insert_run(transaction: Transaction, run: Run) -> None:
    """Insert `run` and set its `id`."""
    transaction.add(run)
    transaction.flush()


def lock_run(transaction: Transaction, run_id: int) -> Run:
    """Reload the run, and lock its row until the transaction ends."""
    return transaction.get_one(Run, run_id, with_for_update=True, populate_existing=True)


def lock_name(transaction: Transaction, name: str) -> None:
    """Serialize the write transactions that lock `name`. SQLite serializes them all."""
    execute_on_postgresql(transaction, "SELECT pg_advisory_xact_lock(hashtext(:name))", name=name)


def delete_run(transaction: Transaction, run_id: int) -> None:
    """Delete the run, and every row that belongs to it."""
    batch_keys = select(Batch.idempotency_key).where(Batch.run_id == run_id)
    transaction.exec(delete(BatchLines).where(col(BatchLines.idempotency_key).in_(batch_keys)))
    for table in reversed(Run.metadata.sorted_tables):
        if "run_id" in table.columns:
            transaction.exec(delete(table).where(table.columns.run_id == run_id))
    transaction.exec(delete(Run).where(col(Run.id) == run_id))


def set_lock_timeout(transaction: Transaction, timeout_seconds: int) -> None:
    """Limit how long this transaction waits for a row lock, on PostgreSQL."""
    execute_on_postgresql(transaction, f"SET LOCAL lock_timeout = '{timeout_seconds:d}s'")


def fail_run(database: Database, run_id: int, reason: str) -> None:
    """Fail an active run in a transaction of its own, for a worker that cannot checkpoint."""
    with database.write() as transaction:
        if (run := lock_run(transaction, run_id)).is_active:
            apply_event(run, RunEvent.WORKER_FAIL, reason)
