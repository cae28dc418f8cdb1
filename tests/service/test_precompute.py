"""Follow-ups that are computed ahead."""

import pytest
from support.live_server import LiveServer
from support.memory_store import MemoryStore
from support.service_rig import DICE, Rig, anywhere, dice, eventually, expected, refusal

from jointrank.gpu import GpuEngine
from jointrank.loadtest.bench.precomputed import measure_precompute
from jointrank.loadtest.bench.session import BenchSession, BenchSettings
from jointrank.service.live import precompute

EVENTS, PRECOMPUTE = f"{DICE}/events", f"{DICE}/precompute"
OUT = {"inputs": {"ann": "out"}}
DOUBTFUL = [{"value": 2, "chance": 0.7}, {"value": "out", "chance": 0.3}]


def filled(server, route=PRECOMPUTE):
    """Turn precompute on, and give its status once all is ready."""
    wanted = server.put(route).json()["followups"]
    eventually(lambda: server.get(route).json()["ready"] == wanted)
    return server.get(route).json()


def is_hit(reply):
    return reply.raise_for_status().headers.get("precompute") == "hit"


def test_it_is_off_until_asked_for_and_can_be_turned_off(server):
    off = {"enabled": False, "followups": 0, "ready": 0, "scans": 0, "hits": 0}
    assert server.get(PRECOMPUTE).json() == {"board": "dice", "version": server.first} | off
    status = filled(server)
    assert (status["enabled"], status["ready"], status["scans"]) == (True, 6, 6)
    assert off.items() <= server.delete(PRECOMPUTE).json().items()
    assert not is_hit(server.post(EVENTS, json=OUT))
    for method in ("GET", "PUT", "DELETE"):
        refusal(server.request(method, "/v1/boards/none/precompute"), 404, "not-found")


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
@pytest.mark.parametrize("out", [["ann"], ["bob"], ["cat", "ann"]])
def test_a_hit_has_a_scans_bytes_and_is_stored_without_one(server, out, connection):
    inputs = [{"id": "ann"}, {"id": "bob", "value": DOUBTFUL}, {"id": "cat"}]
    effects = [{"without": "ann", "input": "cat", "factor": 2}]
    server.put(DICE, json=dice(inputs=inputs, effects=effects))
    version, before = filled(server)["version"], server.metric("precompute_hits_total")
    event = {"inputs": dict.fromkeys(out, "out"), "id": "one", "if_version": version}
    callers = []
    server.gpu.before = lambda call, resident: callers.append(resident and resident.urgent)
    hit = server.post(EVENTS, json=event, headers={"connection": connection})
    server.gpu.before = lambda call, resident: None
    assert is_hit(hit) and not any(callers) and "device;dur=0.000" in hit.headers["server-timing"]
    assert hit.content == server.get(f"{DICE}/ranking").content
    repeat = server.post(EVENTS, json=event)
    assert repeat.content == hit.content and not is_hit(repeat)
    [entry] = server.get(f"{DICE}/history", params={"after": version}).json()["events"]
    assert (entry["event"], entry["hash"]) == (event, hit.json()["hash"])
    assert server.metric("precompute_hits_total") == before + 1
    assert filled(server)["hits"] == 1


@pytest.mark.parametrize(
    ("event", "options"),
    [
        ({}, {}),
        ({"inputs": {"ann": 0}}, {}),
        ({"inputs": {"ann": "out", "bob": 2}}, {}),
        ({"inputs": dict.fromkeys(("ann", "bob", "cat"), "out")}, {}),
        (OUT | {"odds": {"high": 3}}, {}),
        (OUT | {"quotes": []}, {}),
        (OUT | {"start": {"level": 1}}, {}),
        (OUT | {"paths": 512}, {}),
        (OUT | {"given": {"known": "high"}}, {}),
        (OUT, {"top": 1}),
        (OUT, {"masks": True}),
    ],
)
def test_anything_else_is_scanned(server, event, options):
    filled(server)
    reply = server.post(EVENTS, json=event, params=options)
    assert not is_hit(reply)
    assert reply.content == server.get(f"{DICE}/ranking", params=options).content


def test_a_refused_event_is_no_hit(server):
    filled(server)
    refusal(server.post(EVENTS, json=OUT | {"if_version": 0}), 409, "conflict")
    assert server.get(PRECOMPUTE).json()["hits"] == 0
    assert is_hit(server.post(EVENTS, json=OUT))


@pytest.mark.parametrize(
    "change", [("POST", EVENTS, {"inputs": {"bob": 3}}), ("PUT", DICE, dice(seed=4))]
)
def test_a_change_drops_what_was_ready_and_it_is_made_again(server, monkeypatch, change):
    filled(server)
    monkeypatch.setattr(precompute.Followups, "refill", lambda ahead: None)
    server.request(*change[:2], json=change[2])
    assert server.get(PRECOMPUTE).json()["ready"] == 0
    assert not is_hit(server.post(EVENTS, json={"inputs": {"cat": "out"}}))
    monkeypatch.undo()
    server.request(*change[:2], json=change[2])
    filled(server)
    hit = server.post(EVENTS, json=OUT)
    assert is_hit(hit) and hit.content == server.get(f"{DICE}/ranking").content


