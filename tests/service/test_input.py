"""Bad input is refused by name and changes nothing; odd but honest input works."""

import json
import tracemalloc

import pytest
from support.service_rig import DICE, dice, refusal

from jointrank.service.http import gateway

BOARD = json.dumps(dice())
NINE = [{"value": value, "chance": 1 / 9} for value in range(9)]


@pytest.mark.parametrize("route", ["events", "what-if", "reference"])
@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ('{"inputs": {"ann": NaN}}', 400, ["NaN"]),
        ('{"inputs": {"ann": 1e999}}', 422, ["inputs.ann", "inf"]),
        ('{"inputs": {"ann": true}}', 422, ["inputs.ann", "true"]),
        ('{"inputs": {"\\ud800": 1}}', 422, ["surrogate"]),
        ('{"id": "\\udfff"}', 422, ["id", "surrogate"]),
        ('{"inputs": {"ann": 1, "ann": 2}}', 422, ["'ann'", "twice"]),
        ('{"inputs": {"bob": 2, "anne": 1}}', 422, ["'anne'", "did you mean 'ann'"]),
        ('{"inputs": {"bob": 2}, "odds": {"high": -110}}', 422, ["odds.high", "American"]),
        (json.dumps({"inputs": dict.fromkeys(["ann", "bob", "cat"], NINE)}), 422, ["729"]),
        ("[" * 100_000, 422, ["nested"]),
        ('{"inputs":' * 300 + "1" + "}" * 300, 422, ["inputs"]),
        ("inputs=ann", 400, ["line 1"]),
        (b"\xff\xfe\xfd", 400, ["UTF"]),
        ("[]", 422, ["must be an object"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_events(server, route, body, status, words):
    before = server.get(f"{DICE}/ranking").content
    reply = server.post(f"{DICE}/{route}", content=body)
    refusal(reply, status, "not-json" if status == 400 else "bad-input", *words)
    assert server.get(f"{DICE}/ranking").content == before


@pytest.mark.parametrize(
    ("body", "slug", "words"),
    [
        (
            BOARD.replace('"steps": 12', '"steps": 12, "steps": 13'),
            "bad-input",
            ["'steps'", "twice"],
        ),
        (json.dumps(dice(paths=True)), "bad-input", ["paths", "true"]),
        (json.dumps(dice(description="\ud800")), "bad-input", ["description", "surrogate"]),
        (json.dumps(dice(paths=2**23, steps=65_536)), "over-budget", ["steps", "budget"]),
        ("", "not-json", ["nothing"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_boards(server, body, slug, words):
    before = server.get(f"{DICE}/ranking").content
    refusal(server.put(DICE, content=body), 400 if slug == "not-json" else 422, slug, *words)
    assert server.get(f"{DICE}/ranking").content == before


@pytest.mark.parametrize(
    ("path", "words"),
    [
        (f"{DICE}/ranking?top=0", ["top", "1 to 10,000"]),
        (f"{DICE}/ranking?top={'9' * 5000}", ["top"]),
        (f"{DICE}/ranking?top=1&top=2", ["top", "twice"]),
        (f"{DICE}/ranking?caution=nan", ["caution"]),
        (f"{DICE}/ranking?by=luck", ["by", "'luck'"]),
        (f"{DICE}/ranking?masks=perhaps", ["masks"]),
        (f"{DICE}/ranking?mask=true", ["did you mean 'masks'"]),
        (f"{DICE}/history?limit=0", ["limit"]),
        (f"{DICE}/history?after={10**30}", ["after"]),
        ("/v1/boards/a.b", ["name", "'a.b'"]),
        (f"/v1/boards/{'a' * 65}", ["name", "64"]),
        ("/v1/boards/dice%0A/ranking", ["name"]),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_parameters(server, path, words):
    refusal(server.get(path), 422, "bad-input", *words)


def test_every_route_keeps_to_the_budgets(serve):
    uncertain = {"inputs": {"ann": NINE}}
    with serve(max_steps=256 * 12 * 8, max_slots=256 * 100) as server:
        server.put(DICE, json=dice())
        for route in ("events", "what-if", "reference"):
            refusal(server.post(f"{DICE}/{route}", json=uncertain), 422, "over-budget", "steps")
        query = {"combinations": [["high"]], "event": uncertain}
        refusal(server.post(f"{DICE}/query", json=query), 422, "over-budget", "steps")
        query = {"combinations": [["high"]] * 101}
        refusal(server.post(f"{DICE}/query", json=query), 422, "over-budget", "101 combinations")
    with serve(max_steps=1) as server:
        refusal(server.get(f"{DICE}/ranking"), 422, "over-budget")
        assert server.get(DICE).json() == dice()


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit(server, chunked):
    parts = [b" " * 2**20] * 16 + [b"{}"]
    reply = server.post(f"{DICE}/events", content=iter(parts) if chunked else b"".join(parts))
    refusal(reply, 413, "too-large", "16,777,216")
    reply = server.post(f"{DICE}/events", content=b"".join(parts)[2:])
    assert reply.json()["version"] == server.first + 1


def test_bodies_under_way_are_bounded(server, monkeypatch):
    monkeypatch.setattr(gateway, "MAX_BODIES_BYTES", 2**20)
    refusal(server.post(f"{DICE}/what-if", content=b" " * 2**21), 503, "overloaded")
    for _ in range(3):
        assert server.post(f"{DICE}/what-if", content=b" " * 2**19).status_code == 200


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_text_as_people_save_it(server, encoding):
    def saved(document):
        return (json.dumps(document, indent=1).replace("\n", "\r\n") + "\r\n").encode(encoding)

    event, form = {"inputs": {"ann": 2}}, {"content-type": "application/x-www-form-urlencoded"}
    wanted = server.post(f"{DICE}/what-if", json=event).json()["hash"]
    assert server.put(DICE, content=saved(dice()), headers=form).status_code == 200
    for route in ("what-if", "events"):
        reply = server.post(f"{DICE}/{route}", content=saved(event), headers=form)
        assert reply.json()["hash"] == wanted
    assert server.get(f"{DICE}/history").json()["events"][-1]["event"] == event


def test_memory_grows_in_step_with_the_board(serve):
    def peak_bytes(server, scale):
        body = json.dumps(dice(paths=1000 * scale, moves=dice()["moves"] * 100 * scale))
        tracemalloc.start()
        try:
            assert server.put(DICE, content=body).status_code == 200
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with serve() as server:
        _, small, large = (peak_bytes(server, scale) for scale in (1, 1, 10))
    assert small < large < 15 * small
