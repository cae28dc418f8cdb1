"""Where work waits. Each kind has its own bounded queue and threads, so none delays another."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from jointrank.errors import Overloaded

T = TypeVar("T")


class WorkQueue:
    """`with queue:` takes a place in the queue or raises `Overloaded`. Use it on the event loop."""

    def __init__(self, name: str, threads: int, limit: int) -> None:
        self.name, self.limit = name, limit
        self.depth = 0
        self._threads = ThreadPoolExecutor(threads, name)

    def __enter__(self) -> Self:
        if self.depth >= self.limit:
            raise Overloaded(
                f"the {self.name} queue is full at {self.limit:,} requests and this one was not "
                "started; try again shortly"
            )
        self.depth += 1
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self.depth -= 1

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work` on a thread. A cancelled caller keeps its locks until the thread is done."""
        job = self._threads.submit(work, *arguments)
        future = asyncio.wrap_future(job)
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            if not job.cancel():
                await asyncio.wait([future])
            raise

    async def run_if(self, is_long: bool, work: Callable[..., T], *arguments: Any) -> T:
        """Queue for a thread if the work is long, and otherwise do it here."""
        if not is_long:
            return work(*arguments)
        with self:
            return await self.run(work, *arguments)

    def start(self, work: Callable[[], object]) -> None:
        """Call `work` on a thread, and do not wait for it."""
        self._threads.submit(work)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class Queues:
    def __init__(self, limit: int) -> None:
        few = max(1, limit // 8)
        self.events = WorkQueue("events", 8, limit)
        self.side = WorkQueue("side", 2, limit)  # rankings, what-ifs, queries and reads of the log
        self.load = WorkQueue("load", 2, limit)  # parsing long bodies, and reading boards back
        self.put = WorkQueue("put", 2, limit)
        self.reference = WorkQueue("reference", 1, few)
        self.selftest = WorkQueue("selftest", 1, few)
        self.background = WorkQueue(
            "background", 2, limit
        )  # snapshots, cross-checks, freeing memory

    def __iter__(self) -> Iterator[WorkQueue]:
        return iter(vars(self).values())
