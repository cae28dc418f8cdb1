"""Many callers at once, and the bounds on queues, boards and memory."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.service_rig import DICE, anywhere, dice, eventually, expected, refusal

from jointrank import Scanner
from jointrank.answers import SelfTest
from jointrank.service.http.routes import operations
from jointrank.service.live import version as versions

pytestmark = pytest.mark.slow

OUT = {"inputs": {"ann": "out"}}


@pytest.mark.parametrize("mode", ["cpu", "gpu", "sync"])
def test_concurrent_events_get_one_order(serve, gpu, cpu_engine, mode):
    def send(number):
        event = {"inputs": {("ann", "bob", "cat")[number % 3]: 1 + number / 16}}
        answer = anywhere(server.post(f"{DICE}/events", json=event))
        assert server.get(f"{DICE}/ranking").json()["version"] >= answer["version"]
        return event, answer

    with serve(None if mode == "cpu" else gpu, sync=mode == "sync", snapshot_every=7) as server:
        server.put(DICE, json=dice())
        with ThreadPoolExecutor(8) as pool:
            sent = list(pool.map(send, range(48)))
    scanner = Scanner(dice(), engine=cpu_engine, name="dice")
    for event, answer in sorted(sent, key=lambda pair: pair[1]["version"]):
        assert answer == anywhere(scanner.apply(event).model_dump(exclude_unset=True))


def test_one_id_sent_many_times_at_once_applies_once(serve):
    with serve() as server, ThreadPoolExecutor(8) as pool:
        server.put(DICE, json=dice())
        replies = pool.map(
            lambda _: server.post(f"{DICE}/events", json=OUT | {"id": "a"}), range(8)
        )
        assert {reply.content for reply in replies} == {server.get(f"{DICE}/ranking").content}
        assert server.get(f"{DICE}/ranking").json()["version"] == 2


def test_32_clients_get_their_own_answers_while_boards_are_evicted(serve, gpu, cpu_engine):
    def client(number):
        name, board = f"board-{number}", dice(seed=number)
        events = [{"inputs": {"ann": step + number / 32}} for step in range(3)]
        server.put(f"/v1/boards/{name}", json=board)
        for count, event in enumerate(events, 1):
            tried = server.post(f"/v1/boards/{name}/what-if", json=event)
            answer = anywhere(server.post(f"/v1/boards/{name}/events", json=event))
            assert answer == expected(cpu_engine, board, *events[:count], name=name)
            assert anywhere(tried) == answer | {"version": count}

    with serve(gpu, device_memory_mib=8) as server, ThreadPoolExecutor(32) as pool:
        list(pool.map(client, range(32)))
        eventually(lambda: 0 < server.metric("device_memory_bytes") <= 8 * 2**20)
        eventually(lambda: sum(not resident.closed for resident in gpu.residents) <= 8)
        assert server.metric("degraded") == 0


def test_an_unloaded_board_comes_back_whole(serve, gpu, monkeypatch):
    monkeypatch.setattr(versions, "HOST_BYTES_PER_BYTE", 2**20)
    with serve(gpu, host_memory_mib=1) as server:
        server.put(DICE, json=dice())
        first = server.post(f"{DICE}/events", json=OUT | {"id": "a"})
        server.put("/v1/boards/other", json=dice())
        eventually(lambda: gpu.residents[0].closed)
        assert server.post(f"{DICE}/events", json=OUT | {"id": "a"}).content == first.content
        assert server.post(f"{DICE}/events", json={}).json()["version"] == 3


def test_boards_are_bounded(serve):
    with serve(max_boards=1) as server:
        assert [server.put(DICE, json=dice()).status_code for _ in range(2)] == [200, 200]
        refusal(server.put("/v1/boards/b", json=dice()), 422, "over-budget", "--max-boards")
        server.delete(DICE)
        assert server.put("/v1/boards/b", json=dice()).status_code == 200


def test_events_and_probes_overtake_side_work(serve, gpu, monkeypatch):
    def run_selftest(engines):
        gpu.call("selftest", None)
        return SelfTest(ok=True, engines=[], checks=[])

    monkeypatch.setattr(operations, "run_selftest", run_selftest)
    query = {"combinations": [["high"]], "event": OUT}
    with serve(gpu) as server, ThreadPoolExecutor(8) as pool:
        server.put(DICE, json=dice())
        with gpu.holding(lambda call, on: call == "selftest" or (on and not on.urgent)):
            waiting = [pool.submit(server.post, f"{DICE}/query", json=query) for _ in range(3)]
            waiting += [pool.submit(server.post, f"{DICE}/reference")]
            waiting += [pool.submit(server.get, "/v1/selftest") for _ in range(2)]
            eventually(lambda: server.metric("queue_depth", queue="side") == 4)
            eventually(lambda: server.metric("queue_depth", queue="selftest") == 2)
            for version, gpu.brief in ((2, True), (3, False)):
                assert server.post(f"{DICE}/events", json=OUT).json()["version"] == version
            assert server.get("/readyz").is_success
            assert not any(job.done() for job in waiting)
        assert [job.result().json()["version"] for job in waiting[:4]] == [1] * 4
        assert all(job.result().is_success for job in waiting)
    assert gpu.calls.count("selftest") == 1


@pytest.mark.parametrize(("route", "queue"), [("events", "events"), ("what-if", "side")])
def test_overload_is_refused_at_once(serve, gpu, route, queue):
    gpu.brief = False
    with serve(gpu, max_queue=3) as server, ThreadPoolExecutor(3) as pool:
        server.put(DICE, json=dice())
        with gpu.holding(lambda call, on: call == "scan"):
            waiting = [pool.submit(server.post, f"{DICE}/{route}", json=OUT) for _ in range(3)]
            eventually(lambda: server.metric("queue_depth", queue=queue) == 3)
            refusal(server.post(f"{DICE}/{route}", json=OUT), 503, "overloaded", queue)
        assert all(job.result().is_success for job in waiting)
        assert server.get(f"{DICE}/ranking").json()["version"] == (4 if route == "events" else 1)


def test_loading_a_board_does_not_stall_the_others(serve, gpu):
    with serve(gpu) as server, ThreadPoolExecutor(1) as pool:
        server.put(DICE, json=dice())
        with gpu.holding(lambda call, on: call == "load") as held:
            loading = pool.submit(server.put, "/v1/boards/other", json=dice())
            assert held.wait(60)
            assert server.post(f"{DICE}/events", json=OUT).json()["version"] == 2
        assert loading.result().is_success


def test_a_board_may_be_deleted_under_a_question(serve, gpu):
    with serve(gpu) as server, ThreadPoolExecutor(1) as pool:
        server.put(DICE, json=dice())
        with gpu.holding(lambda call, on: call == "scan") as held:
            asking = pool.submit(server.post, f"{DICE}/what-if", json=OUT)
            assert held.wait(60) and server.delete(DICE).is_success
        refusal(asking.result(), 404, "not-found", "just been deleted")
        eventually(lambda: all(resident.closed for resident in gpu.residents))


def test_stopping_finishes_the_requests_under_way(serve, gpu):
    gpu.brief = False
    with serve(gpu) as server, ThreadPoolExecutor(1) as pool:
        server.put(DICE, json=dice())
        with gpu.holding(lambda call, on: call == "scan") as held:
            sending = pool.submit(server.post, f"{DICE}/events", json=OUT)
            assert held.wait(60)
            server.server.stop()
            eventually(server.service.draining.is_set)
            assert not server.service.readiness().ready
        assert sending.result().json()["version"] == 2


def test_requests_wait_for_the_boards_to_be_warm(serve, gpu):
    with serve() as server:
        server.put(DICE, json=dice())
    with contextlib.closing(serve(gpu)) as server, ThreadPoolExecutor(1) as pool:
        with gpu.holding(lambda call, on: call == "load") as held:
            server.start()
            assert held.wait(500)
            sending = pool.submit(server.post, f"{DICE}/events", json=OUT)
            eventually(lambda: server.metric("queue_depth", queue="side") == 1)
            assert server.get("/healthz").status_code == 200
            assert server.get("/readyz").status_code == 503
        assert sending.result().json()["version"] == 2
        assert server.get("/readyz").status_code == 200
