"""Turn a leg, as it was written, into tests of whole numbers."""

import functools
from typing import Final, Literal, NamedTuple

import orjson

from jointrank.board.compiled import NONE, OPEN, OPPOSITE, CompiledBoard, State, Sum
from jointrank.board.lines import bounds_of, landing_of
from jointrank.board.models import Bounded, Push
from jointrank.board.names import look_up_literal
from jointrank.board.reading import read_json
from jointrank.board.sums import needs_of, sum_of
from jointrank.board.ticket_models import Leg
from jointrank.errors import BadInput, show
from jointrank.units import decimal_odds

LegKey = str | bytes | None
"""A leg as it was written, for use as a cache's key. Callers send the same few again and again."""

REMEMBERED_BYTES, _REMEMBERED_LEGS = 512, 2**14


class Range(NamedTuple):
    """A test that holds where a sum lies from `low` to `high`, or outside that if `opposite`."""

    total: Sum
    low: int
    high: int
    opposite: bool = False


class Group(NamedTuple):
    """A test that holds where at least `at_least` of its members do."""

    members: tuple[Range, ...]
    at_least: int


Test = Range | Group


class SettledLeg(NamedTuple):
    """A leg as tests. It is won outright where `wins` holds, and else lost unless it `lands`."""

    wins: Test
    needs: int  # a bit per input
    measures: frozenset[int]
    odds: float = 0.0
    condition: int = NONE  # whose odds it has, without any of its own
    lands: Range | None = None
    halves_won: int = 0  # of the stake, where it lands
    halves_back: int = 0
    beyond: float | None = None  # of a `given` that keeps only the tail of its sum past this share


HOLDS_OR_NOT: Final = "holds or not"
PushRule = Push | Literal["holds or not"] | None
"""What a line does when it lands, unless its leg or condition says. None is the venues' custom.

`HOLDS_OR_NOT` is for a leg that is no bet, such as a `given`. Nothing overrides it.
"""


def leg_key(written: object) -> LegKey:
    """Return the JSON by which to remember a leg, or None if it is too long or is no JSON."""
    try:
        key = orjson.dumps(written) + b" "  # a copy, since orjson's own bytes each hold 4 KiB
    except orjson.JSONEncodeError:
        return None
    return key if len(key) <= REMEMBERED_BYTES else None


def read_leg(written: object, key: LegKey = None) -> Leg:
    """Check a leg as it was written. With a `key`, the result is remembered."""
    return _read_key(key) if key and len(key) <= REMEMBERED_BYTES else _read(written)


@functools.lru_cache(_REMEMBERED_LEGS)
def _read_key(key: str | bytes) -> Leg:
    return _read(key if isinstance(key, str) else read_json(key))


def _read(written: object) -> Leg:
    if not isinstance(written, str | dict):
        raise BadInput(f"the leg: must be an id, `!id` or an object (got {show(written)})")
    return Leg.check({"condition": written} if isinstance(written, str) else written)


def settle(board: CompiledBoard, state: State, leg: Leg, push: PushRule) -> SettledLeg:
    """Resolve a leg on a board, and decide what it does where its line lands exactly."""
    if leg.result:
        raise BadInput("result: only a ticket's own leg can be settled; leave this one out")
    odds = 0.0 if leg.odds is None else decimal_odds(leg.odds)
    if leg.legs:
        members = [_member(board, state, each, n) for n, each in enumerate(leg.legs)]
        tests = tuple(each.wins for each in members if isinstance(each.wins, Range))
        needs = functools.reduce(int.__or__, (each.needs for each in members))
        group = Group(tests, leg.at_least or 0)
        return SettledLeg(group, needs, measures_of(group), odds)
    if leg.beyond is not None and push != HOLDS_OR_NOT:
        raise BadInput("beyond: only a `given` can have this; a bet needs a line")
    item: Bounded = leg
    opposite, number, stated = 0, NONE, leg.push
    if leg.condition is None:
        total = sum_of(board, item.of, "of")
        needs = needs_of(board, total.measures, leg.needs, "needs")
    else:
        opposite, number = divmod(look_up_literal(board, leg.condition, "condition"), OPPOSITE)
        item = condition = state.lines.conditions[number]
        total, needs, stated = (
            board.sums[number],
            board.needs.item(number),
            stated or condition.push,
        )
    common = (needs, frozenset(total.measures), odds, NONE if opposite else number)
    is_over = (item.over is not None) != bool(opposite)
    landing = None if push == HOLDS_OR_NOT else landing_of(item, total, stated or push, is_over)
    if landing is None:
        return SettledLeg(
            Range(total, *bounds_of(item, total), bool(opposite)), *common, beyond=leg.beyond
        )
    value, halves_won, halves_back = landing
    wins = Range(total, value + 1, OPEN) if is_over else Range(total, -OPEN, value - 1)
    return SettledLeg(wins, *common, Range(total, value, value), halves_won, halves_back)


def measures_of(test: Test) -> frozenset[int]:
    members = test.members if isinstance(test, Group) else (test,)
    return frozenset(measure for member in members for measure, _ in member.total.terms)


def _member(board: CompiledBoard, state: State, written: object, place: int) -> SettledLeg:
    try:
        leg = read_leg(written)
        if stray := leg.model_fields_set & {"legs", "board", "odds", "push", "beyond"}:
            raise BadInput(f"{min(stray)}: a member of a group cannot have this; remove it")
        return settle(board, state, leg, HOLDS_OR_NOT)
    except BadInput as error:
        raise inside(f"legs[{place}]", error) from None


def inside(field: str, error: BadInput) -> BadInput:
    """Return `error`, which is about a part of `field`, with that part's whole path."""
    part, _, reason = str(error).partition(": ")
    return type(error)(
        f"{field}: {reason}" if part.startswith("the ") else f"{field}.{part}: {reason}"
    )
