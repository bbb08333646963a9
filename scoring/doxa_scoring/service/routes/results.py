"""The read-only JSON API."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from doxa_scoring.schemas.leaderboard import Leaderboard
from doxa_scoring.schemas.result import Result
from doxa_scoring.service.auth import IsOperator
from doxa_scoring.service.dependencies import (
    DatabaseDependency,
    Offset,
    RunDependency,
    ScorerDependency,
    wait_for_result,
)
from doxa_scoring.service.run_summaries import RunSummary, list_run_summaries

router = APIRouter(prefix="/api")


@router.get("/runs")
def list_runs(
    database: DatabaseDependency,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Offset = 0,
) -> list[RunSummary]:
    """List each run's progress and spend: running runs first, then the newest."""
    with database.read() as transaction:
        return list_run_summaries(transaction, limit, offset)


@router.get("/runs/{reference}", response_model=Result)
def get_result(run: RunDependency, scorer: ScorerDependency, is_operator: IsOperator) -> Response:
    """Return what `doxa score --json` prints. It is redacted for requests without the token."""
    return Response(
        wait_for_result(scorer.get_run_job(run, is_operator)).json, media_type="application/json"
    )


@router.get("/leaderboard", response_model=Leaderboard)
def get_leaderboard(scorer: ScorerDependency, is_operator: IsOperator) -> Response:
    """Rank every complete run. With the token, simulated runs are included and marked."""
    return Response(
        wait_for_result(scorer.get_leaderboard_job(is_operator)).json, media_type="application/json"
    )
