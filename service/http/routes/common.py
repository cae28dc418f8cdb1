"""What the routes share. They read their own bodies, so the schema is declared beside them."""

from typing import Annotated, Any, NamedTuple, get_args

from fastapi import Depends, Path, Request, Response

from jointrank.board.models import MAX_TOP, NAME_PATTERN, By, Event, Model
from jointrank.service.http.parsing import read_model, read_options
from jointrank.service.live.board import INLINE_BYTES, LiveBoard
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.service import Service
from jointrank.service.live.version import Options, ServedVersion, changed
from jointrank.service.metrics import PARSE, Stopwatch

BoardName = Annotated[
    str, Path(examples=["servers"], json_schema_extra={"pattern": f"^{NAME_PATTERN}$"})
]

EVENT_EXAMPLE = {"inputs": {"s03": "out"}}

_OPTIONS = {
    "top": ("How many results", {"type": "integer", "minimum": 1, "maximum": MAX_TOP}),
    "by": ("What to rank by", {"type": "string", "enum": list(get_args(By))}),
    "caution": ("Standard errors taken off", {"type": "number", "minimum": 0, "maximum": 10}),
    "masks": ("Add `masks_hash`", {"type": "boolean"}),
}


def takes(
    body: type[Model] | None = None,
    example: object = None,
    *,
    required: bool = True,
    options: bool = True,
) -> dict[str, Any]:
    """A route's `openapi_extra`: its body, and the parameters of a route that gives an answer."""
    extra: dict[str, Any] = {}
    if body:
        schema = {"$ref": f"#/components/schemas/{body.__name__}"}
        content = {"application/json": {"schema": schema, "example": example}}
        extra["requestBody"] = {"required": required, "content": content}
    if options:
        extra["parameters"] = [
            {"name": name, "in": "query", "description": meaning, "schema": schema}
            for name, (meaning, schema) in _OPTIONS.items()
        ]
    return extra


class WhatIf(NamedTuple):
    live: LiveBoard
    event: Event
    version: ServedVersion  # the latest, with the event applied


async def read_what_if(service: Service, name: str, body: bytes, watch: Stopwatch) -> WhatIf:
    """An empty body is no change."""
    event = await read_model(Event, body if body.strip() else b"{}", service.runtime.queues.load)
    watch.lap(PARSE)
    live = service.boards[name]
    version, queue = await live.version(), service.runtime.queues.load
    return WhatIf(
        live, event, await queue.run_if(len(body) > INLINE_BYTES, changed, version, event)
    )


class RequestContext:
    """One request, as a route sees it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.service: Service = request.app.state.service
        self.runtime: Runtime = self.service.runtime
        self.watch: Stopwatch = request.scope["stopwatch"]

    @property
    def options(self) -> Options:
        return read_options(self.request.scope["query_string"])

    async def what_if(self, name: str) -> WhatIf:
        """With the body as its event."""
        return await read_what_if(self.service, name, await self.request.body(), self.watch)

    def reply(self, document: bytes) -> Response:
        """JSON, with the time of each stage."""
        timing = {"server-timing": self.watch.server_timing().decode()}
        return Response(document, headers=timing, media_type="application/json")


async def _context(request: Request) -> RequestContext:
    return RequestContext(request)


Call = Annotated[RequestContext, Depends(_context)]
