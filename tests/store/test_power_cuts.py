"""Every acknowledged write is found after a power cut, which drops all that was not synced."""

import asyncio
import contextlib
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import power_cuts
from support.deploy_files import program
from support.live_server import LiveServer
from support.sample_boards import TOSS_CONDITIONS, TOSSES
from support.service_rig import dice, eventually

from jointrank import NotFound
from jointrank.service.store.database import Database
from jointrank.service.store.database_file import FILE, WITH_ARRIVALS
from jointrank.service.store.sqlite import SqliteStore
from jointrank.service.store.tables import Tables

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="LD_PRELOAD")]

WRITERS, WRITES, CUTS = 4, 60, 60


@pytest.fixture
def disk(tmp_path):
    return power_cuts.RecordedDisk(tmp_path, program("g++"))


def serve(disk, *options):
    env = disk.env | {"JOINTRANK_REHEARSE_S": "0"}
    script = [power_cuts.__file__]
    settings = ("--snapshot-every", 7, *options)
    return LiveServer(disk.root / "data", *settings, engine="gpu", env=env, program=script)


def write_at_random(server, disk, seed):
    """Return each write's kind and proof, with the syncs that had ended by its acknowledgement."""
    draw, acknowledged, board = random.Random(seed), [], None
    with server.client() as client:
        for number in range(WRITES):
            kind = draw.choices(["event", "put", "table", "delete"], [16, 1, 1, 1])[0]
            if board is None or kind == "put":
                board = board or f"b{seed}-{number}"
                reply = client.put(f"/v1/boards/{board}", json=dice(seed=number))
                proof = ("entry", board, reply.json()["version"], None)
            elif kind == "event":
                event = {"id": f"e{number}", "inputs": {"ann": 1 + number / 64}}
                reply = client.post(f"/v1/boards/{board}/events", json=event)
                proof = ("entry", board, reply.json()["version"], event["id"])
            elif kind == "table":
                reply = client.post("/v1/samples", content=TOSSES + b"%d,%d,0\n" % (seed, number))
                proof = ("table", reply.json()["id"])
                acknowledged.append((disk.syncs, proof))
                document = {"samples": proof[1], "conditions": TOSS_CONDITIONS}
                reply = client.put(f"/v1/boards/t{seed}", json=document)
                proof = ("entry", f"t{seed}", reply.json()["version"], None)
            else:
                client.delete(f"/v1/boards/{board}").raise_for_status()
                proof, board = ("deleted", board), None
            acknowledged.append((disk.syncs, proof))
    return acknowledged


async def missing(data, wanted, ever_deleted):
    """Return the writes that the store in `data` lacks. A later DELETE may have removed some."""
    async with SqliteStore(data, sync=False) as store:
        heads = await store.heads()
        gone = {name for name, (_, exists) in heads.items() if not exists}
        assert gone <= ever_deleted
        found = {("deleted", name) for name in gone}
        for name in heads.keys() - gone:
            assert (await store.read(name)).snapshot
            entries = await store.history(name, 0, 1000)
            found |= {("entry", name, entry.version, entry.event_id) for entry in entries}
        for proof in wanted:
            if proof[0] == "table":
                with contextlib.suppress(NotFound):
                    found.add(("table", (await Tables(store).get(proof[1])).id))
    return [proof for proof in wanted if proof not in found and proof[1] not in gone]


def lost_at(cuts, disk, tmp_path, acknowledged):
    deleted = {proof[1] for _, proof in acknowledged if proof[0] == "deleted"}
    lost = []
    for cut in cuts:
        disk.restore(cut, after := tmp_path / "after")
        wanted = [proof for syncs, proof in acknowledged if syncs <= cut]
        lost += asyncio.run(missing(after / "data", wanted, deleted))
        shutil.rmtree(after)
    return lost


def test_by_default_nothing_acknowledged_is_lost(disk, tmp_path):
    with serve(disk) as server, ThreadPoolExecutor(WRITERS) as pool:
        writers = pool.map(lambda seed: write_at_random(server, disk, seed), range(WRITERS))
        acknowledged = [write for writes in writers for write in writes]
        server.kill()
    assert {proof[0] for _, proof in acknowledged} == {"entry", "table", "deleted"}
    with contextlib.closing(Database(disk.root / "data" / FILE, writable=False)) as stored:
        assert stored._format == WITH_ARRIVALS  # so some boards have shared a commit
    rare = {syncs for syncs, proof in acknowledged if proof[0] != "entry" or proof[3] is None}
    cuts = {*random.Random(0).sample(range(1, disk.syncs), CUTS), *rare, disk.syncs}
    assert lost_at(cuts, disk, tmp_path, acknowledged) == []


def test_without_sync_writes_are_at_risk_only_until_the_disk_catches_up(disk, tmp_path):
    with serve(disk, "--no-sync") as server:
        acknowledged = write_at_random(server, disk, 0)
        cuts = {syncs for syncs, _ in acknowledged}
        assert lost_at(cuts, disk, tmp_path, acknowledged)
        eventually(lambda: not lost_at([disk.syncs], disk, tmp_path, acknowledged))
