"""`doxa reviews build`."""

from datetime import datetime
from enum import StrEnum
from importlib.util import find_spec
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
from doxa_core.errors import InputError, describe_missing_extra, suggest_name
from doxa_core.limits import MAX_QUESTIONS
from doxa_core.utils.text import format_count, sanitize_line
lazy from doxa.importers.app_reviews.loader import list_review_files
lazy from doxa.importers.app_reviews.pipeline import ReviewImportOptions, import_reviews
lazy from doxa.importers.app_reviews.question_generators import QuestionFamily
lazy from doxa.importers.app_reviews.study_writer import (
    THEMES_FILE_NAME,
    check_review_output,
    write_review_study,
)
lazy from doxa.importers.app_reviews.themes import DEFAULT_THEMES, read_topics
lazy from doxa.importers.app_reviews.train_test_split import SplitRule
lazy from doxa.importers.common.import_warnings import ImportWarnings
lazy from doxa_core.domain.persona import normalize_attribute_name
lazy from doxa_core.formats.file_input import read_text

commands = typer.Typer()
subcommands = typer.Typer(help="Create a grounded panel from app reviews.", no_args_is_help=True)
commands.add_typer(subcommands, name="reviews")


class SplitMethod(StrEnum):
    TIME = "time"
    RANDOM = "random"


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


def _create_file_option(flag: str, help_text: str) -> object:
    return typer.Option(flag, metavar="FILE", help=help_text, show_default=False)


def _create_count_option(flag: str, maximum: int, help_text: str) -> object:
    return typer.Option(flag, min=1, max=maximum, metavar="N", help=help_text)


@subcommands.command("build")
def build_review_study(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="CSV or Excel files, or directories of them."),
    ],
    output_directory: OutputDirectoryOption,
    test_days: Annotated[
        int | None,
        _create_count_option("--test-days", 10_000, "Hold out the last N days. Default: 90."),
    ] = None,
    test_from: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The first day to hold out."),
    ] = None,
    split: Annotated[
        SplitMethod, typer.Option(help="random gives an upper bound, and is never published.")
    ] = SplitMethod.TIME,
    max_questions: Annotated[
        int, _create_count_option("--max-questions", MAX_QUESTIONS, "Maximum generated questions.")
    ] = 60,
    families: Annotated[
        list[str] | None, create_list_option("Question families. Default: all six.")
    ] = None,
    themes_path: Annotated[
        Path | None,
        _create_file_option(
            "--themes", "Themes and features. Default: DIR/themes.toml, or the built-in ones."
        ),
    ] = None,
    max_personas: Annotated[
        int, _create_count_option("--personas", 100, "Maximum personas per audience.")
    ] = 10,
    quote_count: Annotated[
        int, _create_count_option("--quotes", 100, "Reviews quoted with each question.")
    ] = 6,
    category: Annotated[
        str, typer.Option(metavar="NAME", help="The category of apps that have none in a column.")
    ] = "all",
    questions_path: Annotated[
        Path | None, _create_file_option("--ask", "A bank of your own questions.")
    ] = None,
    toplines_path: Annotated[
        Path | None, _create_file_option("--toplines", "A bank of published survey results.")
    ] = None,
    date_order: Annotated[
        DateOrder | None,
        typer.Option("--dates", help="The field order of ambiguous dates, such as 01/02/2024."),
    ] = None,
    encoding: EncodingOption = None,
    force: ForceOption = False,
) -> None:
    """Write a study with personas from earlier reviews and references from later ones."""
    if not all(map(find_spec, ("sklearn", "pyarrow"))):
        raise InputError(describe_missing_extra("reviews", "Reviews"))
    existing_themes = output_directory / THEMES_FILE_NAME
    themes_path = themes_path or (existing_themes if existing_themes.is_file() else DEFAULT_THEMES)
    options = ReviewImportOptions(
        files=list(list_review_files(paths)),
        topics=read_topics(themes_path),
        split_rule=_build_split_rule(split, test_days, test_from),
        families=_parse_families(split_comma_lists(families)),
        max_questions=max_questions,
        max_personas=max_personas,
        quote_count=quote_count,
        default_category=sanitize_line(category, 80) or "all",
        encoding=encoding,
        is_day_first=None if date_order is None else date_order is DateOrder.DMY,
        questions_path=questions_path,
        toplines_path=toplines_path,
    )
    inputs = [*options.files, *filter(None, (questions_path, toplines_path))]
    check_review_output(output_directory, inputs, force=force)
    warnings = ImportWarnings()
    study = import_reviews(options, warnings)
    file_names = write_review_study(study, read_text(themes_path), output_directory, warnings)
    for line in warnings.format_lines():
        print_to_stderr(line)
    typer.echo(study.split_metadata.summary)
    question_count = len(study.questions) + sum(len(bank.questions) for bank in study.custom_banks)
    print_next_step(
        f"Built {format_count(question_count, 'question')} and "
        f"{format_count(len(study.personas), 'persona')}. Wrote {', '.join(file_names)}.",
        output_directory,
    )


def _build_split_rule(
    method: SplitMethod, test_days: int | None, test_from: datetime | None
) -> SplitRule:
    is_random = method is SplitMethod.RANDOM
    if sum(map(bool, (is_random, test_days, test_from))) > 1:
        raise InputError("Give only one of --test-days, --test-from and --split random.")
    first_test_day = test_from.date() if test_from else None
    return SplitRule(test_days or SplitRule.test_days, first_test_day, is_random)


def _parse_families(values: list[str]) -> list[QuestionFamily]:
    """Return the families that `values` name, or all of them if it is empty."""
    families = {family.value: family for family in QuestionFamily}
    names = [*map(normalize_attribute_name, values)]
    for name in names:
        if name not in families:
            message = f"no family {name!r}. {suggest_name(name, families)}"
            raise InputError(message, location="--families")
    return [families[name] for name in names or families]
