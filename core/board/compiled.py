"""A board as arrays of numbers: all that the engines share.

`CompiledBoard` holds what shapes an engine's work, and `State` what an event changes in place. Both
are immutable. Times are in the board's ticks, and spreads in parts per million.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.models import By, Condition

if TYPE_CHECKING:
    from jointrank.board.given import Given
    from jointrank.board.sources import AnyBoard
    from jointrank.board.sources.source import Source

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

NONE = -1
"""No input, no next phase, no counter or no horizon."""
OPEN = 2**63 - 2
"""The size of an open bound, which no sum reaches."""
OPPOSITE = 256
"""A *literal* is a condition's number, or that number plus this for the condition's opposite."""

# A measure is something that a path ends with. Those of a board of moves come in this order.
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
    def is_one_measure(self) -> bool:
        """Say whether the sum's values are simply those of one measure."""
        return self.kind != ROUNDED and len(self.terms) == 1 and self.terms[0][1] == 1

    @property
    def is_whole(self) -> bool:
        return self.kind == EXACT and self.unit == 1


class Weighting(NamedTuple):
    """How a board weighs its paths."""

    kind: str  # "relative", "log" or "ratio"
    measure: str
    total: Sum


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


class Setup(NamedTuple):
    """The start and the scales of a board of moves. Other sources leave them at these defaults."""

    origin: Origin = Origin(0, 0, 0, NONE, 0, 0, ())
    start: Mapping[str, Any] = {}  # as written
    scales: Mapping[str, float] = {}  # as written, without those of 1
    move_weights: Floats = np.zeros((0, 0))  # [regime, move], once scaled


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
        """Return each condition's halves of the stake that are won, and returned, if it lands."""
        halves = np.zeros((len(self.conditions), 2), np.int64)
        for number in self.refunded:
            halves[number] = self.landings[number][1:]
        return halves


Options = tuple[tuple[float, float], ...]
"""An input's values, of which one may be OUT, each with its chance."""


class Process(NamedTuple):
    """Everything that decides how a board's paths end."""

    options: tuple[Options, ...]  # per input
    choices: int  # the product of the option counts: scenarios before any is dropped
    written: Mapping[str, Any]  # the values that events have given to inputs
    setup: Setup
    former: Mapping[str, Any] = {}  # the last of those that each input had before it went out


class PriceList(NamedTuple):
    """The odds on offer. They change no path and no truth."""

    odds: tuple[float, ...]  # per condition; 0 for none
    quotes: Mapping[tuple[int, ...], float]  # rising condition numbers, to odds
    quoted: frozenset[int]  # the conditions that are in any quote
    written_odds: Mapping[str, Any]  # those that events have given
    written_quotes: list[dict[str, Any]]


class State(NamedTuple):
    """The parts of a board that events change.

    A part that an event leaves alone stays the same object. So work is reused by comparing whole
    parts with `is`, and a new field in a part can never get a stale answer.
    """

    process: Process
    lines: Lines
    prices: PriceList
    given: "Mapping[str, Given]"

    @property
    def choices(self) -> int:
        return self.process.choices


class Numbering:
    """Names in order, and each name's number."""

    def __init__(self, names: list[str]) -> None:
        self.names = tuple(names)
        self.numbers = {name: number for number, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self.names)


def ints(values: Any, *columns: int) -> Ints:
    return np.array(values, dtype=np.int64).reshape(len(values), *columns)


def no_rows(*shape: int) -> Any:
    """Return a dataclass field whose default is an empty array."""
    return field(default_factory=lambda: np.zeros((0, *shape), np.int64))


@dataclass(frozen=True, eq=False, kw_only=True)
class CompiledBoard:
    """A source of paths, with the conditions to test on them and the combinations to rank."""

    spec: "AnyBoard"
    source: "Source"
    paths: int
    product_payout: bool
    rank: Rank
    weighting: Weighting | None = None

    conditions: Numbering = Numbering([])
    sums: tuple[Sum, ...] = ()  # [condition]; the next four fields say the same for kernels
    term_start: Ints = no_rows()  # [condition + 1]: c has the terms from [c] up to [c + 1]
    terms: Ints = no_rows()  # [term] -> measure
    term_factors: Ints = no_rows()  # [term]; the bits of a double, unless its sum is EXACT
    sum_kinds: Ints = no_rows()  # [condition]
    needs: NDArray[np.uint64] = no_rows()  # [condition] -> a bit per input
    clash: NDArray[np.bool_] = no_rows(0)  # [condition, condition]: the same `of`, or excluded
    families: tuple[tuple[int, tuple[int, ...]], ...] = ()  # (size, rising conditions), by size
    slots: int = 0

    @functools.cached_property
    def inputs(self) -> Numbering:
        return self.source.inputs

    @functools.cached_property
    def measures(self) -> tuple[str, ...]:
        return self.source.measures.names

    @functools.cached_property
    def lone_sums(self) -> dict[str, Sum]:
        """Return the dict in which `sum_of` keeps the sum of each measure alone, by its name."""
        return {}

    @functools.cached_property
    def literals(self) -> dict[str, int]:
        """Map each `id` and `!id` to its literal."""
        numbers = self.conditions.numbers
        return numbers | {f"!{name}": number + OPPOSITE for name, number in numbers.items()}
