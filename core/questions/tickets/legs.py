"""Check the legs of a request's tickets, and remember those that callers send again and again."""

import functools
from dataclasses import dataclass

from jointrank.board.legs import LegKey, read_leg
from jointrank.board.ticket_models import Leg
from jointrank.errors import BadInput

DECIDED = ""
"""Stands in for the board of a leg that has its `result` already."""


@dataclass(slots=True, eq=False)
class ReadLeg:
    """A checked leg. If it `is_remembered`, requests that write it alike get the same object."""

    board: str
    leg: Leg
    is_remembered: bool
    is_given: bool
    members: int  # of a group
    is_named: bool  # it is a condition's id


def checked(written: object, key: LegKey, board: str | None, is_given: bool, field: str) -> ReadLeg:
    """Check a leg, and find its board. `board` is for one that names none."""
    leg = read_leg(written, key)
    if leg.result and is_given:
        raise BadInput("result: a settled leg tells nothing of a board; remove it")
    if (board := DECIDED if leg.result else leg.board or board) is None:
        raise BadInput(f"board: missing; give one here or beside `{field}`")
    members = len(leg.legs or ())
    return ReadLeg(board, leg, bool(key), is_given, members, leg.condition is not None)


@functools.lru_cache(2**14)
def remembered(key: LegKey, board: str | None, is_given: bool, field: str) -> ReadLeg:
    """Do as `checked` does, for a leg that has a key."""
    return checked(key, key, board, is_given, field)
