"""`doxa run`, `doxa resume`, and the hidden `doxa follow` that `--detach` starts."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, NoReturn

import typer
lazy from pydantic import TypeAdapter

from doxa.application.run_resolver import resolve_run_and_study
from doxa.cli.exit_status import ExitStatus, get_exit_status
from doxa.cli.options import (
    RUN_HELP,
    JsonOption,
    MetricsPortOption,
    RunArgument,
    SamplesOption,
    StudyArgument,
)
from doxa.cli.output import create_console, print_to_stderr
from doxa_core.errors import DoxaError, InputError
lazy from doxa.application import run_control
lazy from doxa.application.progress_bar import show_progress
lazy from doxa.application.run_monitor import (
    GracefulInterrupt,
    describe_missing_services,
    supervise_run,
)
lazy from doxa.application.run_submission import check_runnable, compile_studies, submit_run
lazy from doxa_core.domain.study import Budget, validate_budget
lazy from doxa_core.settings import Settings, load_settings
lazy from doxa_core.storage.database import Database
lazy from doxa_core.storage.repositories.runs import read_run
lazy from doxa_core.storage.schema import Run
lazy from doxa_scheduler.runs.errors import RunCancelledError, UnknownModelError
lazy from doxa_scoring.pipeline import score_run
lazy from doxa_scoring.presentation.terminal.result import print_result
lazy from doxa_scoring.schemas.result import Result

commands = typer.Typer()

DetachOption = Annotated[bool, typer.Option("--detach", help="Execute in the background.")]
AllowUnreadableOption = Annotated[
    bool, typer.Option("--allow-unreadable", help="Continue even if most replies cannot be parsed.")
]


@commands.command("run")
def run_study(
    study_path: StudyArgument,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", help="Override the study's provider/model. Repeatable."),
    ] = None,
    samples_per_cell: SamplesOption = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start a replicate: reuse nothing.")
    ] = False,
    allow_unreadable: AllowUnreadableOption = False,
    detach: DetachOption = False,
    metrics_port: MetricsPortOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sample a study and score it. Running it again resumes or extends its run."""
    settings = load_settings(metrics_port)
    studies = compile_studies(study_path, models or [], samples_per_cell)
    with Database.open(settings) as database:
        forecasts = [
            check_runnable(database, settings, study, study_path, fresh=fresh) for study in studies
        ]
        # Submit lazily, so that a Ctrl-C leaves none of the later runs active.
        runs = (
            submit_run(database, study, forecast, fresh=fresh, allow_unreadable=allow_unreadable)
            for study, forecast in zip(studies, forecasts, strict=True)
        )
        _execute_and_report(database, settings, runs, detach=detach, as_json=as_json)


@commands.command("resume")
def resume_run(
    run_name: Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)],
    budget: Annotated[
        str | None, typer.Option(metavar="USD", help='A new budget in US dollars, or "none".')
    ] = None,
    allow_unreadable: AllowUnreadableOption = False,
    accept_model: Annotated[
        bool, typer.Option("--accept-model", help="Score a mix of models. The run is invalid.")
    ] = False,
    model_ids: Annotated[
        list[str] | None,
        typer.Option(
            "--use-model",
            metavar="ID",
            help="Count only this model id. Repeat it for ids of the same model.",
        ),
    ] = None,
    reopen: Annotated[bool, typer.Option("--reopen", help="Resume a cancelled run.")] = False,
    give_up_batches: Annotated[
        bool,
        typer.Option(
            "--give-up-batches", help="Request again the samples of batches that the provider lost."
        ),
    ] = False,
    detach: DetachOption = False,
    metrics_port: MetricsPortOption = None,
    as_json: JsonOption = False,
) -> None:
    """Resume a run, and retry its quarantined shards and cells.

    If RUN is a study file, its budget, prices and limits are applied too.
    """
    settings = load_settings(metrics_port)
    new_budget = None if budget is None else _parse_budget(budget)
    run_name, study = resolve_run_and_study(run_name)
    with Database.open(settings) as database, _add_resume_flags_to_errors():
        run = run_control.resume_run(
            database,
            settings,
            run_name,
            study,
            budget=new_budget,
            allow_unreadable=allow_unreadable,
            accept_model=accept_model,
            model_ids=model_ids or (),
            reopen=reopen,
            give_up_batches=give_up_batches,
        )
        _execute_and_report(database, settings, [run], detach=detach, as_json=as_json)


