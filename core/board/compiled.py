"""A board as integers: all that the engines share.

`CompiledBoard` holds what shapes an engine's work, and `State` what an event changes in place. Both
are immutable.
Times are in thousandths, and values, chances, spreads, factors and odds in parts per million.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.models import Board, By, Condition

Ints = NDArray[np.int64]

NONE = -1
"""No input, no next phase, no counter or no horizon."""
OPEN = 2**62
"""The size of an open bound."""
OPPOSITE = 256
"""Added to a condition's number for its opposite. Either is a literal."""

# A measure is something that a path ends with: the level, the clock, then each counter.
LEVEL, CLOCK, FIRST_COUNTER = 0, 1, 2


class Rank(NamedTuple):
    """How one scan orders its slots."""

    by: By
    top: int
    caution_milli: int


class Origin(NamedTuple):
    """Where every path begins."""

    phase: int
    clock_milli: int
    level: int
    horizon_milli: int  # the override if there is one, else the board's, else NONE
    counters: tuple[int, ...]


class Written(NamedTuple):
    """The changeable parts as the user spelt them, for giving the board back."""

    values: Mapping[str, Any]
    odds: Mapping[str, Any]
    quotes: list[dict[str, Any]]
    start: Mapping[str, Any]


class Shares(NamedTuple):
    scales: Mapping[str, float]  # as written, without those of 1
    share: Ints  # [regime, move], once scaled


class Lines(NamedTuple):
    conditions: tuple[Condition, ...]  # as written, but for later odds
    low: Ints  # [condition], inclusive
    high: Ints  # [condition], inclusive
    pushes: frozenset[int]  # the whole and quarter lines
    key: object  # stands for these conditions of this board


class State(NamedTuple):
    """What events change. A part that an event leaves alone stays the same object."""

    options: tuple[tuple[tuple[int, int], ...], ...]  # per input, its (value or OUT, chance)
    choices: int  # the product of the option counts: scenarios before any is dropped
    odds: tuple[int, ...]  # per condition; 0 for none
    quotes: Mapping[tuple[int, ...], int]  # rising condition numbers, to odds
    origin: Origin
    shares: Shares
    lines: Lines
    written: Written


class Numbering:
    """Names in order, and each name's number."""

    def __init__(self, names: list[str]) -> None:
        self.names = tuple(names)
        self.numbers = {name: number for number, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True, eq=False)
class CompiledBoard:
    """Moves are grouped by phase and keep their board order within it. Regime 0 is `normal`."""

    spec: Board
    seed: int
    paths: int
    steps: int
    overtime_milli: int
    product_payout: bool
    rank: Rank
    warnings: tuple[str, ...]  # about the board itself, for every answer

    inputs: Numbering
    phases: Numbering
    regimes: Numbering
    counters: Numbering
    conditions: Numbering

    spread: Ints  # [input]
    effects: Ints  # [effect] -> without, input, factor
    regime_rows: Ints  # [row] -> regime, clock low, clock high, level low, level high; inclusive

    phase_start: Ints  # [phase + 1]: a phase's moves are phase_start[p] to phase_start[p + 1]
    share: Ints  # [regime, move], with no scale
    move_by: Ints  # [move] -> input or NONE
    move_time: Ints  # [move]
    move_shift: Ints  # [move]
    move_next: Ints  # [move] -> phase or NONE
    move_retire: Ints  # [move] -> 0 or 1
    credit_counter: Ints  # [move, 8] -> counter, then NONE
    credit_amount: Ints  # [move, 8]
    counter_owner: Ints  # [counter] -> input or NONE

    term_start: Ints  # [condition + 1]: it sums terms[term_start[c] : term_start[c + 1]]
    terms: Ints  # measures
    needs: NDArray[np.uint64]  # [condition] -> a bit per input
    clash: NDArray[np.bool_]  # [condition, condition]: the same `of`, or in one `exclude` list

    families: tuple[tuple[int, tuple[int, ...]], ...]  # (size, rising conditions), by rising size
    slots: int

    @functools.cached_property
    def literals(self) -> dict[str, int]:
        """By `id` and by `!id`."""
        numbers = self.conditions.numbers
        return numbers | {f"!{name}": number + OPPOSITE for name, number in numbers.items()}

    @functools.cached_property
    def scalable(self) -> dict[str, int]:
        """The level and the counters, with their measures."""
        counters = self.counters.numbers.items()
        return {"level": LEVEL} | {name: FIRST_COUNTER + number for name, number in counters}

    @functools.cached_property
    def credits_by_name(self) -> Ints:
        """[credit, move] -> the measures that it adds to, in order of name, then NONE."""
        names = self.counters.names
        by_name = np.array([*sorted(range(len(names)), key=names.__getitem__), NONE])
        places = np.append(np.argsort(by_name[:-1]), len(names))
        credited = np.where(self.credit_amount > 0, self.credit_counter, NONE)
        ordered = np.sort(places[credited], axis=1).T
        measures: Ints = np.where(by_name == NONE, NONE, FIRST_COUNTER + by_name)[ordered]
        return measures[(ordered < len(names)).any(axis=1)]

    @functools.cached_property
    def owners(self) -> list[int]:
        """[measure] -> input or NONE."""
        return [NONE, NONE, *self.counter_owner.tolist()]

    @functools.cached_property
    def measures(self) -> tuple[str, ...]:
        return ("level", "clock", *self.counters.names)
