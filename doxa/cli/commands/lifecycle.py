"""`doxa status`, `doxa pause`, `doxa cancel` and `doxa delete`."""

import json
from typing import Annotated

import typer
lazy from rich.table import Column, Table

from doxa.application.connection import open_database
from doxa.application.run_resolver import resolve_run_id
from doxa.cli.options import JsonOption, RunArgument
from doxa.cli.output import create_console
from doxa_core.utils.text import format_count
lazy from doxa.application.run_control import cancel_runs, find_deletable_run, pause_runs
lazy from doxa.application.run_status import list_run_statuses, read_run_status
lazy from doxa_core.domain.billing.usage import CallStatus
lazy from doxa_core.settings import load_settings
lazy from doxa_core.storage.repositories.progress import RunProgress
lazy from doxa_scheduler.runs import deletion

commands = typer.Typer()

_MAX_LISTED_RUNS = 50


@commands.command("status")
def show_status(
    run_name: Annotated[str | None, typer.Argument(metavar="[RUN]", parser=resolve_run_id)] = None,
    should_list_all: Annotated[bool, typer.Option("--all", help="Also list older runs.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the runs, newest first, or show one."""
    with open_database() as database:
        if run_name:
            report = read_run_status(database, run_name)
        else:
            max_run_count = None if should_list_all or as_json else _MAX_LISTED_RUNS
            report = list_run_statuses(database, max_run_count)
    if as_json:
        documents = [_serialize_progress(progress) for progress in report.runs]
        if run_name:
            typer.echo(json.dumps(documents[0] | {"set_aside": report.quarantine_reasons}))
        else:
            typer.echo(json.dumps({"store": database.location, "runs": documents}))
        return
    _print_runs(report.runs)
    if report.omitted_run_count:
        typer.echo(f"--all lists {format_count(report.omitted_run_count, 'older run')}.")
    for reason in report.quarantine_reasons:
        typer.echo(f"Quarantined: {reason}")
    typer.echo(f"Store: {database.location}")


@commands.command("pause")
def pause_run(run_name: RunArgument) -> None:
    """Stop sending requests. Those in flight finish and are stored.

    A study's name selects all of its active runs.
    """
    with open_database() as database:
        pause_runs(database, run_name)


@commands.command("cancel")
def cancel_run(run_name: RunArgument) -> None:
    """Cancel a run and its batches. Its samples are kept, and can still be scored and exported.

    A study's name selects all of its active runs.
    """
    with open_database() as database:
        cancel_runs(database, run_name)


@commands.command("delete")
def delete_run(
    run_name: RunArgument,
    is_confirmed: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Delete a run with its calls and samples. Other runs keep the samples that they use."""
    with open_database() as database:
        run = find_deletable_run(database, load_settings(), run_name)
        label = f"{run.public_id} ({run.name}, {run.model})"
        samples = format_count(run.stored_sample_count, "sample")
        if not is_confirmed:
            typer.confirm(f"Delete run {label} and its {samples} for good?", abort=True, err=True)
        deletion.delete_run(database, run.id)
    typer.echo(f"Deleted run {label}.")


def _serialize_progress(progress: RunProgress) -> dict[str, object]:
    run, usage, spend = progress.run, progress.usage, progress.spend
    return {
        "run": {
            "name": run.name,
            "status": run.status,
            "reason": run.reason,
            "model": run.model,
            "simulated": run.is_simulated,
            "id": run.public_id,
            "workers": progress.active_lease_count,
        },
        "samples": {
            "planned": run.planned_sample_count,
            "done": run.stored_sample_count,
            "answer": run.answer_count,
            "refusal": run.refusal_count,
            "unparsed": run.unparsed_count,
            "truncated": run.truncated_count,
            "reused": run.reused_sample_count,
            "excluded": run.excluded_counts,
        },
        "usage": {
            "calls": usage.count_calls(),
            "possibly_billed_calls": usage.count_calls(CallStatus.UNKNOWN),
            "input_tokens": usage.tokens.input,
            "output_tokens": usage.tokens.output,
            "spend_usd": spend.total if spend else None,
            "max_spend_usd": spend.upper_bound if spend else None,
            "budget_usd": run.settings.budget_usd,
        },
    }


def _print_runs(runs: list[RunProgress]) -> None:
    if not runs:
        typer.echo("No runs yet.")
        return
    table = Table(
        Column("Run", no_wrap=True),
        Column("Study", overflow="fold"),
        Column("Model", overflow="fold"),
        Column("Status", no_wrap=True),
        Column("Samples", justify="right", no_wrap=True),
        Column("Spend", justify="right", overflow="fold"),
        box=None,
        pad_edge=False,
    )
    for progress in runs:
        run = progress.run
        needs_label = run.is_simulated and not run.model.startswith("simulated")
        model = f"{run.model} (simulated)" if needs_label else run.model
        samples = f"{run.stored_sample_count:,}/{run.planned_sample_count:,}"
        table.add_row(run.public_id, run.name, model, run.status, samples, progress.spend_text)
    create_console().print(table)
    for progress in runs:
        if note := _describe_state(progress):
            typer.echo(f"{progress.run.public_id}: {note}")


def _describe_state(progress: RunProgress) -> str | None:
    """Return why the run is not storing samples, if there is a reason."""
    run = progress.run
    if run.status == "running" and not progress.active_lease_count:
        return "No process is executing it. `doxa resume` continues it."
    if run.open_batch_count:
        return f"Batches at the provider: {run.open_batch_count}. {run.reason or ''}"
    return run.reason
