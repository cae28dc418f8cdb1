"""A lock whose queue does not outlast the delay that caused it.

With `asyncio.Lock`, whoever arrives while others wait must wait too. Busy callers then refill the
queue as fast as it empties, and every event takes the slow way through a task.
"""

import asyncio


class TurnLock:
    """A newcomer takes it if it is free, unless the head of the queue has had to wait for it."""

    def __init__(self) -> None:
        self._held = False
        self._queue = asyncio.Lock()
        self._freed: asyncio.Future[None] | None = None  # what the head of the queue waits for

    def locked(self) -> bool:
        return self._held or self._queue.locked()

    async def acquire(self) -> None:
        if self._held or self._freed:
            async with self._queue:
                if self._held:
                    self._freed = asyncio.get_running_loop().create_future()
                    try:
                        await self._freed
                    finally:
                        self._freed = None
        self._held = True

    def release(self) -> None:
        self._held = False
        if self._freed and not self._freed.done():
            self._freed.set_result(None)

    async def __aenter__(self) -> None:
        await self.acquire()

    async def __aexit__(self, *_: object) -> None:
        self.release()
