"""Boards whose answers are known, within four standard errors."""

import math

import pytest

from jointrank import Scanner


@pytest.fixture
def paths(engine):
    return 2_000 if engine.description == "plain Python" else 50_000


def assert_close(price, chance):
    assert abs(price.probability - chance) <= 4 * price.standard_error, price


def test_a_binomial(engine, paths):
    board = {
        "paths": paths,
        "steps": 20,
        "start": {"phase": "toss"},
        "inputs": [{"id": "coin", "value": 1.5}],
        "moves": [
            {"phase": "toss", "by": "coin", "weight": 2, "credit": {"heads": 1}, "next": "toss"},
            {"phase": "toss", "weight": 7, "next": "toss"},
        ],
        "conditions": [
            {"id": f"exactly {k}", "of": "heads", "min": k, "max": k} for k in range(21)
        ],
    }
    with Scanner(board, engine=engine) as scanner:
        prices = scanner.query([[f"exactly {k}"] for k in range(21)]).results
    assert sum(price.hits for price in prices) == paths
    for k, price in enumerate(prices):
        assert_close(price, math.comb(20, k) * 0.3**k * 0.7 ** (20 - k))


def test_loans_that_default_once(engine, paths):
    monthly, months = {"a": 0.02, "b": 0.05, "c": 0.1}, 12
    moves = []
    for (loan, chance), after in zip(monthly.items(), "bca", strict=True):
        default = {"by": loan, "weight": chance, "credit": {f"{loan}.defaults": 1}, "retire": True}
        moves += [
            {"phase": loan, "next": after, **move} for move in (default, {"weight": 1 - chance})
        ]
    board = {
        "paths": paths,
        "steps": months * len(monthly),
        "start": {"phase": "a"},
        "inputs": [{"id": loan} for loan in monthly],
        "moves": moves,
        "conditions": [
            *({"id": loan, "of": f"{loan}.defaults", "min": 1} for loan in monthly),
            {"id": "twice", "of": "c.defaults", "min": 2},
        ],
    }
    with Scanner(board, engine=engine) as scanner:
        (every,) = scanner.query([list(monthly)], subsets=True).results
        assert scanner.query([["twice"]]).results[0].hits == 0
    for price in every.subsets:
        assert_close(price, math.prod(1 - (1 - monthly[n]) ** months for n in price.conditions))
