"""Inputs as dials. A position is each one's distance from its present value, in its own range.

Nothing is known of how an input acts, so its slopes come from moving it on the same paths. The
move is sized to show well above the noise, since a model may draw other numbers once it changes.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from jointrank.board.compiled import CompiledBoard, Floats, State
from jointrank.board.legs import SettledLeg
from jointrank.board.names import look_up
from jointrank.board.state import with_inputs
from jointrank.errors import BadInput, show
from jointrank.questions.anchoring.dials import Dials, Probe, angles
from jointrank.questions.anchoring.market import Round, Target, chances, worths
from jointrank.units import OUT

_FIRST_REACH = 0.15  # of a range
_FAINT, _CLEAR, _COARSE = 0.12, 0.4, 0.9  # the greatest change of an angle that a probe makes
_MOST_PROBES = 8  # of one input, in one direction
_DIGITS = 9  # of a range that a setting keeps
_LEAST_CHANCE = 1e-18
_PER_QUANTILE = math.sqrt(2 / math.pi)  # the slope of an angle at an even chance


class Inputs(Dials):
    """The inputs that a request may move, each within its `[low, high]`."""

    field = "inputs"
    out_of_reach = "it is out of reach of the inputs, within their ranges"
    pull = 0.0003
    can_unsettle = has_costly_slopes = True
    reads_values = False

    def __init__(
        self, board: CompiledBoard, state: State, ranges: Mapping[str, Sequence[float]]
    ) -> None:
        if board.source.is_fixed:
            raise BadInput("inputs: they change no path of a table; give the board a `model` too")
        self._board, self._state = board, state
        self._numbers = {name: look_up(board.inputs, name, "inputs", "input") for name in ranges}
        for name, ends in ranges.items():
            self._check(name, ends)
        self._is_whole = np.array([self._kind(name) == "int" for name in ranges])
        self._present = self.read(state)
        self._low, self._high = np.array(list(ranges.values()), np.float64).T
        # An origin far outside its range would pull harder than any target can.
        present = np.array(list(self._present.values()), np.float64)
        self._origin: Floats = present.clip(self._low, self._high)
        self.starts_elsewhere = bool((self._origin != present).any())
        self._width = np.where(self._high > self._low, self._high - self._low, 1)
        places = (_DIGITS - np.log10(self._width)).astype(int)
        columns = (self._is_whole, self._origin, self._low, self._high, places)
        self._rules = list(zip(*(column.tolist() for column in columns), strict=True))
        self._least_reach = 1 / np.where(self._is_whole, self._width, 10.0 ** (_DIGITS - 2))

    def aim(self, targets: Sequence[Target]) -> Floats:
        self.reach, self._count = np.maximum(_FIRST_REACH, self._least_reach), len(targets)
        return np.zeros(len(self._origin))

    def allowed(self, position: Floats) -> Floats:
        values = self._values(position)
        is_kept = values == self._origin + position * self._width
        return np.where(is_kept, position, (values - self._origin) / self._width)

    def settings(self, position: Floats) -> dict[str, float]:
        values = self._values(position).tolist()
        return {name: self._setting(n, values[n]) for n, name in enumerate(self._numbers)}

    def turned(self, state: State, settings: dict[str, float]) -> State:
        return with_inputs(self._board, state, settings or self._present)

    def changes(self, state: State, settings: dict[str, float]) -> dict[str, Any]:
        return settings or self.settings(np.zeros(len(self._origin)))

    def read(self, state: State) -> dict[str, float]:
        values = (state.process.options[number][0][0] for number in self._numbers.values())
        return {
            name: int(value) if is_whole else value
            for name, value, is_whole in zip(self._numbers, values, self._is_whole, strict=True)
        }

    def slopes(self, position: Floats, paths: Round, found: Floats, probe: Probe) -> Floats:
        settings, values = self.settings(position), self._values(position).tolist()
        state = self.turned(self._state, settings)
        here, slopes = probe(state), np.zeros((self._count, len(position)))
        if here is None:
            return slopes
        settled = self.angles(np.array([0.0, 1.0])).tolist()
        for n, name in enumerate(settings):
            rooms = (self._high[n] - values[n], self._low[n] - values[n])
            for room in sorted(rooms, key=abs, reverse=True):
                size, least, most = self.reach[n], self._least_reach[n], abs(room) / self._width[n]
                if most < least / 2:
                    break
                faint, coarse = 0.0, math.inf  # the sizes that have proved so
                for _ in range(_MOST_PROBES):
                    size = min(max(size, least), most)
                    value = self._setting(n, values[n] + math.copysign(size * self._width[n], room))
                    if value == values[n]:
                        break
                    if (there := probe(with_inputs(self._board, state, {name: value}))) is None:
                        greatest = math.pi
                    elif greatest := float(np.abs(change := there - here).max()):
                        slopes[:, n] = change * self._width[n] / (value - values[n])
                        self.reach[n] = max(size, least)
                        if there[np.abs(change).argmax()] in settled:
                            greatest = math.pi  # a far smaller move may have settled that leg too
                    if greatest < _FAINT and size < most:
                        faint = size
                    elif greatest > _COARSE and size > least:
                        coarse = size
                    else:
                        break
                    size *= _CLEAR / max(greatest, _CLEAR / 20)
                    size = size if faint < size < coarse else math.sqrt(faint * coarse)
                if slopes[:, n].any():  # otherwise it may still act in the other direction
                    break
        return slopes

    def angles(self, chances: Floats) -> Floats:
        """Spread small chances out as normal quantiles, since weights may resolve them."""
        if self._board.weighting is None:
            return angles(chances)
        small = np.nan_to_num(chances, nan=0.5).clip(_LEAST_CHANCE, 0.5).tolist()
        quantiles = np.array([NormalDist().inv_cdf(chance) for chance in small])
        spread: Floats = angles(np.maximum(chances, 0.5)) + _PER_QUANTILE * quantiles
        return spread

    def paths_worth(self, paths: Round, legs: Sequence[SettledLeg]) -> float | None:
        if self._board.weighting is None:
            return None
        found = np.nan_to_num(chances(paths, legs), nan=0.5).clip(0, 1)
        errors = np.sqrt(found * (1 - found) / worths(paths, legs, found))
        noise = self.angles(found + errors) - self.angles(found)
        return 1 / float(np.mean(noise**2)) if noise.any() else None

    def _values(self, position: Floats) -> Floats:
        values = (self._origin + position * self._width).clip(self._low, self._high)
        return np.where(self._is_whole, values.round(), values)

    def _setting(self, place: int, value: float) -> float:
        is_whole, origin, low, high, places = self._rules[place]
        if is_whole:
            return round(value)
        return float(min(max(value if value == origin else round(float(value), places), low), high))

    def _kind(self, name: str) -> str:
        return self._board.source.input_kind(self._numbers[name])

    def _check(self, name: str, ends: Sequence[float]) -> None:
        (value, _), *others = self._state.process.options[self._numbers[name]]
        field, kind = f"inputs[{show(name)}]", self._kind(name)
        if kind in ("bool", "presence"):
            raise BadInput(f"{field}: only a number can be moved, and this is a yes or no")
        if others or (kind == "factor" and value == OUT):
            raise BadInput(
                f"{field}: it is {'uncertain' if others else 'out'}, so it has no one value to "
                "move; leave it out, or give it one in `event`"
            )
        for end in ends:
            self._board.source.value_of(name, end)
