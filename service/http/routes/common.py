"""What the routes share. They read their own bodies, so the schema is declared beside them."""

from collections.abc import Collection
from typing import Annotated, Any, NamedTuple, get_args

from fastapi import Depends, Path, Request, Response

from jointrank.board.models import MAX_CONDITIONS, MAX_TOP, NAME_PATTERN, By, Event, Model
from jointrank.errors import BadInput, unknown
from jointrank.service.http.parsing import MAX_AGE_S, read_model, read_options
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.service import Service
from jointrank.service.live.version import INLINE_BYTES, Options, ServedVersion
from jointrank.service.metrics import PARSE, Stopwatch
from jointrank.service.settings import MIB

_NAME_SCHEMA: dict[str, Any] = {"pattern": f"^{NAME_PATTERN}$"}

BoardName = Annotated[
    str, Path(openapi_examples={"servers": {"value": "servers"}}, json_schema_extra=_NAME_SCHEMA)
]
NewBoardName = Annotated[
    str, Path(openapi_examples={"coin": {"value": "coin"}}, json_schema_extra=_NAME_SCHEMA)
]
"""Its example is no example board, so that trying it replaces and deletes none."""

EVENT_EXAMPLE = {"inputs": {"s03": "out"}}

_OPTIONS = {
    "top": ("How many results", {"type": "integer", "minimum": 1, "maximum": MAX_TOP}),
    "by": ("What to rank by", {"type": "string", "enum": list(get_args(By))}),
    "caution": ("Standard errors taken off", {"type": "number", "minimum": 0, "maximum": 10}),
    "masks": ("Add `masks_hash`", {"type": "boolean"}),
    "movers": (
        "Add the conditions that the event moved most",
        {"type": "integer", "minimum": 1, "maximum": MAX_CONDITIONS},
    ),
    "depth": ("The most other inputs out at once", {"type": "integer", "minimum": 1, "maximum": 2}),
    "age_s": (
        "The seconds since the first attempt, if this is a retry",
        {"type": "number", "minimum": 0, "maximum": MAX_AGE_S},
    ),
}
OF_AN_ANSWER = ("top", "by", "caution", "masks")
OF_AN_EVENT = (*OF_AN_ANSWER, "movers")
OF_A_WRITE = ("age_s",)


def schema_of(*models: type[Model]) -> dict[str, Any]:
    """Any one of them."""
    each = [{"$ref": f"#/components/schemas/{model.__name__}"} for model in models]
    return {"anyOf": each} if each[1:] else each[0]


def takes(
    body: type[Model] | tuple[type[Model], ...] | None = None,
    example: object = None,
    *,
    required: bool = True,
    options: Collection[str] = OF_AN_ANSWER,
) -> dict[str, Any]:
    """A route's `openapi_extra`: its body, and the parameters of a route that gives an answer."""
    extra: dict[str, Any] = {}
    if body:
        schema = schema_of(*body) if isinstance(body, tuple) else schema_of(body)
        content = {"application/json": {"schema": schema, "example": example}}
        extra["requestBody"] = {"required": required, "content": content}
    if options:
        extra["parameters"] = [
            {"name": name, "in": "query", "description": meaning, "schema": schema}
            for name, (meaning, schema) in _OPTIONS.items()
            if name in options
        ]
    return extra


class WhatIf(NamedTuple):
    live: LiveBoard
    event: Event
    latest: ServedVersion
    version: ServedVersion  # with the event applied


async def read_what_if(service: Service, name: str, body: bytes, watch: Stopwatch) -> WhatIf:
    """An empty body is no change."""
    live = service.boards[name]
    queue = live.queues.load
    event = await read_model(
        Event, b"{}" if not body or (len(body) <= MIB and body.isspace()) else body, queue
    )
    watch.lap(PARSE)
    latest = await live.version()
    return WhatIf(live, event, latest, await live.tried(latest, event, len(body) > INLINE_BYTES))


class RequestContext:
    """One request, as a route sees it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.service: Service = request.app.state.service
        self.runtime: Runtime = self.service.runtime
        self.watch: Stopwatch = request.scope["stopwatch"]
        self.body: bytes = request.scope["body"]

    @property
    def options(self) -> Options:
        return read_options(self.request.scope["query_string"], Options._fields)

    async def what_if(self, name: str) -> WhatIf:
        """With the body as its event."""
        return await read_what_if(self.service, name, self.body, self.watch)

    def reply(self, document: bytes) -> Response:
        """JSON, with the time of each stage."""
        timing = {"server-timing": self.watch.server_timing().decode()}
        return Response(document, headers=timing, media_type="application/json")


def _check_parameters(request: Request) -> None:
    """Refuse any that the route's schema does not have, since it would do nothing."""
    route, given = request.scope["route"], request.query_params
    operation = request.app.openapi()["paths"][route.path_format][request.method.lower()]
    known = {p["name"]: p["schema"] for p in operation.get("parameters", ()) if p["in"] == "query"}
    for key in given:
        if key not in known:
            raise unknown("the query string", "parameter", key, known)
        if known[key].get("type") != "array" and len(given.getlist(key)) > 1:
            raise BadInput(f"{key}: given twice in the query string; remove one")


async def _context(request: Request) -> RequestContext:
    if request.scope["path"].startswith("/v1/"):
        _check_parameters(request)
    return RequestContext(request)


Call = Annotated[RequestContext, Depends(_context)]
