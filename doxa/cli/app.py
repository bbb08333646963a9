"""The entry point of `doxa`. Commands import lazily, so that each loads only what it uses."""

import atexit
import gc
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from doxa.cli.commands import (
    archive,
    compare,
    export,
    import_data,
    init,
    lifecycle,
    plan,
    report,
    reviews,
    run,
    score,
    serve,
)
from doxa.cli.exit_status import ExitStatus
from doxa.cli.output import configure_logging, print_to_stderr
from doxa_core.errors import DoxaError, InputError
from doxa_core.utils.interpreter_tuning import raise_gc_thresholds

app = typer.Typer(
    help="Survey LLM personas at scale, and learn how far to trust them.",
    no_args_is_help=True,
    add_completion=False,
    # The local variables in a traceback could include an API key.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (
    init,
    plan,
    run,
    lifecycle,
    score,
    report,
    export,
    archive,
    compare,
    import_data,
    reviews,
    serve,
):
    app.add_typer(module.commands)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"doxa {version('doxa')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None: ...


def main() -> None:
    raise_gc_thresholds()
    # The final garbage collection would take a tenth of a short command's time.
    atexit.register(gc.freeze)
    configure_logging()
    try:
        app(prog_name="doxa")
    except DoxaError as error:
        print_to_stderr(f"Error: {error}")
        sys.exit(ExitStatus.BAD_INPUT if isinstance(error, InputError) else ExitStatus.FAILED)
