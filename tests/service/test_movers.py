"""The conditions that an event moves most, against queries before and after it."""

import pytest
from support.service_rig import DICE, anywhere, dice, refusal

from jointrank import Client, Overloaded, Scanner
from jointrank.service.live import answers

NEWS = {"inputs": {"ann": "out", "bob": 3}}


def wanted(cpu, *events, count=256):
    """Of the last event, which may be several merged."""

    def chances():
        names = [[item["id"]] for item in scanner.board()["conditions"]]
        prices = scanner.query(names).results
        return {p.conditions[0]: p.probability for p in prices if not p.void}

    scanner = Scanner(dice(), engine=cpu)
    for event in events:
        before = chances()
        scanner.apply(event)
    rows = [
        {"condition": name, "before": before[name], "after": after}
        for name, after in chances().items()
        if before.get(name, after) != after
    ]
    return sorted(rows, key=lambda row: -round(abs(row["after"] - row["before"]), 6))[:count]


def test_events_and_what_ifs(server, cpu_engine):
    expected = wanted(cpu_engine, NEWS)
    assert [row["condition"] for row in expected][:1] == ["bob_3"] and len(expected) == 3
    plain = anywhere(server.post(f"{DICE}/what-if", json=NEWS))
    assert "movers" not in plain
    tried = server.post(f"{DICE}/what-if?movers=2", json=NEWS)
    assert anywhere(tried) == plain | {"movers": expected[:2]}
    assert server.get(f"{DICE}/ranking?movers=9").json()["movers"] == []
    assert server.post(f"{DICE}/events?movers=9", json=NEWS).json()["movers"] == expected
    assert server.get(f"{DICE}/ranking?movers=9").json()["movers"] == expected
    assert server.post(f"{DICE}/events?movers=9", json={"odds": {"high": 3}}).json()["movers"] == []
    edit = {"remove": ["high"], "conditions": [{"id": "cat_3", "of": "cat.n", "min": 1}]}
    moved = server.post(f"{DICE}/events?movers=9", json=edit).json()["movers"]
    assert moved == wanted(cpu_engine, NEWS, edit) and len(moved) == 1
    server.put(DICE, json=dice())
    assert server.get(f"{DICE}/ranking?movers=9").json()["movers"] == []


def test_a_retry_and_a_restart_give_the_same(serve, cpu_engine):
    later = {"inputs": {"cat": 2}}
    with serve() as server:
        server.put(DICE, json=dice())
        first = server.post(f"{DICE}/events?movers=9", json=NEWS | {"id": "a"}).json()
        server.post(f"{DICE}/events", json=later)
        assert server.post(f"{DICE}/events?movers=9", json=NEWS | {"id": "a"}).json() == first
    with serve() as server:
        found = server.get(f"{DICE}/ranking?movers=9").json()["movers"]
    assert found == wanted(cpu_engine, NEWS, later)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_cascade_compares_each_followup_with_the_board_before_its_event(
    server, cpu_engine, depth
):
    event = {"inputs": {"bob": 3}}
    whole = server.post(f"{DICE}/cascade", json=event).json()["followups"]
    found = server.post(f"{DICE}/cascade?movers=2&depth={depth}", json=event).json()["followups"]
    assert [each["out"] for each in found] == [[], ["ann"], ["cat"], ["ann", "cat"]][: 2 + depth]
    for each, plain in zip(found, whole, strict=False):
        merged = {"inputs": event["inputs"] | dict.fromkeys(each["out"], "out")}
        assert each == plain | {"movers": wanted(cpu_engine, merged, count=2)}


def test_single_inputs_fit_a_budget_that_pairs_do_not(serve):
    with serve(max_steps=4 * 256 * 12) as server:
        server.put(DICE, json=dice())
        refusal(server.post(f"{DICE}/cascade"), 422, "over-budget", "`depth` 1")
        assert len(server.post(f"{DICE}/cascade?depth=1").json()["followups"]) == 4


def test_the_scanner_and_the_client_agree(server, watched):
    with Scanner(dice(), engine=watched[0]) as scanner, Client(server.url) as client:
        ours, theirs = scanner.cascade(NEWS, movers=3), client.cascade("dice", NEWS, movers=3)
        assert ours.followups == theirs.followups
        assert (
            scanner.what_if(NEWS, movers=1).movers == client.what_if("dice", NEWS, movers=1).movers
        )
        assert scanner.apply(NEWS, movers=3).movers == client.apply("dice", NEWS, movers=3).movers


def test_a_stored_event_is_answered_even_without_its_movers(server, monkeypatch):
    def busy(*_):
        raise Overloaded("planted")

    monkeypatch.setattr(answers, "movers", busy)
    answer = server.post(f"{DICE}/events?movers=1", json=NEWS).json()
    assert (answer["version"], answer["movers"]) == (server.first + 1, None)


@pytest.mark.parametrize(
    ("method", "route", "words"),
    [
        *(("POST", f"/events?movers={bad}", "1 to 256") for bad in (0, 257, "all")),
        ("POST", "/events?depth=1", "unknown parameter"),
        ("POST", "/cascade?depth=3", "1 to 2"),
        ("GET", "/stream?movers=1", "unknown parameter"),
    ],
)
def test_refusals(server, method, route, words):
    refusal(server.request(method, DICE + route, content=b"{}"), 422, "bad-input", words)
    assert server.get(f"{DICE}/ranking").json()["version"] == server.first
