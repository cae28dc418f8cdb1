"""Anchoring by inputs, in process, over HTTP and from a sheet."""

import asyncio
import json
import math
from statistics import NormalDist

import numpy as np
import pytest
from click.testing import CliRunner
from support.service_rig import dice

from jointrank import AsyncClient, Client, Scanner
from jointrank.errors import BadInput
from jointrank.service.cli import main

MODEL = """
def path(random, rate={"home": 1.0, "away": 1.0}, extra=0, wet=False, present={"ann": True}):
    home, away = random.poisson(rate["home"]), random.poisson(rate["away"])
    goals = {"home": home, "away": away, "ann": random.binomial(home, 0.3)}
    return {"goals": goals, "lead": home - away, "corners": extra + random.poisson(9)}
"""
TOTAL = ["home.goals", "away.goals"]
MATCH = {
    "model": MODEL,
    "conditions": [
        {"id": "home", "of": "lead", "min": 1},
        {"id": "draw", "of": "lead", "min": 0, "max": 0},
        {"id": "away", "of": "lead", "max": -1},
        {"id": "goals", "of": TOTAL, "over": 2.5},
    ],
}
DOUBTFUL = [{"value": 1, "chance": 0.5}, {"value": "out", "chance": 0.5}]
RATES = {"home.rate": [0.1, 5], "away.rate": [0.1, 5]}


def poisson(rate):
    return np.array([math.exp(-rate) * rate**n / math.factorial(n) for n in range(40)])


def market_of(home, away):
    """Return the exact result and total, with a margin of 5%."""
    scores, under = np.outer(poisson(home), poisson(away)), poisson(home + away)[:3].sum()
    result = np.tril(scores, -1).sum(), np.trace(scores), np.triu(scores, 1).sum()
    odds = [float(1 / (1.05 * chance)) for chance in (*result, 1 - under, under)]
    return [
        {"outcomes": dict(zip(("home", "draw", "away"), odds, strict=False))},
        {"of": TOTAL, "line": 2.5, "over": odds[3], "under": odds[4]},
    ]


def rates(home, away):
    return pytest.approx({"home.rate": home, "away.rate": away}, abs=0.05)


@pytest.mark.parametrize(
    ("planted", "board", "ends"),
    [
        ((1.7, 0.9), {}, [0.1, 5]),
        ((0.6, 2.8), {"paths": 500}, [0.1, 5]),
        ((2.4, 1.3), {}, [0, 1000]),
        ((1.7, 0.9), {"inputs": {"home.rate": 0.0, "away.rate": 0.0}}, [0, 6]),
        ((1.7, 0.9), {"inputs": {"home.rate": 30_000.0}}, [0.1, 5]),
        (
            (1.7, 0.9),
            {"inputs": {"ann": DOUBTFUL}},
            [0, 4],
        ),
    ],
)
def test_two_poisson_rates_come_from_a_result_and_a_total(cpu_engine, planted, board, ends):
    scanner = Scanner(MATCH | board, engine=cpu_engine)
    answer = scanner.anchor(market_of(*planted), inputs=dict.fromkeys(RATES, ends))
    assert answer.inputs == rates(*planted)
    assert all(target.met for target in answer.market) and not answer.scales
    stored = {item["id"]: item["value"] for item in scanner.board()["inputs"]}
    assert stored.items() >= answer.inputs.items()


def test_among_equal_fits_the_nearest_is_taken(cpu_engine):
    scanner = Scanner(MATCH | {"inputs": {"home.rate": 1.6, "away.rate": 0.6}}, engine=cpu_engine)
    answer = scanner.anchor(market_of(2, 1)[1:], inputs=RATES, apply=False)
    assert answer.inputs == pytest.approx({"home.rate": 2, "away.rate": 1}, abs=0.1)
    assert answer.market[0].before == pytest.approx(1 - poisson(2.2)[:3].sum(), abs=0.02)


def test_an_input_stops_at_its_end_and_another_makes_up(cpu_engine):
    scanner, total = Scanner(MATCH, engine=cpu_engine), market_of(2, 2)[1:]
    answer = scanner.anchor(total, inputs=RATES | {"home.rate": [0, 1.05]}, apply=False)
    assert answer.inputs == rates(1.05, 2.95) and answer.inputs["home.rate"] == 1.05
    answer = scanner.anchor(total, inputs={"home.rate": [0, 1.2]})
    assert answer.inputs == {"home.rate": 1.2} and "ranges" in answer.market[0].reason


def test_a_whole_input_stays_whole_and_an_idle_one_stays_put(cpu_engine):
    row = {"leg": {"of": "corners", "min": 13}, "probability": float(poisson(9)[10:].sum())}
    answer = Scanner(MATCH, engine=cpu_engine).anchor([row], inputs={"extra": [-9, 9]} | RATES)
    assert answer.inputs == {"extra": 3, "home.rate": 1, "away.rate": 1}
    assert type(answer.inputs["extra"]) is int


