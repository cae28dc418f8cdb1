"""Events that arrive together share a commit, and nobody sees one before it is on the disk."""

import contextlib
import errno
import json
import os
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

import pytest
from support.sample_boards import TOSSES
from support.service_rig import DICE, anywhere, dice, eventually, expected, refusal
from support.sockets import connect, post, replies

from jointrank import DeviceFault, Overloaded
from jointrank.service.live import anchoring, journal
from jointrank.service.store import database, disk, sqlite, sqlite_files

pytestmark = pytest.mark.slow

NAMES = ("dice", "second", "third")
EVENTS = [{"id": f"e{n}", "inputs": {("ann", "bob", "cat")[n % 3]: 1 + n / 8}} for n in range(6)]


class Syncs:
    """Stands in for the disk. It notes each sync's thread, and can be slow, held up or broken."""

    def __init__(self, calls):
        self.threads, self.delay_s, self.is_broken, self._calls = [], 0, False, calls
        self.began, self.may_end = threading.Event(), threading.Event()
        self.may_end.set()

    def __call__(self, descriptor):
        self.threads.append(threading.current_thread().name)
        self._calls.append("sync")
        self.began.set()
        assert self.may_end.wait(60)
        time.sleep(self.delay_s)
        if self.is_broken:
            raise OSError(errno.EIO, "planted")

    @contextlib.contextmanager
    def held_up(self):
        self.began.clear(), self.may_end.clear()
        try:
            yield
        finally:
            self.may_end.set()


@pytest.fixture
def syncs(monkeypatch, gpu):
    monkeypatch.setattr(disk, "sync_data", stand_in := Syncs(gpu.calls))
    monkeypatch.setattr(sqlite, "_TIDY_S", 600)  # tidying would add commits of its own
    return stand_in


def sync_on(monkeypatch, where):
    monkeypatch.setattr(sqlite_files.WriteAheadLog, "syncs_quickly", where == "loop")


@pytest.fixture
def server(serve, gpu, syncs, monkeypatch):
    sync_on(monkeypatch, "loop")
    with serve(gpu) as server:
        for name in NAMES:
            server.put(f"/v1/boards/{name}", json=dice())
        yield server


def request(name, event, query=""):
    return post(f"events{query}", json.dumps(event)).replace(b"/dice/", f"/{name}/".encode())


def reply_on(connection):
    (reply := HTTPResponse(connection)).begin()
    return json.loads(reply.read())


def at_once(server, *sent):
    """Send events from the event loop, which so finds them all waiting, and return the replies."""

    def send_all():
        server.gpu.calls.clear()
        for connection, each in zip(connections, sent, strict=True):
            connection.sendall(request(*each))

    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in sent]
        eventually(lambda: len(server.server.server_state.connections) == len(sent) + 1)
        server.loop.call_soon_threadsafe(send_all)
        return [reply_on(connection) for connection in connections]


def listen(server, listener):
    for name in NAMES:
        server.service.boards[name].listeners |= {listener}


def history(server, name="dice"):
    return server.get(f"/v1/boards/{name}/history").json()["events"]


def test_boards_overlap_and_share_one_sync(server, gpu, cpu_engine):
    answers = at_once(server, *zip(NAMES, EVENTS, strict=False))
    assert gpu.calls == [*["launch"] * 3, "sync", *["collect"] * 3]
    for name, event, answer in zip(NAMES, EVENTS, answers, strict=False):
        assert anywhere(answer) == expected(cpu_engine, dice(), event, name=name)
        assert history(server, name)[-1]["hash"] == answer["hash"]


def test_a_lone_event_is_synced_while_it_is_scanned(server, gpu):
    at_once(server, ("dice", EVENTS[0]))
    assert gpu.calls == ["launch", "sync", "collect"]


@pytest.mark.parametrize("count", [1, 3])
def test_scans_that_have_ended_are_rendered_while_the_disk_writes(
    server, gpu, cpu_engine, monkeypatch, count
):
    monkeypatch.setattr(sqlite_files, "start_writing", lambda _: gpu.calls.append("write"))
    listen(server, lambda _: gpu.calls.append("publish"))
    gpu.ends_at_once = True
    answers = at_once(server, *zip(NAMES[:count], EVENTS, strict=False))
    before, after = ["launch"] * count, ["publish"] * count
    assert gpu.calls == [*before, "write", *["collect"] * count, "sync", *after]
    for name, event, answer in zip(NAMES, EVENTS, answers, strict=False):
        assert anywhere(answer) == expected(cpu_engine, dice(), event, name=name)
        assert history(server, name)[-1]["hash"] == answer["hash"]


