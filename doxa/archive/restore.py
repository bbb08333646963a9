"""Loads an archive into a store, in one transaction."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from doxa.archive import schema
from doxa.archive.calls import decode_calls
from doxa.archive.container import ArchiveReader, open_archive
from doxa.archive.design_reader import read_design
from doxa_core.coordination.finalization import finalize_run_if_done
from doxa_core.domain.design import Design
from doxa_core.domain.run_state import RunEvent, RunStatus, apply_event
from doxa_core.errors import InputError
from doxa_core.storage.database import Database, Transaction
from doxa_core.storage.repositories.answering_models import insert_models
from doxa_core.storage.repositories.batches import BatchLine, insert_batch
from doxa_core.storage.repositories.calls import record_calls
from doxa_core.storage.repositories.designs import insert_design
from doxa_core.storage.repositories.leases import insert_lease
from doxa_core.storage.repositories.runs import find_run_id, get_run, insert_run
from doxa_core.storage.repositories.shards import finish_full_shards
from doxa_core.storage.repositories.tallies import read_run_record
from doxa_core.storage.repositories.totals import replace_usage_totals
from doxa_core.storage.schema import AnsweringModel, Batch, Lease, LeaseState, Run, UsageTotal
from doxa_scheduler.planning.fingerprint import compute_request_key, compute_run_fingerprint
from doxa_scheduler.planning.overlap import build_scope, find_overlaps, link_overlapping_runs
from doxa_scheduler.planning.sharding import resize_run
from doxa_scheduler.runs.submission import lock_submissions
from doxa_scoring.aggregation.run_loader import aggregate_run
from doxa_scoring.pipeline import score_responses

_ROWS_PER_PAGE = 10_000
_STOP_EVENTS = {RunStatus.CANCELLED: RunEvent.CANCEL, RunStatus.FAILED: RunEvent.FAIL}
_NO_SHARD = -1


class RestoreResult(NamedTuple):
    run: Run
    is_new: bool
    """False if the store already had the run."""


def restore_archive(database: Database, path: Path) -> RestoreResult:
    """Add the archived run to `database`. An unfinished run is never left running."""
    with open_archive(path) as archive:
        archived = archive.read_document(schema.RUN_FILE, schema.ArchivedRun)
        study = archive.read_document(schema.STUDY_FILE, schema.ArchivedStudy)
        design = read_design(archive, study, archived.samples_per_cell)
        with database.write() as transaction:
            request_key = compute_request_key(study.fingerprint_parts)
            lock_submissions(transaction, request_key)
            if run_id := find_run_id(transaction, archived.id):
                run = get_run(transaction, run_id)
                _reject_older_copy(run, archived, path)
                return RestoreResult(run, is_new=False)
            overlaps = find_overlaps(transaction, request_key, design, should_cache=True)
            run = _insert_run(transaction, archived, design, study.fingerprint_parts)
            _insert_calls(transaction, run, archive, design)
            _insert_billing(transaction, run, archived)
            _stop_run(transaction, run, archived)
            _check_scorable(transaction, run, archive)
            link_overlapping_runs(transaction, run, design, build_scope(run.replicate, overlaps))
            return RestoreResult(run, is_new=True)


def _reject_older_copy(run: Run, archived: schema.ArchivedRun, path: Path) -> None:
    if run.stored_sample_count < archived.sample_count:
        raise InputError(
            f"has {archived.sample_count:,} samples of run {run.public_id}, and the store has a "
            f"copy with {run.stored_sample_count:,}. To replace that, delete it first.",
            path,
        )


def _insert_run(
    transaction: Transaction, archived: schema.ArchivedRun, design: Design, parts: dict[str, str]
) -> Run:
    run = Run(
        public_id=archived.id,
        fingerprint=compute_run_fingerprint(parts),
        request_key=compute_request_key(parts),
        replicate=archived.replicate,
        reused_from=archived.reused_from,
        can_raise_output_cap=archived.can_raise_output_cap,
        name=archived.name,
        model=design.manifest.model,
        is_simulated=archived.is_simulated or design.manifest.provider.kind == "simulated",
        status=RunStatus.RUNNING,
        settings=archived.settings,
        token_bounds=archived.token_bounds,
        cell_count=design.cell_count,
        samples_per_cell=0,
        created_at=archived.created_at,
    )
    insert_run(transaction, run)
    insert_design(transaction, run.id, design, parts)
    resize_run(transaction, run, archived.samples_per_cell)
    insert_models(
        transaction,
        (
            AnsweringModel(run_id=run.id, number=number, **vars(model))
            for number, model in enumerate(archived.answering_models)
        ),
    )
    return run


def _insert_calls(
    transaction: Transaction, run: Run, archive: ArchiveReader, design: Design
) -> None:
    for page in _paginate_calls(archive):
        try:
            calls = decode_calls(page, design)
        except ValueError as error:
            raise archive.build_error(str(error)) from None
        record_calls(transaction, run, calls, run.created_at)
    finish_full_shards(transaction, run.id)


def _paginate_calls(archive: ArchiveReader) -> Iterator[list[schema.ArchivedCall]]:
    page, row_count = [], 0
    for call in archive.iter_records(schema.CALLS_FILE, schema.ArchivedCall):
        page.append(call)
        if (row_count := row_count + 1 + len(call.samples)) >= _ROWS_PER_PAGE:
            yield page
            page, row_count = [], 0
    if page:
        yield page


def _insert_billing(transaction: Transaction, run: Run, archived: schema.ArchivedRun) -> None:
    """Restore all that counts against the budget, so that resuming cannot exceed it."""
    run.token_bounds, run.last_sample_at = archived.token_bounds, archived.last_sample_at
    usage_totals = (UsageTotal(run_id=run.id, **vars(row)) for row in archived.usage)
    replace_usage_totals(transaction, run.id, usage_totals)
    lost_usage = archived.lost_usage
    lease = Lease(
        id=uuid4().hex,
        run_id=run.id,
        state=LeaseState.LOST if any(vars(lost_usage).values()) else LeaseState.RETURNED,
        machine="",
        pid=0,
        expires_at=0,
        account="",
        in_flight_call_count=lost_usage.call_count,
        in_flight_choice_count=lost_usage.choice_count,
        max_input_tokens=lost_usage.max_input_tokens,
        max_output_tokens=lost_usage.max_output_tokens,
    )
    insert_lease(transaction, lease)
    for archived_batch in archived.open_batches:
        lines = [BatchLine(_NO_SHARD, **vars(line)) for line in archived_batch.lines]
        # It owns no shard. Draining blocks every claim until its results are stored.
        batch = Batch(
            **archived_batch.model_dump(exclude={"lines"}),
            run_id=run.id,
            lease_id=lease.id,
            line_count=len(lines),
            is_draining=True,
        )
        insert_batch(transaction, batch, lines)
        run.open_batch_count += 1


def _stop_run(transaction: Transaction, run: Run, archived: schema.ArchivedRun) -> None:
    """Complete the run if it has every sample. Otherwise workers must not start spending on it."""
    event = _STOP_EVENTS.get(archived.status, RunEvent.PAUSE)
    # Workers would execute a cancelled run that has open batches.
    apply_event(
        run,
        RunEvent.PAUSE if run.open_batch_count else event,
        archived.reason or "Restored from an archive.",
    )
    finalize_run_if_done(transaction, run)


def _check_scorable(transaction: Transaction, run: Run, archive: ArchiveReader) -> None:
    """One run that cannot be scored would break the store's leaderboard."""
    try:
        score_responses(aggregate_run(read_run_record(transaction, run)))
    except (ArithmeticError, LookupError, ValueError) as error:
        raise archive.build_error(f"it cannot be scored: {error}") from None
