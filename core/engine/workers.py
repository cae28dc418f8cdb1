"""Share the cores among many callers at once.

Work comes as a list of short pieces. The caller always works through its own pieces, so nothing
starves. Helper threads take one piece at a time from each waiting job in turn, urgent jobs first.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from jointrank.engine.stopping import stop_point

P = TypeVar("P")
R = TypeVar("R")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Job:
    def __init__(self, work: Callable[[Any], Any], pieces: Sequence[Any]) -> None:
        self._work = work
        self._waiting = deque(enumerate(pieces))
        self._running = 0
        self._changed = threading.Condition()
        self.results: list[Any] = [None] * len(pieces)
        self.error: BaseException | None = None

    def do_one(self) -> bool:
        """Do the next piece, or say that none is left."""
        with self._changed:
            if not self._waiting or self.error:
                return False
            place, piece = self._waiting.popleft()
            self._running += 1
        try:
            self.results[place] = self._work(piece)
        except BaseException as error:  # raised again in the caller's thread
            self.error = error
        with self._changed:
            self._running -= 1
            self._changed.notify()
        return True

    def finish(self) -> None:
        """Drop the pieces not begun, and wait for the others."""
        with self._changed:
            self._waiting.clear()
            self._changed.wait_for(lambda: not self._running)


class Workers:
    """`threads` counts the caller's own."""

    def __init__(self, threads: int) -> None:
        self._idle_helpers = threads - 1
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="jointrank-cpu")
        self._lock = threading.Lock()
        self._urgent: deque[_Job] = deque()
        self._patient: deque[_Job] = deque()

    def map(self, work: Callable[[P], R], pieces: Sequence[P], *, urgent: bool) -> list[R]:
        """`work` on every piece, with the results in order."""
        stop_point()
        if len(pieces) <= 1:
            return [work(piece) for piece in pieces]
        job, queue = _Job(work, pieces), self._urgent if urgent else self._patient
        with self._lock:
            queue.append(job)
            called = min(self._idle_helpers, len(pieces) - 1)
            self._idle_helpers -= called
        try:
            for _ in range(called):
                self._pool.submit(self._help)
            while job.do_one():
                stop_point()
        finally:
            self._withdraw(job)
            job.finish()
        if job.error:
            raise job.error
        return job.results

    def _help(self) -> None:
        while job := self._next_job():
            if not job.do_one():
                self._withdraw(job)

    def _next_job(self) -> _Job | None:
        with self._lock:
            if queue := self._urgent or self._patient:
                queue.rotate()
                return queue[0]
            self._idle_helpers += 1
            return None

    def _withdraw(self, job: _Job) -> None:
        with self._lock:
            for queue in (self._urgent, self._patient):
                if job in queue:
                    queue.remove(job)
