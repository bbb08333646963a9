"""The FastAPI application: authorization middleware, error handlers and operational routes."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version
from time import monotonic

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import Histogram
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException
from starlette.middleware.base import RequestResponseEndpoint

from doxa_core.errors import DatabaseError
from doxa_core.observability.database_collector import DatabaseCollector
from doxa_core.observability.metrics_server import create_registry
from doxa_core.settings import Settings
from doxa_core.storage.database import Database
from doxa_scoring.presentation.html.rendering import compile_templates
from doxa_scoring.service.auth import SESSION_COOKIE, AccessLevel, Authenticator, IsOperator
from doxa_scoring.service.background_scorer import BackgroundScorer
from doxa_scoring.service.dependencies import DatabaseDependency
from doxa_scoring.service.routes import pages, results

_UNAUTHENTICATED_PATHS = ("/healthz", "/sign-in", "/session")
_JSON_PATH_PREFIXES = ("/api/", "/healthz", "/metrics", "/openapi.json", "/session")
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

log = logging.getLogger(__name__)
_router = APIRouter(include_in_schema=False)


def create_app(
    database: Database, settings: Settings, authenticator: Authenticator, disclosure: str
) -> FastAPI:
    registry = create_registry()
    registry.register(DatabaseCollector(database))
    request_duration = Histogram(
        "doxa_scoring_request_duration_seconds",
        "HTTP request duration.",
        ["route", "code"],
        registry=registry,
    )
    scoring_duration = Histogram(
        "doxa_scoring_duration_seconds",
        "Time to score a run or the leaderboard.",
        buckets=(0.25, 0.5, 1, 2, 4, 8, 15, 30, 60),
        registry=registry,
    )
    scorer = BackgroundScorer(database, settings, disclosure, scoring_duration.observe)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        compile_templates()
        with scorer.refresh_in_background(for_operator=not authenticator.is_on_loopback):
            yield

    # FastAPI's documentation pages are disabled: they load scripts from another origin.
    app = FastAPI(
        title="Doxa", version=version("doxa"), docs_url=None, redoc_url=None, lifespan=lifespan
    )
    app.state.database, app.state.scorer = database, scorer
    app.state.access, app.state.registry = authenticator, registry
    app.include_router(results.router, dependencies=[Depends(HTTPBearer(auto_error=False))])
    app.include_router(pages.router)
    app.include_router(_router)
    app.exception_handler(HTTPException)(_render_http_error)
    app.exception_handler(DatabaseError)(_render_database_error)

    @app.middleware("http")
    async def authorize_request(request: Request, call_next: RequestResponseEndpoint) -> Response:
        start_time = monotonic()
        request.state.get_access_level = authenticator.get_access_level(request)
        if (
            request.state.get_access_level is AccessLevel.DENIED
            and request.scope["path"] not in _UNAUTHENTICATED_PATHS
        ):
            response = _render_http_error(request, _create_unauthorized_error())
        else:
            response = await call_next(request)
        response.headers.update(_SECURITY_HEADERS)
        route = getattr(request.scope.get("route"), "path", "other")
        request_duration.labels(route, int(response.status_code)).observe(monotonic() - start_time)
        return response

    return app


@_router.get("/healthz")
def check_health(database: DatabaseDependency) -> dict[str, str]:
    database.check_connection()
    return {"status": "ok"}


@_router.get("/metrics")
def get_metrics(request: Request) -> Response:
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(request.app.state.registry), media_type=media_type)


@_router.get("/sign-in")
def get_sign_in_page(request: Request) -> Response:
    return pages.render_page(request, "sign_in")


@_router.get("/session")
async def get_session(is_operator: IsOperator) -> dict[str, bool]:
    return {"is_signed_in": is_operator}


# These two are coroutines, so that sessions are read and modified in the same thread.
@_router.post("/session", status_code=HTTPStatus.NO_CONTENT)
async def sign_in(request: Request, response: Response) -> None:
    authenticator: Authenticator = request.app.state.access
    # Require the token itself: a session opened with a cookie would outlive its sign-out.
    if not authenticator.has_token(request):
        raise _create_unauthorized_error()
    authenticator.close_session(request.cookies.get(SESSION_COOKIE, ""))
    is_https = request.url.scheme == "https"
    response.set_cookie(
        SESSION_COOKIE, authenticator.open_session(), httponly=True, samesite="lax", secure=is_https
    )


@_router.delete("/session", status_code=HTTPStatus.NO_CONTENT)
async def sign_out(request: Request, response: Response) -> None:
    request.app.state.access.close_session(request.cookies.get(SESSION_COOKIE, ""))
    response.delete_cookie(SESSION_COOKIE)


def _create_unauthorized_error() -> HTTPException:
    detail = "Send the service's token, as `Authorization: Bearer TOKEN`."
    return HTTPException(HTTPStatus.UNAUTHORIZED, detail, {"WWW-Authenticate": "Bearer"})


def _render_http_error(request: Request, error: HTTPException) -> Response:
    status = HTTPStatus(error.status_code)
    if request.scope["path"].startswith(_JSON_PATH_PREFIXES):
        return JSONResponse({"detail": error.detail}, status, error.headers)
    name = "sign_in" if status == HTTPStatus.UNAUTHORIZED else "error"
    response = pages.render_page(request, name, status, title=status.phrase, detail=error.detail)
    response.headers.update(error.headers or {})
    return response


def _render_database_error(request: Request, error: DatabaseError) -> Response:
    log.warning("%s", error)
    detail = "The database is unavailable. See the service's log for the cause."
    return _render_http_error(request, HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, detail))
