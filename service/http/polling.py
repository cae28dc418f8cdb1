"""Keep the event loop polling for a moment after a request.

A core that has gone to sleep takes about as long to wake as a scan takes to run. Polling also gives
pauses shorter than the millisecond that the loop's timers count in.
"""

import asyncio
import os
from time import perf_counter

_TIMER_S = 0.001

_give_way = getattr(os, "sched_yield", lambda: None)  # to a caller that shares this core


class BusyPoll:
    def __init__(self, spin_us: int) -> None:
        self._spin_s = spin_us / 1e6
        self._extended_at, self._is_polling = 0.0, False
        self._lull: tuple[float, asyncio.Future[None]] | None = None

    def extend(self) -> None:
        """Keep the event loop awake for `--spin-us` from now."""
        self._extended_at = perf_counter()
        if not self._is_polling and self._spin_s:
            self._is_polling, loop = True, asyncio.get_running_loop()
            loop.call_soon(self._poll, loop)

    async def lull(self, seconds: float) -> None:
        """Wait until `seconds` have passed with no call of `extend`. Only one caller may wait."""
        self.extend()
        if seconds <= self._spin_s:
            self._lull = (seconds, asyncio.get_running_loop().create_future())
            await self._lull[1]
        while (left_s := self._extended_at + seconds - perf_counter()) > 0:
            await asyncio.sleep(max(left_s, _TIMER_S))

    def _poll(self, loop: asyncio.AbstractEventLoop) -> None:
        quiet_s = perf_counter() - self._extended_at
        if self._lull and quiet_s >= self._lull[0]:
            (_, ended), self._lull = self._lull, None
            if not ended.cancelled():
                ended.set_result(None)
        if quiet_s < self._spin_s:
            _give_way()
            loop.call_soon(self._poll, loop)
        else:
            self._is_polling = False
