"""The clock counts whole ticks. Choose a board's tick, and find times that it would misread."""

import math
from collections.abc import Iterator
from fractions import Fraction

from jointrank.board.models import Board

MAX_TICKS = 10**9
"""Of any one time, so that a clock and a move, or a horizon and its overtime, fit in 32 bits."""

_LEAST_TICKS = 1000
_REACH_TICKS = 2**28  # leaves events room for a later clock or horizon
_OVERTIMES = 16
_MOST_DENOMINATOR = 10**6
_MOST_ROUNDING = 1e-3  # of a move's time


def ticks_per_unit(spec: Board) -> int:
    """Choose the coarsest tick that holds every time exactly, or else the finest that has room."""
    times = {move.time for move in spec.moves} | {spec.horizon or 0, spec.overtime}
    most, ticks = _REACH_TICKS / max(_reach(spec), 1e-6), _LEAST_TICKS
    for time in times:
        if not _is_multiple(time, _LEAST_TICKS):
            parts = _denominator(time)
            ticks = math.lcm(ticks, parts)
            if ticks > most or not _is_multiple(time, parts):
                return max([_LEAST_TICKS, *(10**n for n in range(16) if 10**n <= most)])
    return ticks


def in_ticks(time: float, ticks: int) -> int:
    return min(round(max(time, 0) * ticks), MAX_TICKS)


def bound_in_ticks(bound: float, ticks: int) -> Fraction | int:
    """Convert a bound exactly, except that one all but on a tick, as 1/3 is, means that tick."""
    exact = Fraction(str(bound)) * ticks
    return nearest if abs(exact - (nearest := round(exact))) * 5 * 10**7 <= abs(exact) else exact


def misread_times(spec: Board, ticks: int) -> Iterator[str]:
    """Describe each move whose time would change by more than a thousandth in these ticks."""
    for place, move in enumerate(spec.moves):
        kept = in_ticks(move.time, ticks) / ticks
        if abs(kept - move.time) > _MOST_ROUNDING * move.time > 0:
            parts = _denominator(move.time)
            unit = f"1/{parts:,} of yours" if _is_multiple(move.time, parts) else "a smaller one"
            yield (
                f"moves[{place}].time: {move.time:g} would become {kept:g}, because a clock that "
                f"may reach {_reach(spec):,.10g} counts in ticks of {1 / ticks:g}; write the "
                f"times in a unit that makes them whole, such as {unit}, or round this one"
            )


def _reach(spec: Board) -> float:
    """Return about the most that the clock can gain on a path."""
    longest = max(move.time for move in spec.moves)
    if spec.horizon is None:
        return max(spec.steps * longest, spec.overtime)
    return max(spec.horizon + _OVERTIMES * spec.overtime, longest)


def _denominator(time: float) -> int:
    return Fraction(time).limit_denominator(_MOST_DENOMINATOR).denominator


def _is_multiple(time: float, parts: int) -> bool:
    """Say whether `time` is a whole number of `1 / parts`, but for the rounding of a double."""
    return abs(time * parts - round(time * parts)) <= 1e-12 * abs(time) * parts