def test_an_answer_that_was_rendered_early_is_dropped_if_the_sync_fails(server, gpu, syncs):
    published = []
    listen(server, published.append)
    gpu.ends_at_once = syncs.is_broken = True
    answers = at_once(server, *zip(NAMES, EVENTS, strict=False))
    assert [answer["status"] for answer in answers] == [503] * 3 and "collect" in gpu.calls
    assert not published and server.get(f"{DICE}/ranking").json()["version"] == 1


def test_a_gpu_that_fails_during_the_commit_leaves_the_batch_to_the_cpu(server, gpu, cpu_engine):
    def fail_to_collect(call, resident):
        if call == "collect":
            raise DeviceFault("planted")

    gpu.ends_at_once, gpu.before = True, fail_to_collect
    answers = at_once(server, *zip(NAMES, EVENTS, strict=False))
    for name, event, answer in zip(NAMES, EVENTS, answers, strict=False):
        assert answer["engine"] == "cpu"
        assert anywhere(answer) == expected(cpu_engine, dice(), event, name=name)


def test_one_boards_events_are_scanned_in_turn_and_share_one_sync(server, gpu, cpu_engine):
    answers = at_once(server, *(("dice", event) for event in EVENTS))
    assert gpu.calls == [*["launch", "collect"] * 5, "launch", "sync", "collect"]
    stored = history(server)[1:]
    for answer in answers:
        before = [entry["event"] for entry in stored[: answer["version"] - 1]]
        assert anywhere(answer) == expected(cpu_engine, dice(), *before)
    assert {entry["hash"] for entry in stored} == {answer["hash"] for answer in answers}


def test_a_refusal_or_a_repeat_in_a_batch_touches_no_other_event(server):
    sent = [EVENTS[0], {"inputs": {"nobody": 1}}, EVENTS[0], {"if_version": 99}, EVENTS[1]]
    first, unknown, again, stale, last = at_once(server, *(("dice", event) for event in sent))
    assert (unknown["status"], stale["status"]) == (422, 409)
    assert first == again and {first["version"], last["version"]} == {2, 3}
    assert len(history(server)) == 3


def test_movers_leave_the_resident_to_a_later_event_of_their_batch(server):
    sent = [("dice", {"odds": {"high": odds}}, "?movers=2") for odds in (3, 4)]
    assert [answer["movers"] for answer in at_once(server, *sent)] == [[], []]


def test_a_ranking_is_dropped_if_its_gpu_fails_before_it_is_rendered(
    server, gpu, syncs, monkeypatch, cpu_engine
):
    def fail_the_scan_with_masks(call, resident):
        if call == "scan":
            raise DeviceFault("planted")

    sync_on(monkeypatch, "thread")
    with ThreadPoolExecutor(2) as pool:
        gpu.lying, gpu.before = True, fail_the_scan_with_masks
        with syncs.held_up():
            first = pool.submit(server.post, f"{DICE}/events", json=EVENTS[0])
            assert syncs.began.wait(60)
            pool.submit(server.post, f"{DICE}/events?masks=true", json=EVENTS[1])
            eventually(lambda: len(server.service.boards["dice"]._lane.pending) == 2)
    assert anywhere(first.result()) == expected(cpu_engine, dice(), EVENTS[0])


def test_a_batch_fails_together_and_leaves_nothing(server, monkeypatch, cpu_engine):
    def spoil_third(name, entry, previous_hash):
        rows.append(row(name, entry, previous_hash))
        return (*rows[-1][:-1], None) if len(rows) == 3 else rows[-1]

    rows, row = [], database._row
    sent = list(zip(("dice", "second", "dice", "dice"), EVENTS, strict=False))
    with monkeypatch.context() as patched:
        patched.setattr(database, "_row", spoil_third)
        assert [reply["status"] for reply in at_once(server, *sent)] == [503] * 4
    assert anywhere(server.get(f"{DICE}/ranking")) == expected(cpu_engine, dice())
    assert sorted(answer["version"] for answer in at_once(server, *sent)) == [2, 2, 3, 4]


def test_nothing_shows_until_the_sync_has_ended(server, syncs, monkeypatch):
    def seen():
        paths = (DICE, f"{DICE}/ranking", f"{DICE}/history", "/v1/boards", "/readyz")
        return [server.get(path).content for path in paths], published[:]

    sync_on(monkeypatch, "thread")
    published = []
    listen(server, published.append)
    before = seen()
    with ThreadPoolExecutor(3) as pool:
        with syncs.held_up():
            waiting = [pool.submit(server.post, f"{DICE}/events", json=EVENTS[0])]
            assert syncs.began.wait(60)
            for event in (EVENTS[0], {"if_version": 1}):  # their replies would tell of version 2
                waiting.append(pool.submit(server.post, f"{DICE}/events", json=event))
            eventually(lambda: server.metric("queue_depth", queue="events") == 3)
            assert seen() == before and not any(each.done() for each in waiting)
        assert [each.result().status_code for each in waiting] == [200, 200, 409]
    assert [outcome.version.number for outcome in published] == [2]


