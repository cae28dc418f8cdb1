"""Stored tables stay whole through lost messages, failed uploads and replicas that race."""

import asyncio
import base64
import json
import time
from pathlib import Path

import numpy as np
import pytest
from support.nats_cluster import shared_node

from jointrank import NotFound, OverBudget
from jointrank.board.table import DamagedTable, SampleTable
from jointrank.errors import StoreError
from jointrank.samples.reading import table_of
from jointrank.service.store import Entry, Snapshot, table_notes
from jointrank.service.store.opening import open_store
from jointrank.service.store.tables import MissingTable, Tables

pytestmark = pytest.mark.anyio

# The messages of a bucket in each format, and the table that they hold. Never regenerate them.
BUCKETS = [Path(__file__).with_name(f"bucket-{number}.jsonl") for number in (1, 2)]
TABLE_1 = Path(__file__).parents[1] / "samples" / "table-1.table"


def table(number=0, rows=40_000):
    return table_of({"x": np.arange(rows) % 7 + number}).table


@pytest.fixture(params=["sqlite", "jetstream"])
async def store(request, tmp_path):
    nats = shared_node(request).settings() if request.param == "jetstream" else None
    async with await open_store(tmp_path, nats) as opened:
        yield opened


on_jetstream = pytest.mark.parametrize("store", ["jetstream"], indirect=True)


@pytest.fixture
def clock(monkeypatch):
    now = [time.time()]
    monkeypatch.setattr(table_notes, "time", type("Time", (), {"time": lambda: now[0]}))
    return now


class Bucket:
    def __init__(self, store):
        self.js, self.name = store._link.jetstream(), f"{store._link.stream}_samples"

    async def messages(self):
        return (await self.js.stream_info(f"OBJ_{self.name}")).state.messages

    async def lose(self, sequence):
        await self.js.delete_msg(f"OBJ_{self.name}", sequence)

    async def fill_from(self, path):
        await self.js.create_object_store(self.name)
        for line in path.read_text().splitlines():
            subject, data = json.loads(line)
            await self.js.publish(f"$O.{self.name}.{subject}", base64.b64decode(data))


@on_jetstream
@pytest.mark.parametrize("path", BUCKETS, ids=lambda path: path.stem)
@pytest.mark.parametrize("lost", [None, 1, 2, -1])
async def test_each_format_opens_and_an_upload_repairs_it(store, path, lost):
    wanted, bucket = SampleTable(np.fromfile(TABLE_1, np.uint8)), Bucket(store)
    await bucket.fill_from(path)
    if lost:
        await bucket.lose(lost if lost > 0 else await bucket.messages())
        with pytest.raises(MissingTable):
            await Tables(store).of_board("b", wanted.id)
        with pytest.raises((DamagedTable, NotFound)):
            await Tables(store).describe(wanted.id)
        await Tables(store).add(wanted)
    assert (await Tables(store).get(wanted.id)).id == wanted.id
    assert await Tables(store).describe(wanted.id) == wanted.header
    await store.shelf.discard(wanted.id)
    await store.shelf.tidy()
    assert await bucket.messages() == 0


@on_jetstream
async def test_a_sweep_removes_the_parts_that_no_object_lists(store):
    await (bucket := Bucket(store)).fill_from(BUCKETS[0])
    whole = await bucket.messages()
    await bucket.js.publish(f"$O.{bucket.name}.C.orphan", b"part")
    await Tables(store).sweep()
    assert await bucket.messages() == whole


@on_jetstream
@pytest.mark.parametrize("lost", [2, 6])
async def test_a_lost_acknowledgement_does_no_harm(store, monkeypatch, lost):
    import nats.errors
    from nats.js import JetStreamContext

    async def publish(*arguments, **named):
        acknowledged.append(await real(*arguments, **named))
        if len(acknowledged) == lost:
            raise nats.errors.TimeoutError

    real, acknowledged = JetStreamContext.publish, []
    monkeypatch.setattr(JetStreamContext, "publish", publish)
    await Tables(store).add(table())
    assert (await Tables(store).get(table().id)).id == table().id
    assert (len(acknowledged), await Bucket(store).messages()) == (7, 6)


