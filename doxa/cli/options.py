"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from doxa.application.run_resolver import resolve_run_id

RUN_HELP = "A run id or its prefix, or a study's name or file."

RunArgument = Annotated[str, typer.Argument(metavar="RUN", parser=resolve_run_id, help=RUN_HELP)]
SourceArgument = Annotated[
    str, typer.Argument(metavar="RUN", parser=resolve_run_id, help="A run or a result file.")
]
SourcesArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="RUN_OR_FILE...",
        parser=resolve_run_id,
        help="Runs, or result files in Doxa's or SynthBench's format.",
    ),
]
StudyArgument = Annotated[
    Path, typer.Argument(metavar="STUDY", help="A study file, or its directory.")
]

BankOption = Annotated[
    list[Path] | None,
    typer.Option("--bank", help="Score against this bank's references. Repeatable."),
]
DisclosureOption = Annotated[
    str, typer.Option(help="A statement of who ran the study and of their interests.")
]
EncodingOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The input's text encoding, such as cp1251. Default: UTF-8, UTF-16 or Windows-1252.",
    ),
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Overwrite earlier output, except for its study.toml.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
MetricsPortOption = Annotated[
    int | None, typer.Option(min=0, max=65535, help="Serve Prometheus metrics on this port.")
]
OutputDirectoryOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The output directory.")
]
PublicOption = Annotated[
    bool,
    typer.Option("--public", help="Redact what the holdout and the redistribution tiers protect."),
]
SamplesOption = Annotated[
    int | None, typer.Option("--samples", help="Override the study's samples per cell.")
]


def create_list_option(help_text: str) -> object:
    """Return a repeatable option whose values are comma-separated lists."""
    return typer.Option(metavar="A,B", help=help_text, show_default=False)


def split_comma_lists(values: list[str] | None) -> list[str]:
    """Return the non-empty, stripped elements of all the comma-separated `values`."""
    return [name for value in values or () for name in map(str.strip, value.split(",")) if name]
