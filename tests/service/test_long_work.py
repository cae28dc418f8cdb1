"""Long work shares the server with short work, and stops when nobody wants it."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.service_rig import DICE, dice, eventually, refusal
from support.sockets import connect, post, replies

pytestmark = pytest.mark.slow

OUT = {"inputs": {"ann": "out"}}
ENDLESS = {"max_steps": 2**60}


def crowd():
    """One scan is short, and a cascade takes hours."""
    names = ["ann", "bob", "cat", *(f"p{n}" for n in range(61))]
    return dice(inputs=[{"id": name} for name in names], paths=256, steps=40_000)


def depth(server, queue):
    return server.metric("queue_depth", queue=queue)


@contextlib.contextmanager
def cascading(server, *names):
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in names]
        for name, connection in zip(names, connections, strict=True):
            request = post("cascade?top=1", "{}", "Connection: close\r\n")
            connection.sendall(request.replace(b"dice", name.encode()))
        eventually(lambda: depth(server, "bulk") == len(names))
        yield connections


def test_short_work_passes_cascades_which_end_with_their_callers(serve):
    with serve(**ENDLESS) as server:
        for name in ("dice", "b", "c"):
            server.put(f"/v1/boards/{name}", json=crowd())
        server.put("/v1/boards/small", json=dice())
        first = server.post(f"{DICE}/events", json=OUT | {"id": "a"})
        with cascading(server, "dice", "dice", "b", "c"):
            assert server.post(f"{DICE}/events", json=OUT | {"id": "a"}).content == first.content
            assert server.get(f"{DICE}/ranking").content == first.content
            assert server.post(f"{DICE}/what-if", json={"inputs": {"bob": 2}}).is_success
            assert server.post("/v1/boards/small/cascade").is_success
            with server.stream("GET", "/v1/boards/b/stream") as stream:
                assert next(stream.iter_lines()) == "event: answer"
            assert depth(server, "bulk") == 4
        eventually(lambda: depth(server, "bulk") == 0)


def test_a_cascade_ends_with_its_board(serve):
    with serve(**ENDLESS) as server:
        server.put(DICE, json=crowd())
        with cascading(server, "dice", "dice") as connections:
            server.put(DICE, json=dice())
            server.delete(DICE)
            assert [replies(each)[0]["status"] for each in connections] == [404, 404]
        server.put(DICE, json=dice())
        assert server.post(f"{DICE}/cascade").is_success


def test_the_drain_ends_all_work(serve):
    with serve(drain_s=1, **ENDLESS) as server:
        server.put(DICE, json=crowd())
        with cascading(server, "dice") as [asking], connect(server) as putting:
            body = json.dumps(dice(paths=2**23, steps=65_536))
            putting.sendall(post("", body).replace(b"POST", b"PUT").replace(b"dice/", b"huge"))
            eventually(lambda: depth(server, "put") == 1)
            server.server.stop()
            assert [replies(each)[0]["status"] for each in (asking, putting)] == [503, 503]
    with serve() as server:
        assert [board["name"] for board in server.get("/v1/boards").json()["boards"]] == ["dice"]


def test_a_retry_does_not_wait_for_the_side_resident(serve, gpu):
    with serve(gpu) as server, ThreadPoolExecutor(1) as pool:
        server.put(DICE, json=dice())
        first = server.post(f"{DICE}/events", json=OUT | {"id": "a"})
        server.post(f"{DICE}/events", json={"inputs": {"bob": 2}})
        with gpu.holding(lambda call, on: on and not on.urgent) as held:
            pool.submit(server.post, f"{DICE}/what-if", json={"inputs": {"cat": 2}})
            assert held.wait(60)
            assert server.post(f"{DICE}/events", json=OUT | {"id": "a"}).content == first.content


@pytest.mark.parametrize(("route", "queue"), [("events", "events"), ("what-if", "side")])
def test_one_board_cannot_fill_a_queue_for_the_others(serve, gpu, route, queue):
    gpu.brief = False
    with serve(gpu, max_queue=4) as server, ThreadPoolExecutor(4) as pool:
        server.put(DICE, json=dice(seed=1))
        server.put("/v1/boards/idle", json=dice())
        with gpu.holding(lambda call, on: call == "scan" and on.board.source.seed):
            for _ in range(4):
                pool.submit(server.post, f"{DICE}/{route}", json=OUT)
            eventually(lambda: depth(server, queue) == 4)
            refusal(server.post(f"{DICE}/{route}", json=OUT), 503, "overloaded")
            assert server.post(f"/v1/boards/idle/{route}", json=OUT).is_success
