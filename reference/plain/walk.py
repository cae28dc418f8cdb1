"""Scenarios and paths in plain Python, read from the board as the user wrote it.

This is the arithmetic spelt out, with no thought for speed. It converts numbers and resolves names
itself, so it checks the compiler too.
"""

import bisect
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

M = 1_000_000
MAX = 2**31 - 1

Document = dict[str, Any]


def ppm(number: float) -> int:
    return round(number * 1e6)


def milli(number: float) -> int:
    return round(number * 1e3)


def philox(counter: tuple[int, int, int, int], key: tuple[int, int]) -> tuple[int, int, int, int]:
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (q >> 32) ^ b ^ k0, q % 2**32, (p >> 32) ^ d ^ k1, p % 2**32
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return a, b, c, d


class Scenario(NamedTuple):
    weight: int
    values: dict[str, int]
    out: set[str]


def scenarios(board: Document) -> Iterator[Scenario]:
    names = [item["id"] for item in board["inputs"]]
    values = [item.get("value", 1) for item in board["inputs"]]
    options = [v if isinstance(v, list) else [{"value": v, "chance": 1}] for v in values]
    for choice in itertools.product(*options):
        weight, chosen, out = M, {}, set()
        for name, option in zip(names, choice, strict=True):
            weight = weight * ppm(option["chance"]) // M
            chosen[name] = 0 if option["value"] == "out" else ppm(option["value"])
            if option["value"] == "out":
                out.add(name)
        value = dict(chosen)
        for effect in board.get("effects", []):
            if chosen[effect["without"]] == 0:
                name = effect["input"]
                value[name] = min(value[name] * ppm(effect["factor"]) // M, 100 * M)
        if weight:
            yield Scenario(weight, value, out)


class End(NamedTuple):
    measures: dict[str, int]  # the level, the clock, and the counters that have begun
    cut_short: bool


class PlainWalker:
    """Walks the paths of one scenario, calling `pause` between short stretches of work."""

    def __init__(self, board: Document, scenario: Scenario, pause: Callable[[], None]) -> None:
        self._board, self._values, self._pause = board, scenario.values, pause
        self._spreads = {item["id"]: ppm(item.get("spread", 0)) for item in board["inputs"]}
        self._can_end = any(move["next"] is None for move in board["moves"])
        self._tables: dict[tuple[str, str], tuple[list[Document], list[int]]] = {}

    def walk(self, path: int) -> End:
        board, start = self._board, self._board["start"]
        phase, clock, level = start["phase"], milli(start.get("clock", 0)), start.get("level", 0)
        horizon = start.get("horizon", board.get("horizon"))
        horizon = None if horizon is None else milli(horizon)
        overtime, counters = milli(board.get("overtime", 0)), dict(start.get("counters", {}))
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
            time = milli(move.get("time", 0))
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
        for row in self._board.get("regimes", []):
            if _within(clock, row.get("clock"), milli) and _within(level, row.get("level"), float):
                return str(row["name"])
        return "normal"

    def _table(self, phase: str, regime: str) -> tuple[list[Document], list[int]]:
        """The phase's moves, and the running sum of their widths."""
        if (phase, regime) not in self._tables:
            moves = [move for move in self._board["moves"] if move["phase"] == phase]
            weights = [_weight(move["weight"], regime) for move in moves]
            shares, widths = _shares(weights, weights), []
            if scales := {
                k: ppm(v) for k, v in self._board.get("scales", {}).items() if ppm(v) != M
            }:
                scaled = [_scaled(*pair, scales) for pair in zip(shares, moves, strict=True)]
                shares = _shares(scaled, weights)
            for move, share in zip(moves, shares, strict=True):
                by = move.get("by")
                top = M if by is None else self._values[by] * (M + self._spreads[by]) // M
                widths.append(share * top // M)
            self._tables[phase, regime] = moves, list(itertools.accumulate(widths))
        return self._tables[phase, regime]


def _shares(sizes: list[int], weights: list[int]) -> list[int]:
    total = max(1, sum(sizes))
    return [max(1, s * 2**24 // total) if w else 0 for s, w in zip(sizes, weights, strict=True)]


def _scaled(share: int, move: Document, scales: dict[str, int]) -> int:
    for name, amount in sorted(move.get("credit", {}).items()):
        if amount and name in scales:
            share = min(share * scales[name] // M, 2**38)
    shift, level = move.get("shift", 0), scales.get("level", M)
    if shift:
        share = min(share * level // M if shift > 0 else share * M // level, 2**38)
    return share


def _weight(weight: Any, regime: str) -> int:
    if isinstance(weight, dict):
        weight = weight.get(regime, weight.get("normal", 0))
    return ppm(weight)


def _within(value: int, span: list[Any] | None, convert: Callable[[float], float]) -> bool:
    low, high = span or (None, None)
    return (low is None or convert(low) <= value) and (high is None or value <= convert(high))
