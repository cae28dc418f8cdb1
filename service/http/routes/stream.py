"""The route that follows a board as server-sent events."""

import asyncio
from contextlib import AbstractAsyncContextManager

from fastapi import APIRouter, Response
from starlette.types import Receive, Scope, Send

from jointrank.service.http.gateway import STREAMING
from jointrank.service.http.routes.common import BoardName, Call, takes
from jointrank.service.live.streams import StreamReader

router = APIRouter(prefix="/v1/boards/{name}", tags=["following"])

_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # or nginx would hold messages back
]


class _EventStream(Response):
    """A reply of server-sent events. It opens before the status is sent, so it can be refused."""

    def __init__(self, opening: AbstractAsyncContextManager[StreamReader]) -> None:
        super().__init__()
        self._opening = opening

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(message: bytes) -> None:
            await send({"type": "http.response.body", "body": message, "more_body": True})

        async def hung_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        async with self._opening as reader:
            scope[STREAMING] = True
            await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            tasks = [
                asyncio.create_task(reader.write_messages(write)),
                asyncio.create_task(hung_up()),
            ]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                for task in tasks:
                    task.cancel()
        await send({"type": "http.response.body"})


@router.get(
    "/stream",
    summary="Follow the answers",
    response_class=Response,
    responses={200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}},
    openapi_extra=takes(),
)
async def stream(name: BoardName, call: Call) -> Response:
    """Sends an `answer` event now and for each new version, then `deleted` if the board goes.

    It never ends, so follow it in a terminal:
    `curl -N http://127.0.0.1:8000/v1/boards/servers/stream`
    """
    return _EventStream(call.service.streams.open(name, call.options))
