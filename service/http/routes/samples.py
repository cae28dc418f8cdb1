"""Routes that take tables of paths, and give them back."""

import asyncio
import contextlib
import importlib
import tempfile
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import IO, Annotated, Any

from fastapi import APIRouter, Path, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from jointrank.answers import Samples
from jointrank.board.table import ID_PATTERN, MAX_UPLOAD_BYTES
from jointrank.errors import NotJson, StoreError, TooLarge
from jointrank.service.http.gateway import UPLOAD_PATH, too_slow
from jointrank.service.http.routes.common import BoardName, Call, takes
from jointrank.service.live.questions import ask
from jointrank.service.settings import MIB

router = APIRouter(tags=["samples"])

_MEDIA_TYPES = {"parquet": "application/vnd.apache.parquet", "csv": "text/csv"}
_FILE = {"schema": {"type": "string", "format": "binary"}}
_EXAMPLE = {"schema": {"type": "string"}, "example": "ann.points,bob.points\n21,8\n14,17\n30,12\n"}
_EXAMPLE_ID = "6a3fa8c9d11b3ca6bc05db50742d9678582ca4b19a5ab4ce407f7d468f4dbaa2"


@router.post(
    UPLOAD_PATH,
    summary="Upload a table of paths",
    response_model=Samples,
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"text/csv": _EXAMPLE, "application/octet-stream": _FILE},
        }
    },
)
async def upload(call: Call) -> Samples:
    """Parquet, CSV or `.npz`, with a row for each path. A board names its `id` as `samples`."""
    _check_size(int(call.request.headers.get("content-length", 0)))
    with call.runtime.queues.common.tables as queue, _on_disk(call), _scratch(call) as file:
        async for part in _parts(call):
            await asyncio.to_thread(file.write, part)
        async with call.runtime.unpacking:
            reading = await queue.run(_with_arrow, "reading")
            table, warnings = await queue.run(reading.read_table, file, call.runtime.settings.data)
            await call.runtime.tables.add(table)
    return Samples(id=table.id, paths=table.paths, columns=list(table.names), warnings=warnings)


@router.get("/v1/samples/{table}", summary="Describe an uploaded table")
async def uploaded(
    table: Annotated[
        str, Path(pattern=f"^{ID_PATTERN}$", openapi_examples={"above": {"value": _EXAMPLE_ID}})
    ],
    call: Call,
) -> Samples:
    with call.runtime.queues.common.load:
        found = await call.runtime.tables.get(table)
    return Samples(id=found.id, paths=found.paths, columns=list(found.names), warnings=[])


@router.get(
    "/v1/boards/{name}/samples",
    summary="A board's paths as a table",
    response_class=Response,
    responses={200: {"content": dict.fromkeys(_MEDIA_TYPES.values(), _FILE)}},
    openapi_extra=takes(options=("measure",), formats=tuple(_MEDIA_TYPES)),
)
async def samples(name: BoardName, call: Call) -> Response:
    """With several scenarios, the columns `scenario` and `weight` come first."""
    live, form = call.service.boards[name], call.format(tuple(_MEDIA_TYPES)) or "parquet"
    version = await live.version()
    with _on_disk(call), contextlib.ExitStack() as held:
        queue, file = held.enter_context(live.queues.tables), held.enter_context(_scratch(call))
        writing = await queue.run(_with_arrow, "writing")
        async with call.runtime.unpacking:
            table = await ask(
                live, lambda: writing.paths_of(version, call.options.measure), call.watch
            )
            await queue.run(writing.write_table, table, file, form)
        headers = {
            "board-version": str(version.number),
            "content-length": str(file.tell()),
            "content-disposition": f'attachment; filename="{name}-{version.number}.{form}"',
        }
        file.seek(0)
        reply = _Download(iter(partial(file.read, MIB), b""), 200, headers, _MEDIA_TYPES[form])
        reply.held = held.pop_all()
    return reply


class _Download(StreamingResponse):
    """It keeps its place in the queue until it is sent, which bounds the files on disk."""

    held: contextlib.ExitStack

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self.held:
            await super().__call__(scope, receive, send)


def _with_arrow(module: str) -> Any:
    """PyArrow is loaded only when a table comes or goes, and never on the event loop."""
    return importlib.import_module(f"jointrank.samples.{module}")


def _scratch(call: Call) -> IO[bytes]:
    """It has no name, so a crash leaves nothing behind."""
    call.runtime.settings.data.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=call.runtime.settings.data)


@contextlib.contextmanager
def _on_disk(call: Call) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"a table needs room in {call.runtime.settings.data} ({error.strerror}); free some"
        ) from error


async def _parts(call: Call) -> AsyncIterator[bytearray]:
    """The body, a few MiB at a time. Each has the time that a whole body has elsewhere."""
    settings, size, stream = call.runtime.settings, 0, call.request.stream()
    while True:
        part = bytearray()
        try:
            async with asyncio.timeout(settings.body_timeout_s):
                while len(part) < 4 * MIB and (more := await anext(stream, None)) is not None:
                    part += more
        except TimeoutError:
            raise too_slow(settings) from None
        except ClientDisconnect:
            raise NotJson("the caller hung up before the table had arrived") from None
        if not part:
            return
        _check_size(size := size + len(part))
        yield part


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise TooLarge(
            f"the table has at least {size:,} bytes and the limit is {MAX_UPLOAD_BYTES:,}; "
            "save it as Parquet, or leave some of it out"
        )
