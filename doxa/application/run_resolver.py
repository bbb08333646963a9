"""Resolution of a study file to the id of its run."""

from pathlib import Path

from doxa.application.connection import open_database
from doxa_core.errors import InputError
lazy from doxa_core.formats.study_loader import read_study
lazy from doxa_scheduler.planning.compiler import CompiledStudy, compile_study
lazy from doxa_scheduler.planning.run_lookup import find_latest_run, has_corrections


def resolve_run_id(name: str) -> str:
    """Return the id of the run that `doxa run` would resume, if `name` is a study file.

    Any other `name` is returned unchanged.
    """
    return resolve_run_and_study(name)[0]


def resolve_run_and_study(name: str) -> tuple[str, CompiledStudy | None]:
    """Like `resolve_run_id`, but also return the compiled study if `name` is its file."""
    if not name.lower().endswith(".toml"):
        return name, None
    study = compile_study(read_study(path := Path(name)))
    with open_database() as database, database.read() as transaction:
        if not (run := find_latest_run(transaction, study)):
            message = "has not been run in its current form. `doxa status` lists runs."
            raise InputError(message, path)
        if has_corrections(transaction, run, study):
            advice = f"Run it again to rescore it, or give the run's id: {run.public_id}."
            raise InputError(f"has been edited since it was last run. {advice}", path)
    return run.public_id, study
