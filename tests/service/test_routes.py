"""What each route answers."""

from datetime import UTC, datetime, timedelta

import pytest
from support.service_rig import DICE, anywhere, dice, expected, refusal

from jointrank import Scanner
from jointrank.answers import Answer, BoardList, History, ReferenceAnswer

OUT = {"inputs": {"ann": "out"}}
MORE = {"inputs": {"bob": 2}, "odds": {"high": "+150"}, "start": {"level": 1}}


@pytest.mark.parametrize("engine", ["cpu", "gpu", "slow gpu", "gpu with sync"])
def test_events_give_the_scanners_answers(serve, gpu, cpu_engine, engine):
    gpu.brief = engine != "slow gpu"
    with serve(None if engine == "cpu" else gpu, sync="sync" in engine) as server:
        replies = [server.put(DICE, json=dice())]
        replies += [server.post(f"{DICE}/events", json=event) for event in (OUT, MORE)]
        for count, reply in enumerate(replies):
            assert anywhere(reply) == expected(cpu_engine, dice(), *(OUT, MORE)[:count])
            assert Answer.model_validate_json(reply.content).engine in engine
        assert server.get(f"{DICE}/ranking").content == replies[-1].content
        history = History.model_validate_json(server.get(f"{DICE}/history").content)
    assert [entry.hash for entry in history.events] == [reply.json()["hash"] for reply in replies]
    assert gpu.calls.count("launch") == (2 if engine.startswith("gpu") else 0)


def test_a_name_never_uses_a_version_twice(serve):
    with serve() as server:
        assert [server.put(DICE, json=dice()).json()["version"] for _ in range(2)] == [1, 2]
        assert server.post(f"{DICE}/events", json=OUT).json()["version"] == 3
        listed = BoardList.model_validate_json(server.get("/v1/boards").content)
        assert listed.model_dump() == {"boards": [{"name": "dice", "version": 3}]}
        assert server.delete(DICE).status_code == 204
        assert server.get("/v1/boards").json() == {"boards": []}
    with serve() as server:
        for reply in (
            server.get(DICE),
            server.delete(DICE),
            server.post(f"{DICE}/events", json={}),
        ):
            refusal(reply, 404, "not-found", "'dice'")
        assert server.put(DICE, json=dice()).json()["version"] == 4
        assert [e["version"] for e in server.get(f"{DICE}/history").json()["events"]] == [4]


def test_a_board_reads_back_fit_to_put_again(server):
    server.post(f"{DICE}/events", json=OUT)
    answer = server.post(f"{DICE}/events", json=MORE).json()
    board = server.get(DICE)
    assert board.headers["board-version"] == str(answer["version"])
    assert server.put("/v1/boards/copy", content=board.content).json()["hash"] == answer["hash"]


@pytest.mark.parametrize("route", ["events", "what-if", "reference"])
def test_options_hold_for_one_call(server, cpu_engine, route):
    options = {"top": 2, "by": "probability", "caution": 0.5, "masks": True}
    answer = server.post(f"{DICE}/{route}", json=OUT, params=options).json()
    wanted = expected(cpu_engine, dice(), OUT, **options)
    assert all(answer[key] == wanted[key] for key in ("by", "hash", "masks_hash", "results"))
    plain = server.get(f"{DICE}/ranking").json()
    assert plain["by"] == "lift" and len(plain["results"]) > 2 and "masks_hash" not in plain


def test_questions_store_nothing(server, cpu_engine):
    tried = server.post(f"{DICE}/what-if", json=OUT)
    assert anywhere(tried) == expected(cpu_engine, dice(), OUT) | {"version": server.first}
    checked = ReferenceAnswer.model_validate_json(
        server.post(f"{DICE}/reference", json=OUT).content
    )
    assert (checked.engine, checked.match) == ("cpu", True)
    assert checked.hash == checked.gpu_hash == tried.json()["hash"]
    query = {"combinations": [["high", "!bob_3"], ["ann_3"]], "subsets": True, "event": OUT}
    prices = Scanner(dice(), engine=cpu_engine, name="dice").query(**query)
    wanted = prices.model_dump(exclude_unset=True) | {"version": server.first}
    assert server.post(f"{DICE}/query", json=query).json() == wanted
    now = server.get(f"{DICE}/ranking")
    assert anywhere(now) == expected(cpu_engine, dice()) | {"version": server.first}


def test_without_a_gpu_there_is_nothing_to_match(serve):
    with serve() as server:
        answer = server.put(DICE, json=dice()).json()
        assert server.post(f"{DICE}/reference").json() == answer | {"gpu_hash": None, "match": None}


def test_if_version(server):
    late = server.post(f"{DICE}/events", json=OUT | {"if_version": server.first + 1})
    refusal(late, 409, "conflict", "if_version", f"version {server.first},")
    in_time = server.post(f"{DICE}/events", json=OUT | {"if_version": server.first})
    assert in_time.json()["version"] == server.first + 1


