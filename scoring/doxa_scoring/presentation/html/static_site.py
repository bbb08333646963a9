"""The static site: a public leaderboard, and a public report for each ranked run."""

from collections.abc import Sequence
from pathlib import Path

from doxa_core.domain.base import compute_hash
from doxa_core.errors import InputError
from doxa_core.formats.atomic_write import write_atomically
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.leaderboard.ranking import build_leaderboard, plan_submissions
from doxa_scoring.leaderboard.submission_validation import ValidatedSubmission
from doxa_scoring.pipeline import build_public_result
from doxa_scoring.presentation.html.leaderboard import LeaderboardPage
from doxa_scoring.presentation.html.rendering import render_template
from doxa_scoring.presentation.html.report import ReportPage
from doxa_scoring.schemas.leaderboard import Leaderboard

LEADERBOARD_FILE = "leaderboard.json"

_REPORT_GLOB = "report-" + "[0-9a-f]" * 16 + ".html"


def write_site(
    output_directory: Path, submissions: Sequence[ValidatedSubmission], disclosure: str
) -> Leaderboard:
    leaderboard = _strip_directories(build_leaderboard(submissions, public=True), submissions)
    page = LeaderboardPage(leaderboard, submissions, _get_report_file_name, disclosure)
    entries = (*board.entries for board in leaderboard.boards)
    linked_file_names = {
        _get_report_file_name(response_set)
        for entry in entries
        for response_set in page.list_response_sets(entry)
    }
    passed_sources = {
        submission.validation.source for submission in submissions if submission.validation.passed
    }
    plans = {
        _get_report_file_name(plan.response_set): plan
        for source, plan in plan_submissions(submissions).items()
        if source in passed_sources
    }
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        # A report from an earlier build may show answers that the bank now withholds.
        for stale_report in output_directory.glob(_REPORT_GLOB):
            stale_report.unlink()
    except OSError as error:
        raise InputError(
            f"cannot be created ({error.strerror}). Check the path.", output_directory
        ) from None
    for file_name in linked_file_names:
        report = ReportPage(build_public_result(plans[file_name]), disclosure)
        _write_text(output_directory / file_name, report.render_page("index.html"))
    _write_text(output_directory / LEADERBOARD_FILE, leaderboard.model_dump_json())
    _write_text(
        output_directory / "index.html",
        render_template("leaderboard.html", body=page.render_body()),
    )
    return leaderboard


def _get_report_file_name(response_set: ResponseSet) -> str:
    run = response_set.run
    content_hash = compute_hash([run.model, run.variant.id, response_set.shares_digest])
    return f"report-{content_hash[:16]}.html"


def _strip_directories(
    leaderboard: Leaderboard, submissions: Sequence[ValidatedSubmission]
) -> Leaderboard:
    """Reduce each source path to its file name, so that the site reveals no local directory."""

    def strip_paths(text: str) -> str:
        for submission in submissions:
            text = text.replace(
                submission.validation.source, Path(submission.validation.source).name
            )
        return text

    excluded = [
        exclusion.model_copy(
            update={
                "source": strip_paths(exclusion.source),
                "reasons": [*map(strip_paths, exclusion.reasons)],
            }
        )
        for exclusion in leaderboard.excluded
    ]
    return leaderboard.model_copy(update={"excluded": excluded})


def _write_text(path: Path, text: str) -> None:
    with write_atomically(path) as file:
        file.write(text.encode())
