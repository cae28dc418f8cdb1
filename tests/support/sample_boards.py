"""A small table with columns of every kind, and a board on it."""

import numpy as np

DOUBTFUL = [{"value": 1, "chance": 0.7}, {"value": "out", "chance": 0.3}]
TOSSES = b"ann.n,bob.n,loss\n1,0,0.5\n2,1,-1.25\n0,1,3\n2,2,0.5\n"
TOSS_CONDITIONS = [
    {"id": "ann", "of": "ann.n", "min": 2},
    {"id": "bob", "of": "bob.n", "min": 1},
    {"id": "small", "of": "loss", "under": 1},
]


def columns(rows=333, seed=0):
    draw = np.random.default_rng(seed)
    common = draw.normal(size=rows)
    return {
        "ann.n": draw.poisson(np.exp(1 + common / 2)),
        "bob.n": draw.poisson(np.exp(1 + common / 3)),
        "loss": np.round(common + draw.normal(size=rows), 1),
        "clock": np.round(draw.uniform(0, 3, rows), 2),
        "level": common > 0,
        "debt": draw.integers(-(10**6), 10**6, rows) * 10**5,
    }


def table_board(samples=None, **changes):
    return {
        "samples": columns() if samples is None else samples,
        "inputs": [{"id": "ann"}, {"id": "bob", "value": DOUBTFUL}],
        "conditions": [
            {"id": "ann_3", "of": "ann.n", "min": 3, "odds": 2},
            {"id": "bob_3", "of": "bob.n", "over": 2.5, "odds": 2.2},
            {"id": "lost", "of": "loss", "min": 0.3},
            {"id": "both", "of": ["loss", "clock", "ann.n"], "over": 4.07, "max": 9},
            {"id": "up", "of": "level", "min": 1},
            {"id": "owing", "of": ["debt", "clock"], "under": -12_345_678_901.5},
        ],
        "rank": {"top": 50, "caution": 0.5},
    } | changes
