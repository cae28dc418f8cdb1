"""A search reads the same chances from an engine's counts as from the values of the paths."""

import contextlib

import pytest

from jointrank import Scanner
from jointrank.board.legs import read_leg, settle
from jointrank.questions.anchoring.gauge import Gauge

MODEL = """
def path(random, rate=2.0, present={"ann": True}):
    total = random.poisson(rate)
    return {"total": total, "goals": {"ann": random.binomial(total, 0.3)}}
"""
BOARD = {
    "model": MODEL,
    "paths": 300,
    "inputs": {"ann": [{"value": 1, "chance": 0.37}, {"value": "out", "chance": 0.63}]},
    "conditions": [
        {"id": "some", "of": "total", "min": 2},
        {"id": "scores", "of": "ann.goals", "over": 0.5},
        {"id": "whole", "of": "total", "over": 2},
        {"id": "quarter", "of": "total", "over": 3.75},
    ],
}


@pytest.mark.parametrize(
    ("written", "further", "is_counted"),
    [
        (["some", "scores", {"of": "total", "over": 2.5}], None, True),
        (["some", "scores"], range(900, 1200), True),
        (["some", "scores"], range(300, 1500), True),
        (["some"], range(300, 5100), False),
        (["some", "whole"], None, False),
        ([{"of": "total", "over": 4.5}], None, False),  # as `quarter` is won outright
    ],
)
def test_counts_serve_where_they_give_the_same_chances(
    compiled_engine, written, further, is_counted
):
    with Scanner(BOARD, engine=compiled_engine) as scanner:
        version = scanner._current
    board, state = version.board, version.state
    legs = [settle(board, state, read_leg(each), None) for each in written]
    gauge = Gauge.of(version, legs, may_count=True)
    with contextlib.closing(compiled_engine.load(board)) as resident:
        found = gauge.read(resident, state, further)
        wanted = gauge.read(resident, state, further, with_values=True)
    assert (not found.paths.values.measures) == is_counted
    assert found.chances.tolist() == wanted.chances.tolist()
    assert found.paths[1:] == wanted.paths[1:]
