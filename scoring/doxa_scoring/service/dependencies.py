"""FastAPI dependencies shared by the routes."""

from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Query, Request

from doxa_core.errors import InputError
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.runs import read_run
from doxa_core.storage.schema import Run
from doxa_scoring.service.background_scorer import BackgroundScorer
from doxa_scoring.service.render_jobs import RenderedResult
from doxa_scoring.service.result_cache import RenderJob


async def _get_database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def _get_scorer(request: Request) -> BackgroundScorer:
    scorer: BackgroundScorer = request.app.state.scorer
    return scorer


DatabaseDependency = Annotated[Database, Depends(_get_database)]
ScorerDependency = Annotated[BackgroundScorer, Depends(_get_scorer)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


def _resolve_run(
    database: DatabaseDependency,
    reference: Annotated[str, Path(description="A run's id, a prefix of it, or its study's name.")],
) -> Run:
    try:
        return read_run(database, reference)
    except InputError as error:
        raise HTTPException(HTTPStatus.NOT_FOUND, str(error)) from None


RunDependency = Annotated[Run, Depends(_resolve_run)]


def wait_for_result(job: RenderJob) -> RenderedResult:
    """Block until `job` finishes. Raises HTTP 409 if rendering reported an error."""
    rendered = job.future.result()
    if rendered.error:
        raise HTTPException(HTTPStatus.CONFLICT, rendered.error)
    return rendered
