"""What a board's numbers mean, in plain Python: its clock, its odds, its sums and its lines."""

import functools
import math
import operator
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

Document = dict[str, Any]
StakeShares = tuple[Fraction, Fraction]
"""Of a leg's stake on one path: what is won, and what comes back."""

MAX = 2**31 - 1

_TESTS = {"min": operator.ge, "max": operator.le, "over": operator.gt, "under": operator.lt}


def ticks_of(board: Document) -> int:
    """Return how many ticks of the clock make one unit of the board's time."""
    times = [move.get("time", 0) for move in board["moves"]]
    horizon, overtime = board.get("horizon"), board.get("overtime", 0)
    reach = max(board["steps"] * max(times), overtime)
    if horizon is not None:
        reach = max(horizon + 16 * overtime, *times)
    most, ticks = 2**28 / max(reach, 1e-6), 1000

    def divides(parts: int, time: float) -> bool:
        return abs(time * parts - round(time * parts)) <= 1e-12 * abs(time) * parts

    for time in (*times, horizon or 0, overtime):
        if not divides(1000, time):
            parts = Fraction(time).limit_denominator(10**6).denominator
            ticks = math.lcm(ticks, parts)
            if ticks > most or not divides(parts, time):
                return int(10 ** max(n for n in range(3, 16) if n == 3 or 10**n <= most))
    return ticks


def in_ticks(time: float, ticks: int) -> int:
    return min(round(max(time, 0) * ticks), 10**9)


def on_tick(bound: float, ticks: int) -> Fraction:
    """Return a bound on the clock, which is moved to a tick that it all but equals."""
    written = Fraction(str(bound))
    nearest = Fraction(round(written * ticks), ticks)
    return nearest if abs(written - nearest) <= abs(written) / (5 * 10**7) else written


def decimal_odds(written: Any) -> float:
    if not isinstance(written, str):
        return float(written)
    if "/" in written:
        return float(1 + Fraction(written))
    size = int(written)
    return float(1 + (Fraction(size, 100) if size > 0 else Fraction(100, -size)))


def owner(counter: str) -> str:
    return counter[: max(0, counter.rfind("."))]


class PlainBet:
    """A condition, or a leg that is written like one, on a board with these `measures` in order."""

    def __init__(self, written: Document, ticks: int, measures: list[str]) -> None:
        of, self._ticks = written["of"], ticks
        named = (
            of if isinstance(of, dict) else dict.fromkeys([of] if isinstance(of, str) else of, 1)
        )
        self.coefficients = {name: named[name] for name in measures if name in named}
        self.needs = set(written.get("needs", map(owner, named)))
        self._bounds = {key: written[key] for key in _TESTS if key in written}
        self._factors = {n: Fraction(str(c)) / self._per(n) for n, c in self.coefficients.items()}
        self._unit = math.lcm(*(_ten_to_hold(c) * self._per(n) for n, c in named.items()))
        largest = sum(map(abs, self._factors.values())) * self._unit * MAX
        self._is_exact = largest < 2**62 and self._unit <= 10**22

    def holds(self, measures: Mapping[str, int]) -> bool:
        value = self._value(measures)
        return all(_TESTS[key](value, bound) for key, bound in self._exact_bounds.items())

    def shares(self, measures: Mapping[str, int], push: str | None, opposite: bool) -> StakeShares:
        """Settle it on one path, under the rule for a line that lands exactly."""
        keys = list(self._bounds)
        is_line = keys in (["over"], ["under"]) and "clock" not in self.coefficients
        line = self._exact_bounds[keys[0]]
        if not is_line or push == "lose" or (push is None and line == 0):
            return Fraction(self.holds(measures) != opposite), Fraction(0)
        is_quarter = self._is_exact and self._unit == 1 and 4 * line % 2 == 1
        lines = [line - Fraction(1, 4), line + Fraction(1, 4)] if is_quarter else [line]
        value = self._value(measures)
        won = sum(value > x if (keys == ["over"]) != opposite else value < x for x in lines)
        return Fraction(won, len(lines)), Fraction(lines.count(value), len(lines))

    def _per(self, name: str) -> int:
        return self._ticks if name == "clock" else 1

    @functools.cached_property
    def _exact_bounds(self) -> dict[str, Fraction]:
        def exact(bound: float) -> Fraction:
            if not self._is_exact:
                return Fraction(float(bound))
            return on_tick(bound, self._unit) if "clock" in self._factors else Fraction(str(bound))

        return {key: exact(bound) for key, bound in self._bounds.items()}

    def _value(self, measures: Mapping[str, int]) -> Fraction:
        if self._is_exact:
            return Fraction(sum(by * measures.get(name, 0) for name, by in self._factors.items()))
        total = size = 0.0
        for name, coefficient in self.coefficients.items():
            term = float(coefficient) / self._per(name) * measures.get(name, 0)
            total, size = total + term, size + abs(term)
        decimals = (47 - math.frexp(size)[1]) * 1233 // 4096
        if 0 <= decimals <= 22:
            total = round(total * float(10**decimals)) / float(10**decimals)
        return Fraction(total)


def _ten_to_hold(coefficient: float) -> int:
    """Return the least power of ten that makes it whole."""
    powers = (int(10**n) for n in range(400))
    return next(power for power in powers if Fraction(str(coefficient)) * power % 1 == 0)


def measures_of(board: Document) -> list[str]:
    credited = (name for move in board["moves"] for name in move.get("credit", {}))
    return ["level", "clock", *dict.fromkeys(credited)]
