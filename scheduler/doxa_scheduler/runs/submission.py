"""Submits a compiled study: creates a run, or updates the one that the study has."""

import secrets
from dataclasses import replace
from typing import NamedTuple

from doxa_core.domain.design import Design
from doxa_core.domain.run_state import RunStatus
from doxa_core.providers.capabilities import create_token_bounds
from doxa_core.storage.database import Database, Transaction, get_database_time
from doxa_core.storage.repositories.answering_models import insert_models, list_trusted_models
from doxa_core.storage.repositories.designs import insert_design, update_inputs
from doxa_core.storage.repositories.runs import insert_run, lock_name, lock_run
from doxa_core.storage.schema import AnsweringModel, Run
from doxa_scheduler.planning.availability import measure_availability
from doxa_scheduler.planning.compiler import CompiledStudy
from doxa_scheduler.planning.overlap import ReuseScope, find_run_and_scope, link_overlapping_runs
from doxa_scheduler.planning.run_lookup import StudyChange, find_study_change
from doxa_scheduler.planning.settings_update import merge_study_settings
from doxa_scheduler.planning.sharding import begin_pilot, postpone_reusable_shards, resize_run
from doxa_scheduler.runs.lifecycle import restart_run


class SubmissionResult(NamedTuple):
    run: Run
    is_new: bool
    change: StudyChange | None = None
    """The edit that made the study start this run."""
    previous_budget_usd: float | None = None
    """The budget that an existing run had before this submission."""


def submit_study(
    database: Database, study: CompiledStudy, *, fresh: bool = False, pilot_sample_count: int = 0
) -> SubmissionResult:
    """Start or continue the run of `study`. `fresh` forces a new replicate.

    If `pilot_sample_count` is positive, the run pauses once it has that many samples.
    """
    with database.write() as transaction:
        lock_submissions(transaction, study.request_key)
        run, scope = find_run_and_scope(transaction, study, fresh=fresh, should_cache=True)
        if run:
            run = lock_run(transaction, run.id)
            result = SubmissionResult(
                run, is_new=False, previous_budget_usd=run.settings.budget_usd
            )
            _update_run(transaction, run, study)
        else:
            change = find_study_change(transaction, study)
            run = _create_run(transaction, study, scope)
            result = SubmissionResult(run, is_new=True, change=change)
        run.study_path, run.study_samples = study.path, study.samples_in_file
        if run.status == RunStatus.RUNNING:
            if availability := measure_availability(transaction, run, scope, run.samples_per_cell):
                postpone_reusable_shards(transaction, run, availability.sample_counts)
            if pilot_sample_count:
                begin_pilot(transaction, run, pilot_sample_count)
        return result


def lock_submissions(transaction: Transaction, request_key: str) -> None:
    """Serialize the creation and deletion of runs that may overlap, so each sees the others."""
    lock_name(transaction, f"submissions {request_key}")


def _create_run(transaction: Transaction, study: CompiledStudy, scope: ReuseScope) -> Run:
    source = scope.main_source
    design = _inherit_output_cap(study.design, source) if source else study.design
    manifest = design.manifest
    run = Run(
        public_id=secrets.token_hex(6),
        fingerprint=study.fingerprint,
        request_key=study.request_key,
        replicate=scope.replicate,
        can_raise_output_cap=(source or study).can_raise_output_cap,
        name=study.name,
        model=manifest.model,
        is_simulated=manifest.provider.kind == "simulated",
        status=RunStatus.RUNNING,
        settings=study.settings,
        token_bounds=create_token_bounds(manifest),
        cell_count=design.cell_count,
        samples_per_cell=0,
        created_at=get_database_time(transaction),
    )
    insert_run(transaction, run)
    insert_design(transaction, run.id, design, study.fingerprint_parts)
    resize_run(transaction, run, study.samples_per_cell)
    link_overlapping_runs(transaction, run, design, scope)
    if source:
        _inherit_models(transaction, run, source)
    return run


def _inherit_output_cap(design: Design, source: Run) -> Design:
    """`source` may have raised a default cap, and its samples are valid only at that cap."""
    changes = {"max_output_tokens": source.token_bounds.output_cap}
    return replace(design, manifest=design.manifest.model_copy(update=changes))


def _inherit_models(transaction: Transaction, run: Run, source: Run) -> None:
    """If another model id answers now, the run pauses instead of paying for every sample again."""
    names = list_trusted_models(transaction, source.id)
    insert_models(
        transaction,
        (
            AnsweringModel(
                run_id=run.id, number=number, name=name, is_accepted=True, is_decided=len(names) > 1
            )
            for number, name in enumerate(names)
        ),
    )


def _update_run(transaction: Transaction, run: Run, study: CompiledStudy) -> None:
    """Copy every mutable property of `study` to `run`. The manifest does not change."""
    update_inputs(transaction, run.id, study.design)
    run.settings = merge_study_settings(run.settings, study.settings)
    has_all_samples = (
        run.status == RunStatus.COMPLETE and study.samples_per_cell <= run.samples_per_cell
    )
    if not has_all_samples and run.status != RunStatus.CANCELLED:
        resize_run(transaction, run, study.samples_per_cell)
        restart_run(transaction, run)
