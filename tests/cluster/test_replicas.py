"""What one replica sees of another's work, with both in this process and one NATS node."""

import asyncio
import functools

import orjson
import pytest
from support.fake_gpu import FakeGpu
from support.nats_cluster import shared_node
from support.service_rig import DICE, Rig, anywhere, dice, eventually, expected, refusal

from jointrank.service.live import streams
from jointrank.service.store.jetstream_log import BoardLog

pytestmark = pytest.mark.slow

OUT = {"inputs": {"ann": "out"}}
READS = {
    "ranking": ("GET", "/ranking", None),
    "what-if": ("POST", "/what-if", OUT),
    "reference": ("POST", "/reference", OUT),
    "query": ("POST", "/query", {"combinations": [["high", "bob_3"]]}),
    "cascade": ("POST", "/cascade", OUT),
    "distributions": ("GET", "/distributions", None),
    "precompute": ("GET", "/precompute", None),
    "board": ("GET", "", None),
}


@pytest.fixture
def serve(request, tmp_path, cpu_engine):
    opener = shared_node(request).opener()
    return lambda retain=100_000, **settings: Rig(
        tmp_path, cpu_engine, FakeGpu(cpu_engine), functools.partial(opener, retain), **settings
    )


@pytest.fixture
def pair(serve):
    """Two replicas that both hold the board."""
    with serve() as one, serve() as two:
        one.put(DICE, json=dice())
        assert two.get(f"{DICE}/ranking").json()["version"] == 1
        yield one, two


def on_loop(server, work):
    return asyncio.run_coroutine_threadsafe(work, server.loop).result(60)


def nudge(server, value):
    return server.post(f"{DICE}/events", json={"inputs": {"bob": value}}).raise_for_status()


def messages(reply):
    for line in reply.iter_lines():
        if line.startswith("data: "):
            yield orjson.loads(line.removeprefix("data: "))


def test_tickets_see_the_lines_that_another_replica_moved(pair, cpu_engine):
    one, two = pair
    moved, added = ({"id": name, "of": "level", "min": 4} for name in ("high", "higher"))
    events = [{"conditions": [moved], "scales": {"level": 2}}, {"conditions": [added]}]
    for count, event in enumerate(events, 1):
        one.post(f"{DICE}/events", json=event).raise_for_status()
        tickets = [{"legs": [event["conditions"][0]["id"]]}, {"legs": [{"of": "level", "min": 4}]}]
        answer = two.post("/v1/tickets", json={"board": "dice", "tickets": tickets}).json()
        assert (
            answer["versions"] == {"dice": count + 1}
            and answer["results"][0] == answer["results"][1]
        )
        assert anywhere(two.get(f"{DICE}/ranking")) == expected(cpu_engine, dice(), *events[:count])


def test_every_read_sees_what_another_replica_acknowledged(pair):
    one, two = pair
    for value, (method, route, body) in enumerate(READS.values(), 2):
        version = nudge(one, value).json()["version"]
        seen = two.request(method, DICE + route, json=body).raise_for_status()
        assert int(seen.headers.get("board-version") or seen.json()["version"]) == version
        assert seen.content == one.request(method, DICE + route, json=body).content
    version = nudge(one, 1).json()["version"]
    assert two.get("/v1/boards").json()["boards"] == [{"name": "dice", "version": version}]
    assert two.get(f"{DICE}/history").json()["events"][-1]["version"] == version


def test_a_stream_follows_another_replica(pair):
    one, two = pair
    with two.stream("GET", f"{DICE}/stream") as reply:
        early = messages(reply)
        assert next(early)["version"] == 1
        answer = nudge(one, 2).json()
        with two.stream("GET", f"{DICE}/stream") as late:  # it joins a feed that is behind
            assert next(messages(late)) == answer
        assert next(early) == answer
        one.delete(DICE)
        assert list(early) == [{"board": "dice"}]


