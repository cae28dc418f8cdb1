"""Every limit of a board, at its edge and just past it."""

import itertools
import re

import pytest
from support.small_board import bent, move, refusal, small_board

from jointrank.board.compiler import compile_board

# The place, the lowest and highest legal values, and a step that takes each past its limit.
RANGES = [
    ("format", 1, 1, 1),
    ("seed", 0, 2**53 - 1, 1),
    ("paths", 1, 2**23, 1),
    ("steps", 1, 65_536, 1),
    ("horizon", 0, 1e6, 0.001),
    ("overtime", 0, 1e6, 0.001),
    ("start.clock", 0, 1e6, 0.001),
    ("start.horizon", 0, 1e6, 0.001),
    ("start.level", -(10**9), 10**9, 1),
    ("inputs.0.value", 0, 100, 1e-6),
    ("inputs.0.spread", 0, 0.75, 1e-6),
    ("effects.0.factor", 0, 100, 1e-6),
    ("moves.0.weight", 0, 1e6, 1e-6),
    ("moves.2.weight.late", 0, 1e6, 1e-6),
    ("moves.0.time", 0, 1e6, 0.001),
    ("moves.0.shift", -10_000, 10_000, 1),
    ("moves.0.credit.other", 0, 10**6, 1),
    *((f"conditions.0.{key}", -1.7e308, 1.7e308, 1e308) for key in ("min", "max", "over", "under")),
    ("conditions.0.odds", 1.000001, 1e15, 0.125),
    ("rank.top", 1, 10_000, 1),
    ("rank.caution", 0, 10, 0.001),
]


def field_of(place):
    return re.sub(r"\.(\d+)", r"[\1]", place).removesuffix(".late")


@pytest.mark.parametrize(("place", "low", "high", "step"), RANGES)
def test_ranges(place, low, high, step):
    compile_board(bent(place, low))
    compile_board(bent(place, high))
    wrong_kinds = (None, True, "7", [1], float("nan"), float("inf"), 10**400)
    for value in (low - step, high + step, *wrong_kinds):
        assert refusal(bent(place, value)).startswith(field_of(place) + ":")


def test_a_value_may_pass_its_limit_by_rounding():
    _, state = compile_board(bent("inputs.0.value", 100.0000004))
    assert state.process.options[0] == ((100.0000004, 1),)
    assert compile_board(bent("moves.0.time", -0.0004))[0].source.move_time[0] == 0


def test_whole_numbers_may_have_a_point_but_no_fraction():
    assert compile_board(bent("steps", 3.0))[0].source.steps == 3
    assert "whole number" in refusal(bent("steps", 3.5))


def test_starting_amounts():
    assert compile_board(bent("start.counters", {"ann.wins": 2**31 - 1}))[
        1
    ].process.setup.origin.counters[0]
    for amount in (2**31, -1):
        assert refusal(bent("start.counters", {"ann.wins": amount})).startswith("start.counters")


def more(field, items, **changes):
    return small_board(**{field: [*small_board()[field], *items]}, **changes)


def conditions(count, **changes):
    extra = ({"id": f"c{n}", "of": "level", "min": n} for n in range(count - 4))
    return more("conditions", extra, **{"combinations": [], **changes})


def counters(count):
    return more("moves", (move(credit={f"n{n}": 1}) for n in range(count - 2)))


def summing(count):
    names = ["level", "clock", "ann.wins", *(f"n{n}" for n in range(1022))]
    condition = {"id": "sum", "of": dict.fromkeys(names[:count], 0.5), "min": 1}
    return counters(1024) | {"conditions": [condition]}


def quoting(count):
    pairs = itertools.islice(itertools.combinations([f"c{n}" for n in range(150)], 2), count)
    return conditions(160, quotes=[{"conditions": list(pair), "odds": 2} for pair in pairs])


def quoting_one(count):
    return conditions(30, quotes=[{"conditions": [f"c{n}" for n in range(count)], "odds": 2}])


def options(count):
    return [{"value": 1, "chance": 1 / count}] * count


COUNTS = {
    "inputs": (64, lambda n: more("inputs", ({"id": f"i{k}"} for k in range(n - 2)))),
    "effects": (4096, lambda n: small_board(effects=small_board()["effects"] * n)),
    "regimes": (8, lambda n: small_board(regimes=[{"name": "late"}] * n)),
    "moves": (16_384, lambda n: more("moves", [move()] * (n - 3))),
    "phases": (256, lambda n: more("moves", (move(phase=f"p{k}") for k in range(n - 1)))),
    "counters": (1024, counters),
    "credit": (8, lambda n: bent("moves.2.credit", {f"n{k}": 1 for k in range(n)})),
    "conditions": (256, conditions),
    "a sum": (1024, summing),
    "size": (4, lambda n: small_board(combinations=[{"size": n}])),
    "exclude": (1024, lambda n: small_board(exclude=[["ahead", "slow"]] * n)),
    "quotes": (10_000, quoting),
    "quotes[0].conditions": (16, quoting_one),
    "characters": (128, lambda n: bent("conditions.0.id", "\U0001f3c0" * n)),
    "options": (128, lambda n: bent("inputs.0.value", options(n))),
    "slots": (101, lambda n: conditions(n, combinations=[{"size": 4}])),
}


@pytest.mark.parametrize("what", COUNTS)
def test_counts(what):
    most, build = COUNTS[what]
    compile_board(build(most))
    message = refusal(build(most + 1))
    assert what in message
    assert ("4194304" if what == "slots" else str(most)) in message.replace(",", "")


@pytest.mark.parametrize("field", ["inputs", "moves", "conditions"])
def test_lists_that_cannot_be_empty(field):
    assert refusal(small_board(**{field: []})).startswith(f"{field}: ")


def test_scenarios_multiply():
    def board(first, second):
        values = {"ann": options(first), "bob": options(second)}
        return small_board(inputs=[{"id": name, "value": values[name]} for name in values])

    assert compile_board(board(8, 16))[1].choices == 128
    assert "129 scenarios" in refusal(board(3, 43))


@pytest.mark.parametrize(("edge", "past"), [(0.501, 0.501001), (0.499, 0.498999)])
def test_chances_add_up_within_a_thousandth(edge, past):
    def board(chance):
        return bent("inputs.0.value", [{"value": 1, "chance": c} for c in (0.5, chance)])

    compile_board(board(edge))
    assert "add up to" in refusal(board(past))
