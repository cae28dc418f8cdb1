"""Routes that show what follows from a change: the cascade and distributions."""

import orjson
from fastapi import APIRouter, Request, Response

from jointrank.answers import Cascade, DistributionsAnswer
from jointrank.board.budgets import check_reply
from jointrank.board.compiled import CompiledBoard
from jointrank.board.models import Event
from jointrank.engine.protocol import DEFAULT_THRESHOLDS, MAX_THRESHOLDS
from jointrank.engine.questions import check_thresholds
from jointrank.errors import BadInput, show
from jointrank.operations import CascadeOperation, DistributionsOperation
from jointrank.service.http.parsing import read_number
from jointrank.service.http.routes.common import EVENT_EXAMPLE, BoardName, Call, takes

router = APIRouter(prefix="/v1/boards/{name}", tags=["following"])

_RESULT_BYTES = 256  # of a usual result, without its conditions
_FORMATS = {"json": "application/json", "csv": "text/csv"}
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


def _without_masks(extra: dict[str, list[dict[str, object]]]) -> dict[str, object]:
    return {**extra, "parameters": [p for p in extra["parameters"] if p["name"] != "masks"]}


@router.post(
    "/cascade",
    summary="An event, and then each one or two more inputs out",
    response_model=Cascade,
    openapi_extra=_without_masks(takes(Event, EVENT_EXAMPLE, required=False)),
)
async def cascade(name: BoardName, call: Call) -> Response:
    """Stores nothing. Each follow-up's hash is that of the same what-if."""
    live, event, version = await call.what_if(name)
    board = version.named.board
    rank = call.options.rank(board)
    operation = CascadeOperation(version, event, rank)
    size = operation.scans * min(rank.top, board.slots) * _result_bytes(board)
    check_reply("top", size, f"ask for a lower `top` for these {operation.scans:,} follow-ups")
    return call.reply(await live.perform(operation, call.watch))


@router.get(
    "/distributions",
    summary="How each counter, the level and the clock end",
    response_model=DistributionsAnswer,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
    openapi_extra={
        "parameters": [
            {"name": name, "in": "query", "description": meaning, "schema": schema}
            for name, (meaning, schema) in _TABLE_PARAMETERS.items()
        ]
    },
)
async def distributions(name: BoardName, call: Call) -> Response:
    """With neither `input` nor `measure`, every measure. With both, all that either names."""
    given, live = call.request.query_params, call.service.boards[name]
    thresholds = check_thresholds(read_number(given.get("thresholds", str(DEFAULT_THRESHOLDS))))
    as_csv = _format(call.request) == "csv"
    version = (await live.version()).after(Event())
    names = given.getlist("input"), given.getlist("measure")
    operation = DistributionsOperation(version, *names, thresholds, as_csv=as_csv)
    reply = call.reply(await live.perform(operation, call.watch))
    number = version.number
    reply.headers.update({"vary": "Accept", "board-version": str(number)})
    if as_csv:
        reply.headers["content-type"] = "text/csv; charset=utf-8"
        reply.headers["content-disposition"] = f'attachment; filename="{name}-{number}.csv"'
    return reply


def _result_bytes(board: CompiledBoard) -> int:
    return _RESULT_BYTES + 4 * max(len(orjson.dumps(name)) for name in board.conditions.names)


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
