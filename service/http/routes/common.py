"""What the routes share. Each reads its own body, and so declares its schema with `takes`."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import Depends, Path, Request, Response

from jointrank.board.models import NAME_PATTERN, Event, Model, RankSettings
from jointrank.errors import BadInput, show
from jointrank.questions.needs import Steps
from jointrank.service.http.parsing import PARAMETERS, read_body, read_options
from jointrank.service.live.options import PLAIN
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.service import Service
from jointrank.service.metrics import Stopwatch
from jointrank.service.settings import MIB

_NAME_SCHEMA: dict[str, Any] = {"pattern": f"^{NAME_PATTERN}$"}

BoardName = Annotated[
    str, Path(openapi_examples={"servers": {"value": "servers"}}, json_schema_extra=_NAME_SCHEMA)
]
NewBoardName = Annotated[
    str, Path(openapi_examples={"coin": {"value": "coin"}}, json_schema_extra=_NAME_SCHEMA)
]
"""A name for PUT and DELETE. Its example is unused, so that trying them in /docs harms no board."""

EVENT_EXAMPLE = {"inputs": {"s03": "out"}}

OF_AN_ANSWER = ("top", "by", "caution", "masks")
OF_AN_EVENT = (*OF_AN_ANSWER, "movers")
OF_A_WRITE = ("age_s",)


def schema_of(*models: type[Model]) -> dict[str, Any]:
    """Return the schema of a body that is any one of these models."""
    each = [{"$ref": f"#/components/schemas/{model.__name__}"} for model in models]
    return {"anyOf": each} if each[1:] else each[0]


def takes(
    body: type[Model] | tuple[type[Model], ...] | None = None,
    example: object = None,
    *,
    required: bool = True,
    options: Sequence[str] = OF_AN_ANSWER,
    formats: Sequence[str] = (),
) -> dict[str, Any]:
    """Return a route's `openapi_extra`, which also decides the parameters that it accepts."""
    extra: dict[str, Any] = {}
    if body:
        schema = schema_of(*body) if isinstance(body, tuple) else schema_of(body)
        content = {"application/json": {"schema": schema, "example": example}}
        extra["requestBody"] = {"required": required, "content": content}
    parameters = [_parameter(name) for name in options]
    if formats:
        parameters.append(_parameter("format", enum=list(formats)))
    return extra | {"parameters": parameters} if parameters else extra


def options_in(extra: dict[str, Any] | None) -> tuple[str, ...]:
    """List the parameters that `takes` has declared."""
    return tuple(each["name"] for each in (extra or {}).get("parameters", ()))


def _parameter(name: str, **narrowed: Any) -> dict[str, Any]:
    schema = PARAMETERS[name] | narrowed
    description = schema.pop("description")
    if not schema.get("default") or name in RankSettings.model_fields:  # the board has its own
        schema.pop("default", None)
    return {"name": name, "in": "query", "description": description, "schema": schema}


def read_what_if(body: bytes, watch: Stopwatch) -> Steps[Event]:
    """Read the event of a what-if. An empty body is no change."""
    is_empty = not body or (len(body) <= MIB and body.isspace())
    return read_body(Event.check, b"{}" if is_empty else body, watch)


class RequestContext:
    """One request, as a route sees it."""

    def __init__(self, request: Request) -> None:
        self.request, scope = request, request.scope
        self.service: Service = request.app.state.service
        self.runtime: Runtime = self.service.runtime
        self.watch: Stopwatch = scope["stopwatch"]
        self.body: bytes = scope["body"]
        self.options = PLAIN
        if scope["path"].startswith("/v1/"):
            known = options_in(scope["route"].openapi_extra)
            self.options = read_options(scope["query_string"], known)

    def format(self, formats: Sequence[str]) -> str | None:
        """Return the one of `formats` that the query string names, if it names any."""
        if "format" not in self.options.model_fields_set:
            return None
        if (named := self.options.format) not in formats:
            raise BadInput(f"format: must be {' or '.join(formats)} (got {show(named)})")
        return named

    def reply(self, document: bytes) -> Response:
        """Return a reply of JSON, with the time of each stage."""
        timing = {"server-timing": self.watch.server_timing().decode()}
        return Response(document, headers=timing, media_type="application/json")


async def _context(request: Request) -> RequestContext:
    return RequestContext(request)


Call = Annotated[RequestContext, Depends(_context)]