def test_a_repeated_id_gets_the_first_answer(server):
    event = OUT | {"id": "one", "if_version": server.first}
    first = server.post(f"{DICE}/events", json=event)
    assert server.post(f"{DICE}/events", json=event).content == first.content
    server.post(f"{DICE}/events", json=MORE)
    latest = server.put(DICE, json=dice(seed=7)).json()
    assert (
        server.post(f"{DICE}/events", json=dict(reversed(event.items()))).content == first.content
    )
    refusal(server.post(f"{DICE}/events", json=MORE | {"id": "one"}), 409, "conflict", "'one'")
    assert server.get(f"{DICE}/ranking").json() == latest


def test_a_refused_event_does_not_use_up_its_id(server):
    assert server.post(f"{DICE}/events", json={"id": "x", "inputs": {"zed": 1}}).status_code == 422
    assert (
        server.post(f"{DICE}/events", json=OUT | {"id": "x"}).json()["version"] == server.first + 1
    )


def test_history_pages(server):
    events = [{"inputs": {"ann": value}} for value in range(4)]
    answers = [server.post(f"{DICE}/events?top=1", json=event).json() for event in events]
    entries, after = [], 0
    while after is not None:
        reply = server.get(f"{DICE}/history", params={"after": after, "limit": 2})
        page = History.model_validate_json(reply.content)
        entries, after = entries + page.events, page.next
        assert 1 <= len(page.events) <= 2
    assert [(e.kind, e.event) for e in entries] == [("put", None), *(("event", e) for e in events)]
    assert [(e.version, e.hash) for e in entries[1:]] == [
        (a["version"], a["hash"]) for a in answers
    ]
    assert entries[0].rank is None and entries[1].rank == {"by": "lift", "top": 1, "caution": 3}
    assert abs(datetime.now(UTC) - entries[-1].time) < timedelta(minutes=10)


def test_stages_are_timed_and_requests_counted(server):
    names = [("events_total", {}), ("errors_total", {"type": "bad-input"})]
    names += [("request_seconds_count", {"route": route}) for route in ("events", "ranking")]
    before = [server.metric(name, **labels) for name, labels in names[:3]]
    replies = [server.post(f"{DICE}/events", json=OUT), server.get(f"{DICE}/ranking")]
    server.post(f"{DICE}/events", json={"nope": 1})
    after = [server.metric(name, **labels) for name, labels in names]
    assert [b - a for a, b in zip(before, after, strict=False)] == [1, 1, 2] and after[3]
    for reply in replies:
        stages = dict(part.split(";dur=") for part in reply.headers["server-timing"].split(", "))
        assert list(stages) == ["parse", "prepare", "device", "describe", "store"]
        assert float(stages["device"]) > 0
    assert server.metric("stage_seconds_bucket", stage="device", le="1e-05") == 0
    assert server.metric("stage_seconds_bucket", stage="device", le="+Inf") >= 2
    assert server.metric("engine_info", engine="gpu") == 1
    assert server.metric("boards") == len(server.get("/v1/boards").json()["boards"])


def test_metrics_hold_nothing_that_a_caller_chose(server):
    for path in ("/secret", "/v1/boards/secret", "/v1/boards/secret/secret"):
        server.get(path), server.post(f"{path}/events", json={}), server.request("PATCH", path)
    text = server.get("/metrics").text
    assert "secret" not in text and "dice" not in text and 'route="other"' in text


def test_unknown_routes_and_methods_are_problems(server):
    refusal(server.get("/v2/boards"), 404, "not-found", "/docs")
    refusal(server.post(f"{DICE}/events%0A", json=OUT), 404, "not-found")
    reply = server.post(DICE)
    refusal(reply, 405, "wrong-method")
    assert set(reply.headers["allow"].split(", ")) == {"GET", "PUT", "DELETE"}


def test_probes(server):
    assert server.get("/healthz").status_code == 200
    ready = {"ready": True, "engine": "gpu", "degraded": False, "reason": "this is a test"}
    assert server.get("/readyz").json() == ready


def test_listeners_hear_of_every_version(serve):
    heard = []
    with serve() as server:
        live = server.service.boards["dice"]
        live.listeners |= {lambda outcome: heard.append(outcome and outcome.answer)}
        replies = [server.put(DICE, json=dice()), server.post(f"{DICE}/events", json=OUT)]
        server.post(f"{DICE}/what-if", json=MORE), server.delete(DICE)
    assert heard == [*(reply.content for reply in replies), None]


def test_the_real_kernels_behind_the_routes(serve, device, cpu_engine):
    from jointrank.gpu import GpuEngine

    with serve(GpuEngine(device)) as server:
        server.put(DICE, json=dice())
        for count, event in enumerate((OUT, MORE), 1):
            reply = server.post(f"{DICE}/events", json=event)
            assert anywhere(reply) == expected(cpu_engine, dice(), *(OUT, MORE)[:count])
            assert reply.json()["engine"] == "gpu"
        assert server.post(f"{DICE}/reference?masks=true").json()["match"] is True
        assert server.metric("device_memory_bytes") > 0
        server.delete(DICE)
        assert server.metric("device_memory_bytes") == server.metric("degraded") == 0


def test_probes_answer_monitors_that_send_head(server):
    assert [server.head(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
