import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.fit_logs import GENERATOR, game_totals, totals_of, weight

from jointrank import BadInput, Scanner
from jointrank.fit.fitting import FitSettings, fit_board

approx = pytest.approx


def move(run, by=None, phase="p", after=None, **fields):
    return {"run": run, "phase": phase, "by": by, "next": after, **fields}


def chance(board, engine, condition, **event):
    with Scanner(board | {"conditions": [{"id": "c", **condition}]}, engine=engine) as scanner:
        answer = scanner.query([["c"]], event=event)
    assert answer.cut_short == 0
    return answer.results[0].probability


def test_weights_are_the_counts():
    board = fit_board(totals_of(move(n, by) for n, by in enumerate("aaab"))).board
    assert (weight(board, by="a"), weight(board, by="b")) == (750, 250)


def test_a_half_life_halves_older_runs():
    totals = totals_of([move(1, "a"), move(2, "b"), move(3, "c")])
    board = fit_board(totals, FitSettings(half_life_runs=1)).board
    assert [weight(board, by=by) for by in "abc"] == approx([1000 / 7, 2000 / 7, 4000 / 7], 1e-4)


def test_missed_runs_do_not_lower_an_inputs_weight():
    # a makes three moves to b's one whenever it is there, which is one run in four.
    lines = [
        move(n, by, after="p") for n in range(8) for by in ("bc" * 10 if n % 4 else "aaabc" * 6)
    ]
    fit = fit_board(totals_of(lines))
    assert fit.absences
    assert [weight(fit.board, by=by) for by in "abc"] == approx([600, 200, 200], 1e-3)
    counted = fit_board(totals_of(lines), FitSettings(absences=False)).board
    assert weight(counted, by="a") == approx(200)


def test_short_runs_show_no_absences():
    fit = fit_board(totals_of(move(n, by) for n, by in enumerate("aaab")))
    assert not fit.absences
    assert "too short" in fit.notes[0]


def test_planted_weights_and_spread_are_recovered():
    board = fit_board(game_totals(400)).board
    shots = {name: rates[0] for name, rates in GENERATOR["PLAYERS"].items()}
    for name, rate in shots.items():
        assert weight(board, phase="shot", by=name) == approx(1000 * rate / 16, rel=0.06)
    assert [item["spread"] for item in board["inputs"]] == approx([0.4] * 6, abs=0.07)


def test_steady_inputs_get_no_spread():
    dice = random.Random(1)
    lines = (move(n, by, after="p") for n in range(200) for by in dice.choices("abc", k=150))
    assert max(item["spread"] for item in fit_board(totals_of(lines)).board["inputs"]) <= 0.15


def test_an_effect_is_not_also_counted_in_the_weights():
    totals, effect = game_totals(400, effect=True), GENERATOR["EFFECT"]
    board = fit_board(totals, find_effects=lambda _: [effect]).board
    assert board["effects"] == [effect]
    assert weight(board, phase="shot", by="bjorn") == approx(1000 * 3 / 16, rel=0.04)
    assert weight(fit_board(totals).board, phase="shot", by="bjorn") > 1000 * 3 / 16 * 1.08


def test_an_input_counts_only_until_it_retires():
    def run(number):
        yield from (move(number, by, after="p") for by in "ab" * 10)
        yield move(number, "a", after="p", retire=True)
        yield from (move(number, "b", after="p") for _ in range(19))

    board = fit_board(totals_of(line for number in range(4) for line in run(number))).board
    assert weight(board, by="a") == approx(1000 * 11 / 21, rel=0.01)


def test_time_bins_keep_a_skewed_shape(cpu_engine):
    times = [120] * 600 + [100 + 10 * n for n in range(10, 410)]
    totals = totals_of(move(n, "a", time=time) for n, time in enumerate(times))
    soon = {"of": "clock", "max": 130}
    binned = fit_board(totals).board
    assert chance(binned, cpu_engine, soon) == approx(0.6, abs=0.02)
    assert chance(fit_board(totals, FitSettings(time_bins=1)).board, cpu_engine, soon) == 0
    mean = sum(m["weight"] * m["time"] for m in binned["moves"]) / 1000
    assert mean == approx(np.mean(times), rel=1e-3)


def test_steps_outlast_paths_longer_than_any_run(cpu_engine):
    lines = [move(n, "a", after="p" if k < 19 else None) for n in range(5) for k in range(20)]
    board = fit_board(totals_of(lines)).board
    assert board["steps"] == 2 * 405  # 0.95^405 is the first power below one in a billion
    assert chance(board | {"paths": 100_000}, cpu_engine, {"of": "level", "min": 0}) == 1


def test_steps_reach_the_horizon_without_waste(cpu_engine):
    board = fit_board(game_totals(), template={"horizon": 3600}).board
    assert chance(board, cpu_engine, {"of": "clock", "min": 3600}) == 1
    assert 370 < board["steps"] < 600  # a path makes 370 moves on average


def test_no_path_is_stuck_when_a_phases_inputs_are_out(cpu_engine):
    lines = [move(1, "a", "p", "p"), move(1, "a", "p", "q"), move(1, "b", "q", None, shift=1)]
    board = fit_board(totals_of(lines)).board
    assert chance(board, cpu_engine, {"of": "level", "min": 1}, inputs={"a": "out"}) == 1


