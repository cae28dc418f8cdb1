"""Call off long work. Engines check between pieces of it, each a few milliseconds long."""

import copy
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from jointrank.errors import JointrankError

T = TypeVar("T")

_watched = ContextVar[tuple["Stop", ...]]("watched", default=())


class Stop:
    """Ends the work that runs under it. Once any thread sets `reason`, `stop_point` raises it."""

    reason: JointrankError | None = None

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        token = _watched.set((*_watched.get(), self))
        try:
            stop_point()
            return work(*arguments)
        finally:
            _watched.reset(token)


def stop_point() -> None:
    """Raise an error if the work that this thread is doing has been called off."""
    for stop in _watched.get():
        if stop.reason:
            raise copy.copy(stop.reason)
