"""Tables in JetStream, in the object store's bucket `STREAM_samples`: formats 1 and 2.

    $O.BUCKET.C.ID.PART_BYTES.N    format 2: the table's Nth part
    $O.BUCKET.C.ID.contents        format 2: JSON with the sizes of the table and of its parts
    $O.BUCKET.M.NAME, .C.NUID      format 1: an ordinary object, which is read and never written

A subject of format 2 always holds the same bytes, and a message replaces the one before it. So a
part may be sent twice, replicas may save one table at once, and saving a table again repairs it.
The object store's own `put` is safe in none of these cases.

Notes are empty messages of the boards' own stream, where a reader can prove that it has them all.
"""

import asyncio
import base64
import itertools
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import nats.errors
import numpy as np
import orjson
from nats.js import JetStreamContext
from nats.js.api import RawStreamMsg
from nats.js.errors import NoStreamResponseError, NotFoundError, ServiceUnavailableError

from jointrank.board.table import Buffer, DamagedTable
from jointrank.errors import StoreError
from jointrank.service.store.base import Shelf
from jointrank.service.store.jetstream_link import LATEST_ONLY, Link

T = TypeVar("T")

FORMAT = 2

_PARTS_AT_ONCE = 4  # events share the connection, and wait behind these
_ATTEMPTS = 3
_PAUSE_S = 0.25
_PASSING = (nats.errors.TimeoutError, NoStreamResponseError, ServiceUnavailableError)


class _Contents(NamedTuple):
    """Where a stored table's bytes are."""

    size: int
    part_bytes: int
    parts: str  # the subject of the parts. In format 2, each adds its number to it
    is_object: bool = False

    @property
    def pattern(self) -> str:
        return self.parts if self.is_object else f"{self.parts}.*"


