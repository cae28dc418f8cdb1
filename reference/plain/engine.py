"""A second CPU engine in plain Python, for small boards.

A set of paths is one Python integer, with a bit for each.
"""

import functools
import itertools
import math
import struct
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from jointrank.board.compiled import NONE, OPPOSITE, CompiledBoard, Ints, Rank, State
from jointrank.board.state import board_document
from jointrank.engine.protocol import (
    DEFAULT_QUANTILES,
    PRICE_COLUMNS,
    PRICED,
    RANKED_COLUMNS,
    REDUNDANT,
    SUMMARY_COLUMNS,
    VOID,
    Distributions,
    Prices,
    Questions,
    Ranking,
    Resident,
)
from jointrank.engine.sample import Bits, Planes, Sample, Values
from jointrank.errors import BadInput
from jointrank.reference.plain.numbers import (
    Document,
    PlainBet,
    StakeShares,
    decimal_odds,
    measures_of,
    owner,
    ticks_of,
)
from jointrank.reference.plain.walk import End, PlainWalker, scenarios

Price = dict[str, int | float]

_PRICED = (
    *("slot", "grade", "hits", "mass", "standing", "whole"),
    *("independent", "payout", "refund", "status"),
)
_TURN_S = 200e-6


class PlainEngine:
    """A board that is not urgent lets other threads have the GIL every 200 microseconds."""

    name: Literal["cpu"] = "cpu"
    description = "plain Python"

    def load(self, board: CompiledBoard, *, urgent: bool = True) -> Resident:
        return _PlainResident(board, urgent)


class _PlainResident(Resident):
    """It always simulates afresh."""

    engine_name = "cpu"

    def __init__(self, board: CompiledBoard, urgent: bool) -> None:
        self.board = board
        self._turn_ends_s = math.inf if urgent else 0.0

    def scan(
        self, state: State, rank: Rank, masks: bool = False, sample: Sample | None = None
    ) -> Ranking:
        return self._paths(board_document(self.board, state)).ranking(rank, masks)

    def fetch_planes(self, state: State, sample: Sample) -> Planes:
        paths = self._paths(board_document(self.board, state))
        words = range(0, self.board.paths, 64)
        tests = paths.truth
        if refunded := state.lines.refunded:  # only its place among the planes comes from there
            lands = [[x * (n in refunded) for n, x in enumerate(row)] for row in paths.landed]
            tests = list(map(list.__add__, tests, lands))
        bits = [[[truth >> at & 2**64 - 1 for at in words] for truth in row] for row in tests]
        held = [[truth.bit_count() for truth in row] for row in tests]
        return Planes(*self._scenarios(paths), np.array(bits, np.uint64), np.array(held, np.int64))

    def fetch_values(self, state: State, measures: Sequence[int], sample: Sample) -> Values:
        paths = _Paths(board_document(self.board, state), self._pause, sample.paths)

        def values(name: str) -> Any:
            rows = [[end.measures.get(name, 0) for end in ends] for ends in paths.ends]
            return np.array(rows, np.int32)

        return Values(
            *self._scenarios(paths), {n: values(self.board.measures[n]) for n in measures}
        )

    def query(self, state: State, questions: Questions, sample: Sample | None = None) -> Prices:
        paths = self._paths(board_document(self.board, state))
        prices = [
            paths.price([literal for literal in literals if literal != NONE], quote)
            for literals, quote in zip(*(part.tolist() for part in questions), strict=True)
        ]
        rows = _array([_row(price) for price in prices], PRICE_COLUMNS)
        return Prices(rows, len(paths.scenarios), paths.cut_short)

    def cascade(self, state: State, rank: Rank, others: Sequence[int]) -> list[Ranking]:
        rankings = []
        for out in [(), *zip(others), *itertools.combinations(others, 2)]:
            board = board_document(self.board, state)
            for number in out:
                board["inputs"][number]["value"] = "out"
            rankings.append(self._paths(board).ranking(rank, masks=False))
        return rankings

    def distributions(
        self, state: State, thresholds: int, sample: Sample | None = None
    ) -> Distributions:
        paths = self._paths(board_document(self.board, state))
        summary = np.zeros((len(self.board.measures), SUMMARY_COLUMNS), np.int64)
        table = np.zeros((len(summary), thresholds), np.int64)
        for number, measure in enumerate(self.board.measures):
            if mass := paths.mass_by_value(measure):
                summary[number], rows = _distribution(mass, paths.whole_mass, thresholds)
                table[number, : len(rows)] = rows
        return Distributions(summary, table, len(paths.scenarios), paths.cut_short)

    def _paths(self, board: Document) -> "_Paths":
        return _Paths(board, self._pause)

    def _scenarios(self, paths: "_Paths") -> tuple[Ints, Bits, int]:
        numbers = self.board.inputs.numbers
        out = [sum(1 << numbers[name] for name in each.out) for each in paths.scenarios]
        weights = np.array([each.weight for each in paths.scenarios], np.int64)
        return weights, np.array(out, np.uint64), paths.cut_short

    def _pause(self) -> None:
        if time.perf_counter() > self._turn_ends_s:
            time.sleep(0)
            self._turn_ends_s = time.perf_counter() + _TURN_S


