"""Scoring and rendering jobs, which run in a process pool apart from request handling."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from time import monotonic
from typing import NamedTuple

from doxa_core.errors import InputError
from doxa_core.settings import Settings
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.runs import list_earlier_complete_run_ids
from doxa_core.utils.interpreter_tuning import raise_gc_thresholds
from doxa_scoring.formats.loader import ResponseSetLoader
from doxa_scoring.leaderboard.ranking import build_leaderboard
from doxa_scoring.leaderboard.submission_validation import validate_submissions
from doxa_scoring.pipeline import build_public_result, score_responses
from doxa_scoring.presentation.html.leaderboard import LeaderboardPage
from doxa_scoring.presentation.html.report import ReportPage
from doxa_scoring.publication.aggregate_plan import list_withheld_references, plan_publication


class RenderedQuestion(NamedTuple):
    json: str
    withholding_reason: str | None


class RenderedResult(NamedTuple):
    """A result rendered for one access level. It holds only strings, which are cheap to pickle."""

    json: str = ""
    html: str = ""
    questions: Sequence[RenderedQuestion] = ()
    is_redacted: bool = False
    error: str | None = None
    """The error message, if rendering failed."""
    seconds: float = 0
    """The render time."""


def render_with_timing(render: Callable[[], RenderedResult]) -> RenderedResult:
    start_time = monotonic()
    return render()._replace(seconds=monotonic() - start_time)


def render_run(
    settings: Settings, disclosure: str, run_id: str, is_operator: bool
) -> RenderedResult:
    loader = ResponseSetLoader(partial(Database.open, settings))
    response_set = loader.load_run(run_id)
    if is_operator:
        result = score_responses(response_set)
    else:
        # Readers can subtract one run's aggregates from another's, so earlier runs come first.
        is_exposed = response_set.run.status == "complete" and list_withheld_references(
            response_set
        )
        earlier_ids = _list_earlier_runs(settings, run_id) if is_exposed else []
        *_, plan = plan_publication(chain(map(loader.load_run, earlier_ids), [response_set]))
        result = build_public_result(plan)
    report = ReportPage(result, disclosure, questions_url=f"/runs/{run_id}/questions/")
    questions = [
        RenderedQuestion(question.model_dump_json(), report.get_withholding_reason(question))
        for question in result.questions
    ]
    return RenderedResult(
        result.model_dump_json(), report.render_body(), questions, result.redacted
    )


def _list_earlier_runs(settings: Settings, run_id: str) -> list[str]:
    with Database.open(settings) as database, database.read() as transaction:
        return list_earlier_complete_run_ids(transaction, run_id)


def render_leaderboard(
    settings: Settings, disclosure: str, run_ids: Sequence[str], is_operator: bool
) -> RenderedResult:
    submissions = validate_submissions(
        run_ids, ResponseSetLoader(partial(Database.open, settings)), {}
    )
    try:
        leaderboard = build_leaderboard(
            submissions, include_simulated=is_operator, public=not is_operator
        )
    except InputError as error:
        return RenderedResult(error=str(error))
    page = LeaderboardPage(
        leaderboard, submissions, lambda response_set: f"/runs/{response_set.run.id}", disclosure
    )
    return RenderedResult(leaderboard.model_dump_json(), page.render_body())


def initialize_process() -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent does, even by SIGKILL."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    raise_gc_thresholds()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