@on_jetstream
async def test_two_replicas_keep_one_copy_and_its_record(store, clock, monkeypatch):
    async def save(*arguments):
        await real(*arguments)
        clock[0] += 1
        await both.wait()

    real, both = store.shelf.save, asyncio.Barrier(2)
    monkeypatch.setattr(store.shelf, "save", save)
    for _ in range(2):
        await asyncio.gather(Tables(store).add(table()), Tables(store).add(table()))
    assert {note.split(".")[1] for note in await store.shelf.notes()} == {"uploaded"}
    assert await Bucket(store).messages() == 6


async def test_a_cancelled_upload_leaves_nothing(store, clock, monkeypatch):
    async def save(*arguments):
        await real(*arguments)
        adding.cancel()
        await asyncio.Future()

    real = store.shelf.save
    monkeypatch.setattr(store.shelf, "save", save)
    adding = asyncio.create_task(Tables(store).add(table()))
    with pytest.raises(asyncio.CancelledError):
        await adding
    assert await store.shelf.load(table().id) is None
    assert not store.shared or await Bucket(store).messages() == 0
    clock[0] += 3600
    await Tables(store).sweep()
    assert await store.shelf.notes() == []


async def test_a_failed_upload_spares_the_copy_that_was_there(store, monkeypatch):
    async def save(*_):
        raise StoreError("no room")

    await Tables(store).add(table())
    monkeypatch.setattr(store.shelf, "save", save)
    with pytest.raises(StoreError):
        await Tables(store).add(table())
    assert (await Tables(store).get(table().id)).paths == 40_000


async def test_a_killed_upload_takes_no_room_and_is_swept(store, clock):
    killed, tables = table(1), Tables(store, 200_000)
    await table_notes.Notes(store.shelf).write(killed.id, "arriving", len(killed.data), "token")
    await store.shelf.save(killed.id, killed.data)
    await tables.add(table())
    await tables.sweep()
    assert await store.shelf.load(killed.id) is not None  # it may still be arriving
    clock[0] += 3600
    await tables.sweep()
    assert await store.shelf.load(killed.id) is None
    assert len(await store.shelf.notes()) == 1


async def test_a_table_that_is_slow_to_load_holds_up_no_other(store, monkeypatch):
    async def load(table_id):
        return await (asyncio.Future() if table_id == table(1).id else real(table_id))

    await (tables := Tables(store)).add(table())
    real = store.shelf.load
    monkeypatch.setattr(store.shelf, "load", load)
    stuck = asyncio.create_task(tables.get(table(1).id))
    await asyncio.sleep(0)
    assert (await tables.get(table().id)).id == table().id
    stuck.cancel()


async def test_only_the_start_of_a_table_is_read_to_describe_it(store):
    await Tables(store).add(large := table(rows=2**19))
    assert await Tables(store).describe(large.id) == large.header
    assert len(await store.shelf.load(large.id, 1000)) < len(large.data) // 8


async def test_dropping_versions_frees_the_tables_that_only_they_used(store):
    async def put(name, version, used):
        await tables.add(used)
        await tables.use(used.id, name, version)
        snapshot = Snapshot(version, json.dumps({"samples": used.id}).encode(), [])
        position = (await store.read(name)).position
        await store.put(name, position, Entry(version, 1, "put", b""), snapshot)

    tables = Tables(store, 500_000)
    for version in (1, 2, 3):
        await put("daily", version, table(version))
    await put("other", 1, table(1))
    with pytest.raises(OverBudget, match="DELETE /v1/boards/daily/history"):
        await tables.add(table(4))
    await tables.release("daily", await store.drop_versions("daily", 3))
    left = [await store.shelf.load(table(number).id) is not None for number in (1, 2, 3)]
    assert left == [True, False, True]
    await tables.add(table(4))
