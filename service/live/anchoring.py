"""Anchor a served board. The search runs beside its events, and what it finds is stored as one."""

import orjson

from jointrank.board.market_models import Anchor
from jointrank.board.models import Event
from jointrank.errors import Conflict, Overloaded, Unavailable
from jointrank.questions.anchoring.operation import Anchoring, with_report
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.journal import forgotten
from jointrank.service.live.version import Options, Outcome, ServedVersion, changed
from jointrank.service.metrics import DEVICE, Stopwatch


async def anchor(live: LiveBoard, request: Anchor, options: Options, watch: Stopwatch) -> bytes:
    latest, anchoring = await live.version(), None
    if not (request.apply and request.id and await live.journal.entry_of(request.id)):
        event = request.event.model_copy(update={"if_version": request.if_version})
        with live.queues.load as queue:
            anchoring = await queue.run(lambda: Anchoring(changed(latest, event), request))
        search = anchoring.search
        await anchoring.version.named.aside(lambda lazy: lazy.run(search), bulk=True)
        watch.lap(DEVICE)

    def event_for(current: ServedVersion) -> tuple[Event, bytes]:
        if anchoring is None:
            raise forgotten(request.id)
        if not anchoring.moves.walks_like(current.named.board.source):
            raise Conflict("the board was stored anew during the search; anchor it again")
        if current.named is not latest.named:  # a leg may have gone; find out before storing
            Anchoring(current.after(request.event), request)
        event = anchoring.event(current.state)
        return event, orjson.dumps(event.written())

    if request.apply:
        mark = Event(id=request.id, anchor=request.digest()) if request.id else Event()
        outcome = await live.apply(mark, b"", options, watch, event_for)
    else:
        version = await live.queues.load.run_if(True, changed, latest, event_for(latest)[0])
        outcome = await live.answer(version, options, watch)
    try:
        return await _reported(live, request, anchoring, outcome)
    except Overloaded as error:
        if not request.apply:
            raise
        raise Unavailable(  # `Overloaded` would tell the caller that nothing was changed
            f"the scales are stored as version {outcome.version.number}, but the server is too "
            "busy to report on them; send the request again with the same id"
        ) from error


async def _reported(
    live: LiveBoard, request: Anchor, anchoring: Anchoring | None, outcome: Outcome
) -> bytes:
    """Return the answer with a report on how near each leg came to the market."""
    if anchoring is None or not anchoring.reads_as(outcome.version):
        anchoring = await live.queues.load.run_if(True, Anchoring, outcome.version, request)
    report, state = anchoring.report, outcome.version.state
    fields, _ = await outcome.version.named.aside(
        lambda lazy: lazy.run(lambda resident: report(resident, state)), bulk=True
    )
    return with_report(outcome.answer, fields)
