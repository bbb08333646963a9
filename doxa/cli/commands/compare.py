"""`doxa compare`, `doxa blend`, `doxa validate` and `doxa leaderboard`."""

from pathlib import Path
from typing import Annotated

import typer

from doxa.application.connection import open_database
from doxa.application.results import create_loader, expand_directories, list_all_run_ids
from doxa.application.run_resolver import resolve_run_id
from doxa.cli.exit_status import ExitStatus, get_exit_status
from doxa.cli.options import BankOption, DisclosureOption, JsonOption, PublicOption, SourcesArgument
from doxa.cli.output import print_document, print_to_stderr, write_json
from doxa_core.errors import InputError
lazy from doxa_scoring.aggregation.run_loader import load_run_record
lazy from doxa_scoring.analyses.comparison import compare_runs
lazy from doxa_scoring.analyses.concept_comparison import compare_questions
lazy from doxa_scoring.formats.loader import is_result_file
lazy from doxa_scoring.leaderboard.ranking import build_leaderboard
lazy from doxa_scoring.leaderboard.submission_validation import (
    ValidationReport,
    validate_submissions,
)
lazy from doxa_scoring.pipeline import score_responses
lazy from doxa_scoring.presentation.html.static_site import write_site
lazy from doxa_scoring.presentation.terminal.comparison import print_comparison, print_concept_test
lazy from doxa_scoring.presentation.terminal.leaderboard import (
    print_leaderboard,
    print_validation_report,
)
lazy from doxa_scoring.presentation.terminal.result import print_result
lazy from doxa_scoring.transforms.ensemble import build_ensemble

commands = typer.Typer()

ReleaseOption = Annotated[
    list[str] | None,
    typer.Option(
        "--release", metavar="RUN_OR_FILE=REASON", help="Accept a result that is held for review."
    ),
]


@commands.command("compare")
def compare_results(
    sources: SourcesArgument,
    questions: Annotated[
        str | None, typer.Option(metavar="A,B", help="Compare two questions of one run.")
    ] = None,
    bank_paths: BankOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare runs with the first one, or compare two concepts within a run."""
    if questions is None:
        comparison = compare_runs(create_loader(bank_paths).load_all(sources))
        print_document(comparison, print_comparison, as_json=as_json)
    else:
        _compare_questions(sources, [key.strip() for key in questions.split(",")], as_json=as_json)


@commands.command("blend")
def blend_results(
    sources: SourcesArgument,
    weights: Annotated[
        str | None, typer.Option(metavar="W1,W2,…", help="A weight per member. Default: equal.")
    ] = None,
    bank_paths: BankOption = None,
    output_path: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write a result file.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score the weighted mean of several runs' distributions. Sends no requests."""
    member_weights = None if weights is None else _parse_weights(weights)
    members = create_loader(bank_paths).load_all(sources)
    result = score_responses(build_ensemble(members, member_weights))
    if output_path:
        write_json(result, output_path)
    print_document(result, print_result, as_json=as_json)
    raise typer.Exit(get_exit_status(result))


@commands.command("validate")
def validate_results(
    sources: SourcesArgument,
    bank_paths: BankOption = None,
    peers: Annotated[
        list[str] | None, typer.Option(help="Other results, or a directory of them, for tier 3.")
    ] = None,
    releases: ReleaseOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the schema, arithmetic and plausibility of results. Exits 1 unless all pass."""
    submissions = validate_submissions(
        expand_directories(sources),
        create_loader(bank_paths),
        _parse_releases(releases),
        expand_directories(peers or []),
    )
    report = ValidationReport.from_submissions(submissions)
    print_document(report, print_validation_report, as_json=as_json)
    if not bank_paths and any(
        submission.response_set and not submission.response_set.has_trusted_references
        for submission in submissions
    ):
        print_to_stderr("A file's references were not verified. Give --bank to check them.")
    raise typer.Exit(ExitStatus.OK if report.passed else ExitStatus.FAILED)


@commands.command("leaderboard")
def rank_results(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN_OR_FILE]...",
            parser=resolve_run_id,
            help="Runs, result files or directories. Default: all runs.",
        ),
    ] = None,
    bank_paths: BankOption = None,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A directory for a public static site, or a .json file."
        ),
    ] = None,
    releases: ReleaseOption = None,
    include_simulated: Annotated[
        bool, typer.Option("--include-simulated", help="Also rank simulated runs, marked as such.")
    ] = False,
    is_public: PublicOption = False,
    disclosure: DisclosureOption = "",
    as_json: JsonOption = False,
) -> None:
    """Rank results on one set of questions. Each is validated and rescored."""
    if is_public and include_simulated:
        raise InputError(
            "Simulated runs are never published. Remove --public or --include-simulated."
        )
    submissions = validate_submissions(
        expand_directories(sources) if sources else list_all_run_ids(),
        create_loader(bank_paths),
        _parse_releases(releases),
    )
    leaderboard = build_leaderboard(
        submissions, include_simulated=include_simulated, public=is_public
    )
    if output_path and (output_path.suffix == ".json" or str(output_path) == "-"):
        write_json(leaderboard, output_path)
    elif output_path:
        write_site(output_path, submissions, disclosure)
        print_to_stderr(f"Wrote {output_path / 'index.html'}, with only what may be published.")
    print_document(leaderboard, print_leaderboard, as_json=as_json)
    runs = (submission.validation.run for submission in submissions)
    if not leaderboard.boards and any(run and run.simulated for run in runs):
        print_to_stderr("--include-simulated ranks simulated runs, in an unpublished preview.")


def _compare_questions(sources: list[str], question_keys: list[str], *, as_json: bool) -> None:
    if len(question_keys) != 2:
        message = f"name two questions, as in a,b; got {len(question_keys)}."
        raise InputError(message, location="--questions")
    if len(sources) != 1 or is_result_file(sources[0]):
        message = "takes one run, since it pairs answers by persona."
        raise InputError(message, location="--questions")
    with open_database() as database:
        record = load_run_record(database, sources[0])
    print_document(compare_questions(record, *question_keys), print_concept_test, as_json=as_json)


def _parse_weights(text: str) -> list[float]:
    try:
        return [float(weight) for weight in text.split(",")]
    except ValueError:
        message = f"must be comma-separated numbers, as in 2,1; got {text!r}."
        raise InputError(message, location="--weights") from None


def _parse_releases(values: list[str] | None) -> dict[str, str]:
    """Parse `SOURCE=REASON` values into a reason by source."""
    pairs = [value.partition("=") for value in values or ()]
    if not all(source and reason.strip() for source, _, reason in pairs):
        raise InputError('give the reason too, as in run.json="Rerun by us".', location="--release")
    return {source: reason.strip() for source, _, reason in pairs}
