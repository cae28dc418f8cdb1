"""Keep the boards in memory within their limits, by taking from the least recently used."""

import asyncio
import itertools
from collections import OrderedDict
from typing import NamedTuple, Protocol

from jointrank.service.settings import MIB, Settings

_TRIM_DELAY_S = 0.02


class Usage(NamedTuple):
    device_bytes: int = 0
    host_bytes: int = 0


class Holder(Protocol):
    @property
    def usage(self) -> Usage: ...

    def shrink(self, *, host: bool) -> None:
        """Give back device memory, and with `host` all the rest, unless it is in use."""


class MemoryLimits:
    """Only holders that were used are counted again, so idle ones cost no time."""

    def __init__(self, settings: Settings) -> None:
        self._limits = Usage(settings.device_memory_mib * MIB, settings.host_memory_mib * MIB)
        self._counted = OrderedDict[Holder, Usage]()
        self._stale: set[Holder] = set()
        self._total = Usage()
        self._trim_due = False

    @property
    def total(self) -> Usage:
        while self._stale:
            holder = self._stale.pop()
            self._count(holder, holder.usage)
        return self._total

    @property
    def exceeded(self) -> bool:
        return any(used > limit for used, limit in zip(self.total, self._limits, strict=True))

    def latest(self, count: int) -> list[Holder]:
        return list(itertools.islice(reversed(self._counted), count))

    def add(self, holder: Holder) -> None:
        self._counted.setdefault(holder, Usage())
        self.grown(holder)

    def remove(self, holder: Holder) -> None:
        if holder in self._counted:
            self._count(holder, Usage())
            self._stale.discard(holder)
            del self._counted[holder]

    def used(self, holder: Holder) -> None:
        if holder in self._counted:
            self._counted.move_to_end(holder)
            self._stale.add(holder)

    def grown(self, holder: Holder) -> None:
        """It may hold more than it did."""
        self.used(holder)
        if not self._trim_due:
            self._trim_due = True
            asyncio.get_running_loop().call_later(_TRIM_DELAY_S, self._trim)

    def _count(self, holder: Holder, usage: Usage) -> None:
        parts = zip(self._total, usage, self._counted[holder], strict=True)
        self._total = Usage(*(total + now - before for total, now, before in parts))
        self._counted[holder] = usage

    def _trim(self) -> None:
        """The latest holder keeps its own."""
        self._trim_due = False
        for holder in list(self._counted)[:-1] if self.exceeded else ():
            over_host = self.total.host_bytes > self._limits.host_bytes
            if over_host or self._counted[holder].device_bytes:
                self._stale.add(holder)
                holder.shrink(host=over_host)
                if not self.exceeded:
                    return
