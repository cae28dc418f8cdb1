"""Standard deviations, shortfalls and fair lines, against exact fractions over the same paths."""

import math
from collections import Counter
from fractions import Fraction

import pytest
from support.service_rig import DICE, anywhere, dice, refusal

from jointrank import Scanner
from jointrank.engine.sample import Sample
from jointrank.questions import distributions

TABLE = f"{DICE}/distributions"
DOUBTFUL = [{"value": 2, "chance": 0.7}, {"value": "out", "chance": 0.3}]
FALLING = {"phase": "roll", "weight": 2, "next": "roll", "shift": -2, "time": 0.125}
BOARD = dice(
    inputs=[{"id": "ann"}, {"id": "bob", "value": DOUBTFUL}, {"id": "cat"}],
    moves=[*dice()["moves"], FALLING],
)


def check(found, rows, value):
    mass = Counter()
    for row in rows:
        mass[Fraction(str(value(row)))] += Fraction(str(row["weight"]))

    def mean(figure):
        return sum(figure(x) * weight for x, weight in mass.items()) / mass.total()

    centre = mean(lambda x: x)
    assert found.standard_deviation == pytest.approx(math.sqrt(mean(lambda x: (x - centre) ** 2)))
    for quantile in found.quantiles:
        share = Fraction(str(quantile.share))
        at = min(v for v in mass if mean(lambda x, v=v: x <= v) >= share)
        above, below = (mean(lambda x, s=s, at=at: max(s * (x - at), 0)) for s in (1, -1))
        shortfall = at - below / share if share < 0.5 else at + above / (1 - share)
        assert (quantile.value, quantile.shortfall) == (float(at), pytest.approx(shortfall))
    chances = {v: mean(lambda x, v=v: x >= v) for v in sorted(mass)}
    line = min(chances, key=lambda v: abs(chances[v] - Fraction(1, 2)))
    assert found.fair_line.model_dump() == {
        "at_least": float(line),
        "probability": pytest.approx(float(chances[line]), rel=1e-11),
    }


def test_sums_given_and_what_ifs(cpu_engine):
    scanner, event = Scanner(BOARD, engine=cpu_engine), {"inputs": {"ann": 3}}
    of = ["clock", ["ann.n"], ["ann.n", "cat.n"], {"level": 2, "bob.n": -1}]
    given = ["!cat_3", {"of": "level", "max": 1}]
    answer = scanner.distributions(of=of, given=given, event=event, quantiles=[0.1, 0.5, 0.975])
    scanner.apply(event)
    rows = [r for r in scanner.samples().to_pylist() if r["cat.n"] < 3 and r["level"] <= 1]
    clock, ann, both, margin = answer.distributions
    assert [(each.of, each.input, each.stands) for each in answer.distributions] == [
        *zip(of, [None, "ann", None, None], [1, 1, 1, 0.7], strict=True)
    ]
    check(clock, rows, lambda row: row["clock"])
    check(ann, rows, lambda row: row["ann.n"])
    check(both, rows, lambda row: row["ann.n"] + row["cat.n"])
    check(margin, [r for r in rows if not r["scenario"]], lambda r: 2 * r["level"] - r["bob.n"])


@pytest.mark.parametrize("thresholds", [3, 512])
def test_an_engines_table_gives_the_same_bytes_as_the_hosts(watched, monkeypatch, thresholds):
    with Scanner(BOARD, engine=watched[0]) as scanner:
        scanner.apply({"inputs": {"cat": "out"}})
        on_host = scanner.distributions(of=scanner.measures, thresholds=thresholds)
        monkeypatch.setattr(distributions, "_HOST_VALUES", 0)
        monkeypatch.setattr(Sample.__init__, "__defaults__", (0,))
        assert scanner.distributions(thresholds=thresholds) == on_host


@pytest.mark.parametrize(
    ("values", "line"),
    [
        ([39, 40, 41] * 33 + [5000] * 2, 41),
        ([1, 2, 2, 3], 2),  # 3 is as near
        ([0] * 8 + [1] * 2, None),
        ([7], None),
    ],
)
def test_the_fair_line(cpu_engine, values, line):
    board = {"samples": {"x": values}, "conditions": [{"id": "a", "of": "x", "min": 0}]}
    [found] = Scanner(board, engine=cpu_engine).distributions().distributions
    assert (found.fair_line and found.fair_line.at_least) == line


def test_the_post_agrees_with_the_get(server):
    server.put(DICE, json=BOARD)
    asked = {"of": ["clock", "bob.n"], "thresholds": 9}
    query = "?measure=clock&measure=bob.n&thresholds=9"
    assert anywhere(server.post(TABLE, json=asked)) == anywhere(server.get(TABLE + query))
    as_csv = server.post(f"{TABLE}?format=csv", json=asked).text
    assert as_csv == server.get(f"{TABLE}{query}&format=csv").text
    void = server.post(
        TABLE, json={"of": ["level"], "given": ["ann_3"], "event": {"inputs": {"ann": "out"}}}
    )
    assert void.json()["distributions"][0]["void"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"of": []}, "of: "),
        ({"of": ["ann"]}, "of[0]: unknown counter 'ann'; did you mean 'ann.n'"),
        ({"of": [{"clok": 1}]}, "of[0]: unknown counter 'clok'; did you mean 'clock'"),
        ({"given": ["hihg"]}, "given[0].condition: unknown condition"),
        ({"given": [{"of": "level", "min": 99}]}, "holds on no path"),
        ({"given": [{"condition": "high", "board": "other"}]}, "another board"),
        *(({"quantiles": bad}, "quantiles") for bad in ([0], [1], [-0.1], [0.5] * 33)),
        ({"thresholds": 1}, "2 to 2,048"),
    ],
)
def test_refusals(server, changes, words):
    refusal(server.post(TABLE, json={"of": ["level"]} | changes), 422, "bad-input", words)


def test_a_read_key_may_ask(serve):
    with serve(write_keys=("w",), read_keys=("r",)) as server:
        server.put(DICE, json=dice(), headers={"authorization": "Bearer w"})
        reply = server.post(TABLE, json={"of": ["level"]}, headers={"authorization": "Bearer r"})
        assert reply.is_success


def test_a_measure_is_void_if_what_is_given_holds_only_where_it_is(cpu_engine):
    model = "def path(random, present={'ann': True}):\n    x = random.random()\n"
    model += "    return {'points': {'ann': x}, 'empty': not present['ann'], 'x': x}"
    maybe = [{"value": "out", "chance": 0.5}, {"value": 1, "chance": 0.5}]
    board = {"model": model, "inputs": [{"id": "ann", "value": maybe}], "paths": 100}
    board["conditions"] = [{"id": "empty", "of": "empty", "min": 1}]
    with Scanner(board, engine=cpu_engine) as scanner:
        hers, other = scanner.distributions(of=["ann.points", "x"], given=["empty"]).distributions
    assert (hers.void, other.void) == (True, False)
