"""Turn a leg, as it was written, into tests of whole numbers."""

import functools
import math
from typing import Any, NamedTuple

import orjson

from jointrank.board.compiled import NONE, OPEN, OPPOSITE, CompiledBoard, State, Sum, Terms
from jointrank.board.lines import bounds_of, can_push, in_units, line_of
from jointrank.board.models import Bounded
from jointrank.board.state import look_up_literal
from jointrank.board.sums import needs_of, sum_of
from jointrank.board.ticket_models import Leg
from jointrank.errors import BadInput, show
from jointrank.units import odds_ppm

LegKey = str | bytes | None
"""Stands for a leg as it was written. A desk sends the same few again and again."""

_REMEMBERED_BYTES, _REMEMBERED_LEGS = 512, 2**14


class Range(NamedTuple):
    """It holds where a sum lies from `low` to `high`, or else, if it is `opposite`, outside."""

    terms: Terms
    low: int
    high: int
    opposite: bool = False


class Group(NamedTuple):
    members: tuple[Range, ...]
    at_least: int


Test = Range | Group


class SettledLeg(NamedTuple):
    """It is won where `wins` holds, and lost unless `lands` does.

    Within `lands`, half is won where `half` holds, and `halves_back` return where `back` does.
    """

    wins: Test
    needs: int  # a bit per input
    measures: frozenset[int]
    odds_ppm: int = 0
    condition: int = NONE  # whose odds it has, without any of its own
    could_push: bool = False
    lands: Range | None = None
    half: Range | None = None
    back: Test | None = None
    halves_back: int = 0


_settled: dict[tuple[object, LegKey, bool], SettledLeg] = {}


def leg_key(written: object) -> LegKey:
    try:
        key = orjson.dumps(written)
    except orjson.JSONEncodeError:
        return None
    return key if len(key) <= _REMEMBERED_BYTES else None


def read_leg(written: object, key: LegKey = None) -> Leg:
    return _read_key(key) if key and len(key) <= _REMEMBERED_BYTES else _read(written)


def remembered(
    board: CompiledBoard, state: State, leg: Leg, key: LegKey, drops: bool
) -> SettledLeg:
    """`settle`, done once for as long as the board's conditions stay."""
    if (settled := _settled.get((state.lines.key, key, drops))) is None:
        settled = settle(board, state, leg, drops=drops)
        if len(_settled) >= _REMEMBERED_LEGS:
            _settled.clear()
        if key:
            _settled[state.lines.key, key, drops] = settled
    return settled


@functools.lru_cache(_REMEMBERED_LEGS)
def _read_key(key: str | bytes) -> Leg:
    return _read(key if isinstance(key, str) else orjson.loads(key))


def _read(written: object) -> Leg:
    if not isinstance(written, str | dict):
        raise BadInput(f"the leg: must be an id, `!id` or an object (got {show(written)})")
    return Leg.check({"condition": written} if isinstance(written, str) else written)


def settle(board: CompiledBoard, state: State, leg: Leg, *, drops: bool) -> SettledLeg:
    """With `drops`, a line that lands exactly drops out."""
    odds = 0 if leg.odds is None else odds_ppm(leg.odds)
    if leg.legs:
        members = [_member(board, state, each, n) for n, each in enumerate(leg.legs)]
        tests = tuple(each.wins for each in members if isinstance(each.wins, Range))
        needs = functools.reduce(int.__or__, (each.needs for each in members))
        group = Group(tests, leg.at_least or 0)
        return SettledLeg(group, needs, measures_of(group), odds)
    item: Bounded = leg
    opposite, number = 0, NONE
    if leg.condition is not None:
        opposite, number = divmod(look_up_literal(board, leg.condition, "condition"), OPPOSITE)
        item, needs = state.lines.conditions[number], board.needs.item(number)
    total = sum_of(board, item.of, "of")
    if leg.condition is None:
        needs = needs_of(board, total.measures, leg.needs, "needs")
    line, pushes = line_of(item, total), can_push(item, total)
    common = (needs, frozenset(total.measures), odds, NONE if opposite else number, pushes)
    if line is None or not drops:
        return SettledLeg(Range(total.terms, *bounds_of(item, total), bool(opposite)), *common)
    wins, *landing = _dropping(total, line, (item.over is not None) != bool(opposite))
    return SettledLeg(wins, *common, *landing)


def _dropping(total: Sum, line: float, is_over: bool) -> tuple[Any, ...]:
    """`wins`, and `lands` with what follows it. A quarter line is half on each line beside it."""
    is_quarter = line % 0.5 == 0.25
    lower, upper = (in_units(line + 0.25 * side * is_quarter, total) for side in (-1, 1))
    terms, low, high = total.terms, math.ceil(lower), math.floor(upper)
    wins = Range(terms, high + 1, OPEN) if is_over else Range(terms, -OPEN, low - 1)
    if low > high:
        return (wins,)
    lands = Range(terms, low, high)
    if not is_quarter:
        return wins, lands, None, lands, 2
    half = Range(terms, low + (is_over and low == lower), high - (not is_over and high == upper))
    ends = tuple(Range(terms, end, end) for end in {low, high} if end in (lower, upper))
    back = Group(ends, 1) if len(ends) > 1 else next(iter(ends), None)
    return wins, lands, half if half.low <= half.high else None, back, 1


def measures_of(test: Test) -> frozenset[int]:
    members = test.members if isinstance(test, Group) else (test,)
    return frozenset(measure for member in members for measure, _ in member.terms)


def _member(board: CompiledBoard, state: State, written: object, place: int) -> SettledLeg:
    try:
        leg = read_leg(written)
        if stray := leg.model_fields_set & {"legs", "board", "odds", "push"}:
            raise BadInput(f"{min(stray)}: a member of a group cannot have this; remove it")
        return settle(board, state, leg, drops=False)
    except BadInput as error:
        raise inside(f"legs[{place}]", error) from None


def inside(field: str, error: BadInput) -> BadInput:
    """`error`, which is about a part of `field`, with its whole path."""
    part, _, reason = str(error).partition(": ")
    return type(error)(
        f"{field}: {reason}" if part.startswith("the ") else f"{field}.{part}: {reason}"
    )
