"""Where work waits. Each kind has its own bounded queue and threads, shared fairly among boards.

Only a few jobs of a kind start at once, and boards take turns to start theirs. A job that outlasts
its slice runs on beside the next, so long work never holds a place that short work needs.
"""

import asyncio
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from jointrank.engine.stopping import Stop
from jointrank.errors import Overloaded, Unavailable

T = TypeVar("T")

_SLICE_S = 0.01
_THREADS_PER_PLACE = 16


class WorkQueue:
    """Runs one kind of job on its own threads.

    `places` bounds both the jobs that are within their first slice and the jobs of one board.
    """

    def __init__(self, name: str, places: int, limit: int) -> None:
        self.name, self.places, self.limit = name, places, limit
        self.depth = self.boards = 0
        self._free = asyncio.Semaphore(places)
        self._threads = ThreadPoolExecutor(places * _THREADS_PER_PLACE, name)

    def check_room(self, held: int) -> None:
        """Refuse a board whose `held` requests are an even share or more of a full queue."""
        even_share = max(1, self.limit // (self.boards + (not held)))
        if held >= even_share or self.depth >= 2 * self.limit:
            raise Overloaded(
                f"the {self.name} queue is full at {self.limit:,} requests and this one was not "
                "started; try again shortly"
            )

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work` on a thread. A cancelled caller stops the work, and waits for it to end."""
        await self._free.acquire()
        stop, sliced = Stop(), False

        def give_way() -> None:
            nonlocal sliced
            if not sliced:
                sliced = True
                self._free.release()

        timer = asyncio.get_running_loop().call_later(_SLICE_S, give_way)
        try:
            job = self._threads.submit(stop.run, work, *arguments)
            future = asyncio.wrap_future(job)
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            stop.reason = Unavailable("nobody waits for this work any more")
            if not job.cancel():
                await asyncio.gather(future, return_exceptions=True)
            raise
        finally:
            timer.cancel()
            give_way()

    def start(self, work: Callable[[], object]) -> None:
        """Call `work` on a thread, and do not wait for it."""
        self._threads.submit(work)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class QueueShare:
    """One board's part of a queue. `with share:` joins it or raises `Overloaded`."""

    def __init__(self, queue: WorkQueue) -> None:
        self._queue, self._held = queue, 0
        self._running = asyncio.Semaphore(queue.places)
        self.claiming = asyncio.Lock()  # held by the board's one bulk question that has memory

    def __enter__(self) -> Self:
        queue = self._queue
        if queue.depth >= queue.limit:
            queue.check_room(self._held)
        queue.boards += not self._held
        queue.depth += 1
        self._held += 1
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        queue = self._queue
        self._held -= 1
        queue.depth -= 1
        queue.boards -= not self._held

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work` on one of the queue's threads, once it is this board's turn."""
        async with self._running:
            return await self._queue.run(work, *arguments)


class BoardQueues:
    """One board's part of each queue."""

    def __init__(self, queues: "Queues") -> None:
        self.events, self.side = QueueShare(queues.events), QueueShare(queues.side)
        self.bulk, self.load, self.put = (
            QueueShare(queues.bulk),
            QueueShare(queues.load),
            QueueShare(queues.put),
        )
        self.reference, self.selftest = QueueShare(queues.reference), QueueShare(queues.selftest)
        self.background, self.tables = QueueShare(queues.background), QueueShare(queues.tables)


class Queues:
    """All the queues of a service. Use them on the event loop."""

    def __init__(self, limit: int) -> None:
        few = max(1, limit // 8)
        self.events = WorkQueue("events", 8, limit)
        self.side = WorkQueue("side", 2, limit)  # rankings, what-ifs, queries and reads of the log
        self.bulk = WorkQueue("bulk", 1, limit)  # questions that take many scans
        self.load = WorkQueue("load", 2, limit)  # parsing long bodies, and reading boards back
        self.put = WorkQueue("put", 2, limit)
        self.tables = WorkQueue("tables", 1, min(few, 8))  # each may take a GiB of disk
        self.reference = WorkQueue("reference", 1, few)
        self.selftest = WorkQueue("selftest", 1, few)
        self.background = WorkQueue("background", 2, limit)  # snapshots, checks, freeing memory
        self._shares = weakref.WeakValueDictionary[str, BoardQueues]()
        self.common = BoardQueues(self)  # for work that belongs to no one board

    def of(self, board: str) -> BoardQueues:
        """Return a board's shares of the queues, which last as long as anyone holds them."""
        return self._shares.get(board) or self._shares.setdefault(board, BoardQueues(self))

    def __iter__(self) -> Iterator[WorkQueue]:
        return (queue for queue in vars(self).values() if isinstance(queue, WorkQueue))
