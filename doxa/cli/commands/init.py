"""`doxa init`."""

from pathlib import Path
from typing import Annotated

import typer

from doxa.cli.output import print_next_step
lazy from doxa.templates.starter import FILE_NAMES, write_starter

commands = typer.Typer()


@commands.command("init")
def create_study(
    output_directory: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path(),
) -> None:
    """Write a small, commented example study."""
    write_starter(output_directory)
    print_next_step(f"Wrote {', '.join(FILE_NAMES)}.", output_directory)
