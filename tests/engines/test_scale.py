"""Very small and very large numbers, against what they must come to."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest

from jointrank import BadInput, OverBudget, Scanner
from jointrank.board.compiler import compile_board
from jointrank.reference.scenarios import expand
from jointrank.reference.tables import edges_of


def one_draw(weights, value=1, **changes):
    """Each move ends the path and credits its own counter. The first is by the input `x`."""
    moves = [
        {"phase": "p", "weight": weight, "next": None, "credit": {f"n{place}": 1}}
        for place, weight in enumerate(weights)
    ]
    moves[0]["by"] = "x"
    return {
        "steps": 1,
        "start": {"phase": "p"},
        "inputs": [{"id": "x", "value": value}],
        "moves": moves,
        "conditions": [{"id": f"n{n}", "of": f"n{n}", "min": 1} for n in range(2)],
    } | changes


def days(time, **changes):
    return {
        "paths": 3,
        "steps": 500,
        "horizon": 1,
        "start": {"phase": "p"},
        "inputs": [{"id": "x"}],
        "moves": [{"phase": "p", "weight": 1, "next": "p", "time": time, "credit": {"days": 1}}],
        "conditions": [{"id": "any", "of": "days", "min": 1}],
    } | changes


def chance(scanner, leg):
    return scanner.tickets([{"legs": [leg]}]).results[0].probability


@pytest.mark.parametrize("seed", range(6))
def test_every_move_owns_its_share_of_the_words(seed):
    dice = random.Random(seed)
    sizes = [10 ** dice.uniform(-14, 6) for _ in range(dice.choice([2, 50, 16_384]))]
    sizes = [1e6, *[3e-9] * 16_383] if seed == 0 else sizes
    edges = edges_of(np.array([sizes]), np.array([0, len(sizes)]))[0].tolist()
    whole = sum(map(Fraction, sizes))
    for size, (before, after) in zip(sizes, itertools.pairwise([0, *edges]), strict=True):
        assert abs(after - before - Fraction(size) / whole * 2**32) < 1.5


@pytest.mark.parametrize(
    ("weights", "value", "wanted"),
    [
        ([0.0000014, 0.0000026], 1, 0.35),
        ([0.0000004, 0.0000001], 1, 0.8),
        ([1_000_000, 1e-9], 3e-15, 0.75),
        ([1_000_000, 1e-12, 3e-12], "out", 0),
    ],
)
def test_small_weights_and_values_act_as_written(engine, weights, value, wanted):
    with Scanner(one_draw(weights, value, paths=4000), engine=engine) as scanner:
        first, second = scanner.query([["n0"], ["n1"]]).results
    assert first.probability == pytest.approx(wanted, abs=0.03)
    assert second.probability == pytest.approx(1 - wanted if wanted else 0.25, abs=0.03)


@pytest.mark.slow
def test_a_weight_of_one_in_a_billion_is_that_rare(cpu_engine):
    board = one_draw([0.001, 1_000_000], paths=2**23, steps=40)
    for move in board["moves"]:
        move["next"] = "p"
    (price,) = Scanner(board, engine=cpu_engine).query([["n0"]]).results
    assert price.hits <= 4  # it expects 0.34, and 2^-24 of the words would give 20


def test_a_scenario_has_the_chance_that_was_written(engine):
    rare = [{"value": 1, "chance": 4e-7}, {"value": "out", "chance": 1 - 4e-7}]
    board = one_draw([1, 1], rare, paths=8)
    board["conditions"][0]["needs"] = ["x"]
    with Scanner(board, engine=engine) as scanner:
        assert scanner.query([["n0"]]).results[0].stands == 4e-7
    thirds = [{"value": 1, "chance": 1 / 3}, {"value": 2, "chance": 2 / 3}]
    board["inputs"] = [{"id": name, "value": thirds} for name in "xabcdef"]
    weights = expand(*compile_board(board)).weights
    wanted = [math.prod(each) for each in itertools.product([1 / 3, 2 / 3], repeat=7)]
    assert np.abs(weights / weights.sum() - wanted).max() < 2**-32


@pytest.mark.parametrize("parts", [7, 12, 252, 360, 365])
def test_a_horizon_holds_all_of_its_fractions(engine, parts):
    with Scanner(days(1 / parts), engine=engine) as scanner:
        made, clock = scanner.distributions(measures=["days", "clock"]).distributions[::-1]
        assert (made.min, made.max, clock.min, clock.mean) == (parts, parts, 1, 1)
        scanner.apply({"start": {"clock": 2 / parts, "horizon": 5 / parts}})
        assert scanner.distributions(measures=["days"]).distributions[0].mean == 3
        assert chance(scanner, {"of": "clock", "min": 5 / parts}) == 1
        assert chance(scanner, {"of": "clock", "over": 5 / parts}) == 0


def test_other_fine_times_are_kept_or_refused_by_name(cpu_engine):
    (made,) = (
        Scanner(days(math.pi / 1000), engine=cpu_engine).distributions(of="days").distributions
    )
    assert made.mean == 318
    with pytest.raises(BadInput, match=r"moves\[0\].time: .* such as 1/360 of yours"):
        Scanner(days(1 / 360, horizon=500_000), engine=cpu_engine)
    with pytest.raises(BadInput, match=r"start.clock: 900000 is past the 111,111"):
        Scanner(days(1 / 360), engine=cpu_engine).apply({"start": {"clock": 900_000}})


def test_a_bound_on_the_clock_is_not_rounded(engine):
    regimes = [{"name": "late", "clock": [0.0004, None]}]
    board = days(1, horizon=10, regimes=regimes)
    board["moves"][0]["weight"] = {"normal": 1, "late": 0}
    board["moves"].append({"phase": "p", "weight": {"late": 1}, "next": "p", "time": 1})
    with Scanner(board, engine=engine) as scanner:
        assert chance(scanner, {"of": "clock", "over": 9.9999}) == 1
        assert chance(scanner, {"of": "days", "min": 1, "max": 1}) == 1


def test_rare_figures_keep_their_digits(compiled_engine):
    rows = 3_000_000 if compiled_engine.name == "cpu" else 30_011
    table = {"a": np.arange(rows) < 5, "b": (np.arange(rows) - 3) % rows < 7}
    conditions = [{"id": name, "of": name, "min": 1, "odds": 700} for name in table]
    board = {"samples": table, "conditions": conditions, "payout": "product"}
    with Scanner(board, engine=compiled_engine) as scanner:
        (ranked,), (five, both) = (
            scanner.ranking().results,
            scanner.query([["a"], ["a", "b"]]).results,
        )
        (tail,) = scanner.distributions(of="a", quantiles=[1 - 4.5 / rows]).distributions
        (moved,) = scanner.what_if({"conditions": [conditions[0] | {"min": 2}]}, movers=1).movers
    wanted = {
        "probability": 2 / rows,
        "standard_error": math.sqrt(2 / rows * (1 - 2 / rows) / rows),
        "fair_odds": rows / 2,
        "independent": 35 / rows**2,
        "lift": 2 * rows / 35,
        "payout": 490_000,
        "edge": 2 / rows * 490_000 - 1,
    }
    for result in (ranked, both):
        assert result.model_dump(include=set(wanted)) == pytest.approx(wanted, rel=1e-11, abs=0)
    assert five.fair_odds == tail.thresholds[1].fair_odds == pytest.approx(rows / 5, rel=1e-11)
    assert (moved.before, tail.mean, tail.quantiles[0].value) == (five.probability, 5 / rows, 1)


def noise(seed, chance, rows, columns):
    truths = np.random.default_rng(seed).random((rows, columns)) < chance
    conditions = [
        {"id": f"{n}", "of": f"{n}", "min": 1, "odds": 1 / chance} for n in range(columns)
    ]
    board = {"samples": truths, "conditions": conditions, "combinations": [{"size": 3}]}
    return board | {"payout": "product"}


@pytest.mark.slow
def test_luck_alone_seldom_scores(cpu_engine):
    """With 3 standard errors, most of these would."""
    lucky = {"lift": 0, "edge": 0, "probability": 0, "three": 0}
    for seed in range(20):
        with Scanner(noise(seed, 0.2, 20_000, 86), engine=cpu_engine) as scanner:
            for by, fair in (("lift", 1), ("edge", 0), ("probability", 0.2**3)):
                lucky[by] += scanner.ranking(by=by).results[0].score > fair
            lucky["three"] += scanner.ranking(caution=3).results[0].score > 1
    assert lucky.pop("three") > 10 and max(lucky.values()) <= 1


def test_the_default_caution_follows_the_slots_and_a_stated_one_stays(cpu_engine):
    def caution(answer):
        best = answer.results[0]
        return round((best.probability - best.score) / best.standard_error, 6)

    board = noise(0, 0.5, 2000, 40) | {"rank": {"by": "probability"}}
    fewer = {"remove": [str(n) for n in range(4, 40)]}
    with Scanner(board, engine=cpu_engine) as scanner:
        assert (caution(scanner.ranking()), caution(scanner.ranking(caution=0.5))) == (4.563, 0.5)
        assert caution(scanner.what_if(fewer)) == caution(scanner.apply(fewer)) == 3
    stated = board | {"rank": {"by": "probability", "caution": 3}}
    assert caution(Scanner(stated, engine=cpu_engine).ranking()) == 3


@pytest.mark.parametrize("by", ["lift", "edge", "probability"])
def test_scores_reduced_to_nothing_go_by_their_figure(compiled_engine, by):
    with Scanner(noise(1, 0.2, 500, 12), engine=compiled_engine) as scanner:
        results = scanner.ranking(by=by, top=500, caution=2.5).results
    order = [(-each.score, -getattr(each, by), each.slot) for each in results]
    assert order == sorted(order)
    assert len({figure for score, figure, _ in order if score == order[-1][0]}) > 3


def test_a_condition_takes_any_coefficients(engine):
    def holds(of, **bounds):
        board = days(0.25, conditions=[{"id": "c", "of": of, **bounds}])
        with Scanner(board, engine=engine) as scanner:
            (price,) = scanner.query([["c"]]).results
            assert chance(scanner, "c") == price.probability
        return price.probability

    tenths = {"days": 0.025, "clock": 0.2}  # 0.1 and 0.2
    assert (holds(tenths, over=0.3), holds(tenths, min=0.3)) == (0, 1)
    thirds = {"days": 1 / 3, "clock": -1 / 3, "level": 0}
    assert (holds(thirds, over=1), holds(thirds, min=1, max=1)) == (0, 1)
    assert (holds({"days": 1e-200}, over=3.9e-200), holds({"days": -1e200}, over=-3.9e200)) == (
        1,
        0,
    )
    with pytest.raises(BadInput, match=r"conditions\[0\].of: this sum could pass 10\^300"):
        holds({"days": 1e300}, min=0)


def test_long_sums_count_against_the_budget(cpu_engine):
    board = one_draw([1] * 1024, paths=2**23)
    every = [f"n{n}" for n in range(1024)]
    board["conditions"] = [{"id": f"{n}", "of": every, "min": 1} for n in range(65)]
    with pytest.raises(OverBudget, match="66,560 terms of conditions"):
        Scanner(board | {"combinations": []}, engine=cpu_engine)
