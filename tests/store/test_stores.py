"""What every store must do."""

import asyncio

import pytest

from jointrank.board.compiled import Rank
from jointrank.service.store import Entry, Log, LostRace, Snapshot

pytestmark = pytest.mark.anyio


def event(version, **changes):
    return Entry(version, 1000 + version, "event", b'{"n":%d}' % version)._replace(**changes)


def snapshot(version, ids=()):
    return Snapshot(version, b'{"board":%d}' % version, list(ids))


async def put(store, after, version, name="b"):
    entry = Entry(version, 1000 + version, "put", b"", hash="f" * 64)
    return await store.put(name, after, entry, snapshot(version))


async def fill(store, last):
    """A PUT and then events. Gives the position after each version, from 0."""
    positions = [0, await put(store, 0, 1)]
    for version in range(2, last + 1):
        positions.append(await store.append("b", positions[-1], event(version)))
    return positions


async def test_a_name_never_used(open_store):
    async with await open_store() as store:
        assert await store.boards() == {}
        assert await store.is_current("b", 0)
        assert await store.read("b") == Log(0, 0, False, None, [])
        assert await store.read_version("b", 1) is None
        assert await store.history("b", 0, 10) == []


async def test_what_is_written_is_there_after_reopening(open_store):
    odd = event(2, body=bytes(range(256)) * 8192, event_id="é\0 .*>", rank=Rank("edge", 3, 500))
    async with await open_store() as store:
        position = await store.append("b", await put(store, 0, 1), odd)
        await put(store, 0, 1, name="B")
    async with await open_store() as store:
        assert await store.boards() == {"b": 2, "B": 1}
        assert await store.read("b") == Log(position, 2, True, snapshot(1), [odd])
        assert await store.is_current("b", position)


async def test_a_reader_catches_up(open_store):
    async with await open_store() as store:
        positions = await fill(store, 4)
        assert not await store.is_current("b", positions[3])
        assert await store.read("b", positions[2]) == Log(
            positions[4],
            4,
            True,
            None,
            [event(3), event(4)],
        )
        assert await store.read("b", positions[4]) == Log(positions[4], 4, True, None, [])
        replaced = await put(store, positions[4], 5)
        assert await store.read("b", positions[2]) == Log(replaced, 5, True, snapshot(5), [])


async def test_one_of_several_racing_writers_wins(open_store):
    async with await open_store() as store:
        at = (await fill(store, 2))[-1]
        writes = [store.append("b", at, event(3)), put(store, at, 3), store.delete("b", at)]
        results = await asyncio.gather(*writes, return_exceptions=True)
        [position] = [result for result in results if not isinstance(result, LostRace)]
        assert (await store.read("b")).position == position
        with pytest.raises(LostRace):
            await put(store, 0, 1)


async def test_a_deleted_board_keeps_only_its_version(open_store):
    async with await open_store() as store:
        before = (await fill(store, 3))[-1]
        deleted = await store.delete("b", before)
        with pytest.raises(LostRace):
            await store.append("b", before, event(4))
        await store.save_snapshot("b", snapshot(3))  # one that was already on its way
    async with await open_store() as store:
        assert await store.boards() == {}
        gone = Log(deleted, 3, False, None, [])
        assert await store.read("b") == await store.read("b", before) == gone
        position = await put(store, deleted, 4)
        assert (await store.read("b", before))[:5] == (position, 4, True, snapshot(4), [])
        assert [entry.version for entry in await store.history("b", 0, 10)] == [4]
        assert await store.read_version("b", 3) is None


async def test_hashes_that_come_late(open_store):
    async def hashes():
        return [entry.hash for entry in await store.history("b", 1, 10)]

    async with await open_store() as store:
        position = await put(store, 0, 1)
        for version, digest in ((2, "a" * 64), (3, None), (4, "c" * 64)):
            position = await store.append("b", position, event(version))
            if digest:
                store.note_hash("b", version, digest)
        assert await hashes() == ["a" * 64, None, "c" * 64]
    async with await open_store() as store:
        assert await hashes() == ["a" * 64, None, "c" * 64]


async def test_a_snapshot_shortens_the_replay_but_not_the_history(open_store):
    async with await open_store() as store:
        await fill(store, 6)
        await store.save_snapshot("b", snapshot(4, [("x", 2)]))
    async with await open_store() as store:
        assert (await store.read("b"))[3:5] == (snapshot(4, [("x", 2)]), [event(5), event(6)])
        assert (await store.read_version("b", 3))[3:5] == (snapshot(1), [event(2), event(3)])
        assert await store.read_version("b", 7) is None
        assert await store.history("b", 2, 3) == [event(3), event(4), event(5)]


async def test_retention_keeps_the_latest_and_what_remembered_ids_need(open_store):
    async with await open_store(retain=10) as store:
        position = await put(store, 0, 1)
        for version in range(2, 51):
            position = await store.append("b", position, event(version))
            store.note_hash("b", version, f"{version:064}")
            if version % 5 == 0:
                await store.save_snapshot("b", snapshot(version, [("x", 4)]))
        kept = await store.history("b", 0, 100)
        assert {4, *range(41, 51)} <= {entry.version for entry in kept}
        for entry in kept:
            first, events = (await store.read_version("b", entry.version))[3:5]
            assert first.version + len(events) == entry.version and entry.hash
        position = await store.append("b", position, event(51))
        await store.save_snapshot("b", snapshot(51))  # by now the id is forgotten
        assert await store.read_version("b", 4) is None
        assert 10 <= len(await store.history("b", 0, 100)) <= 15


async def test_versions_are_dropped_up_to_a_snapshot(open_store):
    async with await open_store() as store:
        positions = await fill(store, 6)
        await store.save_snapshot("b", snapshot(4))
        assert await store.drop_versions("b", 7) is None
        assert await store.drop_versions("b", 3) == 1
        assert await store.drop_versions("b", 5) == 4
        assert await store.drop_versions("b", 1) == 4
        await store.append("b", positions[-1], event(7))
    async with await open_store() as store:
        assert [entry.version for entry in await store.history("b", 0, 10)] == [4, 5, 6, 7]
        assert await store.read_version("b", 3) is None
        for after in (0, positions[2]):
            found = await store.read("b", after)
            assert found.version == found.events[-1].version == 7