def test_what_was_computed_ahead_of_an_old_version_is_not_used(pair, cpu_engine):
    def wait_until_ready():
        eventually(lambda: two.get(f"{DICE}/precompute").json()["ready"] == followups)

    one, two = pair
    followups = two.put(f"{DICE}/precompute").json()["followups"]
    wait_until_ready()
    nudge(one, 5)
    stale = two.post(f"{DICE}/events", json=OUT)
    assert anywhere(stale) == expected(cpu_engine, dice(), {"inputs": {"bob": 5}}, OUT)
    assert "precompute" not in stale.headers
    one.post(f"{DICE}/events", json={"inputs": {"ann": 1}})
    wait_until_ready()
    assert two.post(f"{DICE}/events", json=OUT).headers["precompute"] == "hit"


def test_a_replica_that_is_behind_refuses_nothing_valid(pair):
    one, two = pair
    nudge(one, 2)
    assert two.post(f"{DICE}/events", json={"if_version": 2}).json()["version"] == 3
    refusal(one.post(f"{DICE}/events", json={"if_version": 2}), 409, "conflict", "version 3")
    one.put(DICE, json=dice(inputs=[{"id": name} for name in ("ann", "bob", "cat", "dan")]))
    assert two.post(f"{DICE}/events", json={"inputs": {"dan": 2}}).json()["version"] == 5


def test_a_replica_holds_only_what_it_is_asked_for_within_its_budget(serve):
    paths = [f"/v1/boards/b{number}" for number in range(6)]
    with serve() as one:
        hashes = [one.put(path, json=dice(seed=n)).json()["hash"] for n, path in enumerate(paths)]
    with serve(device_memory_mib=2) as two:
        assert two.metric("boards") == len(paths) and not two.gpu.residents
        assert [two.get(f"{path}/ranking").json()["hash"] for path in paths] == hashes
        eventually(lambda: sum(not resident.closed for resident in two.gpu.residents) == 2)


def test_a_board_that_is_unloaded_during_a_read_is_still_found(pair, monkeypatch):
    async def unloading(name, position):
        current = await is_current(name, position)
        two.service.boards[name].unload()
        monkeypatch.undo()
        return current

    _, two = pair
    is_current = two.store.is_current
    monkeypatch.setattr(two.store, "is_current", unloading)
    assert two.get(f"{DICE}/ranking").status_code == 200


def test_a_board_of_many_messages_goes_through_puts_snapshots_and_pruning(serve, cpu_engine):
    idle = [{"id": f"{number:0128}"} for number in range(61)]
    spare = [{"phase": "idle", "weight": 1, "next": "idle", "by": idle[0]["id"]}] * 7000
    large = dice(inputs=dice()["inputs"] + idle, moves=dice()["moves"] + spare)
    assert len(orjson.dumps(large)) > 2**20
    with serve(retain=2, snapshot_every=2) as one:
        one.put(DICE, json=large).raise_for_status()
        for value in range(8):
            nudge(one, value)
        eventually(lambda: one.get(f"{DICE}/history").json()["events"][0]["version"] > 1)
    with serve() as two:
        right = expected(cpu_engine, large, {"inputs": {"bob": 7}}) | {"version": 9}
        assert anywhere(two.get(f"{DICE}/ranking")) == right


@pytest.mark.parametrize(("lost", "usable"), [(3, True), (6, False)], ids=["before", "after"])
def test_a_new_replica_needs_every_event_after_the_snapshot(serve, lost, usable):
    async def lose(link):
        log = BoardLog(link, "dice")
        await link.remove((await log.seek(await log.latest(), lost)).sequence)

    with serve(snapshot_every=4) as one:
        one.put(DICE, json=dice())
        last = [nudge(one, value) for value in range(6)][-1]
        eventually(lambda: 5 in on_loop(one, one.store.snapshot_versions("dice")))
        on_loop(one, lose(one.store._link))
    with serve() as two:
        if usable:
            assert two.get(f"{DICE}/ranking").content == last.content
        else:
            refusal(two.get(f"{DICE}/ranking"), 503, "store", "gap")
            refusal(two.post(f"{DICE}/events", json={}), 503, "store", "gap")


def test_asking_for_boards_that_do_not_exist_stores_nothing(pair):
    def subjects():
        return on_loop(one, one.store._link.subjects(">"))

    one, _ = pair
    before = subjects()
    refusal(one.get("/v1/boards/none/ranking"), 404, "not-found")
    refusal(one.post("/v1/boards/nor-this/events", json={}), 404, "not-found")
    assert subjects() == before


