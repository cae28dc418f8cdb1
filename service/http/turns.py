"""Allow one question in each turn of the event loop, so that an event never waits for a crowd."""

import asyncio
from collections import deque
from collections.abc import Callable


class Turns:
    def __init__(self) -> None:
        self.is_taken = False
        self.waiting = deque[Callable[[], None]]()
        self._next_turn: asyncio.Handle | None = None

    def take(self, loop: asyncio.AbstractEventLoop) -> None:
        """Mark this turn as spent. The loop looks at its sockets before the next."""
        if not self.is_taken:
            self.is_taken = True
            self._next_turn = loop.call_soon(self._next)

    def give_way(self, loop: asyncio.AbstractEventLoop) -> None:
        """Put the next question behind the commit that an event has just scheduled."""
        if self.is_taken and self._next_turn:
            self._next_turn.cancel()
            self._next_turn = loop.call_soon(self._next)

    def _next(self) -> None:
        self.is_taken = False
        while self.waiting and not self.is_taken:
            self.waiting.popleft()()
