"""Callers that offer upgrades, stall, half-close, flood or crowd in, in each mode of the server."""

import asyncio
import contextlib
import logging
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from support.live_server import LiveServer
from support.service_rig import DICE, anywhere, dice, eventually, expected, refusal
from support.sockets import EVENT, connect, exchange, post, replies

OFFER = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
CLOSE = "Connection: close\r\n"


@pytest.fixture(params=["short cut", "ordinary"])
def mode(request):
    return {"access_log": request.param == "ordinary"}


def chunked(route, extra):
    head = f"POST {DICE}/{route} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n"
    return f"{head}{extra}\r\n{len(EVENT):x}\r\n{EVENT}\r\n0\r\n\r\n".encode()


def is_closed(connection):
    with contextlib.suppress(ConnectionResetError):
        while connection.recv(2**20):
            pass
    return True


def test_an_offer_to_upgrade_is_ignored_and_the_body_read(serve, gpu, cpu_engine, mode):
    changed = expected(cpu_engine, dice(), {"inputs": {"ann": 2}})["hash"]
    with serve(gpu, **mode) as server, connect(server) as connection:
        assert server.put(DICE, json=dice()).json()["hash"] != changed
        for route in ("what-if", "events"):
            sized = post(route, extra=OFFER)
            split = [sized[: -len(EVENT)], sized[-len(EVENT) : -3], sized[-3:]]
            for gpu.brief in (True, False):
                for parts in ([sized], [sized], split, [chunked(route, OFFER)], [post(route)]):
                    assert exchange(connection, server, *parts)["hash"] == changed
        connection.sendall(sized + sized + post("events", extra=CLOSE))
        assert [body["version"] for body in replies(connection)] == [12, 13, 14]


def test_a_body_that_was_not_read_is_not_empty(server):
    async def call():
        async def receive():
            return {"type": "http.request", "body": b""}

        async def send(message):
            sent.append(message)

        scope = {"type": "http", "method": "POST", "path": f"{DICE}/what-if", "query_string": b""}
        await server.server.config.app(scope | {"headers": headers}, receive, send)

    sent, headers = [], [(b"content-length", b"22")]
    asyncio.run_coroutine_threadsafe(call(), server.loop).result()
    assert sent[0]["status"] == 400 and b"0 of the body's 22 bytes" in sent[1]["body"]


@pytest.mark.parametrize("ordinary", [False, True])
def test_a_stalled_caller_is_let_go(serve, gpu, ordinary):
    settings = {"head_timeout_s": 0.2, "body_timeout_s": 0.2, "access_log": ordinary}
    with serve(gpu, **settings) as server, contextlib.ExitStack() as stack:
        server.put(DICE, json=dice())
        event, long = post("events"), post("events", EVENT + " " * 9000)
        sent = [b"", event[:20], event[: -len(EVENT)], event[:-1], long[:-1]]
        stalled = [stack.enter_context(connect(server)) for _ in sent]
        for connection, part in zip(stalled, sent, strict=True):
            connection.sendall(part)
        assert all(map(is_closed, stalled[:2]))
        for connection in stalled[2:]:
            assert "did not arrive within 0.2 s" in replies(connection)[0]["detail"]
        assert server.get(f"{DICE}/ranking").json()["version"] == 1