def test_a_model_moves_the_rows_of_a_table(cpu_engine):
    board = {
        "model": "def path(random, row, swing=0.0):\n    return {'margin': row['PA'] + swing}",
        "samples": {"PA": np.linspace(-5, 5, 1000)},
        "conditions": [{"id": "won", "of": "margin", "over": 0}],
    }
    scanner = Scanner(board, engine=cpu_engine)
    answer = scanner.anchor([{"leg": "won", "probability": 0.3}], inputs={"swing": [-9, 9]})
    assert answer.inputs["swing"] == pytest.approx(-2, abs=0.05)


def test_a_board_of_moves_keeps_its_scales(cpu_engine):
    scanner = Scanner(dice(scales={"bob.n": 1.2}), engine=cpu_engine)
    answer = scanner.anchor([{"leg": "ann_3", "probability": 0.6}], inputs={"ann": [0.05, 9]})
    assert answer.market[0].met and answer.inputs["ann"] != 1
    assert scanner.board()["scales"] == {"bob.n": 1.2}


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (None, "name the inputs to move"),
        ({}, "inputs: must have at least 1"),
        ({"home.rat": [0, 1]}, "home.rate"),
        ({"home.rate": [2, 1]}, "lower first"),
        ({"home.rate": 2}, "low, high"),
        ({"home.rate": [0, math.inf]}, "finite"),
        ({"extra": [0.5, 3]}, "whole number"),
        ({"wet": [0, 1]}, "yes or no"),
        ({"ann": [0, 1]}, "yes or no"),
        ({"away.rate": [0, 1]}, "uncertain"),
        ({"home.rate": [-9, -1]}, "line 3"),
    ],
)
def test_bad_inputs_are_refused_and_change_nothing(cpu_engine, inputs, words):
    unsure = {"away.rate": [{"value": 1, "chance": 0.5}, {"value": 2, "chance": 0.5}]}
    scanner = Scanner(MATCH | {"inputs": unsure}, engine=cpu_engine)
    before = scanner.board()
    with pytest.raises(BadInput, match=words):
        scanner.anchor(market_of(1, 1), inputs=inputs)
    assert scanner.board() == before


def test_a_server_stores_one_ordinary_event(server, cpu_engine):
    market, event = market_of(1.7, 0.9), {"inputs": {"extra": 2}}
    request = {"market": market, "inputs": RATES, "event": event, "id": "open"}

    async def preview():
        async with AsyncClient(server.url) as client:
            return await client.anchor("match", market, inputs=RATES, apply=False)

    with Client(server.url) as client:
        client.put("match", MATCH)
        previewed = asyncio.run(preview())
        answer = client.anchor("match", **request)
        stored = {item["id"]: item["value"] for item in client.board("match")["inputs"]}
    own = Scanner(MATCH, engine=cpu_engine).anchor(market, inputs=RATES, event=event)
    assert answer.inputs == previewed.inputs == own.inputs == rates(1.7, 0.9)
    assert answer.version == 2 and stored.items() >= (answer.inputs | {"extra": 2}).items()
    again = server.post("/v1/boards/match/anchor", json=request).json()
    assert (again["version"], again["inputs"], "scales" in again) == (2, answer.inputs, False)
    other = request | {"inputs": {"home.rate": [0, 9]}}
    assert server.post("/v1/boards/match/anchor", json=other).status_code == 409


def test_a_sheet_anchors_a_file_or_a_server(server, tmp_path):
    script, sheet, out = (tmp_path / name for name in ("match.py", "odds.csv", "match.json"))
    script.write_text(f"board = {MATCH!r}")
    rows = ["name,market,side,line,odds"]
    for side, rate in (("home", 1.7), ("away", 0.9)):
        under = poisson(rate)[:2].sum()
        rows += [f"{side},goals,over,1.5,{1 / (1 - under)}", f"{side},goals,under,1.5,{1 / under}"]
    sheet.write_text("\n".join(rows))
    moved = ["--input", "home.rate=0.1:5", "--input", "away.rate=0.1:5"]

    def lines(board, *words):
        return CliRunner().invoke(main, list(map(str, ["lines", board, sheet, *words])))

    result = lines(script, "--anchor", *moved, "--out", out, "--engine=cpu")
    assert result.exit_code == 0, result.output
    found = {item["id"]: item["value"] for item in json.loads(out.read_text())["inputs"]}
    assert found == rates(1.7, 0.9)
    with Client(server.url) as client:
        client.put("match", MATCH)
        assert lines("match", "--anchor", *moved, "--url", server.url).exit_code == 0
        stored = {item["id"]: item["value"] for item in client.board("match")["inputs"]}
    assert stored.items() >= found.items()
    assert "give both" in lines(out, *moved).output
    assert "LOW:HIGH" in lines(out, "--anchor", "--input", "home.rate=3").output


