"""Tables as files in the folder `samples`, beside the SQLite store. A note is an empty file."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from jointrank.board.table import Buffer
from jointrank.errors import StoreError
from jointrank.service.store.base import Shelf

T = TypeVar("T")

_NOTE = ".note"


class FolderShelf(Shelf):
    """What it writes is synced, since a board that outlived its table could not be opened."""

    def __init__(self, data: Path) -> None:
        self._folder, self._saving = data / "samples", asyncio.Lock()

    async def save(self, table_id: str, data: Buffer) -> None:
        def save() -> None:
            draft = self._folder / "arriving"
            try:
                with draft.open("wb") as file:
                    file.write(data.data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self._file(table_id))
            finally:
                draft.unlink(missing_ok=True)
            self._sync()

        async with self._saving:
            await self._call(save)

    async def load(self, table_id: str) -> Buffer | None:
        file = self._file(table_id)
        return await self._call(lambda: np.fromfile(file, np.uint8) if file.exists() else None)

    async def discard(self, table_id: str) -> None:
        await self._call(lambda: self._file(table_id).unlink(missing_ok=True))

    async def add_note(self, note: str) -> None:
        def add() -> None:
            self._folder.mkdir(exist_ok=True)
            (self._folder / f"{note}{_NOTE}").touch()
            self._sync()

        await self._call(add)

    async def notes(self, table_id: str = "*") -> list[str]:
        return await self._call(lambda: [f.stem for f in self._folder.glob(f"{table_id}.*{_NOTE}")])

    async def remove_note(self, note: str) -> None:
        await self._call(lambda: (self._folder / f"{note}{_NOTE}").unlink(missing_ok=True))

    def _file(self, table_id: str) -> Path:
        return self._folder / f"{table_id}.table"

    def _sync(self) -> None:
        for folder in (self._folder, self._folder.parent):
            with contextlib.suppress(PermissionError):  # Windows opens no folder
                descriptor = os.open(folder, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    async def _call(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except OSError as error:
            raise StoreError(
                f"the folder {self._folder} failed ({error.strerror}); check its space and rights"
            ) from error
