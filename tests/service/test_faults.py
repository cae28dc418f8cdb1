"""The device and the store fail, one call at a time."""

import itertools
import sqlite3

import pytest
from support.fake_gpu import FakeGpu
from support.service_rig import DICE, Rig, anywhere, dice, eventually, expected, refusal

from jointrank import OverBudget
from jointrank.answers import Check, SelfTest
from jointrank.service import selftest
from jointrank.service.http.routes import operations
from jointrank.service.store.database import Database

pytestmark = pytest.mark.slow

OUT = {"inputs": {"ann": "out"}}
SCRIPT = [
    ("PUT", DICE, dice()),
    ("POST", f"{DICE}/events", OUT | {"id": "first"}),
    ("POST", f"{DICE}/events?masks=true", {"inputs": {"bob": 2}}),
    ("POST", f"{DICE}/what-if", {"inputs": {"cat": 3}}),
    ("POST", f"{DICE}/query", {"combinations": [["high", "bob_3"]]}),
    ("POST", f"{DICE}/events", OUT | {"id": "first"}),
    ("PUT", DICE, dice(seed=5)),
    ("POST", f"{DICE}/events", OUT),
]


def play(server):
    return [anywhere(server.request(method, path, json=body)) for method, path, body in SCRIPT]


def test_each_device_call_fails_in_turn(tmp_path, cpu_engine, gpu):
    with Rig(tmp_path / "sound", cpu_engine, gpu) as server:
        wanted = play(server)
        eventually(lambda: gpu.calls.count("close") == 2)
    assert set(gpu.calls) == {"load", "scan", "launch", "collect", "fetch_planes", "close"}
    for number in range(len(gpu.calls)):
        faulty = FakeGpu(cpu_engine)
        faulty.fail_at(number)
        with Rig(tmp_path / str(number), cpu_engine, faulty) as server:
            assert play(server) == wanted, faulty.calls
            eventually(lambda: server.metric("degraded") == 1)
            assert server.get(f"{DICE}/ranking").json()["engine"] == "cpu"
            hashes = [entry["hash"] for entry in server.get(f"{DICE}/history").json()["events"]]
            assert hashes == [wanted[step]["hash"] for step in (0, 1, 2, 6, 7)]


def test_a_fault_shows(serve, gpu, caplog):
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        gpu.fail_at(1)
        assert server.post(f"{DICE}/events", json=OUT).json()["engine"] == "cpu"
        calls = list(gpu.calls)
        ready = server.get("/readyz")
        shown = {"ready": True, "engine": "cpu", "degraded": True, "reason": "planted in collect"}
        assert (ready.status_code, ready.json()) == (200, shown)
        assert (
            server.metric("device_faults_total") == server.metric("engine_info", engine="cpu") == 1
        )
        assert server.post(f"{DICE}/reference").json()["match"] is None
        server.post(f"{DICE}/events", json={}), server.delete(DICE)
    assert gpu.calls == calls, "a failed GPU must not be called again, even to free memory"
    assert "planted in collect" in caplog.text


@pytest.mark.parametrize("brief", [False, True])
def test_an_event_that_does_not_fit_is_not_stored(serve, gpu, cpu_engine, brief):
    gpu.brief = brief
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        for method, path, body in SCRIPT[:2]:
            gpu.fail_at(0, OverBudget)
            refusal(server.request(method, path, json=body), 422, "over-budget", "planted")
        assert server.metric("degraded") == 0
    with serve() as server:
        assert anywhere(server.get(f"{DICE}/ranking")) == expected(cpu_engine, dice())


def test_an_event_that_is_stored_is_answered(serve, gpu, cpu_engine):
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        gpu.fail_at(1, OverBudget)
        assert anywhere(server.post(f"{DICE}/events", json=OUT)) == expected(
            cpu_engine, dice(), OUT
        )
        assert server.post(f"{DICE}/events", json={}).json()["engine"] == "gpu"