def test_events_behind_a_slow_sync_form_the_next_batch(server, syncs, monkeypatch, cpu_engine):
    sync_on(monkeypatch, "thread")
    lane, count = server.service.boards["dice"]._lane, len(syncs.threads)
    with ThreadPoolExecutor(4) as pool:
        with syncs.held_up():
            sent = []
            for event in EVENTS[:4]:
                sent.append(pool.submit(server.post, f"{DICE}/events", json=event))
                eventually(lambda: syncs.began.is_set() and len(lane.pending) == len(sent))
        answers = [anywhere(each.result()) for each in sent]
    assert answers == [expected(cpu_engine, dice(), *EVENTS[:n]) for n in (1, 2, 3, 4)]
    assert len(syncs.threads) == count + 2
    assert [entry["hash"] for entry in history(server)[1:]] == [each["hash"] for each in answers]


def test_a_slow_disk_is_synced_on_a_thread_until_it_is_quick_again(serve, gpu, syncs, monkeypatch):
    def syncs_on_loop():
        server.post(f"{DICE}/events", json={}).raise_for_status()
        return not syncs.threads[-1].startswith("store")

    with serve(gpu) as server:
        server.put(DICE, json=dice())
        eventually(syncs_on_loop)
        syncs.delay_s = 0.02
        syncs_on_loop()
        assert not any(syncs_on_loop() for _ in range(3))
        syncs.delay_s = 0
        eventually(syncs_on_loop)


@pytest.mark.parametrize("where", ["loop", "thread"])
def test_after_a_failed_sync_no_write_is_taken_until_a_restart(
    serve, gpu, syncs, monkeypatch, cpu_engine, where
):
    sync_on(monkeypatch, where)
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        syncs.is_broken = True
        refusal(server.post(f"{DICE}/events", json=EVENTS[0]), 503, "store", "may or may not")
        syncs.is_broken = False
        for reply in (
            server.post(f"{DICE}/events", json=EVENTS[0]),
            server.put(DICE, json=dice()),
            server.delete(DICE),
            server.post("/v1/samples", content=TOSSES),
        ):
            refusal(reply, 503, "store", "failed to sync", "restart")
        ready = server.get("/readyz")
        assert ready.status_code == 503 and "failed to sync" in ready.json()["reason"]
        assert anywhere(server.get(f"{DICE}/ranking")) == expected(cpu_engine, dice())
        assert len(history(server)) == 1
    with serve(gpu) as server:
        again = server.post(f"{DICE}/events", json=EVENTS[0])
        assert anywhere(again) == expected(cpu_engine, dice(), EVENTS[0])


def test_events_behind_a_failed_sync_fail_with_it(server, syncs, monkeypatch):
    sync_on(monkeypatch, "thread")
    with ThreadPoolExecutor(2) as pool:
        with syncs.held_up():
            sent = [pool.submit(server.post, f"{DICE}/events", json=EVENTS[0])]
            assert syncs.began.wait(60)
            sent.append(pool.submit(server.post, f"{DICE}/events", json=EVENTS[1]))
            eventually(lambda: len(server.service.boards["dice"]._lane.pending) == 2)
            syncs.is_broken = True
        assert [each.result().status_code for each in sent] == [503, 503]
    assert server.get(f"{DICE}/ranking").json()["version"] == 1


def test_a_failed_commit_frees_no_resident_under_its_scan(server, gpu, syncs, monkeypatch):
    sync_on(monkeypatch, "thread")
    edit = {"conditions": [{"id": "low", "of": "level", "max": 1}]}
    with ThreadPoolExecutor(2) as pool, syncs.held_up():
        pool.submit(server.post, f"{DICE}/events", json=edit)
        assert syncs.began.wait(60)
        pool.submit(server.post, f"{DICE}/events", json=EVENTS[0])
        eventually(lambda: gpu.calls[-1] == "launch")
        syncs.is_broken = True
    eventually(lambda: gpu.residents[-1].closed)
    assert gpu.calls[-2:] == ["collect", "close"]


def test_a_delete_does_not_show_before_its_sync(server, syncs):
    with ThreadPoolExecutor(2) as pool, syncs.held_up():
        pool.submit(server.delete, DICE)
        assert syncs.began.wait(60)
        reading = pool.submit(server.get, f"{DICE}/history")
        eventually(lambda: server.metric("queue_depth", queue="side") == 1)
        assert server.get(f"{DICE}/ranking").is_success and not reading.done()


