"""Each board's answers as server-sent events.

Readers who rank alike share a feed, which holds only the latest answer. So nothing queues: a slow
reader finds a later version when it comes back, and an event only sets a flag.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from jointrank.errors import NotFound, Overloaded, Unavailable
from jointrank.service.live.answers import ranked
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.options import Options
from jointrank.service.live.questions import ask
from jointrank.service.live.registry import Registry
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.version import Outcome
from jointrank.service.metrics import Stopwatch

KEEP_ALIVE_S = 15.0

_POLL_S = 0.2  # between looks at a shared store, and between tries after a failure
_TRIES = 50
_ANSWER = b"event: answer\nid: %d\ndata: %s\n\n"
_DELETED = b'event: deleted\ndata: {"board":"%s"}\n\n'
_KEEP_ALIVE = b": keep-alive\n\n"


class Feed:
    """One board's latest answer under one ranking."""

    def __init__(self, live: LiveBoard, options: Options) -> None:
        self.number, self.answer = 0, b""
        self.farewell: bytes | None = None  # the last message, once it has ended
        self.readers: set[asyncio.Event] = set()
        self.stale = asyncio.Event()
        self.live, self._options = live, options
        self._lock = asyncio.Lock()
        self._position: int | None = None  # in the board's log, when the feed was last up to date

    def ranks_as(self, options: Options) -> bool:
        """Say whether a reader with these options may share the feed.

        Only the options that were given count, since the board's own ranking supplies the rest.
        """
        return self._options.written() == options.written()

    def offer(self, outcome: Outcome | None) -> None:
        """Take an event's own answer if it is ranked alike, and otherwise ask for a scan."""
        if (outcome is None and self.live.current is None) or self._was_deleted():
            self._end_as_deleted()
        elif (
            outcome
            and outcome.rank == self._options.rank(outcome.version.board)
            and outcome.has_masks == self._options.masks
        ):
            self._take(outcome)
            self._position = self.live.journal.position
        else:
            self.stale.set()

    async def refresh(self) -> None:
        """Come up to the latest version. A board that has not changed is not even loaded."""
        async with self._lock:
            live, store = self.live, self.live.runtime.store
            if (
                store.shared
                and self._position
                and await store.is_current(live.name, self._position)
            ):
                return
            version, position = await live.version(), live.journal.position
            if self._was_deleted():
                self._end_as_deleted()
            elif version.number > self.number:
                question = partial(ranked, live, version, self._options)
                self._take(await ask(live, question, Stopwatch()))
            self._position = position

    async def follow(self, *, shared: bool) -> None:
        """Keep the feed up to date. A lasting failure ends it, and a reconnect learns the cause."""
        failures = 0
        try:
            while self.farewell is None and failures < _TRIES:
                await _wait(self.stale, _POLL_S if shared or failures else None)
                try:
                    await self.refresh()
                    failures = 0
                except NotFound:
                    self._end_as_deleted()
                except Unavailable:
                    failures += 1
        finally:
            self.end()

    def end(self, farewell: bytes = b"") -> None:
        if self.farewell is None:
            self.farewell = farewell
            self._wake()

    def _was_deleted(self) -> bool:
        """Say whether another replica has deleted the board, even if it is there again now."""
        return self._position is not None and self.live.journal.deleted_at > self._position

    def _end_as_deleted(self) -> None:
        self.end(_DELETED % self.live.name.encode())

    def _take(self, outcome: Outcome) -> None:
        if outcome.version.number > self.number and self.farewell is None:
            self.number, self.answer = outcome.version.number, outcome.answer
            self._wake()

    def _wake(self) -> None:
        for reader in self.readers:
            reader.set()


class StreamReader:
    """One connection's place in a feed."""

    def __init__(self, feed: Feed, turn: asyncio.Lock) -> None:
        self.woken = asyncio.Event()
        self._feed, self._turn = feed, turn

    async def write_messages(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        """Write messages until the feed ends."""
        feed, sent = self._feed, 0
        while feed.number > sent or feed.farewell is None:
            if feed.number > sent:
                # One reader goes in each turn of the event loop, so events get in between.
                async with self._turn:
                    await asyncio.sleep(0)
                sent = feed.number
                await write(_ANSWER % (sent, feed.answer))
            elif not await _wait(self.woken, KEEP_ALIVE_S):
                await write(_KEEP_ALIVE)
        await write(feed.farewell)


class Streams:
    """Opens readers, and keeps a feed for each board and ranking that has any."""

    def __init__(self, runtime: Runtime, boards: Registry) -> None:
        self.count = 0
        self._runtime, self._boards = runtime, boards
        self._feeds: dict[str, dict[Feed, asyncio.Task[None]]] = {}
        self._turn = asyncio.Lock()
        self._closed = False

    @contextlib.asynccontextmanager
    async def open(self, name: str, options: Options) -> AsyncIterator[StreamReader]:
        """Open a reader whose first message, the current answer, is ready."""
        for feed in list(self._feeds.get(name, ())):  # so as to join none whose board has gone
            if self._runtime.store.shared and feed.ranks_as(options):
                await feed.refresh()
        limit = self._runtime.settings.max_streams
        if self._closed:
            raise Unavailable("the server is shutting down; connect again")
        if self.count >= limit:
            raise Overloaded(
                f"{limit:,} streams are open, which is the limit; close one, or raise --max-streams"
            )
        feed = self._feed(name, options)
        reader = StreamReader(feed, self._turn)
        feed.readers.add(reader.woken)
        self.count += 1
        try:
            await feed.refresh()
            yield reader
        finally:
            self.count -= 1
            feed.readers.remove(reader.woken)
            if not feed.readers:
                feed.live.listeners -= {feed.offer}
                self._feeds[name].pop(feed).cancel()
                if not self._feeds[name]:
                    del self._feeds[name]

    def close(self) -> None:
        """End every stream, and open no more."""
        self._closed = True
        for feeds in self._feeds.values():
            for feed in feeds:
                feed.end()

    def _feed(self, name: str, options: Options) -> Feed:
        live = self._boards[name]  # which refuses a bad name before anything is kept for it
        feeds = self._feeds.setdefault(name, {})
        for feed in feeds:
            if feed.ranks_as(options) and feed.farewell is None:
                return feed
        feed = Feed(live, options)
        live.listeners |= {feed.offer}
        feeds[feed] = self._runtime.spawn(feed.follow(shared=self._runtime.store.shared))
        return feed


async def _wait(flag: asyncio.Event, limit_s: float | None) -> bool:
    """Wait for `flag`, clear it, and say whether it was set in time."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(limit_s):
            await flag.wait()
    was_set = flag.is_set()
    flag.clear()
    return was_set
