"""A board as arrays of numbers: all that the engines share.

`CompiledBoard` holds what shapes an engine's work, and `State` what an event changes in place. Both
are immutable. Times are in the board's ticks, and spreads in parts per million.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.models import By, Condition
from jointrank.board.sources.table import AnyBoard
from jointrank.board.table import SampleTable

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

NONE = -1
"""No input, no next phase, no counter or no horizon."""
OPEN = 2**63 - 2
"""The size of an open bound, which no sum reaches."""
OPPOSITE = 256
"""Added to a condition's number for its opposite. Either is a literal."""

# A measure is something that a path ends with: the level, the clock, then each counter.
# On a board of samples, the measures are the table's columns, and all count as counters.
LEVEL, CLOCK, FIRST_COUNTER = 0, 1, 2

# How a sum is worked out: in whole numbers; as one column of doubles; or in rounded doubles.
EXACT, AS_UPLOADED, ROUNDED = range(3)


class Sum(NamedTuple):
    """What a condition, a leg or a distribution reads. Its *kept* value is always a whole number.

    An `EXACT` sum is kept as `x * unit` where the user sees `x`. Any other is a double, which is
    kept as its rank among all doubles (see `sums.ordinal`), so that it compares in the same way.
    """

    terms: tuple[tuple[int, float], ...]  # each measure, rising, with what multiplies its cells
    unit: int = 1
    kind: int = EXACT
    reads_clock: bool = False

    @property
    def measures(self) -> list[int]:
        return [measure for measure, _ in self.terms]

    @property
    def is_whole(self) -> bool:
        return self.kind == EXACT and self.unit == 1


class Rank(NamedTuple):
    """How one scan orders its slots."""

    by: By
    top: int
    caution_milli: int


class Origin(NamedTuple):
    """Where every path begins."""

    phase: int
    clock: int
    level: int
    horizon: int  # the end of the period that the clock is in, or NONE
    overtime: int  # what a tie at the horizon adds to it
    played: int  # a bit for each input that has a counter above 0, and so voids nothing
    counters: tuple[int, ...]


class Written(NamedTuple):
    """The changeable parts as the user spelt them, for giving the board back."""

    values: Mapping[str, Any]
    odds: Mapping[str, Any]
    quotes: list[dict[str, Any]]
    start: Mapping[str, Any]


class Scaled(NamedTuple):
    scales: Mapping[str, float]  # as written, without those of 1
    move_weights: Floats  # [regime, move], once scaled


class Landing(NamedTuple):
    """The value at which a line neither wins nor loses outright, and what the stake does there."""

    value: int
    halves_won: int
    halves_back: int


class Lines(NamedTuple):
    """The conditions' bounds, as the tests that an engine puts to each path.

    There is a test for each condition. If a line with a price can land, as many tests follow
    again: each holds where its condition's line lands, or else nowhere.
    """

    conditions: tuple[Condition, ...]  # as written, but for later odds
    low: Ints  # [test], inclusive
    high: Ints  # [test], inclusive
    landings: Mapping[int, Landing]  # of every condition that refunds a push
    refunded: frozenset[int]  # those of them that have odds or are in a quote
    key: object  # stands for these conditions of this board

    def halves(self) -> Ints:
        """Return each condition's halves of the stake that are won, and given back, if it lands."""
        halves = np.zeros((len(self.conditions), 2), np.int64)
        for number in self.refunded:
            halves[number] = self.landings[number][1:]
        return halves


Options = tuple[tuple[float, float], ...]
"""An input's values, of which one may be OUT, each with its chance."""


class State(NamedTuple):
    """What events change. A part that an event leaves alone stays the same object."""

    options: tuple[Options, ...]  # per input
    choices: int  # the product of the option counts: scenarios before any is dropped
    odds: tuple[float, ...]  # per condition; 0 for none
    quotes: Mapping[tuple[int, ...], float]  # rising condition numbers, to odds
    quoted: frozenset[int]  # the conditions that are in any quote
    origin: Origin
    scaled: Scaled
    lines: Lines
    written: Written


