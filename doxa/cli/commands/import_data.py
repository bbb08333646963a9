"""`doxa import` and its subcommands."""

from pathlib import Path
from typing import Annotated

import typer

from doxa.cli.options import (
    EncodingOption,
    ForceOption,
    OutputDirectoryOption,
    create_list_option,
    split_comma_lists,
)
from doxa.cli.output import print_next_step, print_to_stderr
from doxa.importers.common.defaults import DEFAULT_AGE_BANDS, DEFAULT_MAX_PERSONAS
from doxa_core.errors import InputError
from doxa_core.limits import MAX_PERSONAS
from doxa_core.utils.text import format_count
lazy from doxa.importers.common.study_writer import (
    ImportedStudy,
    drop_invalid_questions,
    write_study,
)
lazy from doxa.importers.datasets.globalopinionqa import import_globalopinionqa
lazy from doxa.importers.datasets.ntia import import_ntia
lazy from doxa.importers.datasets.opinionqa import import_opinionqa
lazy from doxa.importers.datasets.subpop import import_subpop
lazy from doxa.importers.microdata.codebook import Codebook, read_codebook
lazy from doxa.importers.microdata.importer import ImportOptions, import_microdata

commands = typer.Typer()
subcommands = typer.Typer(help="Create a study from survey data.", no_args_is_help=True)
commands.add_typer(subcommands, name="import")

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The file as published.")]
_DEFAULT_AGE_BANDS_TEXT = ",".join(map(str, DEFAULT_AGE_BANDS))


@subcommands.command("microdata")
def convert_microdata(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A Stata, SPSS, SAS, CSV or Excel file with a row per respondent."
        ),
    ],
    output_directory: OutputDirectoryOption,
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of survey weights.")
    ] = None,
    questions: Annotated[
        list[str] | None,
        create_list_option("Question columns. Default: those with a `question` in the codebook."),
    ] = None,
    groups: Annotated[
        list[str] | None, create_list_option("Columns that define groups and personas.")
    ] = None,
    codebook: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Question text and labels, as TOML, YAML or JSON."),
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=A,B", help="Keep only these respondents.")
    ] = None,
    waves: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Create a question per value of COLUMN.")
    ] = None,
    refused: Annotated[list[str] | None, create_list_option('Codes for "would not say".')] = None,
    not_asked: Annotated[list[str] | None, create_list_option('Codes for "not asked".')] = None,
    age_bands: Annotated[
        str, typer.Option(metavar="A,B", help="The first age of each band.")
    ] = _DEFAULT_AGE_BANDS_TEXT,
    max_personas: Annotated[
        int,
        typer.Option(
            min=1, max=MAX_PERSONAS, metavar="N", help="Above N group combinations, sample them."
        ),
    ] = DEFAULT_MAX_PERSONAS,
    dataset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The dataset name. gss, wvs, eurobarometer and michigan also set the citation.",
        ),
    ] = None,
    encoding: EncodingOption = None,
    force: ForceOption = False,
) -> None:
    """Import respondent-level answers from any survey."""
    options = ImportOptions(
        file=path,
        age_bands=_parse_age_bands(age_bands),
        where=_parse_filters(where or []),
        codebook=read_codebook(codebook) if codebook else Codebook(),
        questions=questions or (),
        groups=groups or (),
        weight=weight,
        waves=waves,
        refused=refused or (),
        not_asked=not_asked or (),
        max_personas=max_personas,
        dataset=dataset,
        encoding=encoding,
    )
    _save_study(import_microdata(options), output_directory, force=force)


@subcommands.command("opinionqa")
def convert_opinionqa(
    source_directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A wave's directory, or the parent of the waves.")
    ],
    output_directory: OutputDirectoryOption,
    groups: Annotated[
        list[str] | None, create_list_option("Demographics to keep. Default: all.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Import OpinionQA's waves of Pew's American Trends Panel."""
    study = import_opinionqa(source_directory, split_comma_lists(groups))
    _save_study(study, output_directory, force=force)


@subcommands.command("subpop")
def convert_subpop(
    path: FileArgument, output_directory: OutputDirectoryOption, force: ForceOption = False
) -> None:
    """Import SubPOP from CSV or JSON Lines."""
    _save_study(import_subpop(path), output_directory, force=force)


@subcommands.command("globalopinionqa")
def convert_globalopinionqa(
    path: FileArgument,
    output_directory: OutputDirectoryOption,
    country: Annotated[str | None, typer.Option(metavar="NAME", help="Only this country.")] = None,
    force: ForceOption = False,
) -> None:
    """Import GlobalOpinionQA's CSV file."""
    _save_study(import_globalopinionqa(path, country), output_directory, force=force)


@subcommands.command("ntia")
def convert_ntia(
    path: FileArgument,
    output_directory: OutputDirectoryOption,
    wave: Annotated[str | None, typer.Option(metavar="YEAR", help="Only this wave.")] = None,
    force: ForceOption = False,
) -> None:
    """Import the summary table of NTIA's Internet Use Survey."""
    _save_study(import_ntia(path, wave), output_directory, force=force)


def _parse_age_bands(text: str) -> list[int]:
    starts = split_comma_lists([text])
    if not (starts and all(start.isdecimal() for start in starts)):
        message = f"must list the first age of each band, as in 18,35,55; got {text!r}."
        raise InputError(message, location="--age-bands")
    return [int(start) for start in starts]


def _parse_filters(conditions: list[str]) -> dict[str, list[str]]:
    """Parse `COLUMN=A,B` conditions. Values stay unsplit, since one can contain a comma."""
    filters: dict[str, list[str]] = {}
    for condition in conditions:
        column, _, values = condition.partition("=")
        if not (column.strip() and split_comma_lists([values])):
            message = f"must give a column and its values, as in year=2024; got {condition!r}."
            raise InputError(message, location="--where")
        filters.setdefault(column.strip(), []).append(values)
    return filters


def _save_study(study: ImportedStudy, output_directory: Path, *, force: bool) -> None:
    study = drop_invalid_questions(study)
    file_names = write_study(study, output_directory, force=force)
    for line in study.warnings.format_lines():
        print_to_stderr(line)
    counts = format_count(len(study.questions), "question")
    if study.personas:
        counts += f" and {format_count(len(study.personas), 'persona')}"
    print_next_step(f"Imported {counts}. Wrote {', '.join(file_names)}.", output_directory)
