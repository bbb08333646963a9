"""`doxa report`."""

from pathlib import Path
from typing import Annotated

import typer

from doxa.application.results import compute_result, create_loader
from doxa.cli.options import BankOption, DisclosureOption, PublicOption, SourcesArgument
from doxa.cli.output import open_output, print_to_stderr
lazy from doxa_scoring.presentation.html.report import ReportPage
lazy from doxa_scoring.transforms.ensemble import concatenate_results

commands = typer.Typer()


@commands.command("report")
def write_report(
    sources: SourcesArgument,
    output_path: Annotated[
        Path, typer.Option("--output", "-o", help="The output file, or - for standard output.")
    ] = Path("report.html"),
    bank_paths: BankOption = None,
    disclosure: DisclosureOption = "",
    is_public: PublicOption = False,
) -> None:
    """Write a report as one self-contained HTML file."""
    response_set = concatenate_results(create_loader(bank_paths).load_all(sources))
    html = ReportPage(compute_result(response_set, is_public=is_public), disclosure).render_page()
    with open_output(output_path) as file:
        file.write(html.encode())
    if str(output_path) != "-":
        print_to_stderr(f"Wrote {output_path}.")
