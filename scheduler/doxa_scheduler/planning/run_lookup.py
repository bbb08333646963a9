"""Finds the existing runs of a compiled study."""

from typing import NamedTuple

from doxa_core.domain.run_state import RunStatus
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.designs import (
    compute_inputs_hash,
    read_fingerprint_parts,
    read_inputs_hash,
)
from doxa_core.storage.repositories.runs import list_runs_named
from doxa_core.storage.schema import Run
from doxa_scheduler.planning.compiler import CompiledStudy


class StudyChange(NamedTuple):
    """How a study differs from its newest run."""

    previous_run_id: str
    changed_parts: tuple[str, ...]
    """The names of the fingerprint parts that differ."""


def list_study_runs(transaction: Transaction, study: CompiledStudy) -> list[Run]:
    """Return the runs that `study` owns or may adopt, in any of its versions, newest first."""
    runs = list_runs_named(transaction, study.name)
    return [run for run in runs if run.study_path in (study.path, None)]


def find_latest_run(transaction: Transaction, study: CompiledStudy) -> Run | None:
    """Return the run of the latest replicate of `study` in its current form, if it has one."""

    def rank_run(run: Run) -> tuple[bool, int, bool, int]:
        has_same_size = run.samples_per_cell == study.samples_per_cell
        return run.study_path is not None, run.replicate, has_same_size, run.samples_per_cell

    runs = list_study_runs(transaction, study)
    return max(
        (run for run in runs if run.fingerprint == study.fingerprint), key=rank_run, default=None
    )


def find_run_to_continue(
    transaction: Transaction, study: CompiledStudy, *, fresh: bool = False
) -> Run | None:
    """Return the run that submitting `study` would continue, or None if it would create one.

    Raise `study.parameter_error` instead of returning None, if there is one.
    """
    run = None if fresh else find_latest_run(transaction, study)
    if run and _would_cut_short(run, study):
        run = None
    if run is None and study.parameter_error:
        raise study.parameter_error
    return run


def find_study_change(transaction: Transaction, study: CompiledStudy) -> StudyChange | None:
    """Return None if `study` has no run, or has one in its current form."""
    runs = list_study_runs(transaction, study)
    if not runs or any(run.fingerprint == study.fingerprint for run in runs):
        return None
    old_parts, new_parts = read_fingerprint_parts(transaction, runs[0].id), study.fingerprint_parts
    names = [name for name in old_parts | new_parts if old_parts.get(name) != new_parts.get(name)]
    return StudyChange(runs[0].public_id, tuple(names))


def has_corrections(transaction: Transaction, run: Run, study: CompiledStudy) -> bool:
    """Return whether the references, weights or metadata of `study` differ from those of `run`."""
    return compute_inputs_hash(study.design) != read_inputs_hash(transaction, run.id)


def _would_cut_short(run: Run, study: CompiledStudy) -> bool:
    """Whether `study` asks for fewer samples than another command is now collecting in `run`.

    Only an edit of the study's file lowers a running run's sample count.
    """
    is_edited = study.samples_per_cell == study.samples_in_file != run.study_samples
    is_lower = study.samples_per_cell < run.samples_per_cell
    return run.status == RunStatus.RUNNING and is_lower and not is_edited
