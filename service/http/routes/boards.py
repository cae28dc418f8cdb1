"""Routes that store boards, change them and read them back."""

from datetime import UTC, datetime, timedelta
from typing import Any

import orjson
from fastapi import APIRouter, Response

from jointrank.answers import (
    AnchorAnswer,
    Answer,
    BoardList,
    BoardVersion,
    History,
    InputOutline,
    Outline,
    Retained,
)
from jointrank.board.market_models import Anchor
from jointrank.board.models import Board, Event
from jointrank.board.reading import read_json
from jointrank.board.sources.model import ModelBoard
from jointrank.board.sources.table import SampleBoard
from jointrank.service.http.parsing import read_body
from jointrank.service.http.preconditions import precondition, version_headers
from jointrank.service.http.routes.common import (
    OF_A_WRITE,
    OF_AN_ANSWER,
    OF_AN_EVENT,
    BoardName,
    Call,
    NewBoardName,
    schema_of,
    takes,
)
from jointrank.service.http.routes.fast import fast_post
from jointrank.service.live.anchoring import anchor_board
from jointrank.service.live.answers import with_movers_if_possible
from jointrank.service.live.options import Options
from jointrank.service.live.questions import ask
from jointrank.service.live.service import Service
from jointrank.service.live.thresholds import INLINE_BYTES
from jointrank.service.live.version import document_of
from jointrank.service.metrics import PARSE, Stopwatch
from jointrank.service.settings import MIB
from jointrank.service.store.base import Entry, read_hash

router = APIRouter(prefix="/v1/boards", tags=["boards"])

_EPOCH = datetime.fromtimestamp(0, UTC)
_MARKET_EXAMPLE = {"market": [{"leg": "budget_blown", "probability": 0.3}], "apply": False}
_EVENT_EXAMPLE = {"inputs": {"s03": 1}}  # as it is already, since trying it in /docs stores it
_BOARD_EXAMPLE = {
    "steps": 10,
    "start": {"phase": "toss"},
    "inputs": [{"id": "coin"}],
    "moves": [
        {"phase": "toss", "weight": 1, "next": "toss", "by": "coin", "credit": {"heads": 1}},
        {"phase": "toss", "weight": 1, "next": "toss", "shift": 1},
    ],
    "conditions": [
        {"id": "many_heads", "of": "heads", "min": 4},
        {"id": "many_tails", "of": "level", "min": 4},
    ],
}


@router.get("", name="boards", summary="List the boards")
async def list_boards(call: Call) -> BoardList:
    stored = sorted((await call.runtime.store.boards()).items())
    return BoardList(boards=[BoardVersion(name=name, version=number) for name, number in stored])


@router.put(
    "/{name}",
    summary="Store a board",
    response_model=Answer,
    openapi_extra=takes(
        (Board, SampleBoard, ModelBoard), _BOARD_EXAMPLE, options=OF_AN_ANSWER + OF_A_WRITE
    ),
)
async def put_board(name: NewBoardName, call: Call) -> Response:
    """Creates or replaces the board, and gives its answer. `If-Match` takes a GET's `ETag`."""
    body, check = call.body, precondition(call.request.headers)
    outcome = await call.service.boards.put(name, body, call.options, call.watch, check)
    reply = call.reply(outcome.answer)
    reply.headers.update(version_headers(outcome.version.number))
    return reply


@router.get(
    "/{name}",
    summary="Read a board",
    responses={
        200: {
            "content": {"application/json": {"schema": schema_of(Board, SampleBoard, ModelBoard)}}
        }
    },
)
async def get_board(name: BoardName, call: Call) -> Response:
    """Gives the board with every event applied, fit to PUT again. `ETag` has its version."""
    live = call.service.boards[name]
    version = await live.version()
    with live.queues.load as queue:
        document = await queue.run(document_of, version)
    return Response(document, 200, version_headers(version.number), "application/json")


@router.get("/{name}/outline", summary="List a board's inputs and measures")
async def outline(name: BoardName, call: Call) -> Outline:
    """Gives the names that events and conditions may use, which a model's text only implies."""
    version = await call.service.boards[name].version()
    source = version.board.source
    inputs = [
        InputOutline(id=each, kind=source.input_kind(number))
        for number, each in enumerate(source.inputs.names)
    ]
    return Outline(
        board=name, version=version.number, inputs=inputs, measures=list(source.measures.names)
    )


