"""The models rewritten for CPython's speed, with loops, `random` and `math`, and no NumPy.

Work that is the same for every path is done once, and a comparison stands in for `min` or `max`.
Each model yields one path's measures after another, in the order of their lines.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress, islice
from math import exp, sqrt
from operator import mul
from random import Random

from jointrank.loadtest.bench.models import plain
from jointrank.loadtest.bench.models.plain import BOB_HOLDS, BX, BY, CX, CY, CZ, SERVICE

Ends = Iterator[Sequence[float]]

CUTOFFS, EXPOSURES = plain.CUTOFFS.tolist(), plain.EXPOSURES.tolist()
LEANS, VOTES = plain.LEANS.tolist(), plain.VOTES.tolist()
FACTOR = [row[: state + 1] for state, row in enumerate(plain.FACTOR.tolist())]  # without its zeros


def basket(generator: Random, stress: float) -> Ends:
    gauss, (u, v, w) = generator.gauss, (stress * each for each in plain.VOLATILITIES)
    bx, by, cx, cy, cz = v * BX, v * BY, w * CX, w * CY, w * CZ
    a_drag, b_drag, c_drag = u * u / 2, v * v / 2, w * w / 2
    while True:
        a = b = c = lowest = 100.0
        for _day in range(plain.DAYS):
            x, y, z = gauss(), gauss(), gauss()
            a *= exp(u * x - a_drag)
            b *= exp(bx * x + by * y - b_drag)
            c *= exp(cx * x + cy * y + cz * z - c_drag)
            if a < lowest or b < lowest or c < lowest:
                lowest = min(a, b, c)
        yield a, b, c, lowest


def loans(generator: Random, stress: float) -> Ends:
    gauss, shared, own = generator.gauss, sqrt(0.3 * stress), sqrt(1 - 0.3 * stress)
    while True:
        common = shared * gauss()
        down = [gauss(common, own) < cutoff for cutoff in CUTOFFS]
        yield *down, sum(compress(EXPOSURES, down))


def election(generator: Random, stress: float) -> Ends:
    gauss = generator.gauss
    while True:
        swings = [gauss(0.0, stress) for _state in LEANS]
        margins = [
            sum(map(mul, row, swings), lean) for lean, row in zip(LEANS, FACTOR, strict=True)
        ]
        yield *margins, sum([votes for votes, by in zip(VOTES, margins, strict=True) if by > 0])


def queue(generator: Random, stress: float) -> Ends:
    random, arrival = generator.random, plain.ARRIVAL * stress
    while True:
        waiting = longest = waited = 0
        for _minute in range(plain.MINUTES):
            if random() < arrival:
                waiting += 1
            if waiting and random() < SERVICE:
                waiting -= 1
            if waiting > longest:
                longest = waiting
            waited += waiting
        yield waiting, longest, waited


def tennis(generator: Random, stress: float) -> Ends:
    random = generator.random
    chances = plain.ANN_HOLDS + 0.04 * stress, 1 - BOB_HOLDS  # Ann's, on her serve and on Bob's
    while True:
        ann_sets = bob_sets = ann_games = bob_games = games = 0
        while ann_sets < 2 and bob_sets < 2:
            tiebreak = ann_games == 6 and bob_games == 6
            ann, bob, needed, chance = 0, 0, 7 if tiebreak else 4, chances[games % 2]
            while (ann < needed and bob < needed) or -2 < ann - bob < 2:
                if tiebreak:
                    chance = chances[(games + (ann + bob + 1) // 2) % 2]
                if random() < chance:
                    ann += 1
                else:
                    bob += 1
            ann_games, bob_games, games = (
                ann_games + (ann > bob),
                bob_games + (bob > ann),
                games + 1,
            )
            if tiebreak or ((ann_games >= 6 or bob_games >= 6) and abs(ann_games - bob_games) >= 2):
                ann_sets, bob_sets = ann_sets + (ann > bob), bob_sets + (bob > ann)
                ann_games = bob_games = 0
        yield ann_sets, bob_sets, games


_MODELS: dict[str, Callable[[Random, float], Ends]] = {
    model.__name__: model for model in (basket, loans, election, queue, tennis)
}


class LoopsPeer:
    def __init__(self, name: str, paths: int, on_gpu: bool) -> None:
        self._model, self._paths, self._generator = _MODELS[name], paths, Random(0)
        self._lines = list(plain.MODELS[name].lines.values())

    def truths(self, stress: float) -> list[list[bool]]:
        measures = zip(*islice(self._model(self._generator, stress), self._paths), strict=True)
        return [
            [value > line for value in values]
            for values, line in zip(measures, self._lines, strict=True)
        ]