class _Paths:
    """Every path of a board, and what follows from them."""

    def __init__(
        self, board: Document, pause: Callable[[], None], numbers: range | None = None
    ) -> None:
        if board.get("given") or board.get("weight"):
            raise BadInput("the board: the plain engine takes no `given` and no `weight`")
        self._board, self._pause, numbers = (
            board,
            pause,
            numbers or range(board.get("paths", 10_000)),
        )
        self._paths, self._conditions = len(numbers), board["conditions"]
        self._ids = [condition["id"] for condition in self._conditions]
        self.scenarios = list(scenarios(board))
        walkers = (PlainWalker(board, scenario, pause) for scenario in self.scenarios)
        self.ends = [[walker.walk(path) for path in numbers] for walker in walkers]
        self.cut_short = sum(end.cut_short for ends in self.ends for end in ends)
        self.whole_mass = sum(scenario.weight for scenario in self.scenarios) * self._paths
        ticks, measures = ticks_of(board), measures_of(board)
        self._bets = [PlainBet(condition, ticks, measures) for condition in self._conditions]
        self.truth = [
            [self._where(bet.holds, n) for bet in self._bets] for n in range(len(self.ends))
        ]

    def _where(self, test: Callable[[dict[str, int]], object], scenario: int) -> int:
        """The paths of a scenario on which a test of their measures holds."""
        self._pause()
        return sum(bool(test(end.measures)) << path for path, end in enumerate(self.ends[scenario]))

    @functools.cached_property
    def _settled(self) -> list[list[list[StakeShares]]]:
        """[scenario][condition][path] -> its shares of the stake, won and back."""

        def settle(bet: PlainBet, condition: Document, ends: list[End]) -> list[StakeShares]:
            self._pause()
            return [bet.shares(end.measures, condition.get("push"), False) for end in ends]

        pairs = list(zip(self._bets, self._conditions, strict=True))
        return [[settle(*pair, ends) for pair in pairs] for ends in self.ends]

    @functools.cached_property
    def landed(self) -> list[list[int]]:
        """[scenario][condition] -> the paths on which any of its stake comes back."""
        return [
            [sum(bool(back) << path for path, (_, back) in enumerate(paths)) for paths in row]
            for row in self._settled
        ]

    def _count(self, scenario: int, literals: Sequence[int]) -> int:
        paths = (1 << self._paths) - 1
        for literal in literals:
            truth = self.truth[scenario][literal % OPPOSITE]
            paths &= ~truth if literal >= OPPOSITE else truth
        return int(paths.bit_count())

    def price(self, literals: list[int], quote: float, rank: Rank | None = None) -> Price:
        """With a `rank`, it has a grade and a refund unless it cannot be ranked."""
        self._pause()
        needed = set().union(*(self._bets[literal % OPPOSITE].needs for literal in literals))
        weights = {n: s.weight for n, s in enumerate(self.scenarios) if not needed & s.out}
        if not weights:
            return {"status": VOID}
        standing = sum(weights.values()) * self._paths

        def mass(some: list[int]) -> int:
            return sum(weight * self._count(n, some) for n, weight in weights.items())

        def count(some: Sequence[int]) -> int:
            return sum(self._count(n, some) for n in weights)

        hits, payout = count(literals), quote or self._unquoted(literals)
        independent = math.prod(float(mass([literal])) / float(standing) for literal in literals)
        fewer = itertools.combinations(literals, len(literals) - 1)
        redundant = len(literals) > 1 and any(count(some) == hits for some in fewer)
        price: Price = {
            "hits": hits,
            "mass": mass(literals),
            "standing": standing,
            "whole": self.whole_mass,
            "independent": independent,
            "payout": payout,
            "status": REDUNDANT if redundant else PRICED,
        }
        if rank and hits and not redundant and (payout or rank.by != "edge"):
            price["refund"] = refund = payout and self._refund(literals, weights, payout)
            chance = float(price["mass"]) / float(standing) + (refund if rank.by == "edge" else 0)
            error = math.sqrt(max(chance * (1 - chance), 1 / self._paths) * (1 / self._paths))
            sure = chance - rank.caution_milli / 1000 * error
            counted = sure if sure > 0 else chance
            figures = {
                "probability": counted,
                "lift": counted / independent,
                "edge": counted * payout,
            }
            rounded = (_bits(figures[rank.by]) + 2**19) // 2**20
            price["grade"] = rounded - 767 * 2**32 + (2**41 if sure > 0 else 0)
        return price

    def _refund(self, members: list[int], weights: dict[int, int], payout: float) -> float:
        """Return what the paths on which a line lands add to the chance of the whole payout."""
        if not any(self.landed[n][member] for n in weights for member in members):
            return 0.0

        def halves(member: int, part: int) -> int:
            each = ((w, self._settled[n][member]) for n, w in weights.items())
            return sum(w * int(2 * sum(shares[part] for shares in paths)) for w, paths in each)

        standing, chances = sum(weights.values()) * self._paths, []
        for member in members:
            written = self._conditions[member].get("odds")
            odds = payout if len(members) == 1 else written and decimal_odds(written)
            own = float(halves(member, 0)) / float(2 * standing - halves(member, 1))
            chances.append(1 / odds if odds else own)
        total = 0.0
        for scenario, weight in weights.items():
            paths = Counter(zip(*(self._settled[scenario][m] for m in members), strict=True))
            for legs in sorted(paths, key=lambda legs: [back > 0 for _, back in legs[::-1]]):
                if any(back for _, back in legs) and all(won + back for won, back in legs):
                    share = math.prod(
                        won + back * c for (won, back), c in zip(legs, chances, strict=True)
                    )
                    stake = 1 / payout * math.prod(won + back for won, back in legs)
                    paid = max(share, stake) if any(won for won, _ in legs) else stake
                    total += float(paths[legs] * weight) * (paid - all(won for won, _ in legs))
        return total / float(standing)

    def _unquoted(self, literals: list[int]) -> float:
        odds = [None if n >= OPPOSITE else self._conditions[n].get("odds") for n in literals]
        if None in odds or (len(odds) > 1 and self._board.get("payout") != "product"):
            return 0.0
        return math.prod(map(decimal_odds, odds))

    def _slots(self) -> Iterator[tuple[int, ...]]:
        families = self._board.get("combinations", [{"size": size} for size in (2, 3, 4)])
        for family in sorted(families, key=lambda family: family["size"]):
            members = [n for n, id_ in enumerate(self._ids) if id_ in family.get("from", self._ids)]
            yield from itertools.combinations(members, family["size"])

    def ranking(self, rank: Rank, masks: bool) -> Ranking:
        quotes = {frozenset(q["conditions"]): q["odds"] for q in self._board.get("quotes", [])}
        rows = []
        for slot, members in enumerate(self._slots()):
            ids = frozenset(self._ids[n] for n in members)
            subjects = {frozenset(self._bets[n].coefficients.items()) for n in members}
            lists = self._board.get("exclude", [])
            if len(subjects) < len(members) or any(len(ids & set(one)) > 1 for one in lists):
                continue
            price = self.price(
                list(members), decimal_odds(quotes[ids]) if ids in quotes else 0, rank
            )
            if "grade" in price:
                rows.append(_row({**price, "slot": slot}) + [*members, NONE, NONE, NONE][:4])
        rows.sort(key=lambda row: (-row[1], row[0]))
        size = (self._paths + 7) // 8
        bits = b"".join(truth.to_bytes(size, "little") for row in self.truth for truth in row)
        best = _array(rows[: rank.top], RANKED_COLUMNS)
        return Ranking(
            best, len(self.scenarios), len(rows), self.cut_short, bits if masks else None
        )

    def mass_by_value(self, measure: str) -> Counter[int]:
        self._pause()
        mass: Counter[int] = Counter()
        for scenario, ends in zip(self.scenarios, self.ends, strict=True):
            if owner(measure) not in scenario.out:
                for end in ends:
                    mass[end.measures.get(measure, 0)] += scenario.weight
        return mass


