"""Events on a bare socket, where the short cut meets uvicorn's ordinary way."""

import time

import pytest
from support.service_rig import DICE, dice, eventually
from support.sockets import EVENT, connect, exchange, post, replies


def test_pipelined_and_torn_requests_are_answered_in_order(server):
    sent = [post("events"), post("events", "{"), post("events"), post("what-if")]
    sent += [post("events?masks=true"), post("events", extra="Connection: close\r\n")]
    data, torn = b"".join(sent), len(sent[0]) - 5
    with connect(server) as connection:
        for part in (data[:30], data[30:torn], data[torn:]):
            connection.sendall(part)
            server.get("/healthz")  # by which time the server has read that part alone
        bodies = replies(connection)
    versions = [body.get("version", server.first) - server.first for body in bodies]
    assert versions == [1, 0, 2, 2, 3, 4] and bodies[1]["status"] == 400


def test_half_an_event_is_not_applied(server):
    for padding in (1, 99_999):
        with connect(server) as connection:
            connection.sendall(post("events", EVENT + " " * padding)[:-padding])
    assert server.get(f"{DICE}/ranking").json()["version"] == server.first


def test_the_short_cut_gives_the_ordinary_reply(server):
    short = server.post(f"{DICE}/events", content=EVENT)
    ordinary = server.post(f"{DICE}/events", content=EVENT + " " * 5000)
    assert list(short.headers) == list(ordinary.headers)
    assert short.json() | {"version": server.first + 2} == ordinary.json()


@pytest.mark.parametrize("extra", ["", "Wavelength: 22\r\n"])
def test_a_known_head_frames_a_body_of_any_length(server, extra):
    """Each request is torn where a shorter one, which the server has seen, would have ended."""
    assert len(EVENT) == 22
    with connect(server) as connection:
        for step, length in enumerate((22, 23, 220, 22, 2200, 22000, 23), 1):
            sent = post("events", EVENT.ljust(length), extra)
            torn = len(sent) - length + 22
            parts = [sent] if length < 100 else [sent[:torn], sent[torn:]]
            assert exchange(connection, server, *parts)["version"] == server.first + step
        assert exchange(connection, server, post("events", "", extra))["status"] == 400


def test_a_malformed_head_is_not_taken_for_a_known_one(server):
    sent = post("what-if").replace(b"\r\n\r\n", b"\r\nAccept: */*\r\n\r\n")
    with connect(server) as connection:
        assert exchange(connection, server, sent)["version"] == server.first
        connection.sendall(sent.replace(b"Content-Length: 22\r\n", b"Content-L\r\nength: 22"))
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_an_idle_connection_is_closed(server, monkeypatch):
    monkeypatch.setattr(server.server.config, "timeout_keep_alive", 0.02)
    with connect(server) as connection:
        connection.sendall(post("events"))
        assert [body["version"] for body in replies(connection)] == [server.first + 1]


@pytest.mark.parametrize("missing", [5, 70], ids=["in the body", "in the head"])
def test_a_connection_is_not_idle_in_the_middle_of_a_request(server, monkeypatch, missing):
    monkeypatch.setattr(server.server.config, "timeout_keep_alive", 0.02)
    with connect(server) as connection:
        connection.sendall(post("events") + post("events")[:-missing])
        time.sleep(0.2)
        connection.sendall(post("events")[-missing:])
        assert [body["version"] - server.first for body in replies(connection)] == [1, 2]


def test_an_event_whose_body_is_on_the_way_is_drained(serve, gpu):
    with serve(gpu) as server, connect(server) as connection:
        server.put(DICE, json=dice())
        connection.sendall(post("events")[:-5])
        server.get("/healthz")
        server.server.stop()
        eventually(server.service.draining.is_set)
        connection.sendall(post("events")[-5:])
        assert [body["version"] for body in replies(connection)] == [2]


def test_a_repeated_head_is_held_to_every_rule(server):
    good, bad = post("events"), post("events", EVENT.replace("ann", "amn"))
    head = good[: -len(EVENT)]
    with connect(server) as connection:
        sent = [[good], [good], [bad], [good], [head, EVENT.encode()], [good[:-3], good[-3:]]]
        bodies = [exchange(connection, server, *parts) for parts in sent]
        connection.sendall(good + good + post("events", extra="Connection: close\r\n"))
        bodies += replies(connection)
    assert "did you mean 'ann'" in bodies.pop(2)["detail"]
    assert [body["version"] - server.first for body in bodies] == [1, 2, 3, 4, 5, 6, 7, 8]


def test_a_body_that_looks_like_a_known_event_stays_a_body(server):
    good = post("events")
    with connect(server) as connection:
        exchange(connection, server, good)
        wrapped = post("what-if", good.decode())
        assert exchange(connection, server, wrapped[: -len(good)], good)["status"] == 400
    assert server.get(f"{DICE}/ranking").json()["version"] == server.first + 1


def test_a_repeated_head_that_has_to_wait_is_applied_once(serve, gpu):
    with serve(gpu) as server, connect(server) as connection:
        server.put(DICE, json=dice())
        first = exchange(connection, server, post("events"))["version"]
        gpu.brief = False
        assert exchange(connection, server, post("events"))["version"] == first + 1
        gpu.brief = True
        assert exchange(connection, server, post("events"))["version"] == first + 2
    assert [call for call in gpu.calls if call in ("launch", "scan")][1:4] == [
        "launch",
        "scan",
        "launch",
    ]
