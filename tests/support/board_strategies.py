"""Hypothesis strategies for small boards, events and queries that favour the odd corners.

Hypothesis draws only a seed for each. Left to draw every field, it makes mostly degenerate boards,
on which nothing is ranked and any engine passes.
"""

import functools
import random

from hypothesis import strategies as st

from jointrank import BadInput
from jointrank.board.compiler import compile_board
from jointrank.board.state import check_faults
from jointrank.board.sums import coefficients_of
from jointrank.reference.plain.numbers import ticks_of
from jointrank.reference.plain.walk import PlainWalker, scenarios

MAX = 2**31 - 1
ODDS = [1.000001, 1.913337, 2, 1000, "+150", "-107", "7/3", "+99900", 2213.3, 1e15]


class Dice(random.Random):
    def pick(self, usual, odd=()):
        return self.choice(odd if odd and self.random() < 0.08 else usual)

    def some(self, names, least, most):
        return self.sample(names, self.randint(min(least, len(names)), min(most, len(names))))

    def maybe(self, chance=0.5, **fields):
        return {name: value for name, value in fields.items() if self.random() < chance}


def _seeded(build):
    @functools.wraps(build)
    def strategy(*given):
        return st.integers(0, 2**64).map(lambda seed: build(Dice(seed), *given))

    return strategy


def _value(dice):
    def certain():
        return dice.pick([1, 1, 1, 0.5, 1.7, 2.333333, 0, "out"], [0.000001, 3e-11, 100])

    if dice.random() < 0.7:
        return certain()
    # Of the last three, two drop scenarios, whose weight rounds to 0, and one sums to over 1.
    chances = [(0.5, 0.5), (0.2, 0.3, 0.5), (1,), (1e-12, 1), (4e-7, 1), (0.7505, 0.2505)]
    return [{"value": certain(), "chance": chance} for chance in dice.choice(chances)]


def _horizon(dice):
    return dice.pick([12, 30.5, 60], [0, 1_000_000])


def _start(dice, moves, chance):
    counters = dice.some(_credited(moves), 0, 2)
    return dice.maybe(
        chance,
        phase=dice.choice(moves)["phase"],
        clock=dice.pick([0, 1.5, 4], [31, 999_999]),
        level=dice.pick([0, 1, -2], [10**9, -(10**9)]),
        counters={name: dice.choice([0, 1, 2, MAX - 3, MAX]) for name in counters},
    )


def _quotes(dice, conditions):
    sets = {frozenset(names): names for names in (dice.some(conditions, 1, 3) for _ in range(12))}
    return [{"conditions": names, "odds": dice.choice(ODDS)} for names in sets.values()]


def _regime(dice):
    def span(ends):
        return [dice.choice([None, end]) for end in sorted(dice.sample(ends, 2))]

    spans = {"clock": span([0, 1, 2.5, 6, 11]), "level": span([-3, -1, -0.5, 0, 1, 2.5])}
    return {"name": dice.pick(["late", "high"], ["normal"]), **dice.maybe(0.7, **spans)}


def _move(dice, phase, phases, inputs, regimes):
    def weight():
        return dice.pick([1, 2, 3.5, 0.3], [0, 0, 1.4e-6, 1e-13, 1e-310, 1_000_000])

    by_regime = {name: weight() for name in dice.some(["normal", *regimes], 1, 3)}
    counters = ["plain", "nobody.x", *(f"{name}.{end}" for name in inputs for end in "xy")]
    credited = dice.some(counters, 0, dice.pick([2], [8]))
    move = {
        "phase": phase,
        "weight": by_regime if dice.random() < 0.4 else weight(),
        "next": dice.pick(phases, [None]),
        "time": dice.pick([0, 1, 0.5, 2.25], [0.0015, 1 / 3, 2**0.5, 7, 1_000_000]),
        "shift": dice.pick([1, -1, 0, 2, -2], [10_000, -10_000]),
        "credit": {name: dice.pick([1, 1, 2, 3], [0, 1_000_000]) for name in credited},
    }
    if by := dice.choice([*inputs, None]):
        move |= {"by": by, "retire": dice.pick([False], [True])}
    return move


