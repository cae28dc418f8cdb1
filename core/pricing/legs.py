"""Turn a leg, as it was written, into tests of whole numbers."""

import functools
from typing import NamedTuple

import orjson

from jointrank.board.compiled import NONE, OPEN, OPPOSITE, CompiledBoard, State
from jointrank.board.compiler import needs_of, terms_of
from jointrank.board.lines import bounds_of, can_push, line_of
from jointrank.board.models import Bounded
from jointrank.board.state import look_up_literal
from jointrank.board.ticket_models import Leg
from jointrank.errors import BadInput, show, unknown
from jointrank.units import odds_ppm

Terms = tuple[tuple[int, int], ...]
"""Each measure of a sum, rising, with its coefficient."""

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
    """It is won where `wins` holds. Where `lands` does, some halves of it are won or come back."""

    wins: Test
    needs: int  # a bit per input
    measures: frozenset[int]
    odds_ppm: int = 0
    condition: int = NONE  # whose odds it has, without any of its own
    could_push: bool = False
    lands: Range | None = None
    halves_won: int = 0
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
    terms = sum_of(board, item.of, "of")
    if leg.condition is None:
        needs = needs_of(board.inputs, board.owners, [m for m, _ in terms], leg.needs, "needs")
    line, pushes = line_of(item), can_push(item)
    common = (needs, frozenset(m for m, _ in terms), odds, NONE if opposite else number, pushes)
    if line is None or not (drops and pushes):
        return SettledLeg(Range(terms, *bounds_of(item), bool(opposite)), *common)

    # Only the nearest whole number can be on the line, or on a half of a quarter line.
    is_over, near = (item.over is not None) != bool(opposite), round(line)
    wins = Range(terms, near + 1, OPEN) if is_over else Range(terms, -OPEN, near - 1)
    halves = (0, 2) if near == line else (int((near > line) == is_over), 1)
    return SettledLeg(wins, *common, Range(terms, near, near), *halves)


def sum_of(board: CompiledBoard, of: str | list[str] | dict[str, int] | None, field: str) -> Terms:
    if not isinstance(of, dict):
        return tuple(sorted((measure, 1) for measure in terms_of(of or [], field, board.counters)))
    for name in of:
        if name not in board.scalable:
            raise unknown(field, "counter", name, board.scalable)
    return tuple(sorted((board.scalable[name], factor) for name, factor in of.items()))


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
