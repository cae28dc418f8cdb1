"""The benchmark's models in plain Python, which is the text that jointrank compiles."""

from collections.abc import Callable
from math import exp, sqrt
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from jointrank.loadtest.workloads import Document

Measures = dict[str, Any]

DAYS = 252
VOLATILITIES = (0.2 / sqrt(DAYS), 0.3 / sqrt(DAYS), 0.4 / sqrt(DAYS))
CORRELATIONS = [[1, 0.6, 0.4], [0.6, 1, 0.5], [0.4, 0.5, 1]]
_, (BX, BY, _), (CX, CY, CZ) = np.linalg.cholesky(CORRELATIONS).tolist()

LOANS = 100
CUTOFFS = np.array([NormalDist().inv_cdf(chance) for chance in np.geomspace(0.002, 0.05, LOANS)])
EXPOSURES = 1.0 + np.arange(LOANS) % 10

STATES = 50
LEANS = np.linspace(-12, 12, STATES)
VOTES = 3 + np.arange(STATES) * 7 % 17
FACTOR = np.linalg.cholesky(9 + 16 * 0.8 ** abs(np.arange(STATES)[:, None] - np.arange(STATES)))

MINUTES, ARRIVAL, SERVICE = 360, 0.45, 0.5

ANN_HOLDS, BOB_HOLDS = 0.6, 0.62  # each player's chance of winning a point on serve


def basket(random: Any, stress: float = 1.0) -> Measures:
    u, v, w = stress * VOLATILITIES[0], stress * VOLATILITIES[1], stress * VOLATILITIES[2]
    a = b = c = lowest = 100.0
    for _day in range(DAYS):
        x, y, z = random.normal(), random.normal(), random.normal()
        a *= exp(u * x - u * u / 2)
        b *= exp(v * (BX * x + BY * y) - v * v / 2)
        c *= exp(w * (CX * x + CY * y + CZ * z) - w * w / 2)
        lowest = min(lowest, a, b, c)
    return {"price": [a, b, c], "lowest": lowest}


def loans(random: Any, stress: float = 1.0) -> Measures:
    common, own = sqrt(0.3 * stress) * random.normal(), sqrt(1 - 0.3 * stress)
    down = common + own * random.standard_normal(LOANS) < CUTOFFS
    return {"down": down, "loss": down @ EXPOSURES}


def election(random: Any, stress: float = 1.0) -> Measures:
    margins = LEANS + stress * (FACTOR @ random.standard_normal(STATES))
    return {"margin": margins, "votes": (margins > 0) @ VOTES}


def queue(random: Any, stress: float = 1.0) -> Measures:
    waiting = longest = waited = 0
    for _minute in range(MINUTES):
        if random.random() < ARRIVAL * stress:
            waiting += 1
        if waiting > 0 and random.random() < SERVICE:
            waiting -= 1
        longest = max(longest, waiting)
        waited += waiting
    return {"left": waiting, "longest": longest, "waited": waited}


def tennis(random: Any, stress: float = 1.0) -> Measures:
    ann_holds = ANN_HOLDS + 0.04 * stress
    ann_sets = bob_sets = ann_games = bob_games = ann = bob = games = 0
    while ann_sets < 2 and bob_sets < 2:
        tiebreak = ann_games == 6 and bob_games == 6
        changes = games + (ann + bob + 1) // 2 if tiebreak else games
        if random.random() < (ann_holds if changes % 2 == 0 else 1 - BOB_HOLDS):
            ann += 1
        else:
            bob += 1
        if max(ann, bob) >= (7 if tiebreak else 4) and abs(ann - bob) >= 2:
            ann_games, bob_games = ann_games + (ann > bob), bob_games + (bob > ann)
            ann, bob, games = 0, 0, games + 1
            lead = ann_games - bob_games
            if tiebreak or (max(ann_games, bob_games) >= 6 and abs(lead) >= 2):
                ann_sets, bob_sets = ann_sets + (lead > 0), bob_sets + (lead < 0)
                ann_games = bob_games = 0
    return {"ann_sets": ann_sets, "bob_sets": bob_sets, "games": games}


class Model(NamedTuple):
    title: str
    path: Callable[..., Measures]
    lines: dict[str, float]  # for each measure, in the order of a peer's truth values

    def board(self, paths: int, size: int = 1) -> Document:
        """Make the board that ranks every combination of `size` conditions."""
        return {
            "model": self.path,
            "paths": paths,
            "conditions": [{"id": of, "of": of, "over": line} for of, line in self.lines.items()],
            "combinations": [{"size": size}],
            "rank": {"by": "probability" if size == 1 else "lift"},
        }


def _each(name: str, count: int, line: float) -> dict[str, float]:
    return {f"{name}.{index}": line for index in range(count)}


MODELS = {
    "basket": Model("three prices over 252 days", basket, _each("price", 3, 110) | {"lowest": 70}),
    "loans": Model("100 loans", loans, _each("down", LOANS, 0.5) | {"loss": 30.5}),
    "election": Model("50 states", election, _each("margin", STATES, 0) | {"votes": 269.5}),
    "queue": Model(
        "a queue over 360 minutes", queue, {"left": 4.5, "longest": 12.5, "waited": 1500.5}
    ),
    "tennis": Model(
        "tennis, point by point", tennis, {"ann_sets": 1.5, "bob_sets": 0.5, "games": 22.5}
    ),
}
