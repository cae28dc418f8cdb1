"""Routes that ask about a board and store nothing."""

from fastapi import APIRouter, Response

from jointrank.answers import Answer, QueryAnswer, ReferenceAnswer
from jointrank.board.models import Event, Query
from jointrank.engine.questions import resolve_query
from jointrank.service.http.parsing import read_model
from jointrank.service.http.routes.common import EVENT_EXAMPLE, BoardName, Call, takes
from jointrank.service.live.cross_check import reference_answer
from jointrank.service.metrics import PARSE

router = APIRouter(prefix="/v1/boards/{name}", tags=["questions"])

_QUERY_EXAMPLE = {"combinations": [["budget_blown", "!s02_busy"]], "subsets": True}


@router.get("/ranking", summary="The current answer", response_model=Answer, openapi_extra=takes())
async def ranking(name: BoardName, call: Call) -> Response:
    version = (await call.service.boards[name].version()).after(Event())
    return call.reply((await version.scan_aside(call.options, call.watch)).answer)


@router.post(
    "/what-if",
    summary="The answer that an event would give",
    response_model=Answer,
    openapi_extra=takes(Event, EVENT_EXAMPLE, required=False),
)
async def what_if(name: BoardName, call: Call) -> Response:
    """`version` is that of the board which the event was tried on."""
    version = await call.version(name, await call.event())
    return call.reply((await version.scan_aside(call.options, call.watch)).answer)


@router.post(
    "/reference",
    summary="A what-if on the CPU, set against the GPU",
    response_model=ReferenceAnswer,
    openapi_extra=takes(Event, EVENT_EXAMPLE, required=False),
)
async def reference(name: BoardName, call: Call) -> Response:
    """An empty body is no change. A mismatch counts as a fault of the GPU."""
    version = await call.version(name, await call.event())
    return call.reply(await reference_answer(version, call.options, call.watch))


@router.post(
    "/query",
    summary="Price given combinations",
    response_model=QueryAnswer,
    openapi_extra=takes(Query, _QUERY_EXAMPLE, options=False),
)
async def query(name: BoardName, call: Call) -> Response:
    """Results come in the order asked. `!id` is a condition's opposite; `event` is a what-if."""
    queue, budgets = call.runtime.queues.load, call.runtime.budgets
    wanted = await read_model(Query, await call.request.body(), queue)
    call.watch.lap(PARSE)
    version = await call.version(name, wanted.event)
    loaded, number, state = version
    with queue:
        asked = await queue.run(
            resolve_query, loaded.board, state, wanted.combinations, wanted.subsets
        )
    paths, count = state.choices * loaded.board.paths, len(asked.questions.literals)
    budgets.check_part("combinations", paths, count, budgets.slots)
    reply = await version.compute(
        lambda resident: resident.query(state, asked.questions),
        lambda prices: loaded.describer.prices(prices, asked, number),
        call.watch,
    )
    return call.reply(reply)
