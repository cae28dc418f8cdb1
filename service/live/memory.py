"""Keep the process within its limits on memory.

Boards are counted by what they hold, and the least recently used give it back. A request that is
about to build something large first makes a `Claim`, and waits if there is no room.
"""

import asyncio
import itertools
from collections import OrderedDict
from typing import Literal, NamedTuple, Protocol, Self, get_args

from jointrank.engine.sample import MOST_ROOM_BYTES
from jointrank.errors import OverBudget
from jointrank.service.settings import MIB, Settings

HOST_BYTES_PER_BYTE = 25
"""A compiled board's memory, for each byte of its JSON."""

Purpose = Literal["body", "work", "board"]
"""What a claim is for: parsing a body, a question's work, or loading or changing a board."""

_TRIM_DELAY_S = 0.02
_UNCLAIMED_BYTES = MIB  # less than this is bounded by the number of threads and connections
_LEAST_CLAIM_LIMIT = 64 * MIB  # so that a very low limit evicts boards but refuses no usual request
_ROOMS_PER_LIMIT = 8


class Usage(NamedTuple):
    device_bytes: int = 0
    host_bytes: int = 0


class Holder(Protocol):
    """Something that holds memory and can give it back: a live board."""

    @property
    def usage(self) -> Usage: ...

    def shrink(self, *, host: bool) -> None:
        """Give back device memory, and with `host` all the rest, unless it is in use."""


class MemoryLimits:
    """Counts what boards hold and requests claim. Only boards that were used are counted again."""

    def __init__(self, settings: Settings) -> None:
        self._limits = Usage(settings.device_memory_mib * MIB, settings.host_memory_mib * MIB)
        self._counted = OrderedDict[Holder, Usage]()
        self._stale: set[Holder] = set()
        self._total = Usage()
        self._trim_due = False
        self.most_claim_bytes = max(self._limits.host_bytes, _LEAST_CLAIM_LIMIT)
        self.sample_room_bytes = min(self.most_claim_bytes // _ROOMS_PER_LIMIT, MOST_ROOM_BYTES)
        self.claimed_bytes = 0
        self.claimants = {purpose: _Claimants() for purpose in get_args(Purpose)}
        self.freed = asyncio.Event()  # set and replaced whenever a claim may have become possible

    @property
    def total(self) -> Usage:
        while self._stale:
            holder = self._stale.pop()
            self._count(holder, holder.usage)
        return self._total

    @property
    def exceeded(self) -> bool:
        """Say whether the device or the host is over its limit."""
        return self.total.device_bytes > self._limits.device_bytes or self._lacks_room(0)

    def latest(self, count: int) -> list[Holder]:
        """List the holders that were used last, the latest first."""
        return list(itertools.islice(reversed(self._counted), count))

    def add(self, holder: Holder) -> None:
        self._counted.setdefault(holder, Usage())
        self.note_growth(holder)

    def remove(self, holder: Holder) -> None:
        if holder in self._counted:
            self._count(holder, Usage())
            self._stale.discard(holder)
            del self._counted[holder]

    def used(self, holder: Holder) -> None:
        """Put a holder last in the line for eviction, and count it again when next asked."""
        if holder in self._counted:
            self._counted.move_to_end(holder)
            self._stale.add(holder)

    def note_growth(self, holder: Holder) -> None:
        """Note that a board's memory may have grown, and soon evict others if it has."""
        self.used(holder)
        if not self._trim_due:
            self._trim_due = True
            asyncio.get_running_loop().call_later(_TRIM_DELAY_S, self._trim)

    def _count(self, holder: Holder, usage: Usage) -> None:
        parts = zip(self._total, usage, self._counted[holder], strict=True)
        self._total = Usage(*(total + now - before for total, now, before in parts))
        self._counted[holder] = usage

    def make_room(self, size: int) -> bool:
        """Evict idle boards until `size` more bytes fit on the host, and say whether they do.

        The board that was used last always stays.
        """
        if self.exceeded or self._lacks_room(size):
            for holder in list(self._counted)[:-1]:
                if (over_host := self._lacks_room(size)) or self._counted[holder].device_bytes:
                    self._stale.add(holder)
                    holder.shrink(host=over_host)
                    if not (self.exceeded or self._lacks_room(size)):
                        break
        return not self._lacks_room(size)

    def can_grant(self, size: int) -> bool:
        """Make room for a claim, but evict nothing if other claims alone leave too little."""
        return self.claimed_bytes + size <= self._limits.host_bytes and self.make_room(size)

    def wake_claims(self) -> None:
        self.freed.set()
        self.freed = asyncio.Event()

    def _lacks_room(self, size: int) -> bool:
        return self.total.host_bytes + self.claimed_bytes + size > self._limits.host_bytes

    def _trim(self) -> None:
        self._trim_due = False
        self.make_room(0)


class _Claimants:
    """The requests that hold or want claims with one purpose."""

    def __init__(self) -> None:
        self.holding = self.waiting = 0  # the holders, and those of them that wait for more
        self.line = asyncio.Lock()  # keeps in order the requests that hold nothing yet


class Claim:
    """Host memory that one request has reserved. Leaving a `with` block gives it back.

    A claim that does not fit waits only for others with the same purpose, and goes ahead once none
    of them can. So every request ends, and an event whose board must load waits for no question.
    """

    def __init__(self, limits: MemoryLimits, purpose: Purpose = "work") -> None:
        self._limits, self._size = limits, 0
        self._peers = limits.claimants[purpose]

    @property
    def is_empty(self) -> bool:
        return not self._size

    def covers(self, size: int) -> bool:
        """Say whether the request may use `size` bytes without claiming more."""
        return size <= self._size + _UNCLAIMED_BYTES

    async def grow_to(self, size: int, remedy: str = "") -> None:
        """Wait until the request may hold `size` bytes, or refuse it if it never could."""
        limits, peers = self._limits, self._peers
        if self.covers(size):
            return
        if size > limits.most_claim_bytes:
            raise OverBudget(
                f"the request needs about {size // MIB:,} MiB of memory and the limit is "
                f"{limits.most_claim_bytes // MIB:,}; {remedy or 'make it smaller'}, "
                "or raise --host-memory-mib"
            )
        if self._size:
            peers.waiting += 1
            try:
                while peers.waiting < peers.holding and not limits.can_grant(size - self._size):
                    await limits.freed.wait()
            finally:
                peers.waiting -= 1
        else:
            async with peers.line:
                while peers.holding and not limits.can_grant(size):
                    await limits.freed.wait()
            peers.holding += 1
        limits.claimed_bytes += size - self._size
        self._size = size
        limits.make_room(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        if self._size:
            self._limits.claimed_bytes -= self._size
            self._peers.holding, self._size = self._peers.holding - 1, 0
            self._limits.wake_claims()
