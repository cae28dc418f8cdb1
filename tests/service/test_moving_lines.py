"""Events that move lines, scale moves, and add or remove conditions."""

import json

import pytest
from click.testing import CliRunner
from support.service_rig import DICE, anywhere, dice, eventually, expected, refusal

from jointrank import Scanner
from jointrank.service.cli import main

BOARD = dice(
    quotes=[{"conditions": pair, "odds": 5} for pair in (["high", "ann_3"], ["bob_3", "cat_3"])],
    exclude=[["ann_3", "bob_3"]],
    combinations=[{"size": 2}, {"size": 3, "from": ["high", "ann_3", "cat_3"]}],
)
PAIR = {"id": "pair", "of": ["ann.n", "bob.n"], "over": 5.5}
EVENTS = [
    {"conditions": [{"id": "high", "of": "level", "min": 4}]},
    {"scales": {"bob.n": 1.5, "level": 0.8}},
    {"conditions": [PAIR], "odds": {"pair": 3}},
    {"inputs": {"bob": 2}, "scales": {"level": None}},
    {"remove": ["ann_3"]},
    {"conditions": [PAIR | {"of": "cat.n"}], "scales": {"bob.n": 1}},
]


def test_the_board_is_edited_as_the_rules_say(cpu_engine):
    scanner = Scanner(BOARD, engine=cpu_engine)
    scanner.apply(
        {"odds": {"bob_3": 9}, "conditions": [{"id": "cat_3", "of": ["cat.n"], "min": 3.0}]}
    )
    assert scanner.board()["quotes"] == BOARD["quotes"]  # the same bet, spelt another way
    for event in EVENTS[:4]:
        scanner.apply(event)
    assert scanner.board()["scales"] == {"bob.n": 1.5}
    for event in EVENTS[4:]:
        scanner.apply(event)
    board = scanner.board()
    odds = [(item["id"], item.get("odds")) for item in board["conditions"]]
    assert odds == [("high", None), ("bob_3", 9), ("cat_3", None), ("pair", None)]
    assert board["quotes"] == BOARD["quotes"][1:] and "scales" not in board
    assert (board["exclude"], board["combinations"]) == ([], [{"size": 2}])


def test_each_event_answers_as_a_put_of_the_edited_board(watched, cpu_engine):
    scanner = Scanner(BOARD, engine=watched[0])
    for event in EVENTS:
        tried, answer = scanner.what_if(event, masks=True), scanner.apply(event, masks=True)
        put = Scanner(scanner.board(), engine=cpu_engine).ranking(masks=True)
        assert {(a.hash, a.masks_hash) for a in (tried, answer, scanner.ranking(masks=True))} == {
            (put.hash, put.masks_hash)
        }


@pytest.mark.parametrize("snapshot_every", [2, 1000])
def test_they_are_stored_retried_replayed_and_exported(
    serve, gpu, cpu_engine, tmp_path, snapshot_every
):
    sent, replies = [event | {"id": str(n)} for n, event in enumerate(EVENTS)], []
    with serve(gpu, snapshot_every=snapshot_every) as server:
        server.put(DICE, json=BOARD)
        server.put(f"{DICE}/precompute")
        for count, event in enumerate(sent, 1):
            wanted = expected(cpu_engine, BOARD, *EVENTS[:count])
            tried = server.post(f"{DICE}/what-if", json=event)
            cascade = server.post(f"{DICE}/cascade", json=event).json()["followups"][0]
            assert tried.json()["hash"] == cascade["hash"] == wanted["hash"]
            replies.append(anywhere(server.post(f"{DICE}/events", json=event)))
            assert replies[-1] == wanted == anywhere(server.get(f"{DICE}/ranking"))
        assert [anywhere(server.post(f"{DICE}/events", json=event)) for event in sent] == replies
        refusal(server.post(f"{DICE}/events", json=EVENTS[1] | {"id": "0"}), 409, "conflict")
        eventually(lambda: sum(not resident.closed for resident in gpu.residents) <= 3)
    with serve() as server:
        assert anywhere(server.get(f"{DICE}/ranking")) == replies[-1]
        assert [entry["event"] for entry in server.get(f"{DICE}/history").json()["events"]][
            1:
        ] == sent
    file, copy = str(tmp_path / "all.jsonl"), tmp_path / "copy"
    for words in (["export", file, "--data", tmp_path], ["import", file, "--data", copy]):
        assert CliRunner().invoke(main, words).exit_code == 0
    replay = CliRunner().invoke(main, ["replay", "dice", "--all", "--data", copy])
    assert replay.exit_code == 0 and replay.output.count(" matches\n") == 7


def test_a_moved_line_or_scale_loads_nothing(serve, gpu):
    with serve(gpu) as server:
        server.put(DICE, json=BOARD)
        gpu.calls.clear()
        for event in EVENTS[:2]:
            server.post(f"{DICE}/events", json=event).raise_for_status()
        assert gpu.calls == ["launch", "collect"] * 2


def test_a_precomputed_answer_is_not_given_for_more_than_a_scratch(server, cpu_engine):
    server.put(f"{DICE}/precompute")
    eventually(lambda: server.get(f"{DICE}/precompute").json()["ready"] == 6)
    event = {"inputs": {"ann": "out"}, **EVENTS[0]}
    assert (
        server.post(f"{DICE}/events", json=event).json()["hash"]
        == expected(cpu_engine, dice(), event)["hash"]
    )
    server.delete(f"{DICE}/precompute")


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ({"remove": ["hihg"]}, "did you mean 'high'"),
        ({"remove": ["high", "ann_3", "bob_3", "cat_3"]}, "would leave 0"),
        ({"remove": ["high"], "conditions": [PAIR | {"id": "high"}]}, "in `remove` too"),
        ({"conditions": [PAIR, PAIR]}, "here twice"),
        ({"conditions": [PAIR | {"of": "amn.n"}]}, "conditions[0].of: unknown counter"),
        ({"conditions": [PAIR | {"id": str(n)} for n in range(253)]}, "would leave 257"),
        ({"conditions": [PAIR | {"id": str(n)} for n in range(200)]}, "slots"),
        ({"remove": ["high"], "odds": {"high": 2}}, "unknown condition"),
        ({"conditions": [PAIR], "scales": {"clock": 2}}, "unknown counter 'clock'"),
        ({"scales": {"level": 21}}, "0.05 to 20"),
    ],
)
def test_a_bad_edit_changes_nothing(server, event, words):
    refusal(server.post(f"{DICE}/events", content=json.dumps(event)), 422, "bad-input", words)
    assert server.get(DICE).json() == dice()
