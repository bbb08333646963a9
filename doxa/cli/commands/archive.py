"""`doxa archive` and `doxa restore`."""

from pathlib import Path
from typing import Annotated

import typer

from doxa.application.connection import open_database
from doxa.cli.options import PublicOption, RunArgument
from doxa.cli.output import open_output, print_to_stderr
lazy from doxa.archive.restore import restore_archive
lazy from doxa.archive.writer import write_archive
lazy from doxa_core.storage.schema import Run

commands = typer.Typer()


@commands.command("archive")
def archive_run(
    run_name: RunArgument,
    output_path: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.zip", help="The file to write.")
    ],
    is_public: PublicOption = False,
) -> None:
    """Write a run's study, prompts, raw responses and result to one file, even while it runs."""
    with open_database() as database, open_output(output_path) as file:
        run = write_archive(database, run_name, file, is_public=is_public)
    print_to_stderr(f"Archived {_describe_run(run)} in {output_path}.")


@commands.command("restore")
def restore_run(
    path: Annotated[Path, typer.Argument(metavar="FILE.zip", help="A file from `doxa archive`.")],
) -> None:
    """Load an archived run into the store, to score, reparse or resume it. Sends no requests."""
    with open_database() as database:
        run, is_new = restore_archive(database, path)
    if is_new:
        typer.echo(f"Restored {_describe_run(run)}. It is {run.status}.")
    else:
        typer.echo(f"The store already has {_describe_run(run)}. Nothing was changed.")


def _describe_run(run: Run) -> str:
    samples = f"{run.stored_sample_count:,} of {run.planned_sample_count:,} samples"
    return f"run {run.public_id} ({run.name}, {run.model}, {samples})"
