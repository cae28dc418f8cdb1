"""The one table of the routes that are answered without FastAPI, whose routing is slower than they.

`protocol.py` looks here as soon as a small request is parsed, and `gateway.py` for all others.
"""

import re
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

from fastapi import APIRouter, Response

from jointrank.service.http.routes.common import BoardName, Call
from jointrank.service.live.service import Service
from jointrank.service.metrics import Stopwatch

Handler = Callable[[Service, str, bytes, bytes, Stopwatch], Coroutine[Any, Any, bytes]]
"""From the board's name, the query string and the body to the reply's JSON."""

H = TypeVar("H", bound=Handler)

_PATH = re.compile(r"/v1(?:/boards/([^/]+))?/([^/]+)")


class FastRoute(NamedTuple):
    name: str
    path: str
    handler: Handler
    is_urgent: bool  # the others take turns, so that this kind gets in between


FAST_ROUTES: dict[tuple[bool, str], FastRoute] = {}
"""By whether the path names a board, and by its last part. Each is a POST."""


def find_fast_route(path: str) -> tuple[FastRoute, str] | None:
    """The route of a POST, and its board's name."""
    found = _PATH.fullmatch(path)
    route = found and FAST_ROUTES.get((bool(found[1]), found[2]))
    return (route, found[1] or "") if found and route else None


def fast_post(
    router: APIRouter, path: str, *, urgent: bool = False, **schema: Any
) -> Callable[[H], H]:
    """Enter a handler in the table, and in FastAPI for the schema."""

    def enter(handler: H) -> H:
        async def unnamed(call: Call) -> Response:
            return await named("", call)

        async def named(name: BoardName, call: Call) -> Response:
            query = call.request.scope["query_string"]
            return call.reply(await handler(call.service, name, query, call.body, call.watch))

        whole, title = router.prefix + path, handler.__name__
        endpoint = named if "{name}" in whole else unnamed
        endpoint.__doc__ = handler.__doc__
        router.post(path, name=title, **schema)(endpoint)
        key = (endpoint is named, path.rpartition("/")[2])
        FAST_ROUTES[key] = FastRoute(title, whole, handler, urgent)
        return handler

    return enter
