"""Servers on every store: restarts, and replicas where the store is shared."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.fake_gpu import FakeGpu
from support.service_rig import DICE, Rig, anywhere, dice, eventually, expected, refusal

from jointrank import Scanner
from jointrank.service.live import replay as rebuild

pytestmark = pytest.mark.slow

EVENTS = [{"id": f"e{n}", "inputs": {("ann", "bob", "cat")[n % 3]: 1 + n / 8}} for n in range(24)]


@pytest.fixture
def serve(tmp_path, cpu_engine, open_store):
    def serve(retain=100_000, **settings):
        opener = functools.partial(open_store, retain)
        return Rig(tmp_path, cpu_engine, FakeGpu(cpu_engine), opener, **settings)

    return serve


def test_a_restart_restores_boards_versions_and_ids(serve, cpu_engine):
    with serve(snapshot_every=5) as server:
        server.put(DICE, json=dice())
        firsts = [server.post(f"{DICE}/events", json=event).content for event in EVENTS]
        before = [server.get(path).content for path in (DICE, f"{DICE}/history")]
    with serve() as server:
        assert [server.get(path).content for path in (DICE, f"{DICE}/history")] == before
        assert [server.post(f"{DICE}/events", json=event).content for event in EVENTS] == firsts
        refusal(server.post(f"{DICE}/events", json={"id": "e0"}), 409, "conflict")
        assert anywhere(server.get(f"{DICE}/ranking")) == expected(cpu_engine, dice(), *EVENTS)


def test_only_the_latest_ids_are_remembered(serve, monkeypatch):
    monkeypatch.setattr(rebuild, "REMEMBERED_IDS", 3)
    with serve(snapshot_every=3) as server:
        server.put(DICE, json=dice())
        for event in EVENTS[:4]:
            server.post(f"{DICE}/events", json=event)
    with serve() as server:
        again = [server.post(f"{DICE}/events", json=EVENTS[n]).json()["version"] for n in (1, 0)]
        assert again == [3, 6]


def test_an_id_outlives_the_retention(serve):
    with serve(retain=2, snapshot_every=2) as server:
        server.put(DICE, json=dice())
        first = server.post(f"{DICE}/events", json=EVENTS[0]).content
        for value in range(20):
            server.post(f"{DICE}/events", json={"inputs": {"bob": value}})
        eventually(lambda: len(server.get(f"{DICE}/history").json()["events"]) < 10)
    with serve() as server:
        assert server.post(f"{DICE}/events", json=EVENTS[0]).content == first


def test_replicas_agree(serve, cpu_engine):
    def send(number):
        reply = replicas[number % 2].post(f"{DICE}/events", json=EVENTS[number])
        other = replicas[1 - number % 2]
        assert other.get(f"{DICE}/ranking").json()["version"] >= reply.json()["version"]
        assert other.post(f"{DICE}/events", json=EVENTS[number]).content == reply.content
        return EVENTS[number], anywhere(reply)

    with serve(snapshot_every=5) as one:
        if not one.store.shared:
            pytest.skip("this store has one writer")
        with serve() as two, ThreadPoolExecutor(6) as pool:
            replicas = (one, two)
            one.put(DICE, json=dice())
            sent = list(pool.map(send, range(len(EVENTS))))
            two.delete(DICE)
            refusal(one.post(f"{DICE}/events", json={}), 404, "not-found")
            assert one.put(DICE, json=dice()).json()["version"] == len(EVENTS) + 2
    scanner = Scanner(dice(), engine=cpu_engine, name="dice")
    for event, answer in sorted(sent, key=lambda pair: pair[1]["version"]):
        assert answer == anywhere(scanner.apply(event).model_dump(exclude_unset=True))


def test_a_replica_that_loses_a_race_catches_up(serve, cpu_engine):
    with serve() as one:
        if not one.store.shared:
            pytest.skip("this store has one writer")
        with serve() as two, ThreadPoolExecutor(1) as pool:
            one.put(DICE, json=dice())
            with one.gpu.holding(lambda call, on: call == "launch") as held:
                losing = pool.submit(one.post, f"{DICE}/events", json=EVENTS[0])
                assert held.wait(60) and two.post(f"{DICE}/events", json=EVENTS[1]).is_success
            assert anywhere(losing.result()) == expected(cpu_engine, dice(), EVENTS[1], EVENTS[0])
