"""Rank an event alone, and then with one or two more inputs out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from jointrank.board.budgets import check_reply
from jointrank.board.compiled import CompiledBoard, Rank
from jointrank.board.models import Event, Extras
from jointrank.board.state import with_out
from jointrank.engine.protocol import RANKED_COLUMNS, Ranking, followups
from jointrank.engine.resolving import other_inputs
from jointrank.engine.stopping import stop_point
from jointrank.questions.movers import chances_of, most_moved
from jointrank.questions.needs import Job, MassOf, Scan, Steps, what_if
from jointrank.render.describe import Describer, with_fields
from jointrank.version import B, Version

Out = tuple[int, ...]
"""The inputs that go out in one follow-up."""

_RESULT_BYTES, _MOVER_BYTES = 256, 64  # of a usual one in the reply, without its conditions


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
    if version.has_mass:
        (yield from MassOf(version)).check_some_left()
    describer: Describer = version.named.describer
    scans_at_once = extras.depth > 1 and not (extras.movers or version.has_mass)
    if scans_at_once:
        job = Job(version, lambda resident: resident.cascade(state, rank, others), is_bulk=True)
        found = zip(outs, (yield from job), strict=True)
        parts = [describer.followup(ranking, rank, state, out) for out, ranking in found]
        return describer.cascade(parts, version.number)
    before, parts = (yield from chances_of(latest)) if extras.movers else {}, []
    for out in outs:
        followup, ranking = yield from scan_without(version, out, rank)
        part = describer.followup(ranking, rank, state, out)
        if extras.movers:
            after = (yield from chances_of(followup)) if ranking.scenarios else {}
            part = with_fields(part, movers=most_moved(before, after, extras.movers))
        parts.append(part)
    return describer.cascade(parts, version.number)


def scan_without(version: Version[B], out: Out, rank: Rank) -> Steps[tuple[Version[B], Ranking]]:
    """Return one follow-up and its ranking, which has no scenarios if no path is left."""
    stop_point()
    state = with_out(version.board, version.state, out)
    followup = version.at(version.number, version.board, state)
    if (
        version.has_mass
        and not (mass := (yield from MassOf(followup, is_bulk=True))).effective_paths
    ):
        return followup, Ranking(np.zeros((0, RANKED_COLUMNS), np.int64), 0, 0, 0, None, mass.basis)
    return followup, (yield from Scan(followup, rank, is_bulk=True))


def _check_length(board: CompiledBoard, rank: Rank, movers: int, scans: int) -> None:
    """Refuse a cascade whose reply would be too long."""
    longest = max(len(orjson.dumps(name)) for name in board.conditions.names)
    size = min(rank.top, board.slots) * (_RESULT_BYTES + 4 * longest)
    size += min(movers, len(board.conditions)) * (_MOVER_BYTES + longest)
    check_reply("top", scans * size, f"ask for a lower `top` for these {scans:,} follow-ups")
