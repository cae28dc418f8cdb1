"""Routes that show what follows from a change: the cascade and distributions."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response

from jointrank.answers import Cascade, DistributionsAnswer
from jointrank.board.models import Event
from jointrank.board.ticket_models import DistributionsRequest
from jointrank.questions.cascade import cascade as cascade_of
from jointrank.questions.distributions import of_measures, of_sums
from jointrank.questions.needs import Steps
from jointrank.service.http.parsing import read_body, read_number
from jointrank.service.http.routes.common import EVENT_EXAMPLE, BoardName, Call, read_what_if, takes
from jointrank.service.live.questions import ask
from jointrank.service.live.version import ServedVersion

router = APIRouter(prefix="/v1/boards/{name}", tags=["following"])

_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv"}
_FORMATS = tuple(_MEDIA_TYPES)
_OF_A_CASCADE = ("top", "by", "caution", "movers", "depth")
_AS_CSV: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}}
}
_TAILS_EXAMPLE = {"of": ["level"], "given": ["s02_busy"], "quantiles": [0.5, 0.99], "thresholds": 8}


@router.post(
    "/cascade",
    summary="An event, and then each one or two more inputs out",
    response_model=Cascade,
    openapi_extra=takes(Event, EVENT_EXAMPLE, required=False, options=_OF_A_CASCADE),
)
async def cascade(name: BoardName, call: Call) -> Response:
    """Ranks each follow-up, and stores nothing. Its hash is that of the same what-if."""

    def question(latest: ServedVersion) -> Steps[bytes]:
        event = yield from read_what_if(call.body, call.watch)
        return (yield from cascade_of(latest, event, call.options.rank, call.options, is_sent=True))

    return call.reply(await call.service.boards[name].ask(question, call.watch))


@router.get(
    "/distributions",
    summary="How each counter, the level and the clock end",
    response_model=DistributionsAnswer,
    responses=_AS_CSV,
    openapi_extra=takes(options=("input", "measure", "thresholds"), formats=_FORMATS),
)
async def distributions(name: BoardName, call: Call) -> Response:
    """Tabulates every measure, or only those that `input` or `measure` names."""
    asked = (call.options.input, call.options.measure, call.options.thresholds)
    return await _reply(name, call, lambda at, as_csv: of_measures(at, *asked, as_csv=as_csv))


@router.post(
    "/distributions",
    summary="How any sums end, with their tails",
    response_model=DistributionsAnswer,
    responses=_AS_CSV,
    openapi_extra=takes(DistributionsRequest, _TAILS_EXAMPLE, options=(), formats=_FORMATS),
)
async def tails(name: BoardName, call: Call) -> Response:
    """Tabulates the sums in `of`, on the paths where `given` holds, and stores nothing.

    Each of `of` and `given` is written as in a ticket; `event` is a what-if.
    """

    def question(latest: ServedVersion, as_csv: bool) -> Steps[bytes]:
        request = yield from read_body(DistributionsRequest.check, call.body, call.watch)
        return (yield from of_sums(latest, request, as_csv=as_csv))

    return await _reply(name, call, question)


async def _reply(
    name: str, call: Call, question: Callable[[ServedVersion, bool], Steps[bytes]]
) -> Response:
    """Answer a question as JSON or CSV, whichever the request asks for."""
    live, as_csv = (
        call.service.boards[name],
        (call.format(_FORMATS) or _accepted_format(call)) == "csv",
    )
    latest = await live.version()
    reply = call.reply(await ask(live, lambda: question(latest, as_csv), call.watch))
    reply.headers.update({"vary": "Accept", "board-version": str(latest.number)})
    if as_csv:
        reply.headers["content-type"] = "text/csv; charset=utf-8"
        reply.headers["content-disposition"] = f'attachment; filename="{name}-{latest.number}.csv"'
    return reply


def _accepted_format(call: Call) -> str:
    """Return the format that `Accept` rates highest. JSON wins a tie."""
    ratings = {}
    for offer in call.request.headers.get("accept", "").lower().replace(" ", "").split(","):
        rating = read_number(offer.partition(";q=")[2])
        ratings[offer.partition(";")[0]] = rating if isinstance(rating, int | float) else 1
    return max(_FORMATS, key=lambda form: ratings.get(_MEDIA_TYPES[form], 0))
