"""Rank an event alone, and then with one or two more inputs out."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import orjson

from jointrank.board.budgets import check_reply
from jointrank.board.compiled import CompiledBoard, Rank
from jointrank.board.models import Event, Extras
from jointrank.board.state import with_out
from jointrank.engine.protocol import RANKED_COLUMNS, Ranking, Resident, followups
from jointrank.engine.resolving import other_inputs
from jointrank.engine.stopping import stop_point
from jointrank.errors import BadInput, OverBudget
from jointrank.questions.movers import chances_of, most_moved
from jointrank.questions.needs import Job, Scan, Steps, what_if
from jointrank.render.describe import Describer, with_fields
from jointrank.version import B, Version

T = TypeVar("T")

Out = tuple[int, ...]
"""The inputs that go out in one follow-up."""

_RESULT_BYTES, _MOVER_BYTES = 256, 64  # of a usual one in the reply, without its conditions
_NOTHING = Ranking(np.zeros((0, RANKED_COLUMNS), np.int64), 0, 0, 0)


def cascade(
    latest: Version[Any],
    event: Event,
    rank_for: Callable[[CompiledBoard], Rank],
    extras: Extras,
    *,
    is_sent: bool = False,
) -> Steps[bytes]:
    """Rank every follow-up of `event`. A reply that `is_sent` has a limit on its length."""
    version = yield from what_if(latest, event)
    board, state, rank = version.board, version.state, rank_for(version.board)
    others = other_inputs(board, state, event)
    outs, remedy = followups(others, extras.depth), "ask for `depth` 1, or " * (extras.depth > 1)
    version.named.budgets.check(board, state, scans=len(outs), remedy=remedy)
    if is_sent:
        _check_length(board, rank, extras.movers, len(outs))
    describer: Describer = version.named.describer
    if extras.depth > 1 and not (extras.movers or version.has_mass):
        at_once = partial(_unless_refused, lambda resident: resident.cascade(state, rank, others))
        rankings = yield from Job(version, at_once, is_bulk=True)
        if not isinstance(rankings, BadInput):  # otherwise only single scans show which fail
            found = zip(outs, rankings, strict=True)
            parts = [describer.followup(ranking, rank, state, out) for out, ranking in found]
            return describer.cascade(parts, version.number)
    before, parts = (yield from chances_of(latest)) if extras.movers else {}, []
    for out in outs:
        followup, ranking = yield from scan_without(version, out, rank)
        if not isinstance(ranking, BadInput):
            part = describer.followup(ranking, rank, state, out)
        elif out:
            empty = orjson.loads(describer.followup(_NOTHING, rank, state, out))
            part = orjson.dumps(empty | {"warnings": [f"Nothing could be ranked: {ranking}"]})
        else:
            raise ranking
        if extras.movers:
            after = {} if isinstance(ranking, BadInput) else (yield from chances_of(followup))
            part = with_fields(part, movers=most_moved(before, after, extras.movers))
        parts.append(part)
    return describer.cascade(parts, version.number)


def scan_without(
    version: Version[B], out: Out, rank: Rank
) -> Steps[tuple[Version[B], Ranking | BadInput]]:
    """Return one follow-up, with its ranking or else the error that would refuse it as an event."""
    stop_point()
    state = with_out(version.board, version.state, out)
    followup = version.at(version.number, version.board, state)
    scan = partial(_unless_refused, Scan(followup, rank).run)
    return followup, (yield from Job(followup, scan, is_bulk=True))


def _unless_refused(scan: Callable[[Resident], T], resident: Resident) -> T | BadInput:
    """Return what a scan finds, or its error if a model fails or no path is left."""
    try:
        return scan(resident)
    except OverBudget:
        raise
    except BadInput as error:
        return error.with_traceback(None)


def _check_length(board: CompiledBoard, rank: Rank, movers: int, scans: int) -> None:
    """Refuse a cascade whose reply would be too long."""
    longest = max(len(orjson.dumps(name)) for name in board.conditions.names)
    size = min(rank.top, board.slots) * (_RESULT_BYTES + 4 * longest)
    size += min(movers, len(board.conditions)) * (_MOVER_BYTES + longest)
    check_reply("top", scans * size, f"ask for a lower `top` for these {scans:,} follow-ups")
