"""Routes that ask about boards and store nothing."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from fastapi import APIRouter, Response

from jointrank.answers import Answer, ExposureAnswer, QueryAnswer, ReferenceAnswer, TicketsAnswer
from jointrank.board.exposure_models import Exposure
from jointrank.board.models import Event, Query
from jointrank.board.ticket_models import Tickets
from jointrank.errors import JointrankError, NotFound
from jointrank.questions import needs
from jointrank.questions.exposure.book import exposure as exposure_of
from jointrank.questions.exposure.reading import ExposureRequest
from jointrank.questions.movers import movers
from jointrank.questions.needs import Steps
from jointrank.questions.query import query as query_of
from jointrank.questions.tickets.pricing import tickets as prices_of
from jointrank.questions.tickets.reading import TicketList, TicketRequest
from jointrank.questions.tickets.settling import Boards
from jointrank.render.describe import with_fields
from jointrank.service.http.parsing import read_body
from jointrank.service.http.routes.common import (
    EVENT_EXAMPLE,
    OF_AN_EVENT,
    BoardName,
    Call,
    read_what_if,
    takes,
)
from jointrank.service.http.routes.fast import fast_post
from jointrank.service.live.answers import ranked, with_movers
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.cross_check import reference_answer
from jointrank.service.live.options import Options
from jointrank.service.live.questions import ask
from jointrank.service.live.service import Service
from jointrank.service.live.thresholds import INLINE_BYTES
from jointrank.service.live.version import Home, ServedVersion
from jointrank.service.metrics import PARSE, Stopwatch
from jointrank.service.store.tables import MissingTable

router = APIRouter(prefix="/v1/boards/{name}", tags=["questions"])

_QUERY_EXAMPLE = {"combinations": [["budget_blown", "!s02_busy"]], "subsets": True}
_LINE = {"of": "nikola_jokic.rebounds", "over": 12, "odds": "-115"}
_TICKETS_EXAMPLE = {"board": "basketball", "push": "drop", "tickets": [{"legs": [_LINE]}]}
_LEVEL = {"of": "level", "over": 0, "odds": 2}
_EXPOSURE_EXAMPLE = {
    "board": "servers",
    "positions": [{"id": "taken", "legs": [_LEVEL], "stake": -500}],
    "candidates": [{"id": "hedge", "legs": [_LEVEL], "stake": 100}],
    "limit": 400,
}

_Request = TypeVar("_Request", bound=TicketList)


@router.get(
    "/ranking",
    summary="The current answer",
    response_model=Answer,
    openapi_extra=takes(options=OF_AN_EVENT),
)
async def ranking(name: BoardName, call: Call) -> Response:
    """Ranks the latest version. `movers` are those of the event that made it."""
    live, options = call.service.boards[name], call.options
    outcome = await live.ask(lambda latest: ranked(live, latest, options), call.watch)
    if options.movers:
        return call.reply(await with_movers(live, outcome, options.movers, call.watch))
    return call.reply(outcome.answer)


@fast_post(
    "/v1/boards/{name}/what-if",
    tags=["questions"],
    summary="The answer that an event would give",
    response_model=Answer,
    openapi_extra=takes(Event, EVENT_EXAMPLE, required=False, options=OF_AN_EVENT),
)
async def what_if(
    service: Service, name: str, options: Options, body: bytes, watch: Stopwatch
) -> bytes:
    """Tries an event, and stores nothing. `version` is that of the board which it was tried on."""
    live = service.boards[name]
    return await live.ask(partial(_what_if, live, options, body, watch), watch)


def _what_if(
    live: LiveBoard, options: Options, body: bytes, watch: Stopwatch, latest: ServedVersion
) -> Steps[bytes]:
    outcome = yield from ranked(live, latest, options, (yield from read_what_if(body, watch)))
    if not options.movers:
        return outcome.answer
    moved = yield from movers(latest, outcome.version, options.movers)
    return with_fields(outcome.answer, movers=moved)


@router.post(
    "/reference",
    summary="A what-if on the CPU, set against the GPU",
    response_model=ReferenceAnswer,
    openapi_extra=takes(Event, EVENT_EXAMPLE, required=False),
)
async def reference(name: BoardName, call: Call) -> Response:
    """Tries an event on both engines. An empty body is no change; a mismatch retires the GPU."""

    def question(latest: ServedVersion) -> Steps[ServedVersion]:
        return (yield from needs.what_if(latest, (yield from read_what_if(call.body, call.watch))))

    version = await call.service.boards[name].ask(question, call.watch)
    return call.reply(await reference_answer(version, call.options, call.watch))


@fast_post(
    "/v1/boards/{name}/query",
    tags=["questions"],
    summary="Price given combinations",
    response_model=QueryAnswer,
    openapi_extra=takes(Query, _QUERY_EXAMPLE, options=()),
)
async def query(service: Service, name: str, _: Options, body: bytes, watch: Stopwatch) -> bytes:
    """Prices combinations in the order asked. `!id` is an opposite; `event` is a what-if."""
    return await service.boards[name].ask(partial(_query, body, watch), watch)


def _query(body: bytes, watch: Stopwatch, latest: ServedVersion) -> Steps[bytes]:
    return (yield from query_of(latest, (yield from read_body(Query.check, body, watch))))


@fast_post(
    "/v1/tickets",
    tags=["questions"],
    summary="Price tickets as venues settle them",
    response_model=TicketsAnswer,
    openapi_extra=takes(Tickets, _TICKETS_EXAMPLE, options=()),
)
async def tickets(service: Service, _: str, __: Options, body: bytes, watch: Stopwatch) -> bytes:
    """Prices each ticket, and stores nothing. A bad one gets an `error`, and fails no other."""
    return await _ask_boards(service, TicketRequest, prices_of, body, watch)


@fast_post(
    "/v1/exposure",
    tags=["questions"],
    summary="What a book of bets stands to lose",
    response_model=ExposureAnswer,
    openapi_extra=takes(Exposure, _EXPOSURE_EXAMPLE, options=()),
)
async def exposure(service: Service, _: str, __: Options, body: bytes, watch: Stopwatch) -> bytes:
    """Stores nothing. A bad position fails the request, and a bad candidate gets an `error`."""
    return await _ask_boards(service, ExposureRequest, exposure_of, body, watch)


async def _ask_boards(
    service: Service,
    kind: type[_Request],
    question: Callable[[_Request, Boards], Steps[bytes]],
    body: bytes,
    watch: Stopwatch,
) -> bytes:
    """Read a request, and ask it of the latest version of each board that it names."""
    if len(body) <= INLINE_BYTES:
        request = kind.from_json(body)
    else:
        with service.runtime.queues.common.load as queue:
            request = await queue.run(kind.from_json, body)
    watch.lap(PARSE)
    home: Home | None = None
    boards: dict[str, ServedVersion | JointrankError] = {}
    for name in request.boards:
        try:
            boards[name] = await (live := service.boards[name]).version()
            home = live
        except (NotFound, MissingTable) as error:
            boards[name] = error
    return await ask(home or service.runtime, partial(question, request, boards), watch)