@pytest.mark.parametrize(("call", "code"), [("open", errno.EMFILE), ("fsync", errno.EINVAL)])
def test_a_folder_that_cannot_be_synced_is_no_failed_sync(server, monkeypatch, call, code):
    def fail(target, *rest, **named):
        if call == "open" and not os.path.isdir(target):
            return real(target, *rest, **named)
        raise OSError(code, "planted", *[target][: call == "open"])

    real = getattr(os, call)
    with monkeypatch.context() as patched:
        patched.setattr(os, call, fail)
        assert server.post("/v1/samples", content=TOSSES).is_success == (call == "fsync")
    assert server.get("/readyz").is_success and server.post(f"{DICE}/events", json={}).is_success


def test_an_anchor_that_is_stored_never_says_that_it_was_not_started(server, monkeypatch):
    def refuse(*_):
        raise Overloaded("planted")

    monkeypatch.setattr(anchoring, "with_report", refuse)
    market = {"id": "a", "market": [{"leg": "high", "probability": 0.5}]}
    refusal(server.post(f"{DICE}/anchor", json=market), 503, "unavailable", "stored as version 2")
    refusal(server.post(f"{DICE}/anchor", json=market | {"apply": False}), 503, "overloaded")


@pytest.mark.parametrize("failing", ["a late sync", "a table's sync"])
def test_any_failed_sync_stops_writes(serve, syncs, failing):
    with serve(sync=False) as server:
        syncs.is_broken = True
        if failing == "a late sync":
            server.put(DICE, json=dice()).raise_for_status()
        else:
            refusal(server.post("/v1/samples", content=TOSSES), 503, "store", "failed to sync")
        eventually(lambda: server.get("/readyz").status_code == 503)
        syncs.is_broken = False
        refusal(server.put(DICE, json=dice()), 503, "store", "failed to sync")


@pytest.mark.parametrize("head", ["new", "known"])
@pytest.mark.parametrize("then", ["sends more", "stops sending", "hangs up", "is drained"])
def test_an_event_that_waits_for_its_commit_is_finished_whatever_its_caller_does(
    server, syncs, monkeypatch, head, then
):
    sync_on(monkeypatch, "thread")
    with connect(server) as connection:
        if head == "known":
            connection.sendall(post("events"))
            reply_on(connection)
        version = 3 if head == "known" else 2
        with syncs.held_up():
            connection.sendall(post("events"))
            assert syncs.began.wait(60)
            if then == "sends more":
                connection.sendall(post("events", extra="Connection: close\r\n"))
            elif then == "stops sending":
                connection.shutdown(socket.SHUT_WR)
            elif then == "hangs up":
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                connection.close()
            server.get("/healthz")
            if then == "is drained":
                server.server.stop()
                eventually(server.service.draining.is_set)
        if then == "hangs up":
            eventually(lambda: server.get(f"{DICE}/ranking").json()["version"] == version)
            assert server.metric("queue_depth", queue="events") == 0
        else:
            wanted = [version, version + 1] if then == "sends more" else [version]
            assert [body["version"] for body in replies(connection)] == wanted


def test_eviction_does_not_put_off_a_snapshot(serve, monkeypatch):
    monkeypatch.setattr(journal, "_SNAPSHOT_BYTES", 2500)
    with serve() as server:
        server.put(DICE, json=dice())
        live = server.service.boards["dice"]
        for _ in range(3):
            server.loop.call_soon_threadsafe(lambda: live.shrink(host=True))
            eventually(lambda: live.current is None)
            server.post(f"{DICE}/events", content=b"{}" + b" " * 998).raise_for_status()
        eventually(lambda: server.store._reader.snapshot_versions("dice") == [1, 4])


@pytest.mark.parametrize("age", ["-1", "soon", "nan", "inf", ""])
def test_an_age_must_be_a_time(server, age):
    refusal(server.post(f"{DICE}/events?age_s={age}", json={}), 422, "bad-input", "age_s")


def test_every_write_takes_an_age_and_no_question_does(server):
    assert server.put(f"{DICE}?age_s=1.5", json=dice()).is_success
    market = {"id": "a", "market": [{"leg": "high", "probability": 0.5}]}
    assert server.post(f"{DICE}/anchor?age_s=1.5", json=market).is_success
    refusal(server.post(f"{DICE}/what-if?age_s=1", json={}), 422, "bad-input", "age_s")
    assert server.delete(f"{DICE}?age_s=1.5").is_success
