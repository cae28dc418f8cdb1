"""Tables in JetStream's object store, in the bucket `STREAM_samples`.

Notes are empty messages of the boards' own stream, where a reader can prove that it has them all.
"""

import asyncio
import contextlib
import io
from collections.abc import AsyncIterator
from typing import Any

import nats.errors
import numpy as np
from nats.js.api import ObjectMeta, ObjectMetaOptions
from nats.js.errors import NotFoundError
from nats.js.object_store import ObjectStore

from jointrank.board.table import Buffer
from jointrank.errors import StoreError
from jointrank.service.store.base import Shelf
from jointrank.service.store.jetstream_link import Link

_SLOWEST_BYTES_PER_S = 2**20
_LEAST_PATIENCE_S = 15


class _Cursor(io.BufferedIOBase):
    """Reads or fills an array in place."""

    def __init__(self, data: Buffer) -> None:
        self._rest = data.data

    def readinto(self, target: Any) -> int:
        size = min(len(target), len(self._rest))
        target[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

    def write(self, part: Any) -> int:
        self._rest[: len(part)], self._rest = part, self._rest[len(part) :]
        return len(part)


class JetStreamShelf(Shelf):
    def __init__(self, link: Link) -> None:
        self._link, self._bucket = link, f"{link.stream}_samples"
        self._prefix = f"{link.stream}.table."

    async def save(self, table_id: str, data: Buffer) -> None:
        async with self._calling(len(data)):
            try:
                objects = await self._objects()
            except NotFoundError:
                objects = await self._link.jetstream().create_object_store(
                    self._bucket, replicas=self._link.settings.replicas
                )
            try:
                await objects.get_info(table_id)
            except NotFoundError:
                options = ObjectMetaOptions(max_chunk_size=self._link.part_bytes)
                await objects.put(table_id, _Cursor(data), ObjectMeta(options=options))

    async def load(self, table_id: str) -> Buffer | None:
        async with self._calling():
            try:
                size = (await (objects := await self._objects()).get_info(table_id)).size or 0
            except NotFoundError:
                return None
        async with self._calling(size):
            await objects.get(table_id, _Cursor(data := np.empty(size, np.uint8)))
        return data

    async def discard(self, table_id: str) -> None:
        async with self._calling():
            with contextlib.suppress(NotFoundError):
                await (await self._objects()).delete(table_id)

    async def add_note(self, note: str) -> None:
        await self._link.fence(self._prefix + note)

    async def notes(self, table_id: str = "*") -> list[str]:
        subjects = await self._link.subjects(f"{self._prefix}{table_id}.>", fresh=True)
        return [subject.removeprefix(self._prefix) for subject in subjects]

    async def remove_note(self, note: str) -> None:
        if found := await self._link.last(self._prefix + note):
            await self._link.remove(found.sequence)

    async def _objects(self) -> ObjectStore:
        return await self._link.jetstream().object_store(self._bucket)

    @contextlib.asynccontextmanager
    async def _calling(self, size: int = 0) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_LEAST_PATIENCE_S + size / _SLOWEST_BYTES_PER_S):
                yield
        except (nats.errors.Error, OSError, ValueError) as error:
            raise StoreError(
                f"JetStream's bucket {self._bucket} failed ({str(error) or 'no reply'}); "
                "try again, or check the NATS servers' limits and logs"
            ) from error