TILTED = """
from math import exp

def path(random, mean=0.0, tilt=4.0):
    z = random.normal(tilt, 1)
    return {"loss": mean + z, "ratio": exp(tilt * tilt / 2 - tilt * z)}
"""
RUIN = {"id": "ruin", "of": "loss", "over": 4}


@pytest.mark.parametrize(
    ("kind", "tilt", "start", "chance"),
    [("ratio", 4, 0, 1e-3), ("ratio", 4, 0, 1e-7), ("ratio", 1, 9, 0.6), ("relative", 2, 0, 1e-5)],
)
def test_an_importance_sampled_board_meets_a_small_chance(cpu_engine, kind, tilt, start, chance):
    board = {
        "model": TILTED,
        "inputs": {"mean": start, "tilt": tilt},
        "weight": {kind: "ratio"},
        "conditions": [RUIN],
    }
    market = [{"leg": "ruin", "probability": chance}]
    with Scanner(board, engine=cpu_engine) as scanner:
        answer = scanner.anchor(market, inputs={"mean": [-9, 9]}, apply=False)
        short = scanner.anchor(market, inputs={"mean": [-9, answer.inputs["mean"] - 0.4]})
    assert answer.inputs["mean"] == pytest.approx(4 + NormalDist().inv_cdf(chance), abs=0.06)
    assert (answer.market[0].met, short.market[0].met) == (True, False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ends", [[0, 1e-320], [1e-300, 1e300]])
def test_a_range_of_any_width_is_searched(cpu_engine, ends):
    board = {"model": TILTED, "inputs": {"mean": 100}, "paths": 2000}
    scanner = Scanner(board | {"conditions": [RUIN]}, engine=cpu_engine)
    answer = scanner.anchor([{"leg": "ruin", "probability": 0.9}], inputs={"mean": ends})
    assert ends[0] <= answer.inputs["mean"] <= ends[1]


@pytest.mark.parametrize("start", [2, 3.3])
def test_a_wide_range_does_not_lead_a_likely_leg_astray(cpu_engine, start):
    scanner = Scanner({"model": TILTED, "conditions": [RUIN]}, engine=cpu_engine)
    scanner.apply({"inputs": {"mean": start}})
    answer = scanner.anchor([{"leg": "ruin", "probability": 0.5}], inputs={"mean": [-1, 10_000]})
    assert answer.inputs["mean"] == pytest.approx(0, abs=0.05)


def test_a_given_leg_is_settled_under_weights_and_moves_nothing(cpu_engine):
    board = {"model": TILTED, "weight": {"ratio": "ratio"}, "given": {"known": "ruin"}}
    scanner = Scanner(board | {"conditions": [RUIN]}, engine=cpu_engine)
    answer = scanner.anchor([{"leg": "ruin", "probability": 0.6}], inputs={"mean": [-1, 1]})
    [target] = answer.market
    assert (answer.inputs, target.after) == ({"mean": 0}, 1) and "settled" in target.reason


@pytest.mark.parametrize(("chance", "rate"), [(0.05, 0.102), (0.5, 1.256)])
def test_a_search_keeps_to_where_the_given_leaves_paths(cpu_engine, chance, rate):
    """Given one goal, the chance of two is `1 - rate / (exp(rate) - 1)`. At 0 no path is left."""
    scanner = Scanner(MATCH | {"given": {"one": {"of": "home.goals", "min": 1}}}, engine=cpu_engine)
    scanner.apply({"inputs": {"home.rate": 0.9}})
    market = [{"leg": {"of": "home.goals", "min": 2}, "probability": chance}]
    answer = scanner.anchor(market, inputs={"home.rate": [0, 1.7]})
    assert answer.inputs["home.rate"] == pytest.approx(rate, abs=0.03)


SHIFTED = 'def path(random, row, shift=0.0):\n    return {"y": row["x"] + shift, "n": row["n"]}'


@pytest.mark.parametrize(
    ("fields", "measure"), [({"given": {"some": "any"}}, "x"), ({"model": SHIFTED}, "y")]
)
def test_a_sheet_reaches_a_served_board_with_a_table(server, tmp_path, fields, measure):
    table = {"x": [0.5, 1.25, 3.0], "n": [0, 1, 4], "weight": [70, 80, 75]}
    board = {"samples": table, "weight": None, "conditions": [{"id": "any", "of": "n", "min": 1}]}
    (sheet := tmp_path / "odds.csv").write_text(f"market,line,odds\n{measure},2+,2.5\nn,2+,3.5")
    with Client(server.url) as client:
        client.put("tabled", board | fields)
        result = CliRunner().invoke(main, ["lines", "tabled", str(sheet), "--url", server.url])
        assert result.exit_code == 0, result.output
        _, decimal, whole = client.board("tabled")["conditions"]
    assert (decimal["min"], whole["over"]) == (2, 1.5)