def test_an_event_overtakes_a_scan_ahead_whose_result_is_then_not_used(server):
    with server.gpu.holding(lambda call, resident: call == "scan" and not resident.urgent) as held:
        server.put(PRECOMPUTE)
        assert held.wait(60)
        assert not is_hit(server.post(EVENTS, json={"inputs": {"bob": 5}}))
        eventually(lambda: server.get(PRECOMPUTE).json()["scans"] == 2)  # the next fill has begun
    assert filled(server)["scans"] == 1 + 6
    hit = server.post(EVENTS, json=OUT)
    assert is_hit(hit) and hit.content == server.get(f"{DICE}/ranking").content


def test_nothing_from_a_failed_gpu_is_used(serve, gpu):
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        filled(server)
        gpu.fail_at(0)
        server.get(f"{DICE}/ranking")
        assert server.get(PRECOMPUTE).json()["ready"] == 0
        reply = server.post(EVENTS, json=OUT)
        assert not is_hit(reply) and reply.json()["engine"] == "cpu"


@pytest.mark.parametrize("call", range(3))
def test_a_fault_while_computing_ahead_moves_it_to_the_cpu(serve, gpu, cpu_engine, call):
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        gpu.calls.clear()
        gpu.fail_at(call)
        filled(server)
        assert gpu.calls == ["load", "scan", "scan"][: call + 1]
        hit = server.post(EVENTS, json=OUT)
        assert is_hit(hit) and hit.json()["engine"] == "cpu"
        assert anywhere(hit) == expected(cpu_engine, dice(), OUT)


def test_memory_is_bounded_and_single_inputs_come_first(server, monkeypatch):
    monkeypatch.setattr(precompute, "MAX_BYTES", 3 * (10 * 128 + 512))
    monkeypatch.setattr(precompute, "MAX_BOARDS", 1)
    assert filled(server)["ready"] == 3
    assert is_hit(server.post(EVENTS, json={"inputs": {"cat": "out"}}))
    server.put("/v1/boards/other", json=dice())
    refusal(server.put("/v1/boards/other/precompute"), 422, "over-budget", "1 boards")
    server.delete(DICE)
    assert server.put("/v1/boards/other/precompute").json()["enabled"]
    server.delete("/v1/boards/other")


def test_a_long_answer_is_a_hit_too(server):
    conditions = [{"id": f"c{n}", "of": f"c{n}", "min": 1} for n in range(13)]
    moves = [
        {"phase": "roll", "weight": 1, "next": "roll", "credit": {c["of"]: 1}} for c in conditions
    ]
    server.put(DICE, json=dice(moves=moves, conditions=conditions, rank={"top": 600}))
    filled(server)
    hit = server.post(EVENTS, json=OUT)
    assert is_hit(hit) and len(hit.json()["results"]) == 600
    assert hit.content == server.get(f"{DICE}/ranking").content


def test_another_replicas_event_drops_it(serve, cpu_engine):
    store, change = MemoryStore(), {"inputs": {"bob": 4}}

    async def open_store():
        return store

    with serve(open_store=open_store) as one, serve(open_store=open_store) as other:
        one.put(DICE, json=dice())
        filled(one)
        other.post(EVENTS, json=change)
        assert anywhere(one.post(EVENTS, json=OUT)) == expected(cpu_engine, dice(), change, OUT)


def test_the_real_kernels_give_a_scans_bytes(tmp_path, cpu_engine, device):
    with Rig(tmp_path, cpu_engine, GpuEngine(device)) as server:
        server.put(DICE, json=dice())
        filled(server)
        event = {"inputs": {"bob": "out", "cat": "out"}}
        hit = server.post(EVENTS, json=event)
        assert is_hit(hit) and hit.json()["engine"] == "gpu"
        assert anywhere(hit) == expected(cpu_engine, dice(), event)


@pytest.mark.slow
def test_only_the_setting_outlasts_a_restart_or_a_delete(tmp_path, cpu_engine):
    with Rig(tmp_path, cpu_engine) as server:
        server.put("/v1/boards/other", json=dice())
        server.put("/v1/boards/other/precompute")
    with LiveServer(tmp_path, "--precompute", "dice") as live, live.client() as server:
        assert "there is no board 'dice' yet" in live.log
        assert not server.get("/v1/boards/other/precompute").json()["enabled"]
        for _ in range(2):
            server.put(DICE, json=dice())
            eventually(lambda: server.get(PRECOMPUTE).json()["ready"] == 6)
            assert is_hit(server.post(EVENTS, json=OUT))
            server.delete(DICE)


@pytest.mark.slow
def test_the_benchmark_times_hits_apart_from_scans(cpu_engine):
    figures = measure_precompute(
        BenchSession(BenchSettings(scale=0.2, max_paths=64), cpu_engine, cpu_engine)
    )
    counts = [figures[name]["repeats"] for name in ("hits", "misses", "live_off", "live_on")]
    assert counts == [2, 2, 6, 6]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"given": {"known": "ann_3"}}, "no path is left"),
        ({"weight": {"relative": "ann.n"}}, "every path weighs 0"),
    ],
)
def test_a_followup_that_leaves_no_path_is_ready_and_is_still_refused(server, changes, words):
    server.put(DICE, json=dice(**changes)).raise_for_status()
    assert filled(server)["ready"] == 6
    refusal(server.post(EVENTS, json=OUT), 422, "bad-input", words)
    assert is_hit(server.post(EVENTS, json={"inputs": {"bob": "out"}}))