def _distribution(
    mass: Counter[int], whole_mass: int, thresholds: int
) -> tuple[list[int], list[int]]:
    """A measure's summary, and the mass that reaches each threshold."""
    total, values = mass.total(), sorted(mass)
    least, greatest = values[0], values[-1]
    up_to = list(zip(values, itertools.accumulate(mass[value] for value in values), strict=True))
    quantiles = [next(v for v, sum_ in up_to if sum_ >= q * total) for q in DEFAULT_QUANTILES]
    strides = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    ranges = (range(least // stride * stride, greatest + 1, stride) for stride in strides)
    cuts = next(cuts for cuts in ranges if len(cuts) <= thresholds)
    reaching = [sum(mass[value] for value in values if value >= cut) for cut in cuts]
    return [total, whole_mass, least, greatest, cuts.step, len(cuts), *quantiles], reaching


def _bits(double: float) -> int:
    return int.from_bytes(struct.pack("<d", double), "little", signed=True)


def _row(price: Price) -> list[int]:
    cells = (price.get(name, 0) for name in _PRICED)
    return [_bits(cell) if isinstance(cell, float) else cell for cell in cells]


def _array(rows: list[list[int]], columns: int) -> Ints:
    return np.array(rows, np.int64).reshape(len(rows), columns)
