"""`doxa export`."""

from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from doxa.application.connection import open_database
from doxa.application.results import compute_result, load_response_set
from doxa.cli.options import PublicOption, SourceArgument
from doxa.cli.output import open_output, print_to_stderr, write_json
from doxa_core.errors import InputError
lazy from doxa_scoring.formats.loader import is_result_file
lazy from doxa_scoring.formats.sample_export import SAMPLE_WRITERS, read_sample_pages
lazy from doxa_scoring.formats.synthbench.writer import format_synthbench_json
lazy from doxa_scoring.transforms.synthbench_convention import (
    SYNTHBENCH_NOTE,
    apply_synthbench_convention,
)

commands = typer.Typer()


class ExportFormat(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"
    PARQUET = "parquet"
    JSON = "json"
    SYNTHBENCH = "synthbench"


@commands.command("export")
def export_run(
    source: SourceArgument,
    export_format: Annotated[
        ExportFormat | None, typer.Option("--format", help="Default: the file's suffix, or csv.")
    ] = None,
    output_path: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: standard output.")
    ] = None,
    dataset: Annotated[str | None, typer.Option(help="Export only this dataset's results.")] = None,
    is_public: PublicOption = False,
) -> None:
    """Export a run's samples (csv, jsonl, parquet) or its result (json, synthbench)."""
    export_format = export_format or _infer_format(output_path)
    if export_format is ExportFormat.JSON:
        result = compute_result(load_response_set(source, dataset), is_public=is_public)
        write_json(result, output_path)
    elif export_format is ExportFormat.SYNTHBENCH:
        _export_synthbench(source, output_path, dataset, is_public=is_public)
    elif is_result_file(source):
        raise InputError(f"holds no samples. Name a run to export {export_format}.", Path(source))
    elif is_public or dataset:
        raise InputError("--public and --dataset apply to --format json and synthbench.")
    else:
        _export_samples(source, export_format, output_path)


def _infer_format(path: Path | None) -> ExportFormat:
    suffix = path.suffix.lower().lstrip(".") if path else ""
    try:
        return ExportFormat(suffix or ExportFormat.CSV)
    except ValueError:
        advice = "Use the suffix .csv, .jsonl, .parquet or .json, or give --format."
        raise InputError(f"Doxa writes no .{suffix} file. {advice}", path) from None


def _export_samples(run_name: str, export_format: ExportFormat, output_path: Path | None) -> None:
    with open_database() as database:
        pages = read_sample_pages(database, run_name)
        with open_output(output_path) as file:
            SAMPLE_WRITERS[export_format](pages, file)


def _export_synthbench(
    source: str, output_path: Path | None, dataset: str | None, *, is_public: bool
) -> None:
    response_set = apply_synthbench_convention(load_response_set(source, dataset))
    result = compute_result(response_set, is_public=is_public)
    if is_result_file(source):
        text = format_synthbench_json(result)
    else:
        with open_database() as database:
            samples = chain.from_iterable(read_sample_pages(database, result.run.id))
            text = format_synthbench_json(result, samples)
    with open_output(output_path) as file:
        file.write(f"{text}\n".encode())
    print_to_stderr(f"The scores follow {SYNTHBENCH_NOTE}")