def test_the_cross_check_catches_one_wrong_bit(serve, gpu, cpu_engine):
    with serve(gpu, cross_check_s=0.01) as server:
        server.put(DICE, json=dice())
        eventually(lambda: server.metric("cross_checks_total") == 1)
        assert server.metric("mismatches_total") == server.metric("degraded") == 0
        gpu.lying = True
        server.post(f"{DICE}/events", json=OUT)
        eventually(lambda: server.metric("degraded") == 1)
        assert server.metric("mismatches_total") == 1
        assert "dice" not in server.get("/readyz").text
        assert anywhere(server.get(f"{DICE}/ranking")) == expected(cpu_engine, dice(), OUT)


def test_a_reference_call_catches_one_wrong_bit(serve, gpu):
    with serve(gpu) as server:
        right = server.put(DICE, json=dice()).json()["hash"]
        gpu.lying = True
        answer = server.post(f"{DICE}/reference").json()
        assert answer["match"] is False and answer["hash"] == right != answer["gpu_hash"]
        assert server.metric("mismatches_total") == server.metric("degraded") == 1


def test_a_failed_selftest_retires_the_gpu(serve, gpu, cpu_engine, monkeypatch):
    def run_selftest(engines):
        assert engines == [gpu, cpu_engine]
        check = Check(name="top 5", ok=False, hashes={"gpu": "a", "cpu": "b"})
        return SelfTest(ok=False, engines=["gpu", "cpu"], checks=[check])

    monkeypatch.setattr(operations, "run_selftest", run_selftest)
    with serve(gpu) as server:
        reply = server.get("/v1/selftest")
        assert (reply.status_code, reply.json()["ok"]) == (503, False)
        assert server.metric("mismatches_total") == server.metric("degraded") == 1


def test_a_fault_in_the_selftest_is_a_report_and_no_mismatch(serve, gpu, monkeypatch):
    first_check = [next(selftest._plan(reduced=True))]
    monkeypatch.setattr(selftest, "_plan", lambda reduced: first_check)
    with serve(gpu) as server:
        gpu.fail_at(1)
        reply = server.get("/v1/selftest")
        assert reply.status_code == 503 and "planted" in reply.json()["checks"][0]["detail"]
        assert (server.metric("mismatches_total"), server.metric("degraded")) == (0, 1)


@pytest.mark.parametrize("mode", ["cpu", "gpu", "sync"])
def test_each_store_write_fails_in_turn(serve, gpu, tmp_path, cpu_engine, monkeypatch, mode):
    """Every statement of every write fails once, and then the request is sent again."""
    with Rig(tmp_path / "sound", cpu_engine) as server:
        wanted = play(server)
    countdown = [-1]

    def failing(execute):
        def execute_or_fail(statement, *values):
            if statement.startswith(("INSERT", "DELETE")):
                countdown[0] -= 1
                if countdown[0] == -1:
                    raise sqlite3.OperationalError("planted")
            return execute(statement, *values)

        return execute_or_fail

    def state(server):
        return [server.get(path).content for path in (DICE, f"{DICE}/history", "/v1/boards")]

    connect = Database.__init__

    def connect_unsoundly(database, *arguments, **options):
        connect(database, *arguments, **options)
        database._execute, database._insert = failing(database._execute), failing(database._insert)

    monkeypatch.setattr(Database, "__init__", connect_unsoundly)
    replies, failures = [], 0
    with serve(None if mode == "cpu" else gpu, sync=mode == "sync") as server:
        for method, path, body in [*SCRIPT, ("DELETE", DICE, None)]:
            before = state(server)
            for countdown[0] in itertools.count():
                reply = server.request(method, path, json=body)
                if countdown[0] >= 0:
                    break
                refusal(reply, 503, "store", "planted")
                assert state(server) == before
                failures += 1
            replies.append(reply)
    assert [anywhere(reply) for reply in replies[:-1]] == wanted and failures == 12


def test_a_bug_is_a_problem_that_tells_nothing(serve, gpu, caplog):
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        for route in ("events", "what-if", "cascade"):
            gpu.fail_at(0, ZeroDivisionError)
            reply = server.post(f"{DICE}/{route}", json=OUT)
            refusal(reply, 500, "internal", "log")
            assert "planted" not in reply.text
        assert server.post(f"{DICE}/events", json=OUT).json()["version"] == 2
    assert "planted in launch" in caplog.text and "ASGI application" not in caplog.text
