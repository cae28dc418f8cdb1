"""The SQLite file: its format and its guards."""

import asyncio
import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.old_hashes import DICE_HITS, replayed_hits
from support.service_rig import DICE, Rig

from jointrank import StoreError
from jointrank.service.cli import main
from jointrank.service.store import Entry, Snapshot, database, sqlite
from jointrank.service.store.sqlite import SqliteStore

# Written by release 0.1.0. Never regenerate it: a later format adds a file of its own.
FORMAT_1 = Path(__file__).with_name("format-1.db")
FORMAT_2 = FORMAT_1.with_name("format-2.db")  # the same, and one more board in parts
FORMAT_3 = FORMAT_1.with_name("format-3.db")  # the same, and two commits for both boards


@pytest.fixture
def file(tmp_path):
    return Path(shutil.copy(FORMAT_1, tmp_path / "jointrank.db"))


def execute(file, statement):
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute(statement)


def test_the_first_format_still_opens(file, cpu_engine):
    result = CliRunner().invoke(main, ["replay", "dice", "--all", "--json", "--data", file.parent])
    assert result.exit_code == 0 and replayed_hits(result.output) == DICE_HITS
    with Rig(file.parent, cpu_engine) as server:
        assert server.get("/v1/boards").json() == {"boards": [{"name": "dice", "version": 6}]}
        history = server.get(f"{DICE}/history").json()["events"]
        assert all(
            f"stored {e['hash']}," in result.output and e["arithmetic"] == 1 for e in history
        )
        assert f"dice 6 {server.get(f'{DICE}/ranking').json()['hash']} " in result.output
        repeat = server.post(f"{DICE}/events", json=history[1]["event"]).json()
        assert f"dice 2 {repeat['hash']} " in result.output and repeat["version"] == 2
        assert (
            server.put("/v1/boards/gone", content=server.get(DICE).content).json()["version"] == 2
        )


def test_the_second_format_still_opens(tmp_path):
    shutil.copy(FORMAT_2, tmp_path / "jointrank.db")
    for name, hits in (("dice", DICE_HITS), ("long", [564])):
        result = CliRunner().invoke(main, ["replay", name, "--all", "--json", "--data", tmp_path])
        assert result.exit_code == 0 and replayed_hits(result.output) == hits


def test_the_third_format_still_opens(tmp_path, cpu_engine):
    shutil.copy(FORMAT_3, tmp_path / "jointrank.db")
    with Rig(tmp_path, cpu_engine) as server:
        for name, last, hits in (("dice", 8, [1264, 623]), ("long", 3, [482, 236])):
            history = server.get(f"/v1/boards/{name}/history").json()["events"]
            assert [entry["version"] for entry in history] == [*range(1, last + 1)]
            assert history[-2]["arithmetic"] == 2
            for entry, wanted in zip(history[-2:], hits, strict=True):
                repeat = server.post(f"/v1/boards/{name}/events", json=entry["event"]).json()
                assert repeat["version"] == entry["version"]
                assert sum(result["hits"] for result in repeat["results"]) == wanted


@pytest.mark.anyio
async def test_a_long_document_goes_in_parts_and_lets_events_between(file, monkeypatch):
    def noting(name):
        real = getattr(database.Database, name)
        monkeypatch.setattr(database.Database, name, lambda *a: (order.append(name), real(*a))[1])

    def one(statement):
        with contextlib.closing(sqlite3.connect(file)) as connection:
            return connection.execute(statement).fetchone()[0]

    monkeypatch.setattr(database, "PART_BYTES", 10)
    order, snapshot = [], Snapshot(1, bytes(range(95)), [])
    noting("add_part"), noting("append_all"), noting("put")
    async with SqliteStore(file.parent) as store:
        before = await store.read("dice")
        await store.put("short", 0, Entry(1, 0, "put", b""), Snapshot(1, b"{}", []))
        assert one("PRAGMA user_version") == 1
        await store.save_snapshot("long", Snapshot(1, b"x" * 200, []))  # leaves stray parts
        order.clear()
        await asyncio.gather(
            store.put("long", 0, Entry(1, 0, "put", b""), snapshot),
            store.append("dice", before.position, Entry(7, 0, "event", b"{}")),
        )
        assert order == ["add_part", "append_all", *["add_part"] * 9, "put"]
        await store.save_snapshot("long", Snapshot(1, b"y" * 30, []))  # it has one already
    async with SqliteStore(file.parent) as store:
        assert one("PRAGMA user_version") == 2
        assert (await store.read_version("dice", 6)) == before
        assert (await store.read("long")).snapshot == snapshot
        await store.delete("long", 1)
        assert one("SELECT count(*) FROM parts") == 0


