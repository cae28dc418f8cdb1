"""Following a board as server-sent events."""

import contextlib
import socket

import orjson
import pytest
from support.memory_store import MemoryStore
from support.service_rig import DICE, anywhere, dice, eventually, expected, refusal

from jointrank.service.live import streams

EVENTS, STREAM = f"{DICE}/events", f"{DICE}/stream"


@contextlib.contextmanager
def following(server, **options):
    """The stream's messages, each as a dict of its fields."""

    def messages(reply):
        rest = b""
        for chunk in reply.iter_bytes():
            *whole, rest = (rest + chunk).split(b"\n\n")
            for message in whole:
                lines = (line.decode().split(": ", 1) for line in message.split(b"\n"))
                yield dict(lines)

    with server.stream("GET", STREAM, params=options) as reply:
        assert reply.status_code == 200
        assert reply.headers["content-type"].startswith("text/event-stream")
        yield messages(reply)


def answer(messages):
    message = next(message for message in messages if "event" in message)
    document = orjson.loads(message["data"])
    assert (message["event"], message["id"]) == ("answer", str(document["version"]))
    return document


@contextlib.contextmanager
def stalled_reader(server):
    """It reads nothing, while more answers are made than the kernel's buffers hold."""
    conditions = [{"id": f"{n:0100}", "of": f"c{n}", "min": 1} for n in range(14)]
    moves = [
        {"phase": "roll", "weight": 1, "next": "roll", "credit": {f"c{n}": 1}} for n in range(14)
    ]
    server.put(DICE, json=dice(moves=moves, conditions=conditions, rank={"top": 500}))
    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        reader.settimeout(60)
        reader.connect(("127.0.0.1", server.port))
        reader.sendall(f"GET {STREAM} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
        eventually(lambda: server.metric("streams") == 1)
        for _ in range(60):
            last = server.post(EVENTS, json={})
            assert len(last.content) > 250_000
        yield reader, last.json()["version"]


def test_the_current_answer_and_then_each_new_one_without_another_scan(server):
    current = server.get(f"{DICE}/ranking").json()
    with following(server) as messages:
        assert answer(messages) == current
        for value in (2, "out", 0.5):
            server.gpu.calls.clear()
            reply = server.post(EVENTS, json={"inputs": {"ann": value}})
            assert answer(messages) == reply.json()
            assert sum(call in ("scan", "launch") for call in server.gpu.calls) == 1
        assert server.put(DICE, json=dice(seed=9)).json() == answer(messages)


@pytest.mark.parametrize("own", [{}, {"top": 2, "by": "probability"}, {"masks": True}])
@pytest.mark.parametrize("callers", [{}, {"top": 1}, {"masks": True}])
def test_it_is_ranked_as_the_reader_asked(server, own, callers):
    with following(server, **own) as messages:
        answer(messages)
        server.post(EVENTS, json={"inputs": {"bob": 3}}, params=callers)
        assert answer(messages) == server.get(f"{DICE}/ranking", params=own).json()


def test_readers_who_rank_alike_share_a_scan(server):
    with following(server, top=2) as one, following(server, top=2) as other:
        assert answer(one) == answer(other)
        server.gpu.calls.clear()
        server.post(EVENTS, json={})
        assert answer(one) == answer(other)
        assert sum(call in ("scan", "launch") for call in server.gpu.calls) == 2


def test_a_reconnect_resumes_at_the_present(server):
    for _ in range(3):
        server.post(EVENTS, json={})
    with server.stream("GET", STREAM, headers={"last-event-id": str(server.first)}) as reply:
        assert list(zip(range(2), reply.iter_lines(), strict=False)) == [
            (0, "event: answer"),
            (1, f"id: {server.first + 3}"),
        ]


def test_a_delete_ends_it_even_if_the_name_is_used_again(server):
    with following(server) as messages:
        answer(messages)
        server.delete(DICE)
        version = server.put(DICE, json=dice()).json()["version"]
        assert list(messages) == [{"event": "deleted", "data": '{"board":"dice"}'}]
        with following(server) as again:
            assert answer(again)["version"] == version


def test_a_quiet_stream_is_kept_alive(server, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_S", 0.01)
    with following(server) as messages:
        answer(messages)
        assert next(messages) == next(messages) == {"": "keep-alive"}


def test_refusals_are_problems_and_readers_are_bounded(serve):
    with serve(max_streams=1) as server:
        refusal(server.get(STREAM), 404, "not-found", "dice")
        refusal(server.get("/v1/boards/a.b/stream"), 422, "bad-input", "name")
        server.put(DICE, json=dice())
        refusal(server.get(STREAM, params={"top": 0}), 422, "bad-input", "top")
        refused = server.metric("request_seconds_count", route="stream")
        with following(server):
            refusal(server.get(STREAM), 503, "overloaded", "--max-streams")
        eventually(lambda: server.metric("streams") == 0)
        assert server.metric("request_seconds_count", route="stream") == refused + 1
        with following(server) as messages:
            assert answer(messages)["version"] == 1


def test_a_slow_reader_holds_up_no_event_and_skips_to_the_latest(serve):
    with serve() as server, stalled_reader(server) as (reader, last):
        ids = []
        with reader.makefile("rb") as lines:
            while last not in ids:
                line = lines.readline()
                assert line
                ids += [int(line[4:])] if line.startswith(b"id: ") else []
        assert ids == sorted(set(ids)) and len(ids) < last


def test_a_scan_for_a_reader_holds_up_no_event(server, monkeypatch):
    monkeypatch.setattr(server.gpu, "brief", False)
    with following(server, top=1) as messages:
        answer(messages)
        with server.gpu.holding(lambda call, resident: not resident.urgent) as held:
            server.post(EVENTS, json={})
            assert held.wait(60)
            last = [server.post(EVENTS, json={}).json()["version"] for _ in range(5)][-1]
        assert [answer(messages)["version"] for _ in range(2)] == [server.first + 1, last]


def test_a_shutdown_ends_streams_even_if_they_are_stalled(serve):
    with serve(drain_s=3600) as server, stalled_reader(server), following(server) as messages:
        answer(messages)
        server.server.stop()
        assert list(messages) == []
        eventually(lambda: not server.server.server_state.connections)


def test_it_follows_another_replica(serve, cpu_engine):
    store, event = MemoryStore(), {"inputs": {"cat": "out"}}

    async def open_store():
        return store

    with serve(open_store=open_store) as one, serve(open_store=open_store) as other:
        one.put(DICE, json=dice())
        with following(other) as messages:
            assert answer(messages)["version"] == 1
            one.post(EVENTS, json=event)
            assert anywhere(answer(messages)) == expected(cpu_engine, dice(), event)
            one.delete(DICE)
            assert [message["event"] for message in messages] == ["deleted"]


def test_a_reader_who_spells_out_a_default_does_not_get_the_boards_own_ranking(serve):
    with serve() as server:
        server.put(DICE, json=dice(rank={"by": "probability", "top": 2}))
        for options in ({"top": 10}, {"by": "lift"}):
            with following(server) as plain, following(server, **options) as spelt_out:
                assert answer(plain) == server.get(f"{DICE}/ranking").json()
                assert answer(spelt_out) == server.get(f"{DICE}/ranking", params=options).json()


def test_nothing_is_kept_for_a_stream_that_has_ended_or_was_refused(server):
    refusal(server.get("/v1/boards/no such name/stream"), 422, "bad-input", "name")
    with following(server) as messages:
        answer(messages)
        assert server.service.boards["dice"].listeners
    eventually(lambda: not server.service.streams._feeds)
    assert not server.service.boards["dice"].listeners
