"""Hypothesis strategies for small boards, events and queries that favour the odd corners."""

import math

from hypothesis import strategies as st

MAX = 2**31 - 1
ODDS = st.sampled_from([1.000001, 1.913337, 2, 1000, "+150", "-107", "7/3", "+99900"])
VALUES = st.sampled_from([1, 1, 0.5, 1.7, 2.333333, 0, "out", 0.000001, 100])
WEIGHTS = st.sampled_from([1, 1, 2, 3.5, 0.3, 7, 0, 0.000001, 1_000_000])
TIMES = st.sampled_from([0, 1, 0.5, 0.0015, 2.25, 7, 1_000_000])
HORIZONS = st.sampled_from([12, 5, 30.5, 0, 1_000_000])
# The last two drop scenarios, whose weight rounds to 0, and sum to more than 1.
CHANCES = [(0.5, 0.5), (0.2, 0.3, 0.5), (1,), (0.000001, 0.999999), (0.7505, 0.2505)]


def _some(names, least=0, most=None):
    return st.lists(st.sampled_from(names), min_size=least, max_size=most, unique=True)


def _object(required, **optional):
    return st.fixed_dictionaries(required, optional=optional)


def _map(names, values, most=3):
    return st.dictionaries(st.sampled_from(names), values, max_size=most) if names else st.just({})


def _span(ends):
    return st.none() | st.lists(st.none() | ends, min_size=2, max_size=2)


@st.composite
def _uncertain(draw):
    return [{"value": draw(VALUES), "chance": chance} for chance in draw(st.sampled_from(CHANCES))]


INPUT_VALUES = VALUES | _uncertain()


def _start_fields(phases, counters):
    return {
        "phase": st.sampled_from(phases),
        "clock": st.sampled_from([0, 1.5, 4, 999_999]),
        "level": st.sampled_from([0, 1, -2, 10**9, -(10**9)]),
        "counters": _map(counters, st.sampled_from([0, 2, MAX - 1, MAX])),
    }


def _quotes(conditions):
    quote = _object({"conditions": _some(conditions, 1, 3), "odds": ODDS})
    return st.lists(quote, max_size=5, unique_by=lambda one: frozenset(one["conditions"]))


@st.composite
def _moves(draw, phases, inputs, regimes):
    counters = ["plain", "nobody.x", *(f"{name}.{end}" for name in inputs for end in "xy")]
    moves = []
    for phase in phases:
        for _ in range(draw(st.integers(2, 5))):
            by_regime = _map(["normal", *regimes], WEIGHTS)
            move = {
                "phase": phase,
                "weight": draw(by_regime if draw(st.integers(0, 3)) == 3 else WEIGHTS),
                "next": draw(st.sampled_from([*phases * 5, None])),
                "time": draw(TIMES),
                "shift": draw(st.sampled_from([1, -1, 0, 2, -3, 10_000, -10_000])),
                "credit": draw(_map(counters, st.sampled_from([1, 2, 3, 0, 1_000_000]), 8)),
            }
            if by := draw(st.sampled_from([*inputs, None])):
                move |= {"by": by, "retire": draw(st.integers(0, 5)) == 5}
            moves.append(move)
    return draw(st.permutations(moves))


@st.composite
def _condition(draw, name, inputs, counters):
    subjects = st.sampled_from([*counters, "level", "clock"])
    of = draw(subjects | _some(counters, 1, 3) if counters else subjects)
    bounds = st.sampled_from([1, 2, 0, 3, 5, 0.5, 2.5, -1.5, 8, 1e6, MAX, 1e12])
    tests = draw(st.sampled_from(["min", "over", "max", "under", "min max", "over min under"]))
    extras = draw(_object({}, odds=ODDS, needs=_some(inputs)))
    return {"id": name, "of": of, **{test: draw(bounds) for test in tests.split()}, **extras}


def _credited(moves):
    return sorted({name for move in moves for name in move.get("credit", {})})


@st.composite
def boards(draw):
    inputs = ["a", "b", "a.b", 'é "d"'][: draw(st.integers(1, 4))]
    phases = ["p", "q", "r"][: draw(st.integers(1, 3))]
    conditions = [f"c{n}" for n in range(draw(st.integers(3, 8)))]
    regime = _object(
        {"name": st.sampled_from(["late", "high", "normal"])},
        clock=_span(st.sampled_from([1, 2.5, 0, 6])),
        level=_span(st.sampled_from([0, 1, -1, 2.5, -0.5])),
    )
    regimes = draw(st.lists(regime, max_size=3))
    moves = draw(_moves(phases, inputs, [row["name"] for row in regimes]))
    start = _start_fields(phases, _credited(moves))
    spreads = st.sampled_from([0, 0.43, 0.75, 0.000001])
    pairs = [(one, other) for one in inputs for other in inputs if one != other]
    effects = draw(st.lists(st.sampled_from(pairs), max_size=4)) if pairs else []
    factors = st.sampled_from([1.5, 0.333333, 0, 100])
    family = _object({"size": st.integers(1, 4)}, **{"from": _some(conditions, 2)})
    return {
        "seed": draw(st.sampled_from([0, 1, 2**32 + 5, 2**53 - 1])),
        "paths": draw(st.sampled_from([67, 33, 64, 130, 8, 1])),
        "steps": draw(st.sampled_from([9, 4, 20, 70, 1])),
        "start": draw(_object({"phase": start.pop("phase")}, **start)),
        "inputs": [
            draw(_object({"id": st.just(name)}, value=INPUT_VALUES, spread=spreads))
            for name in inputs
        ],
        "effects": [{"without": a, "input": b, "factor": draw(factors)} for a, b in effects],
        "regimes": regimes,
        "moves": moves,
        "conditions": [draw(_condition(name, inputs, _credited(moves))) for name in conditions],
        "combinations": draw(st.lists(family, min_size=1, unique_by=lambda one: one["size"])),
        "exclude": draw(st.lists(_some(conditions, 0, 3), max_size=2)),
        "quotes": draw(_quotes(conditions)),
        "payout": draw(st.sampled_from(["product", "quotes"])),
        **draw(_object({}, horizon=HORIZONS, overtime=TIMES, rank=rank_settings())),
    }


def rank_settings():
    return _object(
        {},
        by=st.sampled_from(["lift", "edge", "probability"]),
        top=st.sampled_from([10_000, 33, 3, 1]),
        caution=st.sampled_from([0, 0.0015, 1, 10]),
    )


def events(board):
    """Events that are legal on `board`, in any order."""
    inputs = [item["id"] for item in board["inputs"]]
    assert math.pow(max(map(len, CHANCES)), len(inputs)) <= 128
    conditions = [item["id"] for item in board["conditions"]]
    phases = sorted({move["phase"] for move in board["moves"]})
    start = _start_fields(phases, _credited(board["moves"]))
    return _object(
        {},
        inputs=_map(inputs, INPUT_VALUES),
        odds=_map(conditions, ODDS | st.none()),
        quotes=_quotes(conditions),
        start=_object({}, horizon=HORIZONS | st.none(), **start),
    )


@st.composite
def combinations(draw, board):
    """A query's combinations, some with opposites."""
    conditions = [item["id"] for item in board["conditions"]]
    asked = draw(st.lists(_some(conditions, 1, 5), min_size=1, max_size=3))
    return [[draw(st.sampled_from(["", "", "!"])) + name for name in names] for names in asked]
