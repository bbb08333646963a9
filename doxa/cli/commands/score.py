"""`doxa score`, `doxa card` and `doxa reread`."""

from functools import partial
from typing import Annotated

import typer

from doxa.application.connection import open_database
from doxa.application.results import compute_result, create_loader, load_response_set
from doxa.cli.exit_status import get_exit_status
from doxa.cli.options import (
    BankOption,
    JsonOption,
    PublicOption,
    RunArgument,
    SourceArgument,
    SourcesArgument,
)
from doxa.cli.output import print_document
from doxa_core.errors import InputError
from doxa_core.limits import LOW_SAMPLE_THRESHOLD
from doxa_core.utils.text import format_count
lazy from doxa_core.coordination.reparse import reparse_samples
lazy from doxa_core.storage.repositories.runs import read_run
lazy from doxa_scoring.presentation.terminal.parity_card import print_card
lazy from doxa_scoring.presentation.terminal.result import print_result
lazy from doxa_scoring.transforms.ensemble import concatenate_results

commands = typer.Typer()

MinGroupSizeOption = Annotated[
    int, typer.Option(min=0, help="The minimum samples for a group to count on a question.")
]


@commands.command("score")
def show_scores(
    sources: SourcesArgument,
    bank_paths: BankOption = None,
    details: Annotated[
        bool, typer.Option("--details", help="Show breakdowns, and every question and group.")
    ] = False,
    min_group_n: MinGroupSizeOption = LOW_SAMPLE_THRESHOLD,
    is_public: PublicOption = False,
    as_json: JsonOption = False,
) -> None:
    """Score a run, even a partial one, or a result file. Several datasets give one Index."""
    response_set = concatenate_results(create_loader(bank_paths).load_all(sources))
    result = compute_result(response_set, is_public=is_public, min_group_n=min_group_n)
    print_document(result, partial(print_result, details=details), as_json=as_json)
    raise typer.Exit(get_exit_status(result))


@commands.command("card")
def show_parity_card(
    source: SourceArgument,
    dataset: Annotated[
        str | None, typer.Option(help="The dataset to show, if the run has several.")
    ] = None,
    min_group_n: MinGroupSizeOption = LOW_SAMPLE_THRESHOLD,
    is_public: PublicOption = False,
    as_json: JsonOption = False,
) -> None:
    """Show a run's parity card: subgroup scores, the stress test and conformance."""
    response_set = load_response_set(source, dataset)
    result = compute_result(response_set, is_public=is_public, min_group_n=min_group_n)
    if not result.card:
        datasets = ", ".join(sorted({question.dataset for question in result.questions}))
        raise InputError(f"A card covers one dataset. Add --dataset with one of: {datasets}.")
    print_document(result.card, print_card, as_json=as_json)
    raise typer.Exit(get_exit_status(result))


@commands.command("reread")
def reparse_run(run_name: RunArgument) -> None:
    """Parse a run's stored replies again with the current parser. Sends no requests."""
    with open_database() as database:
        run = read_run(database, run_name)
        parsed_count, changed_count = reparse_samples(database, run.id)
    parsed = format_count(parsed_count, "sample")
    typer.echo(f"Reparsed {parsed} of run {run.public_id}; {changed_count:,} changed.")
