"""An event, and each one or two more inputs out."""

import pytest
from support.service_rig import DICE, Rig, dice, refusal

from jointrank.board import budgets
from jointrank.gpu import GpuEngine

CASCADE = f"{DICE}/cascade"
EFFECTS = [{"without": "ann", "input": "bob", "factor": 2}]
DOUBTFUL = [{"value": 2, "chance": 0.7}, {"value": "out", "chance": 0.3}]
FRAGILE = {
    "model": """
def path(random, present={"ann": True, "bob": True}):
    assert present["ann"]
    return {"x": random.normal()}
""",
    "paths": 64,
    "conditions": [{"id": "up", "of": "x", "over": 0}],
    "combinations": [{"size": 1}],
}


@pytest.mark.parametrize("options", [{}, {"top": 2, "by": "probability", "caution": 1}])
@pytest.mark.parametrize(
    ("inputs", "outs"),
    [
        ({}, ["", "ann", "bob", "cat", "ann bob", "ann cat", "bob cat"]),
        ({"bob": DOUBTFUL}, ["", "ann", "cat", "ann cat"]),
        ({"ann": "out", "bob": 2, "cat": 0}, [""]),
    ],
)
def test_each_followup_is_the_same_what_if(server, inputs, outs, options):
    version = server.put(DICE, json=dice(effects=EFFECTS)).json()["version"]
    cascade = server.post(CASCADE, json={"inputs": inputs}, params=options).json()
    assert (cascade["board"], cascade["version"]) == ("dice", version)
    assert [" ".join(followup["out"]) for followup in cascade["followups"]] == outs
    for followup in cascade["followups"]:
        event = {"inputs": inputs | dict.fromkeys(followup.pop("out"), "out")}
        answer = server.post(f"{DICE}/what-if", json=event, params=options).json()
        assert followup == {key: answer[key] for key in ("hash", "warnings", "results")}
    assert server.get(f"{DICE}/ranking").json()["version"] == version


def test_an_empty_body_is_no_change_and_takes_one_batch(server):
    server.post(f"{DICE}/events", json={"inputs": {"bob": "out"}})
    server.gpu.calls.clear()
    followups = server.post(CASCADE).json()["followups"]
    assert [followup["out"] for followup in followups] == [[], ["ann"], ["cat"], ["ann", "cat"]]
    assert [call for call in server.gpu.calls if call not in ("load", "close")] == ["cascade"]


@pytest.mark.parametrize(
    ("board", "options", "words"),
    [
        (FRAGILE, {}, "model, line 3"),
        (FRAGILE, {"movers": 1}, "model, line 3"),
        (dice(weight={"relative": "ann.n"}), {}, "every path weighs 0"),
    ],
)
def test_a_followup_that_would_be_refused_says_why_and_spoils_no_other(
    server, board, options, words
):
    server.put(DICE, json=board).raise_for_status()
    for followup in server.post(CASCADE, params=options).raise_for_status().json()["followups"]:
        is_refused = "ann" in followup["out"]
        assert is_refused == (words in "".join(followup["warnings"])) == (not followup["results"])
    refused = server.post(CASCADE, json={"inputs": {"ann": "out"}}, params=options)
    refusal(refused, 422, "bad-input", words)


def test_both_engines_give_the_same_bytes(tmp_path, cpu_engine, device):
    replies = []
    for gpu in (None, GpuEngine(device)):
        with Rig(tmp_path / str(len(replies)), cpu_engine, gpu) as server:
            server.put(DICE, json=dice(effects=EFFECTS))
            server.post(f"{DICE}/events", json={"inputs": {"cat": DOUBTFUL}})
            both = [server.post(CASCADE), server.get(f"{DICE}/distributions?format=csv")]
            replies.append([reply.raise_for_status().content for reply in both])
            assert server.metric("degraded") == 0
    assert replies[0] == replies[1]


def test_the_budget_is_for_the_whole_batch(serve):
    with serve(max_steps=4 * 256 * 12, read_keys=("r",), write_keys=("w",)) as server:
        server.put(DICE, json=dice(), headers={"authorization": "Bearer w"})
        server.headers["authorization"] = "Bearer r"
        refusal(server.post(CASCADE), 422, "over-budget", "1,792 paths")
        assert len(server.post(CASCADE, json={"inputs": {"ann": 1}}).json()["followups"]) == 4


def test_the_reply_is_bounded(server, monkeypatch):
    monkeypatch.setattr(budgets, "MAX_REPLY_BYTES", 5000)
    refusal(server.post(CASCADE), 422, "over-budget", "lower `top`", "7 follow-ups")
    assert len(server.post(CASCADE, params={"top": 2}).raise_for_status().content) < 5000


def test_refusals(server):
    refusal(server.post("/v1/boards/none/cascade"), 404, "not-found")
    refusal(server.post(CASCADE, json={"inputs": {"anne": 1}}), 422, "bad-input", "'ann'")
    refusal(server.post(CASCADE, json={"if_version": 0}), 409, "conflict")
    refusal(server.post(CASCADE, params={"masks": True}), 422, "bad-input", "masks")
