"""Rehearsals run while a GPU server is idle, and no caller can tell."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.memory_store import MemoryStore
from support.service_rig import DICE, anywhere, dice, eventually, expected

from jointrank import Scanner
from jointrank.service.http import rehearsal
from jointrank.service.live import twin
from jointrank.service.metrics import PARSE
from jointrank.service.store.database import Database

EVENT = {"id": "7", "inputs": {"ann": 2}}  # an id that rehearsals use too


def rehearse(server, count=20):
    metrics = server.service.runtime.metrics
    wanted = metrics.rehearsals + count
    eventually(lambda: metrics.rehearsals >= wanted)


def stands_still(server):
    before = server.service.runtime.metrics.rehearsals
    time.sleep(0.1)
    return server.service.runtime.metrics.rehearsals == before


def listening_sockets():
    rows = [line.split() for line in Path("/proc/self/net/tcp").read_text().splitlines()]
    listening = {f"socket:[{row[9]}]" for row in rows if row[3] == "0A"}
    return listening & {str(fd.readlink()) for fd in Path("/proc/self/fd").iterdir() if fd.exists()}


async def shared_store():
    return MemoryStore()


@pytest.mark.parametrize(
    "settings",
    [{}, {"spin_us": 0}, {"access_log": True}, {"open_store": shared_store}, {"sync": True}],
    ids=["default", "no spinning", "access log", "replica", "sync"],
)
def test_nothing_that_a_caller_sees_changes(serve, gpu, cpu_engine, settings, caplog):
    def seen():
        metrics, live = server.service.runtime.metrics, server.service.boards["dice"]
        parsing_s = metrics.seconds_in(PARSE)
        state = (live.current, live.current.named.urgent.holds(live.current.sample))
        return state, parsing_s, metrics.events, metrics.errors.total(), len(caplog.records)

    caplog.set_level(logging.INFO, "uvicorn.access")
    with serve(gpu, rehearse_s=600, write_keys=("secret",), **settings) as server:
        server.headers["authorization"], ports = "Bearer secret", listening_sockets()
        server.put(DICE, json=dice())
        rehearse(server)
        before = seen()
        rehearse(server)
        assert seen() == before and listening_sockets() == ports
        assert not list(server.settings.data.glob("rehearsal*"))
        answer = server.post(f"{DICE}/events", json=EVENT)
        assert anywhere(answer) == expected(cpu_engine, dice(), EVENT)
        assert len(server.get(f"{DICE}/history").json()["events"]) == 2
        assert server.get("/v1/boards").json()["boards"] == [{"name": "dice", "version": 2}]


def test_each_is_a_scan_and_a_commit_that_never_syncs(serve, gpu, monkeypatch):
    modes, append = [], Database.append_all

    def noted(database, *entry):
        modes.append(database._one("PRAGMA synchronous"))
        append(database, *entry)

    monkeypatch.setattr(twin, "_SNAPSHOT_EVERY", 10)
    with serve(gpu, rehearse_s=600, sync=True) as server:
        server.put(DICE, json=dice())
        monkeypatch.setattr(Database, "append_all", noted)
        rehearse(server, 50)
    assert len(modes) >= 40 and set(modes) == {0} and gpu.calls.count("collect") >= 40


def test_they_stop_when_idle_and_begin_again_with_a_use(serve, gpu):
    with serve(gpu, rehearse_s=1) as server:
        server.put(DICE, json=dice())
        rehearse(server, 1)
        eventually(lambda: sum(not resident.closed for resident in gpu.residents) == 1)
        server.get("/readyz"), server.get("/metrics")
        assert stands_still(server)
        server.post(f"{DICE}/events", json=EVENT)
        rehearse(server, 1)


@pytest.mark.parametrize("case", ["switched off", "no GPU"])
def test_there_are_none(serve, gpu, case):
    with serve(gpu, rehearse_s=0) if case == "switched off" else serve(rehearse_s=600) as server:
        server.put(DICE, json=dice())
        time.sleep(0.3)
        assert server.metric("rehearsals_total") == 0


def test_they_yield_to_real_work(serve, gpu):
    with serve(gpu, rehearse_s=600) as server, ThreadPoolExecutor(1) as pool:
        server.put(DICE, json=dice())
        rehearse(server)
        with gpu.holding(lambda call, resident: call == "cascade") as held:
            pool.submit(server.post, f"{DICE}/cascade")
            assert held.wait(60)
            eventually(lambda: stands_still(server))
        rehearse(server)


def test_the_twins_follow_the_latest_boards(serve, gpu, monkeypatch):
    def twins():
        small = (each for each in gpu.residents if each.board.paths == twin._PATHS)
        return sorted(each.board.source.seed for each in small if not each.closed)

    monkeypatch.setattr(rehearsal, "_ROUND", 5)
    with serve(gpu, rehearse_s=600) as server:
        for seed in range(6):
            server.put(f"/v1/boards/b{seed}", json=dice(seed=seed))
        eventually(lambda: twins() == [2, 3, 4, 5])
        server.put("/v1/boards/b5", json=dice(seed=9))
        server.delete("/v1/boards/b4")
        eventually(lambda: twins() == [1, 2, 3, 9])


def test_a_fault_in_a_rehearsal_retires_the_gpu_and_ends_them(serve, gpu, cpu_engine):
    with serve(gpu, rehearse_s=600) as server:
        server.put(DICE, json=dice())
        rehearse(server)
        gpu.fail_at(0)
        eventually(lambda: server.metric("degraded") and stands_still(server))
        answer = server.post(f"{DICE}/events", json=EVENT)
        assert anywhere(answer) == expected(cpu_engine, dice(), EVENT)


def test_a_twin_that_cannot_be_made_costs_only_a_warning(serve, gpu, monkeypatch, caplog):
    def full(data):
        raise OSError("no space left")

    monkeypatch.setattr(twin, "_nameless_store", full)
    with serve(gpu, rehearse_s=600) as server:
        eventually(lambda: "no space left" in caplog.text)
        assert server.put(DICE, json=dice()).is_success


def test_a_scanner_rehearses_on_a_gpu_and_changes_nothing(watched):
    engine, calls = watched
    with Scanner(dice(), engine=engine) as scanner:
        answer, board = scanner.apply(EVENT), scanner.board()
        calls.clear()
        scanner.rehearse(), scanner.rehearse()
        assert (scanner.ranking(), scanner.board()) == (answer, board)
        assert calls.count("simulate") == 2 * (engine.name == "gpu")