def _condition(dice, name, board, ends):
    """Its bounds lie near values that paths really end with."""
    counters = _credited(board["moves"])
    coefficients = {
        measure: dice.pick([1, -1, 2, 0.1, 0.25, 1 / 3], [0, 1e-25, 1e20])
        for measure in dice.some([*counters, "level", "clock"], 1, 3)
    }
    summed = dice.some(counters, 1, 3) or "level"
    of = dice.choice([*counters[:5], "level", "clock", summed, coefficients])
    per = {"clock": ticks_of(board)}
    terms = coefficients_of(of).items()
    seen = sorted(sum(c * end.measures.get(m, 0) / per.get(m, 1) for m, c in terms) for end in ends)
    bounds = {}
    tests = ["min", "over", "over", "max", "under", "under", "min max"]
    for test in dice.pick(tests, ["over min under"]).split():
        near, away = (seen[:5], -1) if test in ("min", "over") else (seen[-5:], 1)
        step = dice.pick([0, 0, 0, 0.25, -0.25, 0.5], [10**11, 1e300])
        bounds[test] = float(f"{dice.choice(near[1:-1]) + away * step:.12g}")
    needs = dice.some([item["id"] for item in board["inputs"]], 0, 2)
    extras = dice.maybe(0.8, odds=dice.choice(ODDS)) | dice.maybe(
        0.2, needs=needs, push=dice.choice(["lose", "drop"])
    )
    return {"id": name, "of": of, **bounds, **extras}


def _credited(moves):
    return sorted({name for move in moves for name in move.get("credit", {})})


def _process(dice):
    """Four inputs of three options each stay within the limit on scenarios."""
    inputs = ["a", "b", "a.b", 'é "d"'][: dice.pick([2, 3, 4], [1])]
    phases = ["p", "q", "r"][: dice.randint(1, 3)]
    regimes = [_regime(dice) for _ in range(dice.pick([0, 1, 2, 3], [8]))]
    names = sorted({row["name"] for row in regimes} - {"normal"})
    moves = [
        _move(dice, p, phases, inputs, names) for p in phases for _ in range(dice.randint(3, 8))
    ]
    dice.shuffle(moves)
    pairs = [dice.sample(inputs, 2) for _ in range(dice.randint(0, 4)) if len(inputs) > 1]
    factors, spreads = [1.5, 0.333333, 0, 100], [0, 0, 0.43, 0.75, 0.000001]
    return {
        "seed": dice.choice([0, 2**53 - 1, dice.getrandbits(53)]),
        "paths": dice.pick([33, 64, 67, 130], [1, 8]),
        "steps": dice.pick([6, 9, 20], [1, 70]),
        "start": {"phase": phases[0], **_start(dice, moves, 0.4)},
        "inputs": [
            {"id": n, "value": _value(dice), "spread": dice.choice(spreads)} for n in inputs
        ],
        "effects": [{"without": a, "input": b, "factor": dice.choice(factors)} for a, b in pairs],
        "regimes": regimes,
        "moves": moves,
        **dice.maybe(horizon=_horizon(dice), overtime=dice.pick([3, 0.001], [1_000_000])),
    }


def _is_accepted(process):
    """Whether its clock can keep its times."""
    conditions = [{"id": "any", "of": "level", "min": 0}]
    try:
        check_faults(*compile_board(process | {"conditions": conditions}))
    except BadInput:
        return False
    return True


def _rank(dice):
    return dice.maybe(
        0.8,
        by=dice.choice(["lift", "edge", "probability"]),
        top=dice.choice([10_000, 100, 33, 3, 1]),
        caution=dice.choice([0, 0.0015, 1, 10]),
    )


rank_settings = _seeded(_rank)


@_seeded
def boards(dice):
    while not _is_accepted(board := _process(dice)):
        pass
    walker = PlainWalker(board, next(scenarios(board)), pause=lambda: None)
    ends = [walker.walk(path) for path in range(7)]
    conditions = [f"c{n}" for n in range(dice.pick([6, 8, 10], [1]))]
    families = [
        {"size": size, **dice.maybe(**{"from": dice.some(conditions, 3, 8)})}
        for size in dice.some([1, 2, 3, 4], 2, 4)
    ]
    return board | {
        "conditions": [_condition(dice, name, board, ends) for name in conditions],
        "exclude": [dice.some(conditions, 0, 3) for _ in range(dice.randint(0, 2))],
        "payout": dice.choice(["product", "quotes"]),
        **dice.maybe(
            0.8, combinations=families, quotes=_quotes(dice, conditions), rank=_rank(dice)
        ),
    }


@_seeded
def events(dice, board):
    """Events that are legal on `board`, in any order."""
    inputs = [item["id"] for item in board["inputs"]]
    conditions = [item["id"] for item in board["conditions"]]
    horizon = dice.maybe(horizon=dice.choice([None, _horizon(dice)]))
    return dice.maybe(0.8, inputs={name: _value(dice) for name in dice.some(inputs, 1, 2)}) | (
        dice.maybe(
            0.4,
            odds={name: dice.choice([*ODDS, None, None]) for name in dice.some(conditions, 0, 3)},
            quotes=_quotes(dice, conditions),
            start=_start(dice, board["moves"], 0.4) | horizon,
        )
    )


@_seeded
def combinations(dice, board):
    """A query's combinations, some with opposites."""
    conditions = [item["id"] for item in board["conditions"]]
    asked = [dice.some(conditions, 1, 5) for _ in range(3)]
    return [[dice.choice(["", "", "!"]) + name for name in names] for names in asked]
