"""A commit for several boards is stored apart at first, and no reader can tell."""

import asyncio
import contextlib
import random
import shutil
import sqlite3
import threading

import pytest
from support.memory_store import MemoryStore

from jointrank.service.store import Entry, Events, LostRace, Snapshot, database, disk, sqlite
from jointrank.service.store.sqlite import SqliteStore

pytestmark = pytest.mark.anyio

NAMES = ("a", "b", "c", "d")


def one(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / "jointrank.db")) as connection:
        return connection.execute(statement).fetchone()[0]


def event(name, version):
    return Entry(version, version, "event", b'{"%s":%d}' % (name.encode(), version), f"e{version}")


class Pair:
    """Makes each write in a SQLite store, and one at a time in a store that is only a dict."""

    def __init__(self, store):
        self.store, self.plain = store, MemoryStore()

    async def put(self, name):
        for store in (self.store, self.plain):
            log = await store.read(name)
            entry = Entry(log.version + 1, 0, "put", b"", hash="put")
            await store.put(name, log.position, entry, Snapshot(entry.version, b"{}", []))

    async def delete(self, name):
        for store in (self.store, self.plain):
            await store.delete(name, (await store.read(name)).position)

    async def append(self, counts):
        batch = []
        for name, count in counts.items():
            log = await self.store.read(name)
            entries = [event(name, log.version + 1 + n) for n in range(count)]
            batch.append(Events(name, log.position, entries))
            for entry in entries:
                await self.plain.append(name, (await self.plain.read(name)).position, entry)
        await self.store.append_all(batch)
        for name, _, entries in batch:
            for store in (self.store, self.plain):
                store.note_hash(name, entries[-1].version, f"{name} {entries[-1].version}")


async def contents(store, after=0, limit=1000):
    boards = await store.boards()
    logs = {name: await store.read(name) for name in boards}
    pages = {name: await store.history(name, after, limit) for name in boards}
    return (
        boards,
        pages,
        {name: (log.snapshot, without_hashes(log.events)) for name, log in logs.items()},
    )


def without_hashes(entries):
    return [entry._replace(hash=None) for entry in entries]


@pytest.fixture(autouse=True)
def without_tidying(monkeypatch):
    monkeypatch.setattr(sqlite, "_TIDY_S", 600)


@pytest.mark.parametrize("seed", range(4))
async def test_any_run_of_writes_reads_back_as_written(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(database, "_MOST_ARRIVED_BYTES", 4000)
    draw, waiting = random.Random(seed), set()
    async with SqliteStore(tmp_path, sync=False) as store:
        pair = Pair(store)
        for name in NAMES:
            await pair.put(name)
        for _ in range(60):
            kind = draw.choices(["events", "put", "delete", "snapshot"], [20, 2, 1, 1])[0]
            boards = await store.boards()
            if kind == "put" or len(boards) < 2:
                await pair.put(draw.choice(NAMES))
            elif kind == "events":
                names = draw.sample(sorted(boards), draw.randint(1, len(boards)))
                await pair.append({n: draw.choices([1, 3, 70], [20, 5, 1])[0] for n in names})
            elif kind == "delete":
                await pair.delete(draw.choice(sorted(boards)))
            else:
                name, version = draw.choice(sorted(boards.items()))
                for each in (store, pair.plain):
                    await each.save_snapshot(name, Snapshot(version, b"{}", []))
            page = (draw.randrange(max(boards.values())), draw.choice([1, 5, 1000]))
            assert await contents(store, *page) == await contents(pair.plain, *page)
            if one(tmp_path, "PRAGMA user_version") == 3:
                waiting.add(one(tmp_path, "SELECT count(*) FROM arrivals"))
    assert 0 < max(waiting) < 25
    async with SqliteStore(tmp_path) as store:
        assert await contents(store) == await contents(pair.plain)


async def test_a_store_takes_format_3_only_when_boards_share_a_commit(tmp_path):
    async with SqliteStore(tmp_path) as store:
        pair = Pair(store)
        await pair.put("a"), await pair.put("b")
        await pair.append({"a": 3})
        assert one(tmp_path, "PRAGMA user_version") == 1
        await pair.append({"a": 1, "b": 1})
        assert one(tmp_path, "PRAGMA user_version") == 3


@pytest.mark.parametrize("reader", ["beside the writer", "after a crash"])
async def test_events_that_have_not_been_moved_are_found(tmp_path, reader):
    async with SqliteStore(data := tmp_path / "data") as store:
        pair = Pair(store)
        await pair.put("a"), await pair.put("b")
        for counts in ({"a": 1, "b": 2}, {"a": 1}, {"a": 1, "b": 1}):
            await pair.append(counts)
        assert one(data, "SELECT count(*) FROM arrivals") == 5
        is_copy = reader == "after a crash"
        folder = shutil.copytree(data, tmp_path / "copy") if is_copy else data
        async with SqliteStore(folder, read_only=not is_copy) as other:
            assert await other.boards() == {"a": 4, "b": 4}
            assert [e.hash for e in await other.history("a", 0, 9)] == ["put", "a 2", "a 3", None]
            assert (await contents(other))[2] == (await contents(pair.plain))[2]
            if is_copy:
                await other.delete("a", (await other.read("a")).position)
                assert await other.history("a", 0, 9) == []
                assert len(await other.history("b", 0, 9)) == 4


async def test_a_board_takes_nothing_behind_a_write_that_was_cancelled(tmp_path, monkeypatch):
    """That write is stored all the same, so the next would take its version again."""
    began, may_end = threading.Event(), threading.Event()
    async with SqliteStore(tmp_path) as store:
        at = await store.put("a", 0, Entry(1, 0, "put", b""), Snapshot(1, b"{}", []))
        monkeypatch.setattr(disk, "sync_data", lambda _: (began.set(), may_end.wait(60)))
        long = event("a", 2)._replace(body=b" " * 5000)
        writing = asyncio.create_task(store.append("a", at, long))
        await asyncio.to_thread(began.wait, 60)
        writing.cancel(), may_end.set()
        await asyncio.wait([writing])
        with pytest.raises(LostRace):
            await store.append("a", at, event("a", 2))