def test_a_reply_that_is_never_read_is_dropped(serve):
    with serve(body_timeout_s=0.2) as server, connect(server) as connection:
        server.put(DICE, json=dice(description="x" * 2**23))
        admitted = server.server.config.app.admission.open
        connection.sendall(f"GET {DICE} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() * 4)
        eventually(lambda: len(admitted) == 1)


def test_an_endless_head_is_refused(server):
    with connect(server) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nx: " + b"y" * (2**17 + 2**13))
        assert b"head is over" in connection.recv(1000)


@pytest.mark.parametrize("route", ["events", "what-if", "cascade"])
def test_a_caller_that_half_closes_gets_its_answers(serve, gpu, route):
    gpu.brief = False
    with serve(gpu) as server, connect(server) as connection:
        server.put(DICE, json=dice())
        with gpu.holding(lambda call, on: call in ("scan", "cascade")) as held:
            connection.sendall(post(route) + post("events", extra="X: y\r\n"))
            connection.shutdown(socket.SHUT_WR)
            assert held.wait(60)
        assert len(replies(connection)) == 2
        with connect(server) as connection:
            with gpu.holding(lambda call, on: call in ("scan", "cascade")):
                connection.sendall(post(route, '{"inputs": {"bob": 2}}'))
                connection.shutdown(socket.SHUT_WR)
                time.sleep(0.5)  # long enough to be probed
            whole = connection.makefile("rb").read()
        assert whole.startswith(b"HTTP/1.1 200 OK\r\n") and whole.endswith(b"]}")


def test_a_flood_on_one_connection_is_read_as_it_is_answered(server):
    with connect(server) as connection, ThreadPoolExecutor(1) as pool:
        pool.submit(connection.sendall, post("events") * 600 + post("events", extra=CLOSE))
        longest, waiting = 0, pool.submit(replies, connection)
        while not waiting.done():
            served = list(server.server.server_state.connections)
            longest = max(longest, *(len(each.pipeline) for each in served))
            time.sleep(0.001)
    assert [body["version"] - server.first for body in waiting.result()] == list(range(1, 602))
    assert longest < 100


def test_connections_are_capped_and_silent_ones_make_room(serve, caplog):
    probe = b"GET /healthz HTTP/1.1\r\n\r\n"
    with serve(max_connections=4) as server, contextlib.ExitStack() as stack:
        server.get("/healthz")
        silent = [stack.enter_context(connect(server)) for _ in range(3)]
        for _ in range(3):
            assert exchange(stack.enter_context(connect(server)), server, probe)["ok"]
        assert [replies(connection)[0]["status"] for connection in silent] == [503] * 3
        assert "--max-connections" in replies(stack.enter_context(connect(server)))[0]["detail"]
        assert server.get("/healthz").is_success
    assert [r.levelno for r in caplog.records if "turned away" in r.message] == [logging.WARNING]


@pytest.mark.slow
def test_the_soft_limit_on_files_is_raised(tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    start = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, %d))\n"
    program = ["-c", start % hard + "from jointrank.service.launch import run; run()"]
    with LiveServer(tmp_path, "--max-connections", 400, program=program) as server:
        with contextlib.ExitStack() as stack:
            for _ in range(min(450, soft // 2)):
                stack.enter_context(connect(server))
            assert httpx.get(f"{server.url}/healthz", trust_env=False).is_success
        assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)[0] > 400


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("query", b'{"combinations":[' + b"[]," * 5_400_000 + b"[]]}", "combinations"),
        (
            "events",
            b'{"inputs":{' + b",".join(b'"%d":1' % n for n in range(10**6)) + b"}}",
            "inputs",
        ),
        ("what-if", b"[" + (b"[" + b"0," * 30_000 + b"0],") * 40 + b"0]", "1,048,576 values"),
    ],
    ids=["a list", "an object", "in all"],
)
def test_a_body_beyond_every_limit_is_refused_before_it_is_built(server, route, body, words):
    refusal(server.post(f"{DICE}/{route}", content=body), 422, "bad-input", words, "has over")


def test_a_long_body_reads_like_a_short_one(server, cpu_engine):
    board = dice(description="é\\" * 2**20)
    assert anywhere(server.put(DICE, json=board))["hash"] == expected(cpu_engine, dice())["hash"]
    assert server.get(DICE).json() == board
    twice = b'{"id": "a", "id": "b"}' + b" " * 2**21
    refusal(server.post(f"{DICE}/events", content=twice), 422, "bad-input", "twice")
