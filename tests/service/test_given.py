"""What is known and weights, on a server."""

import orjson
from support.service_rig import DICE, anywhere, dice, expected, refusal

from jointrank.board import state

EVENTS = f"{DICE}/events"
CALLED = {"given": {"ann": "!ann_3"}}
WEIGHED = b"loss,weight\n10,1\n4,3\n"


def test_an_event_that_leaves_no_path_is_not_stored(server, cpu_engine):
    server.post(EVENTS, json=CALLED).raise_for_status()
    for event in ({"given": {"other": "ann_3"}}, {"inputs": {"ann": "out"}}):
        refusal(server.post(EVENTS, json=event), 422, "bad-input", "no path is left")
        refusal(server.post(f"{DICE}/what-if", json=event), 422, "bad-input", "no path is left")
    answer = anywhere(server.post(EVENTS, json={"odds": {"high": 3}}))
    wanted = expected(cpu_engine, dice(), CALLED, {"odds": {"high": 3}})
    assert answer == wanted | {"version": server.first + 2}


def test_it_outlasts_a_restart_from_events_and_from_a_snapshot(serve):
    events = [CALLED, {"paths": 1000}, {"conditions": [{"id": "ann_3", "of": "ann.n", "min": 1}]}]
    for snapshot_every in (1000, 1):
        with serve(snapshot_every=snapshot_every) as server:
            server.put(DICE, json=dice())
            for event in events:
                last = anywhere(server.post(EVENTS, json=event))
        with serve() as server:
            assert anywhere(server.get(f"{DICE}/ranking")) == last and last["paths"] == 1000


def test_a_board_stored_without_the_field_opens_as_if_it_said_null(serve, monkeypatch):
    with serve() as server, monkeypatch.context() as patched:
        table = server.post("/v1/samples", content=WEIGHED).json()["id"]
        board = {"samples": table, "conditions": [{"id": "c", "of": "loss", "min": 5}]}
        refusal(server.put(DICE, json=board), 422, "bad-input", '"weight": null', "relative")
        patched.setattr(state, "unstated_weights", lambda board: ())
        server.put(DICE, json=board).raise_for_status()
    with serve() as server:
        server.post(EVENTS, json={"odds": {"c": 2}}).raise_for_status()
        reply = server.post(f"{DICE}/query", json={"combinations": [["c"]]}).json()
        assert reply["results"][0]["probability"] == 0.5
        document = server.get(DICE).content
        assert orjson.loads(document)["weight"] is None
        server.put("/v1/boards/copy", content=document).raise_for_status()
