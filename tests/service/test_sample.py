"""A version's sample, as a server shares it, counts it and gives it up."""

import random
import socket

import pytest
from support.service_rig import DICE, anywhere, dice, eventually

from jointrank import Scanner
from jointrank.service.live import version as versions
from jointrank.service.live.board import LiveBoard
from jointrank.service.store.sqlite_files import WriteAheadLog

QUERY = {"combinations": [["high", "!ann_3"], ["bob_3"]]}
VALUES = [0.5, 2, "out", [{"value": 1, "chance": 0.7}, {"value": "out", "chance": 0.3}]]


@pytest.fixture
def serve_watched(serve, watched):
    return lambda **settings: serve(watched[0] if watched[0].name == "gpu" else None, **settings)


def an_event(draw):
    return draw.choice(
        [
            {"inputs": {draw.choice(["ann", "bob", "cat"]): draw.choice(VALUES)}},
            {"odds": {"high": draw.choice([1.5, 3, None])}},
            {"quotes": [{"conditions": ["high", "ann_3"], "odds": draw.randint(2, 9)}]},
            {"start": {"level": draw.randint(0, 2), "horizon": draw.choice([None, 5])}},
            {},
        ]
    )


def evict(server, host):
    server.loop.call_soon_threadsafe(lambda: server.service.boards["dice"].shrink(host=host))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_gives_the_bytes_of_a_fresh_load(serve_watched, watched, cpu_engine, seed):
    draw, engine = random.Random(seed), watched[0]
    board = dice(moves=[move | {"time": 0.5} for move in dice()["moves"]])
    board["conditions"][0] = {"id": "high", "of": "level", "over": 2}  # it can land, once priced
    with serve_watched() as server, Scanner(board, engine=cpu_engine) as mirror:
        server.put(DICE, json=board)
        for step in range(60):
            if draw.random() < 0.1:
                evict(server, host=draw.random() < 0.5)
            if step == 40 + seed and engine.name == "gpu":
                engine.device.broken = True
            event, by = an_event(draw), draw.choice(["lift", "edge"])
            fresh = Scanner(mirror.board(), engine=cpu_engine, name="dice")
            fresh.version = mirror.version
            match draw.choice(["events", "what-if", "query", "query", "distributions"]):
                case "events":
                    got = server.post(f"{DICE}/events?by={by}", json=event)
                    wanted, _ = fresh.apply(event, by=by), mirror.apply(event)
                case "what-if":
                    got = server.post(f"{DICE}/what-if?by={by}", json=event)
                    wanted = fresh.what_if(event, by=by)
                case "query":
                    got = server.post(f"{DICE}/query", json=QUERY | {"event": event})
                    wanted = fresh.query(QUERY["combinations"], event=event)
                case "distributions":
                    got = server.get(f"{DICE}/distributions?input=ann")
                    wanted = fresh.distributions(inputs=["ann"])
            assert anywhere(got) == anywhere(wanted.model_dump(exclude_unset=True)), (seed, step)
        assert server.metric("degraded") == (engine.name == "gpu")


def test_callers_share_one_sample_and_the_reference_makes_its_own(
    serve_watched, watched, monkeypatch
):
    # On a busy GPU a scan would count as long, and a ranking would then go to another resident.
    monkeypatch.setattr("jointrank.gpu.scan.resident._BRIEF_S", 60)
    calls = watched[1]
    with serve_watched() as server:
        server.put(DICE, json=dice())
        server.post(f"{DICE}/events", json={"inputs": {"ann": 2}})
        calls.clear()
        for odds in (3, 4):
            server.post(f"{DICE}/query", json=QUERY).raise_for_status()
            server.post(f"{DICE}/events", json={"odds": {"high": odds}}).raise_for_status()
            server.get(f"{DICE}/ranking?by=edge&top=2").raise_for_status()
        assert calls.count("simulate") == 0
        server.post(f"{DICE}/reference"), server.post(f"{DICE}/reference")
        assert calls.count("simulate") == 2


def test_a_lying_gpus_sample_is_not_used_again(serve, gpu, cpu_engine):
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        gpu.lying = True
        wrong = server.post(f"{DICE}/query", json=QUERY).json()
        assert server.post(f"{DICE}/reference").json()["match"] is False
        right = Scanner(dice(), engine=cpu_engine, name="dice").query(QUERY["combinations"])
        assert wrong != server.post(f"{DICE}/query", json=QUERY).json()
        assert server.post(f"{DICE}/query", json=QUERY).json() == right.model_dump(
            exclude_unset=True
        )


def test_samples_count_towards_the_memory_limit(serve, monkeypatch):
    monkeypatch.setattr(versions, "HOST_BYTES_PER_BYTE", 0)
    with serve(host_memory_mib=1) as server:
        server.put(DICE, json=dice(paths=100_000, steps=1))
        live = server.service.boards["dice"]
        planes_only = live.usage.host_bytes
        server.get(f"{DICE}/distributions?measure=level")
        assert 4 * 100_000 // 8 <= planes_only < 2**20 < live.usage.host_bytes
        server.put("/v1/boards/other", json=dice())
        eventually(lambda: live.current is None)


def test_an_event_costs_nothing_for_each_idle_board(serve, monkeypatch):
    counted, usage = [], LiveBoard.usage
    with serve() as server:
        for number in range(20):
            server.put(f"/v1/boards/idle-{number}", json=dice())
        server.put(DICE, json=dice())
        server.metric("device_memory_bytes")
        noted = property(lambda live: counted.append(live.name) or usage.fget(live))
        monkeypatch.setattr(LiveBoard, "usage", noted)
        server.post(f"{DICE}/events", json={"inputs": {"ann": 2}})
        eventually(lambda: counted)
        assert set(counted) == {"dice"}


def test_an_event_overtakes_the_questions_that_came_with_it(serve, gpu, monkeypatch):
    # Questions rightly go on during a slow sync, so the disk must count as quick on any machine.
    monkeypatch.setattr(WriteAheadLog, "syncs_quickly", True)

    def request(route, body):
        head = f"POST {DICE}/{route} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}"
        return f"{head}\r\n\r\n{body}".encode()

    def send_all():  # on the event loop, which so finds them all at once
        for connection in askers:
            connection.sendall(request("query", '{"combinations":[["high"]]}'))
        sender.sendall(request("events", '{"odds":{"high":3}}'))

    with serve(gpu) as server:
        server.put(DICE, json=dice())
        server.post(f"{DICE}/query", json=QUERY)
        *askers, sender = (socket.create_connection(("127.0.0.1", server.port)) for _ in range(21))
        eventually(lambda: len(server.server.server_state.connections) == 22)
        server.loop.call_soon_threadsafe(send_all)
        replies = [connection.recv(65_536) for connection in (*askers, sender)]
        for connection in (*askers, sender):
            connection.close()
    assert sum(b'"version":2' in reply for reply in replies) >= 20
