"""Check the legs of a request's tickets, and remember those that callers send again and again."""

import functools
from dataclasses import dataclass
from typing import Any

from jointrank.board.legs import LegKey, PushRule, read_leg
from jointrank.board.ticket_models import Leg
from jointrank.errors import BadInput

DECIDED = ""
"""Stands in for the board of a leg that has its `result` already."""


@dataclass(slots=True, eq=False)
class ReadLeg:
    """A checked leg. Requests that write it alike usually get the same object."""

    board: str
    leg: Leg
    is_given: bool
    members: int  # of a group
    is_named: bool  # it is a condition's id
    last_resolved: tuple[object, PushRule, Any] = (None, None, None)  # see `resolve`


def checked(written: object, key: LegKey, board: str | None, is_given: bool, field: str) -> ReadLeg:
    """Check a leg, and find its board. `board` is for one that names none."""
    leg = read_leg(written, key)
    if leg.result and is_given:
        raise BadInput("result: a settled leg tells nothing of a board; remove it")
    if (board := DECIDED if leg.result else leg.board or board) is None:
        raise BadInput(f"board: missing; give one here or beside `{field}`")
    members = len(leg.legs or ())
    return ReadLeg(board, leg, is_given, members, leg.condition is not None)


@functools.lru_cache(2**14)
def remembered(key: LegKey, board: str | None, is_given: bool, field: str) -> ReadLeg:
    """Do as `checked` does, for a leg that has a key."""
    return checked(key, key, board, is_given, field)