class Numbering:
    """Names in order, and each name's number."""

    def __init__(self, names: list[str]) -> None:
        self.names = tuple(names)
        self.numbers = {name: number for number, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self.names)


def _none(*shape: int) -> Any:
    return field(default_factory=lambda: np.zeros((0, *shape), np.int64))


_NO_NAMES = Numbering([])


@dataclass(frozen=True, eq=False, kw_only=True)
class CompiledBoard:
    """Moves are grouped by phase and keep their board order within it. Regime 0 is `normal`."""

    spec: AnyBoard
    paths: int
    product_payout: bool
    rank: Rank
    inputs: Numbering
    counters: Numbering
    spread: Ints  # [input]
    warnings: tuple[str, ...] = ()  # about the board itself, for every answer

    # Its paths come from a table, or else from the process below.
    table: SampleTable | None = None

    seed: int = 0
    steps: int = 0
    ticks: int = 1000  # of the clock, in each of the user's units of time
    phases: Numbering = _NO_NAMES
    regimes: Numbering = _NO_NAMES
    effects: Ints = _none(2)  # [effect] -> without, input
    effect_factors: Floats = _none()  # [effect]
    regime_rows: Ints = _none(5)  # [row] -> regime, clock low and high, level low and high
    phase_start: Ints = _none()  # [phase + 1]: its moves are phase_start[p] to phase_start[p + 1]
    move_weights: Floats = _none(0)  # [regime, move], with no scale
    move_by: Ints = _none()  # [move] -> input or NONE
    move_time: Ints = _none()  # [move]
    move_shift: Ints = _none()  # [move]
    move_next: Ints = _none()  # [move] -> phase or NONE
    move_retire: Ints = _none()  # [move] -> 0 or 1
    credit_counter: Ints = _none(8)  # [move, 8] -> counter, then NONE
    credit_amount: Ints = _none(8)  # [move, 8]

    conditions: Numbering = _NO_NAMES
    sums: tuple[Sum, ...] = ()  # [condition]; and the same for kernels:
    term_start: Ints = _none()  # [condition + 1]: its terms are term_start[c] to term_start[c + 1]
    terms: Ints = _none()  # [term] -> measure
    term_factors: Ints = _none()  # [term]; the bits of a double, unless its sum is EXACT
    sum_kinds: Ints = _none()  # [condition]
    needs: NDArray[np.uint64] = _none()  # [condition] -> a bit per input
    clash: NDArray[np.bool_] = _none(0)  # [condition, condition]: the same `of`, or excluded
    families: tuple[tuple[int, tuple[int, ...]], ...] = ()  # (size, rising conditions), by size
    slots: int = 0

    @functools.cached_property
    def literals(self) -> dict[str, int]:
        """By `id` and by `!id`."""
        numbers = self.conditions.numbers
        return numbers | {f"!{name}": number + OPPOSITE for name, number in numbers.items()}

    @functools.cached_property
    def counter_measures(self) -> dict[str, int]:
        first = 0 if self.table else FIRST_COUNTER
        return {name: first + number for name, number in self.counters.numbers.items()}

    @functools.cached_property
    def scalable(self) -> dict[str, int]:
        """The level and the counters, with their measures."""
        return ({} if self.table else {"level": LEVEL}) | self.counter_measures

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
    def has_time(self) -> bool:
        return bool(self.move_time.any())

    @functools.cached_property
    def measure_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.measures)}

    @functools.cached_property
    def owners(self) -> list[int]:
        """[measure] -> input or NONE."""
        return [self.inputs.numbers.get(name.rpartition(".")[0], NONE) for name in self.measures]

    @functools.cached_property
    def measures(self) -> tuple[str, ...]:
        return self.table.names if self.table else ("level", "clock", *self.counters.names)