def test_puts_and_scrapes_do_not_each_read_every_board(serve, monkeypatch):
    async def counted():
        listings.append(await boards())
        return listings[-1]

    with serve(max_boards=3) as one, serve(max_boards=3) as two:
        boards, listings = one.store.boards, []
        monkeypatch.setattr(one.store, "boards", counted)
        for name in "abca":
            one.put(f"/v1/boards/{name}", json=dice()).raise_for_status()
        assert not listings
        eventually(lambda: one.metric("boards") == one.metric("boards") == 3)
        assert len(listings) == 1
        refusal(two.put("/v1/boards/d", json=dice()), 422, "over-budget", "--max-boards")
        one.delete("/v1/boards/b")
        assert two.put("/v1/boards/d", json=dice()).is_success


def evict(server):
    live = server.service.boards["dice"]
    server.loop.call_soon_threadsafe(lambda: live.shrink(host=True))
    eventually(lambda: live.current is None)
    return live


def test_an_idle_stream_does_not_load_an_evicted_board(pair, monkeypatch):
    one, two = pair
    with two.stream("GET", f"{DICE}/stream") as reply:
        answers = messages(reply)
        assert next(answers)["version"] == 1
        live, looks, is_current = evict(two), [], two.store.is_current
        monkeypatch.setattr(two.store, "is_current", lambda *a: looks.append(a) or is_current(*a))
        eventually(lambda: len(looks) >= 3)
        assert live.current is None
        nudge(one, 2)
        assert next(answers)["version"] == 2


@pytest.mark.parametrize("is_evicted", [False, True])
def test_a_stream_ends_if_another_replica_deletes_and_stores_its_board(
    pair, monkeypatch, is_evicted
):
    monkeypatch.setattr(streams, "_POLL_S", 600)
    one, two = pair
    with two.stream("GET", f"{DICE}/stream") as reply:
        answers = messages(reply)
        assert next(answers)["version"] == 1
        one.put(DICE, json=dice(seed=1))
        two.get(DICE)
        assert next(answers)["version"] == 2
        if is_evicted:
            evict(two)
        one.delete(DICE)
        one.put(DICE, json=dice())
        with two.stream("GET", f"{DICE}/stream") as later:
            assert list(answers) == [{"board": "dice"}]
            later_answers = messages(later)
            assert next(later_answers)["version"] == 3
            nudge(two, 2)
            assert next(later_answers)["version"] == 4


def test_a_model_keeps_what_is_given_across_replicas_and_snapshots(serve, cpu_engine):
    board = {
        "model": "def path(random, mean=0.0):\n"
        "    x = random.normal(mean)\n"
        "    return {'x': x, 'y': x + random.normal(), 'w': random.random()}\n",
        "paths": 256,
        "weight": {"relative": "w"},
        "conditions": [{"id": name, "of": name, "over": 0.5} for name in "xyw"],
    }
    events = [
        {"given": {"known": "x", "tail": {"of": "y", "beyond": 0.5}}},
        {"conditions": [{"id": "x", "of": "x", "over": 1}]},
        {"paths": 512},
        {"inputs": {"mean": 0.25}},
    ]
    answers = [expected(cpu_engine, board, *events[: count + 1]) for count in range(len(events))]
    with serve(snapshot_every=3) as one, serve(snapshot_every=3) as two:
        one.put(DICE, json=board).raise_for_status()
        for count, (event, wanted) in enumerate(zip(events, answers, strict=True), 1):
            writer, reader = (one, two) if count % 2 else (two, one)
            assert anywhere(writer.post(f"{DICE}/events", json=event)) == wanted
            assert anywhere(reader.get(f"{DICE}/ranking")) == wanted
        emptied = one.post(f"{DICE}/events", json={"inputs": {"mean": -30}})
        refusal(emptied, 422, "bad-input", "no path is left")
    with serve() as later:
        assert anywhere(later.get(f"{DICE}/ranking")) == wanted
        assert later.get(DICE).json()["given"]["known"] == {"of": "x", "over": 0.5}
