"""A private service that holds small copies of the boards used most lately, to rehearse on.

It shares the engines with the real one, and nothing else: its versions, ids, streams, samples,
metrics and store are its own, and are thrown away.
"""

import asyncio
import contextlib
import math
import tempfile
import weakref
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

import orjson

from jointrank.board.compiled import CompiledBoard
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.options import PLAIN
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.service import Service
from jointrank.service.live.version import ServedBoard
from jointrank.service.metrics import Metrics, Stopwatch
from jointrank.service.settings import Settings
from jointrank.service.store.disk import PRIVATE_FOLDER
from jointrank.service.store.sqlite import SqliteStore

_BOARDS = 4
_PATHS, _STEPS, _CONDITIONS, _TOP = 128, 32, 16, 16
_SNAPSHOT_EVERY = 20_000


class TwinBoard(NamedTuple):
    """A small copy of a real board, with what a rehearsal needs to send it an event."""

    name: str
    original: weakref.ref[ServedBoard]
    first_input: bytes  # its id, as JSON


class Twin:
    def __init__(self, real: Service, service: Service) -> None:
        self._real, self.service = real, service
        self._boards: dict[str, TwinBoard] = {}

    async def boards(self) -> list[TwinBoard]:
        """Return the copies, after dropping stale ones and making at most one that is missing."""
        latest = self._real.runtime.memory.latest(_BOARDS)
        wanted = {
            live.name: live.current.named
            for live in latest
            if isinstance(live, LiveBoard) and live.current
        }
        for name in self._boards.keys() - wanted.keys():
            del self._boards[name]
            await self.service.boards[name].delete()
        for name, served in wanted.items():
            if name not in self._boards or self._boards[name].original() is not served:
                self._boards[name] = await self._copy(served)
                break  # one at a time, so that a change of boards costs little
        return list(self._boards.values())

    async def _copy(self, served: ServedBoard) -> TwinBoard:
        text, first_input = await self.service.runtime.queues.put.run(_small_copy, served.board)
        await self.service.boards.put(served.name, text, PLAIN, Stopwatch())
        return TwinBoard(served.name, weakref.ref(served), first_input)


@contextlib.asynccontextmanager
async def open_twin(real: Service, key: str) -> AsyncIterator[Twin]:
    """Open a twin of the real service. `key` is its write key, if the real one asks for keys."""
    theirs = real.runtime.settings
    keys = (key,) if theirs.write_keys or theirs.read_keys else ()
    settings = Settings(
        theirs.data,
        write_keys=keys,
        snapshot_every=_SNAPSHOT_EVERY,
        spin_us=0,
        head_timeout_s=math.inf,  # there may be no board to rehearse on yet
    )
    store = await asyncio.to_thread(_nameless_store, theirs.data)
    service = Service(Runtime(settings, real.runtime.engines, store, Metrics()))
    service.started.set()
    try:
        yield Twin(real, service)
    finally:
        await service.boards.pipeline.finish()
        for name in await store.boards():
            service.boards[name].unload()
        await service.runtime.close()


def _nameless_store(data: Path) -> SqliteStore:
    """Open a store on the real one's disk. Its files have no names, so a crash leaves none."""
    data.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        None, "rehearsal-", data, ignore_cleanup_errors=True
    ) as folder:
        return SqliteStore(Path(folder), retain=1, scratch=True)


def _small_copy(board: CompiledBoard) -> tuple[bytes, bytes]:
    """Return a similar board that costs the GPU next to nothing, and its first input's id."""
    document, names = board.source.stand_in(), board.conditions.names[:_CONDITIONS]
    document |= {
        "paths": _PATHS,
        "steps": min(document["steps"], _STEPS),
        "inputs": [item | {"value": 1} for item in document["inputs"]],
        "conditions": [{"id": name, "of": "clock", "min": 0} for name in names],  # all rank
        "combinations": [{"size": 1}],
        "exclude": [],
        "quotes": [],
        "given": {},
        "weight": None,
        "rank": {"by": "probability", "top": min(board.rank.top, _TOP)},
    }
    return orjson.dumps(document), orjson.dumps(document["inputs"][0]["id"])
