"""HTML routes."""

from concurrent.futures import wait
from functools import lru_cache
from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import HTMLResponse

from doxa_core.domain.design import Design
from doxa_core.domain.outcome import Outcome
from doxa_core.domain.run_state import RunStatus
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.designs import load_design
from doxa_core.storage.schema import Run
from doxa_scoring.presentation.html.rendering import render_template
from doxa_scoring.schemas.questions import QuestionResult
from doxa_scoring.service.auth import AccessLevel, IsOperator
from doxa_scoring.service.dependencies import (
    DatabaseDependency,
    Offset,
    RunDependency,
    ScorerDependency,
    wait_for_result,
)
from doxa_scoring.service.result_cache import RenderJob
from doxa_scoring.service.run_summaries import RunSummary, list_run_summaries
from doxa_scoring.service.sample_pages import PAGE_SIZE, read_sample_page

router = APIRouter(include_in_schema=False)

_RUNS_PER_PAGE = 30
_RENDER_TIMEOUT_SECONDS = 20


def render_page(
    request: Request, template_name: str, status: int = 200, /, **values: object
) -> HTMLResponse:
    is_operator = request.state.get_access_level is AccessLevel.OPERATOR
    return HTMLResponse(
        render_template(f"service/{template_name}.html", is_operator=is_operator, **values), status
    )


@router.get("/")
def get_runs_page(
    request: Request, database: DatabaseDependency, offset: Offset = 0
) -> HTMLResponse:
    with database.read() as transaction:
        summaries = list_run_summaries(transaction, _RUNS_PER_PAGE + 1, offset)
    return render_page(request, "runs", runs=summaries, offset=offset, size=_RUNS_PER_PAGE)


@router.get("/runs/{reference}")
def get_run_page(
    request: Request,
    run: RunDependency,
    database: DatabaseDependency,
    scorer: ScorerDependency,
    is_operator: IsOperator,
) -> HTMLResponse:
    job = scorer.get_run_job(run, is_operator)
    if run.status != RunStatus.RUNNING:
        wait([job.future], _RENDER_TIMEOUT_SECONDS)
    version_id = _get_completed_version_id(job)
    rendered = job.future.result() if version_id else None
    return render_page(
        request, "run", run=_read_summary(database, run), rendered=rendered, version_id=version_id
    )


@router.get("/runs/{reference}/progress")
def get_progress_fragment(
    request: Request,
    run: RunDependency,
    database: DatabaseDependency,
    scorer: ScorerDependency,
    is_operator: IsOperator,
) -> HTMLResponse:
    version_id = _get_completed_version_id(scorer.get_run_job(run, is_operator))
    return render_page(request, "progress", run=_read_summary(database, run), version_id=version_id)


@router.get("/runs/{reference}/questions/{question_index}")
def get_question_page(
    request: Request,
    run: RunDependency,
    question_index: int,
    database: DatabaseDependency,
    scorer: ScorerDependency,
    is_operator: IsOperator,
    outcome: Outcome | None = None,
    offset: Offset = 0,
) -> HTMLResponse:
    job = scorer.get_run_job(run, is_operator)
    questions = wait_for_result(job).questions
    if not 0 <= question_index < len(questions):
        raise HTTPException(HTTPStatus.NOT_FOUND, "The run has no such question.")
    json, withholding_reason = questions[question_index]
    sample_page = None
    if withholding_reason != "restricted":
        design = _load_cached_design(database, run.id, job.version.inputs_hash)
        with database.read() as transaction:
            sample_page = read_sample_page(
                transaction, run.id, design, question_index, outcome, offset
            )
    return render_page(
        request,
        "question",
        run=_read_summary(database, run),
        question=QuestionResult.model_validate_json(json),
        withholding_reason=withholding_reason,
        sample_page=sample_page,
        outcomes=list(Outcome),
        outcome=outcome,
        offset=offset,
        size=PAGE_SIZE,
    )


@router.get("/leaderboard")
def get_leaderboard_page(
    request: Request, scorer: ScorerDependency, is_operator: IsOperator
) -> HTMLResponse:
    return render_page(
        request, "leaderboard", body=wait_for_result(scorer.get_leaderboard_job(is_operator)).html
    )


def _get_completed_version_id(job: RenderJob) -> str:
    return job.version.id if job.future.done() else ""


def _read_summary(database: Database, run: Run) -> RunSummary:
    with database.read() as transaction:
        return RunSummary.from_run(transaction, run)


@lru_cache(maxsize=4)
def _load_cached_design(database: Database, run_id: int, _inputs_digest: str) -> Design:
    with database.read() as transaction:
        return load_design(transaction, run_id)
