"""Tables as files in the folder `samples`, beside the SQLite store. A note is an empty file."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from jointrank.board.table import Buffer
from jointrank.errors import StoreError
from jointrank.service.store.base import Shelf
from jointrank.service.store.disk import PRIVATE_FILE, PRIVATE_FOLDER, Disk, open_private

T = TypeVar("T")

_NOTE = ".note"


class FolderShelf(Shelf):
    """A shelf that syncs all it writes, since a board that outlived its table could not open."""

    def __init__(self, disk: Disk) -> None:
        self._disk, self._folder = disk, disk.folder / "samples"
        self._draft = self._folder / "arriving"
        # A cancelled save runs on in its thread, so one thread keeps the changes in their order.
        self._changing = ThreadPoolExecutor(1, "store-tables")

    async def save(self, table_id: str, data: Buffer) -> None:
        def save() -> None:
            try:
                with open(self._draft, "wb", opener=open_private) as file:
                    file.write(data.data)
                    file.flush()
                    self._disk.sync(file.fileno())
                self._draft.replace(self._file(table_id))
            finally:
                self._draft.unlink(missing_ok=True)
            self._sync()

        self._disk.check()
        await self._call(save, self._changing)

    async def load(self, table_id: str, most_bytes: int | None = None) -> Buffer | None:
        def load() -> Buffer | None:
            try:
                return np.fromfile(self._file(table_id), np.uint8, most_bytes or -1)
            except FileNotFoundError:
                return None

        return await self._call(load)

    async def discard(self, table_id: str) -> None:
        await self._call(lambda: self._file(table_id).unlink(missing_ok=True), self._changing)

    async def tidy(self) -> None:
        await self._call(lambda: self._draft.unlink(missing_ok=True), self._changing)

    async def add_note(self, note: str) -> None:
        def add() -> None:
            self._folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
            (self._folder / f"{note}{_NOTE}").touch(PRIVATE_FILE)
            self._sync()

        self._disk.check()
        await self._call(add)

    async def notes(self, table_id: str = "*") -> list[str]:
        return await self._call(lambda: [f.stem for f in self._folder.glob(f"{table_id}.*{_NOTE}")])

    async def remove_note(self, note: str) -> None:
        await self._call(lambda: (self._folder / f"{note}{_NOTE}").unlink(missing_ok=True))

    def _file(self, table_id: str) -> Path:
        return self._folder / f"{table_id}.table"

    def _sync(self) -> None:
        for folder in (self._folder, self._folder.parent):
            self._disk.sync_names(folder)

    async def _call(self, work: Callable[[], T], thread: ThreadPoolExecutor | None = None) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(thread, work)
        except OSError as error:
            raise StoreError(
                f"the folder {self._folder} failed ({error.strerror}); check its space and rights"
            ) from error