@pytest.mark.parametrize(
    ("lengths", "time", "expected"),
    [((7, 7, 7), 1, {"steps": 7}), ((5, 7, 12), 0, {"steps": 7}), ((5, 7, 12), 2, {"horizon": 14})],
)
def test_runs_that_never_end_give_their_median_length(lengths, time, expected):
    lines = [
        move(n, after="p", time=time) for n, length in enumerate(lengths) for _ in range(length)
    ]
    fit = fit_board(totals_of(lines))
    assert fit.board.items() >= expected.items()
    assert any("No move ends a run" in note for note in fit.notes)


def test_statuses_set_values_and_strangers_are_named():
    fit = fit_board(totals_of([move(1, "a"), move(2, "b")], {"a": "out", "zed": 2}))
    assert {item["id"]: item["value"] for item in fit.board["inputs"]} == {"a": "out", "b": 1}
    assert any("'zed' is ignored" in note for note in fit.notes)


def test_proposed_conditions_are_near_even():
    board = fit_board(game_totals()).board
    [points] = [c for c in board["conditions"] if c["of"] == "ana.points"]
    totals = {}
    for line in GENERATOR["games"](160, effect=False):
        if line["by"] == "ana":
            gain = line.get("credit", {}).get("ana.points", 0)
            totals[line["run"]] = totals.get(line["run"], 0) + gain
    assert np.mean([total > points["over"] for total in totals.values()]) == approx(0.5, abs=0.03)


def test_a_template_keeps_its_own_and_loses_what_the_log_lacks():
    template = {
        "seed": 7,
        "horizon": 600,
        "inputs": [{"id": "fay", "value": 0.5, "spread": 0.1}],
        "conditions": [
            {"id": "x", "of": ["ana.points", "gus.points"], "over": 9},
            {"id": "y", "of": "anna.points", "over": 9},
            {"id": "z", "of": "level", "over": 9},
        ],
        "quotes": [{"conditions": ["x", "y"], "odds": 3}, {"conditions": ["x", "z"], "odds": 4}],
    }
    board, notes, _ = fit_board(game_totals(), template=template)
    assert (board["seed"], board["horizon"], board["inputs"][0]) == (7, 600, template["inputs"][0])
    assert [c["of"] for c in board["conditions"]] == [["ana.points"], "level"]
    assert board["quotes"] == template["quotes"][1:]
    assert any("'anna.points'" in note and "left out: 'y'" in note for note in notes)
    assert len(template["conditions"]) == 3


def test_an_earlier_fit_as_template_is_estimated_afresh():
    earlier = fit_board(game_totals(), FitSettings(spread=0.05)).board
    assert fit_board(game_totals(), template=earlier).board == fit_board(game_totals()).board


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ([], "must be an object"),
        ({"horizn": 3}, "template's horizn: unknown field; did you mean 'horizon'"),
        ({"start": {"phase": "shoot"}}, "unknown phase 'shoot'; did you mean 'shot'"),
        ({"conditions": [{"id": "c", "of": "ana.pts", "min": 1}]}, "did you mean 'ana.points'"),
        ({"effects": [{"without": "x", "input": "ana", "factor": 2}]}, "unknown input 'x'"),
    ],
)
def test_a_bad_template_names_its_fault(template, message):
    with pytest.raises(BadInput, match=message):
        fit_board(game_totals(), template=template)


@pytest.mark.parametrize("bad", [{"half_life_runs": 0}, {"spread": float("nan")}, {"time_bins": 0}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(BadInput):
        FitSettings(**bad)


def test_a_log_over_every_limit_is_folded_and_says_so(cpu_engine):
    dice = random.Random(1)
    lines, costs = [], []
    for n in range(20_000):
        phase, cost = f"step @ {n % 300}", int(dice.lognormvariate(8, 1))
        lines.append(move(n, "boss", "open", phase))
        lines.append(move(n, f"u{n % 70}", phase, credit={"cost": cost, f"tag{n % 1100}": 1}))
        costs.append(cost)
    board, notes, _ = fit_board(totals_of(lines))
    for limit in ("64 inputs", "256 phases", "1,024 counters", "16,384 moves"):
        assert any(limit in note for note in notes)
    assert board["inputs"][0]["id"] == "boss"
    assert weight(board, phase="step @ (other)") == approx(1000, rel=1e-3)
    dear = {"of": "cost", "over": float(np.quantile(costs, 0.8))}
    assert chance(board, cpu_engine, dear) == approx(0.2, abs=0.02)


_LINES = st.fixed_dictionaries(
    {
        "run": st.integers(0, 4),
        "phase": st.sampled_from("pqr"),
        "by": st.sampled_from([None, "a", "b", "!c"]),
        "next": st.sampled_from([None, "p", "q", "r", "nowhere"]),
        "time": st.sampled_from([0, 0.001, 3, 1e6]),
        "shift": st.sampled_from([0, -10_000, 2]),
        "credit": st.dictionaries(st.sampled_from(["a.x", "!c.x", "a_x"]), st.integers(0, 10**6)),
    }
)


@settings(max_examples=60)
@given(st.lists(_LINES, min_size=1, max_size=30), st.sampled_from([None, 0.01, 2]), st.booleans())
def test_any_log_gives_a_board_that_serves(cpu_engine, lines, half_life, absences):
    fit = fit_board(totals_of(lines), FitSettings(half_life, absences=absences), {"paths": 64})
    with Scanner(fit.board, engine=cpu_engine) as scanner:
        assert scanner.ranking().cut_short == 0 or any("cut short" in note for note in fit.notes)