def test_replay_reports_a_wrong_hash(file):
    execute(file, f"UPDATE entries SET hash = '2:{'0' * 64}' WHERE version = 3")
    replay = ["replay", "dice", "--data", file.parent]
    result = CliRunner().invoke(main, [*replay, "3"])
    assert result.exit_code == 1 and "DIFFERS" in result.output
    assert CliRunner().invoke(main, [*replay, "4"]).exit_code == 0
    assert "no retained version 7" in CliRunner().invoke(main, [*replay, "7"]).output


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: b"not a database" * 100, "damaged"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data[:4096] + b"\xff" * 4096 + data[8192:], "damaged"),
        (lambda data: data[:63] + b"\4" + data[64:], "format 4.*upgrade"),
    ],
    ids=["empty", "foreign", "cut short", "page lost", "newer"],
)
def test_a_file_that_cannot_be_used_is_left_as_it_is(file, spoil, words):
    spoilt = spoil(file.read_bytes())
    file.write_bytes(spoilt)
    for _ in range(2):
        with pytest.raises(StoreError, match=words):
            SqliteStore(file.parent)
    assert file.read_bytes() == spoilt


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("UPDATE entries SET body = CAST('{}' AS BLOB) WHERE version = 6", "checksum"),
        ("UPDATE snapshots SET ids = CAST('[]' AS BLOB)", "checksum"),
        ("DELETE FROM entries WHERE version = 5", "gap"),
        ("DELETE FROM snapshots", "gap"),
    ],
)
async def test_damage_that_sqlite_cannot_see(file, statement, words):
    execute(file, statement)
    async with SqliteStore(file.parent) as store:
        with pytest.raises(StoreError, match=words):
            await store.read("dice")


@pytest.mark.anyio
async def test_one_writer_and_any_readers(file):
    async with SqliteStore(file.parent):
        with pytest.raises(StoreError, match="another jointrank process"):
            SqliteStore(file.parent)
        async with SqliteStore(file.parent, read_only=True) as reader:
            assert await reader.boards() == {"dice": 6}


@pytest.mark.anyio
async def test_a_backup_made_beside_the_writer_serves(file):
    copy = file.parent / "restored" / file.name
    copy.parent.mkdir()
    async with SqliteStore(file.parent) as store:
        await store.append("dice", (await store.read("dice")).position, Entry(7, 0, "event", b"{}"))
        execute(file, f"VACUUM INTO '{copy}'")
    async with SqliteStore(copy.parent) as store:
        assert await store.boards() == {"dice": 7}
        assert copy.with_name("jointrank.db-wal").exists()


def test_a_folder_that_cannot_be_made(file):
    with pytest.raises(StoreError, match="--data"):
        SqliteStore(file / "folder")


@pytest.mark.anyio
async def test_the_write_ahead_log_starts_over(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_CHECKPOINT_PAGES", 100)
    monkeypatch.setattr(sqlite, "_TIDY_S", 0)
    async with SqliteStore(tmp_path, sync=False) as store:
        at = await store.put("b", 0, Entry(1, 0, "put", b""), Snapshot(1, b"{}", []))
        for version in range(2, 2000):
            at = await store.append("b", at, Entry(version, 0, "event", b"{}"))
            if version % 100 == 0:
                await asyncio.wait([store._tidying])
        assert (tmp_path / "jointrank.db-wal").stat().st_size < 400 * 4096
