"""A small legal board for tests to bend."""

import pytest

from jointrank import BadInput
from jointrank.board.compiler import compile_board


def move(**fields):
    return {"phase": "play", "weight": 1, "next": "play", **fields}


def small_board(**changes):
    return {
        "paths": 200,
        "steps": 8,
        "start": {"phase": "play"},
        "inputs": [{"id": "ann"}, {"id": "bob"}],
        "effects": [{"without": "ann", "input": "bob", "factor": 2}],
        "regimes": [{"name": "late", "clock": [4, None]}],
        "moves": [
            move(by="ann", shift=1, credit={"ann.wins": 1}),
            move(by="bob", shift=-1, credit={"bob.wins": 1}),
            move(weight={"normal": 1, "late": 2}, time=2),
        ],
        "conditions": [
            {"id": "ann_hot", "of": "ann.wins", "min": 3, "odds": 2},
            {"id": "bob_hot", "of": "bob.wins", "min": 3, "odds": "+150"},
            {"id": "ahead", "of": "level", "over": 0},
            {"id": "slow", "of": "clock", "min": 5},
        ],
    } | changes


def bent(place, value):
    """The board with the value at a place such as "moves.0.weight" replaced."""
    board = small_board()
    *parents, last = (int(part) if part.isdigit() else part for part in place.split("."))
    inner = board
    for part in parents:
        inner = inner.setdefault(part, {}) if isinstance(inner, dict) else inner[part]
    inner[last] = value
    return board


def refusal(document):
    with pytest.raises(BadInput) as caught:
        compile_board(document)
    return str(caught.value)
