"""Routes that show what follows from a change: the cascade and distributions."""

from typing import Any

import orjson
from fastapi import APIRouter, Request, Response

from jointrank.answers import Cascade, DistributionsAnswer
from jointrank.board.budgets import check_reply
from jointrank.board.models import MAX_THRESHOLDS, Event
from jointrank.board.reading import read_json
from jointrank.board.ticket_models import DistributionsRequest
from jointrank.engine.protocol import DEFAULT_THRESHOLDS
from jointrank.engine.resolving import check_thresholds
from jointrank.errors import BadInput, show
from jointrank.questions.cascade import CascadeOperation
from jointrank.questions.distributions import DistributionsOperation
from jointrank.service.http.parsing import read_number
from jointrank.service.http.routes.common import EVENT_EXAMPLE, BoardName, Call, takes
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.movers import chances
from jointrank.service.live.version import changed

router = APIRouter(prefix="/v1/boards/{name}", tags=["following"])

_RESULT_BYTES = 256  # of a usual result, without its conditions
_FORMATS = {"json": "application/json", "csv": "text/csv"}
_OF_A_CASCADE = ("top", "by", "caution", "movers", "depth")
_AS_CSV: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}}
}
_TAILS_EXAMPLE = {"of": ["level"], "given": ["s02_busy"], "quantiles": [0.5, 0.99], "thresholds": 8}
_MOVER_BYTES = 64
_NAMES = {"type": "array", "items": {"type": "string"}}
_TABLE_PARAMETERS = {
    "input": ("Give this input's counters", _NAMES),
    "measure": ("Give this counter, `level` or `clock`", _NAMES),
    "thresholds": (
        "The most thresholds for each measure",
        {"type": "integer", "minimum": 2, "maximum": MAX_THRESHOLDS, "default": DEFAULT_THRESHOLDS},
    ),
    "format": ("Overrides `Accept`", {"type": "string", "enum": list(_FORMATS)}),
}


def _parameters(*names: str) -> dict[str, object]:
    each = ((name, *_TABLE_PARAMETERS[name]) for name in names)
    listed = [{"name": n, "in": "query", "description": text, "schema": s} for n, text, s in each]
    return {"parameters": listed}


@router.post(
    "/cascade",
    summary="An event, and then each one or two more inputs out",
    response_model=Cascade,
    openapi_extra=takes(Event, EVENT_EXAMPLE, required=False, options=_OF_A_CASCADE),
)
async def cascade(name: BoardName, call: Call) -> Response:
    """Stores nothing. Each follow-up's hash is that of the same what-if."""
    (live, event, latest, version), asked = await call.what_if(name), call.options
    board = version.named.board
    rank, longest = asked.rank(board), max(len(orjson.dumps(n)) for n in board.conditions.names)
    operation = CascadeOperation(version, event, rank, asked.depth)
    size = min(rank.top, board.slots) * (_RESULT_BYTES + 4 * longest)
    size = operation.scans * (
        size + min(asked.movers, len(board.conditions)) * (_MOVER_BYTES + longest)
    )
    check_reply("top", size, f"ask for a lower `top` for these {operation.scans:,} follow-ups")
    if asked.movers:
        operation.add_movers(await chances(live, latest, call.watch), asked.movers)
    return call.reply(await live.perform(operation, call.watch))


@router.get(
    "/distributions",
    summary="How each counter, the level and the clock end",
    response_model=DistributionsAnswer,
    responses=_AS_CSV,
    openapi_extra=_parameters(*_TABLE_PARAMETERS),
)
async def distributions(name: BoardName, call: Call) -> Response:
    """With neither `input` nor `measure`, every measure. With both, all that either names."""
    given, live = call.request.query_params, call.service.boards[name]
    thresholds = check_thresholds(read_number(given.get("thresholds", str(DEFAULT_THRESHOLDS))))
    as_csv = _format(call.request) == "csv"
    version = (await live.version()).after(Event())
    names = given.getlist("input"), given.getlist("measure")
    operation = DistributionsOperation.of_measures(version, *names, thresholds, as_csv=as_csv)
    return await _reply(call, live, operation, as_csv)


@router.post(
    "/distributions",
    summary="How any sums end, with their tails",
    response_model=DistributionsAnswer,
    responses=_AS_CSV,
    openapi_extra=takes(DistributionsRequest, _TAILS_EXAMPLE) | _parameters("format"),
)
async def tails(name: BoardName, call: Call) -> Response:
    """Stores nothing. Each of `of` and `given` is written as in a ticket; `event` is a what-if."""
    live, as_csv = call.service.boards[name], _format(call.request) == "csv"
    latest = await live.version()

    def prepare() -> DistributionsOperation:
        request = DistributionsRequest.check(read_json(call.body))
        version = changed(latest, request.event)
        return DistributionsOperation.requested(version, request, as_csv=as_csv)

    return await _reply(call, live, await live.queues.load.run_if(True, prepare), as_csv)


async def _reply(
    call: Call, live: LiveBoard, operation: DistributionsOperation, as_csv: bool
) -> Response:
    reply = call.reply(await live.perform(operation, call.watch))
    name, number = live.name, operation.version.number
    reply.headers.update({"vary": "Accept", "board-version": str(number)})
    if as_csv:
        reply.headers["content-type"] = "text/csv; charset=utf-8"
        reply.headers["content-disposition"] = f'attachment; filename="{name}-{number}.csv"'
    return reply


def _format(request: Request) -> str:
    """`?format=`, or else the one that `Accept` rates highest. JSON wins a tie."""
    if (named := request.query_params.get("format")) is not None:
        if named not in _FORMATS:
            raise BadInput(f"format: must be json or csv (got {show(named)})")
        return named
    ratings = {}
    for offer in request.headers.get("accept", "").lower().replace(" ", "").split(","):
        rating = read_number(offer.partition(";q=")[2])
        ratings[offer.partition(";")[0]] = rating if isinstance(rating, int | float) else 1
    return max(_FORMATS, key=lambda form: ratings.get(_FORMATS[form], 0))
