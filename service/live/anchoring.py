"""Anchor a served board. The search runs beside its events, and what it finds is stored as one."""

import contextlib
from functools import partial

import orjson

from jointrank.board.market_models import Anchor
from jointrank.board.models import Event
from jointrank.errors import Conflict, JointrankError, Unavailable
from jointrank.questions.anchoring.anchoring import Anchoring, anchor, with_report
from jointrank.questions.needs import Steps
from jointrank.service.live.answers import ranked
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.journal import forgotten
from jointrank.service.live.options import Options
from jointrank.service.live.questions import ask
from jointrank.service.live.version import Outcome, ServedVersion
from jointrank.service.metrics import Stopwatch

_MOST_SEARCHES = 3


class _Overtaken(Exception):
    """An event during the search has moved a line of the market, or an input that is sought."""


async def anchor_board(
    live: LiveBoard, request: Anchor, options: Options, watch: Stopwatch
) -> bytes:
    """Search for scales or inputs, store them if the request says so, and report on them."""
    if not request.apply:
        return await live.ask(lambda latest: _as_what_if(live, latest, request, options), watch)
    # One place in the queue lasts until the report, so that no stored anchoring is turned away.
    with live.queues.bulk:
        async with live.anchoring:
            found, outcome = await _search_and_store(live, request, options, watch)
        try:
            return await ask(
                live, lambda: with_report(outcome, request, found), watch, is_admitted=True
            )
        except JointrankError as error:  # its own status may say that nothing was changed
            raise Unavailable(
                f"the anchoring is stored as version {outcome.version.number}, but there is no "
                f"report on it ({error}); send the request again with the same id"
            ) from error


def _search(latest: ServedVersion, request: Anchor) -> Steps[Anchoring]:
    """Check the request's `if_version`, and return the steps of the search."""
    latest.named.check_guards(latest, Event().model_copy(update={"if_version": request.if_version}))
    return anchor(latest, request)


def _as_what_if(
    live: LiveBoard, latest: ServedVersion, request: Anchor, options: Options
) -> Steps[bytes]:
    """Search, and report on the answer that they would give, storing nothing."""
    found = yield from _search(latest, request)
    outcome = yield from ranked(live, latest, options, found.event(latest.state))
    return (yield from with_report(outcome, request, found))


async def _search_and_store(
    live: LiveBoard, request: Anchor, options: Options, watch: Stopwatch
) -> tuple[Anchoring | None, Outcome]:
    """Search and store, and search again if an event has overtaken the search."""
    found: Anchoring | None = None

    def event_for(current: ServedVersion) -> tuple[Event, bytes]:
        if found is None:
            raise forgotten(request.id)
        if not found.suits(current.board):
            raise Conflict("the board was stored anew during the search; anchor it again")
        event = found.event(current.state)
        current.named.check_guards(current, event)
        has_new_lines = current.state.lines is not latest.state.lines  # `after` can be slow
        if found.would_undo(current.state) or (
            has_new_lines and not found.holds_for(current.after(request.event))
        ):
            raise _Overtaken
        return event, orjson.dumps(event.written())

    # Enough of an event to recognise a retry. `event_for` makes the one that is stored.
    mark = Event(id=request.id, anchor=request.digest()) if request.id else Event()
    for _ in range(_MOST_SEARCHES):
        latest = await live.version()
        if not (request.id and await live.first_attempt(request.id, options, watch)):
            found = await ask(live, partial(_search, latest, request), watch, is_admitted=True)
        with contextlib.suppress(_Overtaken):
            return found, await live.apply(mark, b"", options, watch, event_for)
    raise Conflict(
        f"a line of the market or one of `inputs` moved during each of {_MOST_SEARCHES} searches, "
        "so nothing was changed; write the legs out, or send such changes in the request's `event`"
    )