class JetStreamShelf(Shelf):
    def __init__(self, link: Link) -> None:
        self._link, self._bucket = link, f"{link.stream}_samples"
        self._stream, self._root = f"OBJ_{self._bucket}", f"$O.{self._bucket}"
        self._note_prefix = f"{link.stream}.table."

    async def save(self, table_id: str, data: Buffer) -> None:
        async def save_part(number: int) -> None:
            part = data[number * size :][:size].tobytes()
            await self._publish(f"{self._root}.C.{table_id}.{size}.{number}", part)

        if not await self._call(lambda js: js.stream_info(self._stream)):
            copies = self._link.settings.replicas
            await self._call(lambda js: js.create_object_store(self._bucket, replicas=copies))
        size = self._link.part_bytes
        await _for_each(range(-(-len(data) // size)), save_part)
        contents = {"format": FORMAT, "size": len(data), "part_bytes": size}
        await self._publish(f"{self._root}.C.{table_id}.contents", orjson.dumps(contents))
        await self._discard_object(table_id)

    async def load(self, table_id: str, most_bytes: int | None = None) -> Buffer | None:
        if (contents := await self._contents(table_id)) is None:
            return None
        size, part_bytes = contents.size, contents.part_bytes
        if sum((await self._subjects(contents.pattern)).values()) * part_bytes < size:
            raise DamagedTable(table_id)
        count = -(-min(size, most_bytes or size) // part_bytes)
        data, last_sequence = np.empty(min(count * part_bytes, size), np.uint8), 0

        async def load_part(number: int) -> None:
            nonlocal last_sequence
            if contents.is_object:  # its parts share a subject, so each is found by the one before
                found = await self._next(contents.parts, last_sequence)
            else:
                found = await self._last(f"{contents.parts}.{number}")
            place = data[number * part_bytes :][:part_bytes]
            if not (found and found.data and len(found.data) == len(place)):
                raise DamagedTable(table_id)
            place[:], last_sequence = np.frombuffer(found.data, np.uint8), found.seq or 0

        await _for_each(range(count), load_part, 1 if contents.is_object else _PARTS_AT_ONCE)
        return data

    async def discard(self, table_id: str) -> None:
        await self._purge(f"{self._root}.C.{table_id}.>")
        await self._discard_object(table_id)

    async def tidy(self) -> None:
        """Remove the parts that no object lists, which uploads in format 1 could leave."""
        subjects = await self._subjects(f"{self._root}.*.*")
        orphans = {subject for subject in subjects if subject.startswith(f"{self._root}.C.")}
        for subject in subjects.keys() - orphans if orphans else ():
            if (listed := await self._object(subject)) is None:
                return  # the bucket is changing, so the next sweep looks again
            orphans.discard(listed.parts)
        for subject in orphans:
            await self._purge(subject)

    async def add_note(self, note: str) -> None:
        await self._link.fence(self._note_prefix + note)

    async def notes(self, table_id: str = "*") -> list[str]:
        subjects = await self._link.subjects(f"{self._note_prefix}{table_id}.>", fresh=True)
        return [subject.removeprefix(self._note_prefix) for subject in subjects]

    async def remove_note(self, note: str) -> None:
        if found := await self._link.last(self._note_prefix + note):
            await self._link.remove(found.sequence)

    async def _contents(self, table_id: str) -> _Contents | None:
        if (found := await self._last(f"{self._root}.C.{table_id}.contents")) is None:
            listed = await self._object(self._object_subject(table_id))
            return listed if listed and listed.size else None  # a deleted object has no size
        try:
            stated = orjson.loads(found.data or b"")
            number, size, part_bytes = stated["format"], stated["size"], stated["part_bytes"]
        except (ValueError, KeyError, TypeError):
            raise DamagedTable(table_id) from None
        if number != FORMAT:
            raise StoreError(
                f"the table {table_id} is stored in format {number} and this release reads formats "
                f"1 to {FORMAT}; upgrade jointrank"
            )
        return _Contents(size, part_bytes, f"{self._root}.C.{table_id}.{part_bytes}")

    def _object_subject(self, table_id: str) -> str:
        return f"{self._root}.M.{base64.urlsafe_b64encode(table_id.encode()).decode()}"

    async def _object(self, subject: str) -> _Contents | None:
        if (found := await self._last(subject)) is None:
            return None
        info = orjson.loads(found.data or b"")
        parts = f"{self._root}.C.{info['nuid']}"
        return _Contents(info.get("size", 0), info["options"]["max_chunk_size"], parts, True)

    async def _discard_object(self, table_id: str) -> None:
        if listed := await self._object(subject := self._object_subject(table_id)):
            await self._purge(subject)
            await self._purge(listed.parts)

    async def _publish(self, subject: str, data: bytes) -> None:
        await self._call(lambda js: js.publish(subject, data, headers=dict(LATEST_ONLY)))

    async def _last(self, subject: str) -> RawStreamMsg | None:
        return await self._call(lambda js: js.get_last_msg(self._stream, subject))

    async def _next(self, subject: str, after: int) -> RawStreamMsg | None:
        return await self._call(lambda js: js.get_msg(self._stream, after + 1, subject, next=True))

    async def _subjects(self, pattern: str) -> dict[str, int]:
        """Return how many messages each matching subject holds."""
        info = await self._call(lambda js: js.stream_info(self._stream, pattern))
        return (info and info.state.subjects) or {}

    async def _purge(self, subject: str) -> None:
        await self._call(lambda js: js.purge_stream(self._stream, subject=subject))

    async def _call(self, request: Callable[[JetStreamContext], Awaitable[T]]) -> T | None:
        """Make a request that may safely arrive twice. Return None if its object is not there."""
        for attempt in itertools.count(1):
            try:
                return await request(self._link.jetstream())
            except NotFoundError:
                break
            except (nats.errors.Error, OSError) as error:
                if attempt == _ATTEMPTS or not isinstance(error, _PASSING):
                    raise StoreError(
                        f"JetStream's bucket {self._bucket} failed ({str(error) or 'no reply'}); "
                        "try again, or check the NATS servers' limits and logs"
                    ) from error
            await asyncio.sleep(_PAUSE_S)
        return None


async def _for_each(
    numbers: Iterable[int], work: Callable[[int], Awaitable[Any]], at_once: int = _PARTS_AT_ONCE
) -> None:
    """Work on a few numbers at a time. The first failure stops the rest, and is raised."""

    async def work_in_turn() -> None:
        for number in waiting:
            await work(number)

    waiting = iter(numbers)
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(work_in_turn())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
