"""Choose how many turns of a loop to run at a stride, without a branch, and when to make draws."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jointrank.gpu.scan.printer.straight import is_rare, straight_cost
from jointrank.model.passes.effects import USUAL_TURNS, Survey
from jointrank.model.typed import SHORT, Step, Var, bounds_of, walk

MOST_UNROLLED_TURNS = 16
"""The compiler unrolls a loop this short, and keeps its arrays in registers."""

_MOST_COST, _MOST_TURNS, _MOST_DRAWS = 800, 12, 12  # of a stride
_MOST_UNEVEN_DRAWS = 8  # the stock must hold three times as many
_MOST_UNROLLED_STEPS = 1300
_MOST_CONDITIONAL = 80  # operations of a turn that the warp might otherwise have skipped
_LONG_TURNS = 100  # a guess, for an outermost loop of unknown length
_COLD_COST = 400  # of first running the plain loop, whose code is not yet in the cache
_STRIDE_COST, _WAIT_COST, _PLAIN_FACTOR = 30, 5, 3  # as operations; the wait is for each draw


class Stride(NamedTuple):
    turns: int
    draws: int  # at most
    makes_ahead: bool  # it makes the next stride's draws while it runs
    is_even: bool  # every turn takes all its draws


def most_draws(steps: Sequence[Step], survey: Survey) -> float:
    """Return the most values that these steps draw, which may be infinite."""
    total = 0.0
    for step in steps:
        if step.op == "draw":
            total += 1
        elif "draw" in survey[step].ops:
            turns = math.inf if step.op == "loop" else 1
            turns = max(bounds_of(step.args[0])[1], 1) if step.op == "for" else turns
            total += turns * max(most_draws(arm, survey) for arm in (step.body, step.otherwise))
    return total


def stride_of(loop: Step, survey: Survey, *, is_outermost: bool) -> Stride | None:
    """Return the best stride for a loop, or None if the loop is better as it is."""
    effects, cost = survey[loop], straight_cost(loop.body)
    count = bounds_of(loop.args[0])[1] if loop.args else math.inf
    updates_array = any(each.size > 1 for each in effects.reads & effects.writes)
    if (
        not effects.ops & {"draw", "check"}
        or loop.label == SHORT
        or count <= MOST_UNROLLED_TURNS
        or cost > _MOST_COST
        or straight_cost([step for step in loop.body if step.op == "if"]) > _MOST_CONDITIONAL
        or updates_array
        or len(effects.leaves) > 1
        or (effects.leaves and "output" in effects.ops)
    ):
        return None
    draws = int(most_draws(loop.body, survey))
    certain = sum(step.op == "draw" for step in loop.body)
    is_even = certain == sum(step.op == "draw" for step in walk(loop.body))
    is_fixed = bool(loop.args) and isinstance(loop.args[0], int) and not effects.leaves
    expected = count if is_fixed else _LONG_TURNS if is_outermost else USUAL_TURNS

    def with_turns(turns: int) -> Stride:
        fills_blocks = draws > 0 and turns * draws % 4 == 0
        is_steady = is_even or (2 * certain >= draws and turns * draws <= _MOST_UNEVEN_DRAWS)
        return Stride(turns, turns * draws, fills_blocks and is_steady, is_even)

    def total_cost(stride: Stride) -> float:
        waits = 0 if stride.makes_ahead else _WAIT_COST * stride.draws
        spare = count % stride.turns if is_fixed else (stride.turns - 1) / 2
        each = stride.turns * cost + _STRIDE_COST + waits
        return (
            expected // stride.turns * each
            + spare * cost * _PLAIN_FACTOR
            + _COLD_COST * (spare > 0)
        )

    most = int(min(_MOST_TURNS, _MOST_COST // max(cost, 1), _MOST_DRAWS // max(draws, 1)))
    return min(map(with_turns, range(1, most + 1)), key=total_cost, default=None)


def draws_in_registers(stride: Stride, loop: Step, path: Sequence[Step], survey: Survey) -> int:
    """Return how many values a stride holds in registers, or 0 if it must draw from the stock.

    Each draw's place in its block of four must be known, so all paths must draw alike up to here.
    """
    if not (stride.makes_ahead and stride.is_even and loop in path):
        return 0
    earlier = _sure_draws(path[: path.index(loop)], survey)
    return 0 if math.isnan(earlier) else stride.draws + -int(earlier) % 4


def _sure_draws(steps: Sequence[Step], survey: Survey) -> float:
    """Return how many values these steps draw, or NaN if that may differ from path to path."""
    total = 0.0
    for step in steps:
        if step.op == "draw":
            total += 1
        elif "draw" in survey[step].ops:
            if step.op != "for" or isinstance(turns := step.args[0], Var):
                return math.nan
            total += max(turns, 0) * _sure_draws(step.body, survey)
    return total


def turns_on_one_stock(loop: Step, survey: Survey) -> int:
    """Return how many turns to unroll of a short loop that draws, and that keeps its branches."""
    draws, steps = most_draws(loop.body, survey), list(walk(loop.body))
    count = loop.args[0] if loop.args else 0
    if not draws or isinstance(count, Var) or any(s.routine and not is_rare(s) for s in steps):
        return 1
    most = int(min(_MOST_UNEVEN_DRAWS // draws, _MOST_UNROLLED_STEPS // len(steps)))
    return max((turns for turns in range(1, most + 1) if count % turns == 0), default=1)
