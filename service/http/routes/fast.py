"""The table of the routes that bypass FastAPI, whose routing takes longer than their own work.

`protocol.py` looks here as soon as a small request is parsed, and `gateway.py` for all others.
"""

import re
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

from fastapi import APIRouter

from jointrank.service.http.routes.common import BoardName, options_in
from jointrank.service.live.options import Options
from jointrank.service.live.service import Service
from jointrank.service.metrics import Stopwatch

Handler = Callable[[Service, str, Options, bytes, Stopwatch], Coroutine[Any, Any, bytes]]
"""A fast route's function, from the board's name, the options and the body to the reply's JSON."""

H = TypeVar("H", bound=Handler)

_PATH = re.compile(r"/v1(?:/boards/([^/]+))?/([^/]+)")


class FastRoute(NamedTuple):
    name: str
    path: str
    handler: Handler
    options: tuple[str, ...]
    is_urgent: bool  # the others take turns, so that this kind gets in between


DESCRIBED = APIRouter(generate_unique_id_function=lambda route: route.name)
"""A router that describes the fast routes in the schema. It is not mounted."""

FAST_ROUTES: dict[tuple[bool, str], FastRoute] = {}
"""The fast routes, all POSTs, by whether the path names a board and by its last part."""


def find_fast_route(path: str) -> tuple[FastRoute, str] | None:
    """Return the route of a POST and its board's name, if the route is a fast one."""
    found = _PATH.fullmatch(path)
    route = found and FAST_ROUTES.get((bool(found[1]), found[2]))
    return (route, found[1] or "") if found and route else None


def fast_post(path: str, *, urgent: bool = False, **schema: Any) -> Callable[[H], H]:
    """Enter a handler in the table, and describe it in the schema."""

    def enter(handler: H) -> H:
        name, is_named = handler.__name__, "{name}" in path
        described = _names_a_board if is_named else lambda: None
        DESCRIBED.post(path, name=name, description=handler.__doc__, **schema)(described)
        route = FastRoute(name, path, handler, options_in(schema["openapi_extra"]), urgent)
        FAST_ROUTES[is_named, path.rpartition("/")[2]] = route
        return handler

    return enter


def _names_a_board(name: BoardName) -> None:
    """Give FastAPI the signature of a route whose path has a board's name."""
