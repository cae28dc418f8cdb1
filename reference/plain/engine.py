"""A second CPU engine in plain Python, for small boards.

A set of paths is one Python integer, with a bit for each.
"""

import itertools
import math
import operator
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from jointrank.board.compiled import NONE, OPPOSITE, CompiledBoard, Ints, Rank, State
from jointrank.board.state import board_document
from jointrank.engine.protocol import (
    PRICE_COLUMNS,
    PRICED,
    QUANTILES_PPM,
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
from jointrank.reference.plain.walk import Document, End, M, PlainWalker, milli, ppm, scenarios

Price = dict[str, int]

_PRICED = (
    *("slot", "score", "hits", "probability", "standard_error", "independent", "lift", "payout"),
    *("stands", "fair_odds", "edge", "status"),
)
_TESTS = {"min": operator.ge, "max": operator.le, "over": operator.gt, "under": operator.lt}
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
        bits = [[[truth >> at & 2**64 - 1 for at in words] for truth in row] for row in paths.truth]
        held = [[truth.bit_count() for truth in row] for row in paths.truth]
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
        table = np.zeros((len(summary), thresholds, 2), np.int64)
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
        self.truth = [[self._where(c, ends) for c in self._conditions] for ends in self.ends]
        self._needs = [
            set(condition.get("needs", map(_owner, _summed(condition))))
            for condition in self._conditions
        ]

    def _where(self, condition: Document, ends: list[End]) -> int:
        """The paths on which it holds."""
        self._pause()
        convert = milli if condition["of"] == "clock" else float
        tests = [(_TESTS[key], convert(condition[key])) for key in _TESTS if key in condition]
        values = (sum(end.measures.get(name, 0) for name in _summed(condition)) for end in ends)
        holds = (all(test(value, bound) for test, bound in tests) for value in values)
        return sum(bit << path for path, bit in enumerate(holds))

    def _count(self, scenario: int, literals: Sequence[int]) -> int:
        paths = (1 << self._paths) - 1
        for literal in literals:
            truth = self.truth[scenario][literal % OPPOSITE]
            paths &= ~truth if literal >= OPPOSITE else truth
        return int(paths.bit_count())

    def price(self, literals: list[int], quote: int, rank: Rank | None = None) -> Price:
        """With a `rank`, it has a score unless it cannot be ranked."""
        self._pause()
        needed = set().union(*(self._needs[literal % OPPOSITE] for literal in literals))
        weights = {n: s.weight for n, s in enumerate(self.scenarios) if not needed & s.out}
        if not weights:
            return {"status": VOID}
        mass = sum(weights.values()) * self._paths

        def chance(some: list[int]) -> int:
            return int(
                sum(weight * self._count(n, some) for n, weight in weights.items()) * M // mass
            )

        def count(some: Sequence[int]) -> int:
            return sum(self._count(n, some) for n in weights)

        def lifted(figure: int) -> int:
            for single in singles:
                figure = min(figure * M // max(single, 1), M * M)
            return figure

        hits, probability = count(literals), chance(literals)
        singles, independent = [chance([literal]) for literal in literals], M
        for single in singles:
            independent = independent * single // M
        error = math.isqrt(probability * (M - probability) // self._paths)
        error, payout = max(error, M // self._paths) + 1, quote or self._unquoted(literals)
        fewer = itertools.combinations(literals, len(literals) - 1)
        redundant = len(literals) > 1 and any(count(some) == hits for some in fewer)
        price = {
            "hits": hits,
            "probability": probability,
            "standard_error": error,
            "fair_odds": M * M // probability if probability else 0,
            "independent": independent,
            "lift": lifted(probability),
            "payout": payout,
            "edge": probability * payout // M - M if payout else 0,
            "stands": mass * M // self.whole_mass,
            "status": REDUNDANT if redundant else PRICED,
        }
        if rank and hits and not redundant and (payout or rank.by != "edge"):
            sure = max(0, probability - error * rank.caution_milli // 1000)
            scores = {"probability": sure, "lift": lifted(sure), "edge": sure * payout // M - M}
            price["score"] = scores[rank.by]
        return price

    def _unquoted(self, literals: list[int]) -> int:
        odds = [None if n >= OPPOSITE else self._conditions[n].get("odds") for n in literals]
        if None in odds or (len(odds) > 1 and self._board.get("payout") != "product"):
            return 0
        payout = M
        for written in odds:
            payout = min(payout * _odds(written) // M, 5000 * M)
        return payout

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
            subjects = {frozenset(_summed(self._conditions[n])) for n in members}
            lists = self._board.get("exclude", [])
            if len(subjects) < len(members) or any(len(ids & set(one)) > 1 for one in lists):
                continue
            price = self.price(list(members), _odds(quotes[ids]) if ids in quotes else 0, rank)
            if "score" in price:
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
            if _owner(measure) not in scenario.out:
                for end in ends:
                    mass[end.measures.get(measure, 0)] += scenario.weight
        return mass


def _distribution(
    mass: Counter[int], whole_mass: int, thresholds: int
) -> tuple[list[int], list[tuple[int, int]]]:
    """A measure's summary, and its chance and mass at each threshold."""
    total, values = mass.total(), sorted(mass)
    least, greatest = values[0], values[-1]
    mean = sum(value * mass[value] for value in values) * M // total
    up_to = list(zip(values, itertools.accumulate(mass[value] for value in values), strict=True))
    quantiles = [next(v for v, sum_ in up_to if sum_ * M >= q * total) for q in QUANTILES_PPM]
    strides = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    ranges = (range(least // stride * stride, greatest + 1, stride) for stride in strides)
    cuts = next(cuts for cuts in ranges if len(cuts) <= thresholds)
    reaching = [sum(mass[value] for value in values if value >= cut) for cut in cuts]
    summary = [total * M // whole_mass, mean, least, greatest, cuts.step, len(cuts), *quantiles]
    return summary, [(part * M // total, part) for part in reaching]


def _summed(condition: Document) -> list[str]:
    return condition["of"] if isinstance(condition["of"], list) else [condition["of"]]


def _owner(counter: str) -> str:
    return counter[: max(0, counter.rfind("."))]


def _odds(written: Any) -> int:
    if not isinstance(written, str):
        return ppm(written)
    if "/" in written:
        won, staked = map(int, written.split("/"))
        return M + won * M // staked
    return M + (int(written) * 10**4 if written[0] == "+" else 10**8 // -int(written))


def _row(price: Price) -> list[int]:
    return [price.get(name, 0) for name in _PRICED]


def _array(rows: list[list[int]], columns: int) -> Ints:
    return np.array(rows, np.int64).reshape(len(rows), columns)
