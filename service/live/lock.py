"""A lock whose queue does not outlast the delay that caused it.

With `asyncio.Lock`, whoever arrives while others wait must wait too. Busy callers then refill the
queue as fast as it empties, and every event takes the slow way through a task.
"""

import asyncio


class TurnLock:
    """Lets a newcomer take the lock if it is free, unless the head of the queue waits for it."""

    def __init__(self) -> None:
        self.is_held = False
        self._queue = asyncio.Lock()
        self._freed: asyncio.Future[None] | None = None  # what the head of the queue waits for

    def locked(self) -> bool:
        """Say whether anyone holds the lock or waits for it."""
        return self.is_held or self._queue.locked()

    async def acquire(self) -> None:
        if self.is_held or self._freed:
            async with self._queue:
                if self.is_held:
                    self._freed = asyncio.get_running_loop().create_future()
                    try:
                        await self._freed
                    finally:
                        self._freed = None
        self.is_held = True

    def release(self) -> None:
        assert self.is_held
        self.is_held = False
        if self._freed and not self._freed.done():
            self._freed.set_result(None)

    async def __aenter__(self) -> None:
        await self.acquire()

    async def __aexit__(self, *_: object) -> None:
        self.release()
