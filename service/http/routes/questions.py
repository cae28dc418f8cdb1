"""Routes that ask about a board and store nothing."""

from fastapi import APIRouter, Response

from jointrank.answers import Answer, QueryAnswer, ReferenceAnswer
from jointrank.board.models import Event, Query
from jointrank.board.reading import read_json
from jointrank.service.http.parsing import read_options, refuse_options
from jointrank.service.http.routes.common import (
    EVENT_EXAMPLE,
    OF_AN_EVENT,
    BoardName,
    Call,
    read_what_if,
    takes,
)
from jointrank.service.http.routes.fast import fast_post
from jointrank.service.live.cross_check import reference_answer
from jointrank.service.live.movers import with_movers
from jointrank.service.live.service import Service
from jointrank.service.live.version import INLINE_BYTES, ServedVersion, changed
from jointrank.service.metrics import PARSE, Stopwatch
from jointrank.version import QueryOperation

router = APIRouter(prefix="/v1/boards/{name}", tags=["questions"])

_QUERY_EXAMPLE = {"combinations": [["budget_blown", "!s02_busy"]], "subsets": True}


@router.get(
    "/ranking",
    summary="The current answer",
    response_model=Answer,
    openapi_extra=takes(options=OF_AN_EVENT),
)
async def ranking(name: BoardName, call: Call) -> Response:
    """`movers` are those of the event that made this version."""
    live, asked = call.service.boards[name], call.options
    outcome = await live.answer((await live.version()).after(Event()), asked, call.watch)
    if asked.movers:
        return call.reply(await with_movers(live, outcome, None, asked.movers, call.watch))
    return call.reply(outcome.answer)


@fast_post(
    router,
    "/what-if",
    summary="The answer that an event would give",
    response_model=Answer,
    openapi_extra=takes(Event, EVENT_EXAMPLE, required=False, options=OF_AN_EVENT),
)
async def what_if(
    service: Service, name: str, options: bytes, body: bytes, watch: Stopwatch
) -> bytes:
    """`version` is that of the board which the event was tried on."""
    live, _, latest, version = await read_what_if(service, name, body, watch)
    outcome = await live.answer(version, asked := read_options(options), watch)
    if asked.movers:
        return await with_movers(live, outcome, latest, asked.movers, watch)
    return outcome.answer


@router.post(
    "/reference",
    summary="A what-if on the CPU, set against the GPU",
    response_model=ReferenceAnswer,
    openapi_extra=takes(Event, EVENT_EXAMPLE, required=False),
)
async def reference(name: BoardName, call: Call) -> Response:
    """An empty body is no change. A mismatch counts as a fault of the GPU."""
    live, _, _, version = await call.what_if(name)
    answer = await reference_answer(version, call.options, call.watch)
    call.runtime.memory.grown(live)
    return call.reply(answer)


@fast_post(
    router,
    "/query",
    summary="Price given combinations",
    response_model=QueryAnswer,
    openapi_extra=takes(Query, _QUERY_EXAMPLE, options=()),
)
async def query(
    service: Service, name: str, options: bytes, body: bytes, watch: Stopwatch
) -> bytes:
    """Results come in the order asked. `!id` is a condition's opposite; `event` is a what-if."""
    if options:
        refuse_options(options)
    live = service.boards[name]

    def prepare(latest: ServedVersion, wanted: Query) -> QueryOperation:
        watch.lap(PARSE)
        return QueryOperation(changed(latest, wanted.event), wanted)

    if len(body) <= INLINE_BYTES:
        wanted = Query.check(read_json(body))
        is_edit = wanted.event.conditions or wanted.event.remove
        if not (is_edit or (wanted.subsets and len(wanted.combinations) > 1)):
            return await live.perform(prepare(await live.version(), wanted), watch)
    return await live.perform_long(lambda at: prepare(at, Query.check(read_json(body))), watch)
