"""Servers on every store: restarts, and replicas where the store is shared."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.fake_gpu import FakeGpu
from support.service_rig import DICE, Rig, anywhere, dice, eventually, expected, refusal

from jointrank import Scanner
from jointrank.service.live import event_ids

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


def version_of(server, event, query=""):
    return server.post(f"{DICE}/events{query}", json=event).json()["version"]


def oldest_version(server):
    return server.get(f"{DICE}/history").json()["events"][0]["version"]


@pytest.mark.parametrize("snapshot_every", [2, 7, 100])
def test_an_id_lasts_as_long_as_its_version(serve, monkeypatch, snapshot_every):
    monkeypatch.setattr(event_ids, "ALWAYS_REMEMBERED", 3)
    with serve(snapshot_every=snapshot_every) as server:
        server.put(DICE, json=dice())
        firsts = []
        for number, event in enumerate(EVENTS):
            firsts.append(version_of(server, event))
            if number % 5 == 0:
                server.post(f"{DICE}/events", json={})
            if number in (9, 10):
                server.put(DICE, json=dice())
        eventually(lambda: len(server.service.boards["dice"].journal.ids.older.hashes))
        assert [version_of(server, event, "?age_s=1000") for event in EVENTS] == firsts
    with serve() as server:
        assert [version_of(server, event) for event in EVENTS] == firsts
        assert version_of(server, {"id": "new"}, "?age_s=1000") == firsts[-1] + 1


def test_a_replica_that_fell_behind_knows_every_id(serve, monkeypatch):
    monkeypatch.setattr(event_ids, "ALWAYS_REMEMBERED", 3)
    with serve(snapshot_every=4) as one:
        if not one.store.shared:
            pytest.skip("this store has one writer")
        with serve(snapshot_every=4) as two:
            one.put(DICE, json=dice())
            firsts = [version_of(one, event) for event in EVENTS[:8]]
            firsts += [version_of(two, event) for event in EVENTS[8:]]
            two.put(DICE, json=dice())
            assert [version_of(one, event) for event in EVENTS] == firsts


def test_a_retry_that_may_have_been_forgotten_is_refused(serve, monkeypatch):
    monkeypatch.setattr(event_ids, "ALWAYS_REMEMBERED", 3)
    with serve(retain=2, snapshot_every=2) as server:
        server.put(DICE, json=dice())
        last = [version_of(server, event) for event in EVENTS][-1]
        eventually(lambda: oldest_version(server) > 10)
    with serve(retain=2) as server:
        late = server.post(f"{DICE}/events?age_s=1000", json=EVENTS[0])
        refusal(late, 409, "conflict", "e0", "forgotten")
        assert version_of(server, EVENTS[-1], "?age_s=1000") == last
        assert version_of(server, {"id": "recent"}, "?age_s=0.001") == last + 1
        assert version_of(server, {}, "?age_s=1000") == last + 2


def test_a_retry_is_not_applied_again_to_a_board_that_was_deleted_meanwhile(serve):
    with serve(retain=2, snapshot_every=2) as server:
        server.put(DICE, json=dice())
        server.post(f"{DICE}/events", json=EVENTS[0])
        server.delete(DICE), server.put(DICE, json=dice())
        refusal(server.post(f"{DICE}/events?age_s=1000", json=EVENTS[0]), 409, "conflict")
        for _ in range(8):
            server.post(f"{DICE}/events", json={})
        eventually(lambda: oldest_version(server) > 3)  # so that the PUT has gone too
        refusal(server.post(f"{DICE}/events?age_s=1000", json=EVENTS[0]), 409, "conflict")
        assert version_of(server, EVENTS[1], "?age_s=0") == 12


def test_a_board_that_has_forgotten_no_id_takes_a_retry_of_any_age(serve):
    with serve(retain=2, snapshot_every=2) as server:
        server.put(DICE, json=dice())
        for _ in range(12):
            server.post(f"{DICE}/events", json={})
        eventually(lambda: oldest_version(server) > 1)
        assert version_of(server, EVENTS[0], "?age_s=1000") == 14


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
