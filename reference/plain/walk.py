"""Scenarios and paths in plain Python, read from the board as the user wrote it.

This is the arithmetic spelt out, with no thought for speed. It converts numbers and resolves names
itself, so it checks the compiler too.
"""

import bisect
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from jointrank.reference.plain.numbers import MAX, Document, in_ticks, on_tick, owner, ticks_of

M = 1_000_000


def philox(counter: tuple[int, int, int, int], key: tuple[int, int]) -> tuple[int, int, int, int]:
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (q >> 32) ^ b ^ k0, q % 2**32, (p >> 32) ^ d ^ k1, p % 2**32
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return a, b, c, d


class Scenario(NamedTuple):
    weight: int
    values: dict[str, float]
    out: set[str]  # those that void their conditions


def scenarios(board: Document) -> Iterator[Scenario]:
    names = [item["id"] for item in board["inputs"]]
    values = [item.get("value", 1) for item in board["inputs"]]
    options = [v if isinstance(v, list) else [{"value": v, "chance": 1}] for v in values]
    sums = [math.fsum(option["chance"] for option in each) for each in options]
    played = {owner(name) for name, so_far in board["start"].get("counters", {}).items() if so_far}
    for choice in itertools.product(*options):
        chance, chosen, out = 1.0, {}, set()
        for name, option, whole in zip(names, choice, sums, strict=True):
            chance *= option["chance"] / whole
            chosen[name] = 0.0 if option["value"] == "out" else max(float(option["value"]), 0.0)
            if option["value"] == "out" and name not in played:
                out.add(name)
        value = dict(chosen)
        for effect in board.get("effects", []):
            if chosen[effect["without"]] == 0:
                name = effect["input"]
                value[name] = min(value[name] * max(effect["factor"], 0), 100.0)
        if weight := round(chance * 2e11):
            yield Scenario(weight, value, out)


class End(NamedTuple):
    measures: dict[str, int]  # the level, the clock in ticks, and the counters that have begun
    cut_short: bool


class PlainWalker:
    """Walks the paths of one scenario, calling `pause` between short stretches of work."""

    def __init__(self, board: Document, scenario: Scenario, pause: Callable[[], None]) -> None:
        self._board, self._values, self._pause = board, scenario.values, pause
        self._spreads = {item["id"]: round(item.get("spread", 0) * 1e6) for item in board["inputs"]}
        self._ticks = ticks = ticks_of(board)
        self._clock_spans = [
            [None if end is None else on_tick(end, ticks) * ticks for end in row.get("clock") or ()]
            for row in board.get("regimes", [])
        ]
        self._can_end = any(move["next"] is None for move in board["moves"])
        self._tables: dict[tuple[str, str], tuple[list[Document], list[int]]] = {}

    def walk(self, path: int) -> End:
        board, start = self._board, self._board["start"]
        phase, level, counters = (
            start["phase"],
            start.get("level", 0),
            dict(start.get("counters", {})),
        )
        clock = in_ticks(start.get("clock", 0), self._ticks)
        horizon, overtime = self._period(clock)
        keep, words = self._keep(path), self._words(path, stream=0)
        made, cut_short = 0, False
        for draw in itertools.count():
            if phase is None:
                break
            if horizon is not None and clock >= horizon:
                if level != 0 or overtime == 0:
                    break
                horizon = clock + overtime
            if made == board["steps"]:
                cut_short = horizon is not None or self._can_end
                break
            moves, sums = self._table(phase, self._regime(clock, level))
            if draw == 16 * board["steps"] + 256 or sums[-1] == 0:
                cut_short = True
                break
            u = next(words)
            move = moves[bisect.bisect_right(sums, u * sums[-1] >> 32)]
            if "by" in move and (u * 0x9E3779B9 % 2**32) >> 16 > keep[move["by"]]:
                continue
            time = in_ticks(move.get("time", 0), self._ticks)
            if horizon is not None and clock + time > horizon:
                clock = min(horizon, MAX)
                continue
            clock, level = min(clock + time, MAX), level + move.get("shift", 0)
            for name, amount in move.get("credit", {}).items():
                counters[name] = min(counters.get(name, 0) + amount, MAX)
            phase, made = move["next"], made + 1
            if move.get("retire"):
                keep[move["by"]] = -1
        return End({**counters, "level": level, "clock": clock}, cut_short)

    def _period(self, clock: int) -> tuple[int | None, int]:
        """Return the first horizon of a path that starts at `clock`, and its overtime."""
        board = self._board
        if (end := board["start"].get("horizon", board.get("horizon"))) is None:
            return None, 0
        horizon, overtime = (in_ticks(x, self._ticks) for x in (end, board.get("overtime", 0)))
        if horizon < in_ticks(board.get("horizon", 0), self._ticks) or not overtime:
            return horizon, 0
        return horizon + overtime * math.ceil(Fraction(max(clock - horizon, 0), overtime)), overtime

    def _words(self, path: int, stream: int) -> Iterator[int]:
        seed = self._board.get("seed", 0)
        for block in itertools.count():
            self._pause()
            yield from philox((path, block, stream, 0), (seed % 2**32, seed // 2**32))

    def _keep(self, path: int) -> dict[str, int]:
        keep = {}
        for (name, spread), word in zip(self._spreads.items(), self._words(path, 1), strict=False):
            low = (M - spread) * 65535 // (M + spread)
            keep[name] = low + (word * (65536 - low) >> 32)
        return keep

    def _regime(self, clock: int, level: int) -> str:
        for row, span in zip(self._board.get("regimes", []), self._clock_spans, strict=True):
            if _within(clock, span) and _within(level, row.get("level")):
                return str(row["name"])
        return "normal"

    def _table(self, phase: str, regime: str) -> tuple[list[Document], list[int]]:
        """The phase's moves, and the running sum of their widths."""
        if (phase, regime) not in self._tables:
            moves = [move for move in self._board["moves"] if move["phase"] == phase]
            sizes = []
            for move in moves:
                by, weight = move.get("by"), _weight(move, regime, self._board.get("scales", {}))
                top = 1 if by is None else self._values[by] * ((M + self._spreads[by]) / M)
                sizes.append(weight * top if weight * top >= sys.float_info.min else 0.0)
            shift = 48 - math.frexp(max(sizes))[1]
            widths = (int(math.ldexp(size, shift)) for size in sizes)
            self._tables[phase, regime] = moves, list(itertools.accumulate(widths))
        return self._tables[phase, regime]


def _weight(move: Document, regime: str, scales: dict[str, float]) -> float:
    written = move["weight"]
    if isinstance(written, dict):
        written = written.get(regime, written.get("normal", 0))
    weight = float(written)
    for name, amount in sorted(move.get("credit", {}).items()):
        weight *= scales.get(name, 1) if amount else 1
    shift, level = move.get("shift", 0), scales.get("level", 1)
    return float(weight * level if shift > 0 else weight / level if shift < 0 else weight)


def _within(value: int, span: list[Any] | None) -> bool:
    low, high = span or (None, None)
    return (low is None or low <= value) and (high is None or value <= high)
