"""Put the routes together, with their errors and their OpenAPI schema."""

from importlib import metadata
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from jointrank.answers import Problem
from jointrank.board.exposure_models import Exposure
from jointrank.board.market_models import Anchor
from jointrank.board.models import Board, Event, Query
from jointrank.board.sources.model import ModelBoard
from jointrank.board.sources.table import SampleBoard
from jointrank.board.ticket_models import DistributionsRequest, Tickets
from jointrank.errors import BadInput, JointrankError, NotFound, show
from jointrank.service.http.gateway import Gateway
from jointrank.service.http.problems import MEDIA_TYPE, WrongMethod, problem
from jointrank.service.http.routes import (
    boards,
    following,
    operations,
    page,
    precompute,
    questions,
    samples,
    sheets,
    stream,
)
from jointrank.service.http.routes.fast import DESCRIBED
from jointrank.service.live.service import Service

_ROUTERS = (
    boards.router,
    questions.router,
    sheets.router,
    following.router,
    samples.router,
    stream.router,
    precompute.router,
    operations.router,
)
_BODIES = (
    Board,
    SampleBoard,
    ModelBoard,
    Event,
    Query,
    Tickets,
    Exposure,
    DistributionsRequest,
    Anchor,
    Problem,
)
_SCHEMAS = "#/components/schemas/"


def create_app(service: Service) -> Gateway:
    app = FastAPI(
        title="jointrank",
        version=metadata.version("jointrank"),
        description="Simulate, score and rank combinations of correlated outcomes, exactly.",
        redirect_slashes=False,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    for router in (*_ROUTERS, page.router):
        app.include_router(router)

    async def explain(request: Request, error: Exception) -> Response:
        ours, headers = _as_ours(request, error)
        reply = problem(ours, service.runtime.metrics)
        reply.headers.update(headers)
        return reply

    async def leave_to_gateway(request: Request, error: Exception) -> Response:
        raise error  # Starlette would reply and raise it again, which drops the connection

    for kind in (JointrankError, MemoryError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, explain)
    app.add_exception_handler(Exception, leave_to_gateway)
    app.openapi_schema = schema = _schema(app)
    app.openapi = lambda: schema  # type: ignore[method-assign]
    return Gateway(service, app)


def _as_ours(request: Request, error: Exception) -> tuple[Exception, dict[str, str]]:
    """Turn an error of FastAPI or Starlette into one of ours, with any headers for its reply."""
    path = request.scope["path"]
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        reason = first["msg"].replace("Input should", "must")
        return BadInput(f"{first['loc'][-1]}: {reason} (got {show(first.get('input'))})"), {}
    if not isinstance(error, HTTPException):
        return error, {}
    routes = request.app.openapi()["paths"].items()
    methods = [m.upper() for form, ms in routes if compile_path(form)[0].match(path) for m in ms]
    if not methods and error.status_code != WrongMethod.status:
        return NotFound(f"there is no route {show(path)}; /docs lists them"), {}
    allowed = ", ".join(methods) or "GET"
    return WrongMethod(f"{show(path)} does not take this method; use {allowed}"), {"allow": allowed}


def _schema(app: FastAPI) -> dict[str, Any]:
    """Return the OpenAPI schema, with the fast routes, the bodies and each route's refusals."""
    routes = [*DESCRIBED.routes, *app.routes]
    schema = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=routes
    )
    _, ours = models_json_schema(
        [(model, "validation") for model in _BODIES],
        ref_template=_SCHEMAS + "{model}",
    )
    components = schema["components"]
    components["schemas"] |= ours["$defs"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    content = {MEDIA_TYPE: {"schema": {"$ref": _SCHEMAS + "Problem"}}}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items() if path.startswith("/v1") else ():
            operation["security"] = [{"key": []}, {}]
            responses = operation["responses"]
            responses.pop("422", None)
            responses["4XX"] = {"description": "The request was refused", "content": content}
            for status, meaning in _refusals(method, path, operation).items():
                reply = responses.setdefault(str(status), {"description": meaning})
                reply["content"] = reply.get("content", {}) | content
    return schema


def _refusals(method: str, path: str, operation: dict[str, Any]) -> dict[int, str]:
    """Say what each status means for one route, with the end of its problem's `type`."""
    has_body, is_board = "requestBody" in operation, path.endswith("{name}")
    takes_event = method == "post" and "{name}" in path
    possible = [
        (has_body, 400, "`not-json`: the body cannot be read"),
        (True, 401, "`unauthorized`: the key is missing or wrong"),
        (True, 403, "`forbidden`: the key is read-only, or the host or the origin is not allowed"),
        (
            "{" in path and not (is_board and method == "put"),
            404,
            "`not-found`: none has that name",
        ),
        (takes_event, 409, "`conflict`: a guard is stale, or the `id` had other content"),
        (is_board and method != "get", 412, "`precondition-failed`: `If-Match` does not hold"),
        (has_body, 413, "`too-large`: the body is over its limit"),
        (True, 422, "`bad-input` or `over-budget`: `detail` names the field and the remedy"),
        (True, 503, "`overloaded`, `unavailable` or `store`: try again after `Retry-After`"),
    ]
    return {status: meaning for applies, status, meaning in possible if applies}