@commands.command("follow", hidden=True)
def follow_run(run_name: RunArgument) -> None:
    """Execute a run if it is active. Unlike `resume`, this never undoes a pause."""
    settings = load_settings()
    with Database.open(settings) as database:
        run = read_run(database, run_name)
        _execute_and_report(database, settings, [run], detach=False, as_json=False)


@contextmanager
def _add_resume_flags_to_errors() -> Iterator[None]:
    """Add the relevant flag to the scheduler's errors, which name none."""
    try:
        yield
    except RunCancelledError as error:
        raise DoxaError(f"{error} Add --reopen to resume it.") from None
    except UnknownModelError as error:
        raise error.with_context(location="--use-model") from None


def _parse_budget(text: str) -> Budget:
    try:
        return validate_budget("none" if text.lower() == "none" else float(text))
    except ValueError:
        message = f'must be a number of US dollars above 0, or "none", got {text!r}.'
        raise InputError(message, location="--budget") from None


def _execute_and_report(
    database: Database, settings: Settings, runs: Iterable[Run], *, detach: bool, as_json: bool
) -> NoReturn:
    """Execute and score `runs` in order, then exit with the first nonzero status.

    The JSON output is an array if there are several runs.
    """
    json_results, exit_status = [], ExitStatus.OK
    for run in runs:
        if detach:
            _execute_in_background(database, settings, run)
        else:
            _execute_in_foreground(database, settings, run)
        if detach and not as_json:
            typer.echo(run.public_id)
            continue
        result = score_run(database, run.public_id)
        if as_json:
            json_results.append(result)
        else:
            print_result(result, create_console())
        if not detach:
            stopped_run = read_run(database, run.public_id)
            _print_resume_advice(stopped_run)
            exit_status = exit_status or get_exit_status(result)
            if stopped_run.samples_per_cell < run.samples_per_cell:
                exit_status = exit_status or ExitStatus.INCOMPLETE
    if len(json_results) == 1:
        typer.echo(json_results[0].model_dump_json())
    elif json_results:
        typer.echo(TypeAdapter(list[Result]).dump_json(json_results).decode())
    raise typer.Exit(exit_status)


def _execute_in_foreground(database: Database, settings: Settings, run: Run) -> None:
    # Advise `resume`: repeating a command that has --fresh would pay for another replicate.
    advice = f"`doxa resume {run.public_id}` continues the run."
    try:
        with show_progress() as on_progress:
            supervise_run(database, settings, run, on_progress)
    except GracefulInterrupt:
        print_to_stderr(f"Stopped, with every reply stored. {advice}")
        raise typer.Exit(ExitStatus.INTERRUPTED) from None
    except KeyboardInterrupt:
        print_to_stderr(f"Stopped immediately. The calls in flight may be billed. {advice}")
        # A thread may be blocked on the database, and a normal exit would join it.
        os._exit(ExitStatus.INTERRUPTED)


def _execute_in_background(database: Database, settings: Settings, run: Run) -> None:
    if not run.is_active:
        return
    if settings.broker_url:
        print_to_stderr(describe_missing_services(database) or "The workers will execute it.")
    else:
        log_path = run_control.spawn_background_execution(settings, run)
        print_to_stderr(f"Executing in the background. Its log is {log_path}.")
    print_to_stderr(f"`doxa status {run.public_id}` shows its progress.")


def _print_resume_advice(run: Run) -> None:
    if run.status == "complete":
        return
    reopen_flag = " --reopen" if run.status == "cancelled" else ""
    advice = f" `doxa resume {run.public_id}{reopen_flag}` continues the run."
    print_to_stderr(
        f"Run {run.public_id} is {run.status}. {run.reason or ''}{'' if run.has_remedy else advice}"
    )
