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
from jointrank.board.market_models import Anchor
from jointrank.board.models import Board, Event, Query
from jointrank.board.ticket_models import Tickets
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
    stream,
    tickets,
)
from jointrank.service.live.service import Service

_ROUTERS = (
    boards.router,
    questions.router,
    tickets.router,
    following.router,
    stream.router,
    precompute.router,
    operations.router,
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

    for kind in (JointrankError, MemoryError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, explain)
    app.openapi_schema = schema = _schema(app)
    app.openapi = lambda: schema  # type: ignore[method-assign]
    return Gateway(service, app)


def _as_ours(request: Request, error: Exception) -> tuple[Exception, dict[str, str]]:
    path = request.scope["path"]
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        reason = first["msg"].replace("Input should", "must")
        return BadInput(f"{first['loc'][-1]}: {reason} (got {show(first.get('input'))})"), {}
    if not isinstance(error, HTTPException):
        return error, {}
    if error.status_code != WrongMethod.status:
        return NotFound(f"there is no route {show(path)}; /docs lists them"), {}
    routes = request.app.openapi()["paths"].items()
    methods = [m.upper() for form, ms in routes if compile_path(form)[0].match(path) for m in ms]
    allowed = ", ".join(methods) or "GET"
    return WrongMethod(f"{show(path)} does not take this method; use {allowed}"), {"allow": allowed}


def _schema(app: FastAPI) -> dict[str, Any]:
    schema = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    _, ours = models_json_schema(
        [(model, "validation") for model in (Board, Event, Query, Tickets, Anchor, Problem)],
        ref_template=_SCHEMAS + "{model}",
    )
    components = schema["components"]
    components["schemas"] |= ours["$defs"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    content = {MEDIA_TYPE: {"schema": {"$ref": _SCHEMAS + "Problem"}}}
    for path, methods in schema["paths"].items():
        for operation in methods.values() if path.startswith("/v1") else ():
            operation["security"] = [{"key": []}, {}]
            responses = operation["responses"]
            responses.pop("422", None)
            responses["4XX"] = {"description": "The request was refused", "content": content}
            busy = responses.setdefault("503", {"description": "Try again after Retry-After"})
            busy["content"] = busy.get("content", {}) | content
    return schema
