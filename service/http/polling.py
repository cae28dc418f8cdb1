"""Keep the event loop polling for a moment after an event.

A core that has gone to sleep takes about as long to wake as a scan takes to run.
"""

import asyncio
import os
from time import perf_counter

_give_way = getattr(os, "sched_yield", lambda: None)  # to a caller that shares this core


class BusyPoll:
    def __init__(self, spin_us: int) -> None:
        self._spin_s = spin_us / 1e6
        self._until = 0.0  # 0 while the loop may sleep

    def extend(self) -> None:
        if self._spin_s:
            if not self._until:
                loop = asyncio.get_running_loop()
                loop.call_soon(self._poll, loop)
            self._until = perf_counter() + self._spin_s

    def _poll(self, loop: asyncio.AbstractEventLoop) -> None:
        if perf_counter() < self._until:
            _give_way()
            loop.call_soon(self._poll, loop)
        else:
            self._until = 0.0
