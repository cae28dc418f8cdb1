"""An event alone, and then with one or two more inputs out."""

from collections.abc import Callable, Sequence
from typing import Any

import orjson

from jointrank.board.budgets import check_reply
from jointrank.board.compiled import CompiledBoard, Rank
from jointrank.board.models import Event, Extras
from jointrank.board.state import with_out
from jointrank.engine.protocol import Ranking, followups
from jointrank.engine.resolving import other_inputs
from jointrank.engine.stopping import stop_point
from jointrank.questions.movers import chances_of, most_moved
from jointrank.questions.needs import Job, Scan, Steps, what_if
from jointrank.render.describe import Describer, with_fields
from jointrank.version import Version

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
    describer: Describer = version.named.describer
    if not extras.movers:
        found = zip(outs, (yield from rankings_of(version, rank, others, outs)), strict=True)
        parts = [describer.followup(ranking, rank, state, out) for out, ranking in found]
        return describer.cascade(parts, version.number)
    before, parts = (yield from chances_of(latest)), []
    for out in outs:
        followup = _without(version, out)
        ranking = yield from _BulkScan(followup, rank)
        moved = most_moved(before, (yield from chances_of(followup)), extras.movers)
        parts.append(with_fields(describer.followup(ranking, rank, state, out), movers=moved))
    return describer.cascade(parts, version.number)


def rankings_of(
    version: Version[Any], rank: Rank, others: Sequence[int], outs: Sequence[Out]
) -> Steps[list[Ranking]]:
    """Scan some follow-ups of `others`. If `outs` has them all, an engine scans them at once."""
    if outs == followups(others):
        job = Job(version, lambda on: on.cascade(version.state, rank, others), is_bulk=True)
        return (yield from job)
    rankings = []
    for out in outs:
        rankings.append((yield from _BulkScan(_without(version, out), rank)))
    return rankings


class _BulkScan(Scan):
    is_bulk = True


def _without(version: Version[Any], out: Out) -> Version[Any]:
    stop_point()
    return version.at(version.number, version.board, with_out(version.board, version.state, out))


def _check_length(board: CompiledBoard, rank: Rank, movers: int, scans: int) -> None:
    longest = max(len(orjson.dumps(name)) for name in board.conditions.names)
    size = min(rank.top, board.slots) * (_RESULT_BYTES + 4 * longest)
    size += min(movers, len(board.conditions)) * (_MOVER_BYTES + longest)
    check_reply("top", scans * size, f"ask for a lower `top` for these {scans:,} follow-ups")