@router.delete(
    "/{name}", summary="Delete a board", status_code=204, openapi_extra=takes(options=OF_A_WRITE)
)
async def delete_board(name: NewBoardName, call: Call) -> None:
    """Removes the board and its history. Its name never uses a version again. Takes `If-Match`."""
    await call.service.boards[name].delete(precondition(call.request.headers))


@fast_post(
    "/v1/boards/{name}/events",
    tags=["boards"],
    urgent=True,
    summary="Apply an event",
    response_model=Answer,
    openapi_extra=takes(Event, _EVENT_EXAMPLE, options=OF_AN_EVENT + OF_A_WRITE),
)
async def events(
    service: Service, name: str, options: Options, body: bytes, watch: Stopwatch
) -> bytes:
    """Stores the event and gives the new version's answer. With an `id`, a retry is safe."""
    live = service.boards[name]
    if len(body) <= INLINE_BYTES:
        event = Event.check(read_json(body))
    else:
        with live.queues.events as queue:
            event, body = await queue.run(_read_long_event, body)
    watch.lap(PARSE)
    outcome = await live.apply(event, body, options, watch)
    if options.movers:
        return await with_movers_if_possible(live, outcome, options.movers, watch)
    return outcome.answer


def _read_long_event(body: bytes) -> tuple[Event, bytes]:
    """Return the event and the JSON to store."""
    event = Event.check(read_json(body))
    is_huge = len(body) > MIB  # its padding would hold up the store's one writer
    return event, orjson.dumps(event.written()) if is_huge else body


@router.post(
    "/{name}/anchor",
    summary="Make single legs agree with a market",
    response_model=AnchorAnswer,
    openapi_extra=takes(Anchor, _MARKET_EXAMPLE, options=OF_AN_ANSWER + OF_A_WRITE),
)
async def anchor(name: BoardName, call: Call) -> Response:
    """Finds `scales` and stores them as an event, unless `apply` is false."""
    live, watch = call.service.boards[name], call.watch
    request = await ask(live, lambda: read_body(Anchor.check, call.body, watch), watch)
    return call.reply(await anchor_board(live, request, call.options, watch))


@router.get(
    "/{name}/history",
    summary="Page through past versions",
    response_model=History,
    openapi_extra=takes(options=("after", "limit")),
)
async def history(name: BoardName, call: Call) -> Response:
    """Lists the retained versions, oldest first, each with its time and the hash of its answer."""
    live = call.service.boards[name]
    latest = await live.version()
    with live.queues.side as queue:
        entries = await call.runtime.store.history(name, call.options.after, call.options.limit)
        more = entries and entries[-1].version < latest.number
        events = await queue.run(lambda: orjson.dumps([_history_entry(entry) for entry in entries]))
    page = {
        "board": name,
        "events": orjson.Fragment(events),
        "next": entries[-1].version if more else None,
    }
    return Response(orjson.dumps(page), media_type="application/json")


@router.delete(
    "/{name}/history",
    summary="Drop old versions",
    openapi_extra=takes(options=("before", *OF_A_WRITE)),
)
async def drop_history(name: BoardName, call: Call) -> Retained:
    """Drops the versions before `before`, or before the latest, and tables that only they used.

    The versions since the last PUT or snapshot stay, because later ones are replayed from there.
    """
    oldest = await call.service.boards[name].drop_versions(call.options.before)
    return Retained(board=name, oldest=oldest)


def _history_entry(entry: Entry) -> dict[str, Any]:
    time = _EPOCH + timedelta(microseconds=entry.time_us)
    arithmetic, digest = read_hash(entry.hash) if entry.hash else (None, None)
    shown = {
        "version": entry.version,
        "time": time.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "kind": entry.kind,
        "event": read_json(entry.body) if entry.kind == "event" else None,
        "hash": digest,
        "arithmetic": arithmetic,
    }
    if rank := entry.rank:
        shown["rank"] = {"by": rank.by, "top": rank.top, "caution": rank.caution_milli / 1000}
    return shown
