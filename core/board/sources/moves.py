"""The source that walks a table of moves, and the start and scales that events give it."""

import copy
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from jointrank.board.clock import MAX_TICKS, in_ticks
from jointrank.board.compiled import (
    CLOCK,
    FIRST_COUNTER,
    LEVEL,
    NONE,
    CompiledBoard,
    Floats,
    Ints,
    Numbering,
    Origin,
    Process,
    Setup,
)
from jointrank.board.models import Board, Event, StartChange
from jointrank.board.names import look_up
from jointrank.board.sources.source import Source
from jointrank.errors import unknown
from jointrank.units import MAX

_NOT_RULES = ("spec", "paths")
_TIMES = ("clock", "horizon")


@dataclass(frozen=True, eq=False, kw_only=True)
class Moves(Source):
    """A table of moves as arrays.

    Moves are grouped by phase and keep their board order within it. Regime 0 is `normal`.
    """

    spec: Board
    ticks: int  # of the clock, in each of the user's units of time
    time_faults: tuple[str, ...]  # of the moves whose times those ticks would misread
    spread: Ints  # [input]
    phases: Numbering
    regimes: Numbering
    counters: Numbering
    regime_rows: Ints  # [row] -> regime, clock low and high, level low and high
    phase_start: Ints  # [phase + 1]: phase p has the moves from [p] up to [p + 1]
    move_weights: Floats  # [regime, move], with no scale
    move_by: Ints  # [move] -> input or NONE
    move_time: Ints  # [move]
    move_shift: Ints  # [move]
    move_next: Ints  # [move] -> phase or NONE
    move_retire: Ints  # [move] -> 0 or 1
    credit_counter: Ints  # [move, 8] -> counter, then NONE
    credit_amount: Ints  # [move, 8]

    is_tabulated_by_engines: ClassVar[bool] = True
    measure_noun: ClassVar[str] = "counter"

    @functools.cached_property
    def summable(self) -> Mapping[str, int]:
        return {name: FIRST_COUNTER + number for name, number in self.counters.numbers.items()}

    def cells(self, measure: int) -> tuple[Fraction | int | None, float]:
        return self.ticks if measure == CLOCK else 1, MAX

    def first_setup(self) -> Setup:
        start = self.spec.start.written()
        return self.rescaled(Setup(self._origin(start), start), self.spec.scales)

    def setup_after(self, setup: Setup, event: Event) -> Setup:
        if event.start is not None:
            start = _merged(setup.start, event.start)
            setup = setup._replace(origin=self._origin(start), start=start)
        return self.rescaled(setup, event.scales) if event.scales else setup

    def rescaled(self, setup: Setup, changes: Mapping[str, float | None]) -> Setup:
        """Merge `changes` into the scales, and weigh the moves anew. None, like 1, is no scale.

        A scale makes the moves that feed its counter, or that raise the level, more likely.
        """
        scales = dict(setup.scales)
        for name, factor in changes.items():
            if name not in self._scalable:
                raise unknown("scales", "counter", name, self._scalable)
            if factor is None or factor == 1:
                scales.pop(name, None)
            else:
                scales[name] = factor
        weights = self.move_weights
        if scales:
            factors = np.ones(len(self.measures) + 1)  # the last is for NONE
            for name, factor in scales.items():
                factors[self._scalable[name]] = factor
            for measures in self._credits_by_name:
                weights = weights * factors[measures]
            sides = (self.move_shift > 0, self.move_shift < 0)
            up, down = (np.where(side, factors[LEVEL], 1) for side in sides)
            weights = weights * up / down
        return setup._replace(scales=scales, move_weights=weights)

    def faults(self, setup: Setup) -> Iterator[str]:
        for key in _TIMES:
            time = setup.start.get(key, 0)
            if time > 0 and not self._has_time:
                yield (
                    f"start.{key}: no move takes time, so {time:g} would change nothing and every "
                    "path would still be whole; give the moves a `time` and the board a `horizon`"
                )
            elif round(time * self.ticks) > MAX_TICKS:
                yield (
                    f"start.{key}: {time:g} is past the {MAX_TICKS / self.ticks:,.10g} that this "
                    "board's fine times leave room for; store the board with a longer `horizon`"
                )
        yield from self.time_faults

    def write(self, process: Process, document: dict[str, Any]) -> None:
        super().write(process, document)
        document["start"] = copy.deepcopy(process.setup.start)
        document["scales"] = dict(process.setup.scales)
        if not process.setup.scales:
            del document["scales"]

    def stand_in(self) -> dict[str, Any]:
        document = self.spec.written()
        # A stored board may have times that a new one would be refused for.
        start = {key: value for key, value in document["start"].items() if key not in _TIMES}
        moves = [move | {"time": round(move.get("time", 0), 3)} for move in document["moves"]]
        return document | {"start": start, "moves": moves}

    def walks_like(self, other: Source) -> bool:
        def rules(source: Source) -> list[object]:
            parts = (
                getattr(source, each.name) for each in fields(source) if each.name not in _NOT_RULES
            )
            return [
                part.tobytes() if isinstance(part, np.ndarray) else getattr(part, "names", part)
                for part in parts
            ]

        return other is self or (
            isinstance(other, Moves)
            and (other.spec.horizon, other.spec.overtime) == (self.spec.horizon, self.spec.overtime)
            and rules(other) == rules(self)
        )

    @functools.cached_property
    def _has_time(self) -> bool:
        return bool(self.move_time.any())

    @functools.cached_property
    def _scalable(self) -> dict[str, int]:
        return {"level": LEVEL, **self.summable}

    @functools.cached_property
    def _credits_by_name(self) -> Ints:
        """Return, by [credit, move], the measures that a move adds to, in order of name."""
        names = self.counters.names
        by_name = np.array([*sorted(range(len(names)), key=names.__getitem__), NONE])
        places = np.append(np.argsort(by_name[:-1]), len(names))
        credited = np.where(self.credit_amount > 0, self.credit_counter, NONE)
        ordered = np.sort(places[credited], axis=1).T
        measures: Ints = np.where(by_name == NONE, NONE, FIRST_COUNTER + by_name)[ordered]
        return measures[(ordered < len(names)).any(axis=1)]

    def _origin(self, start: Mapping[str, Any]) -> Origin:
        counters, played = [0] * len(self.counters), 0
        for name, amount in start.get("counters", {}).items():
            number = look_up(self.counters, name, "start.counters", "counter")
            counters[number], owner = amount, self.owners[FIRST_COUNTER + number]
            if amount and owner != NONE:
                played |= 1 << owner
        phase = look_up(self.phases, start["phase"], "start.phase", "phase")
        clock, level = in_ticks(start.get("clock", 0), self.ticks), start.get("level", 0)
        horizon, overtime = _period(self.spec, self.ticks, start.get("horizon"), clock)
        return Origin(phase, clock, level, horizon, overtime, played, tuple(counters))


def moves_of(board: CompiledBoard, field: str = "board") -> Moves:
    """Return a board's moves, for work that needs them. `field` is blamed if it has none."""
    if not isinstance(board.source, Moves):
        raise board.source.lacks_moves(field)
    return board.source


def _merged(start: Mapping[str, Any], change: StartChange) -> dict[str, Any]:
    merged = {**start, **change.written()}
    if "counters" in merged:
        merged["counters"] = {**start.get("counters", {}), **change.counters}
    return {key: value for key, value in merged.items() if value is not None}


def _period(spec: Board, ticks: int, asked: float | None, clock: int) -> tuple[int, int]:
    """Return the horizon that `clock` runs to, and the overtime that follows a tie there."""
    if (end := spec.horizon if asked is None else asked) is None:
        return NONE, 0
    horizon, overtime = in_ticks(end, ticks), in_ticks(spec.overtime, ticks)
    if horizon < in_ticks(spec.horizon or 0, ticks):  # such as half time, when a tie stands
        return horizon, 0
    if overtime and clock > horizon:  # the game is in one of its overtimes already
        horizon = clock + (horizon - clock) % overtime
    return horizon, overtime
