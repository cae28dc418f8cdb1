"""Routes that take tables of paths, and give them back."""

import asyncio
import contextlib
import importlib
import tempfile
from collections.abc import AsyncIterator, Iterator
from typing import IO, Annotated, Any

from fastapi import APIRouter, Path, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from jointrank.answers import Samples
from jointrank.board.table import ID_PATTERN, MAX_UPLOAD_BYTES, Header
from jointrank.errors import NotJson, StoreError, TooLarge
from jointrank.service.http.gateway import UPLOAD_PATH, too_slow
from jointrank.service.http.routes.common import BoardName, Call, takes
from jointrank.service.live.memory import Claim
from jointrank.service.live.questions import ask
from jointrank.service.settings import MIB

router = APIRouter(tags=["samples"])

_READ_AHEAD_BYTES = 160 * MIB  # the blocks of a CSV file that Arrow holds at once
_CONVERTING_BYTES = 64 * MIB  # the columns that are being converted at once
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
    """Takes Parquet, CSV or `.npz` with a row for each path, and gives the `id` for a board."""
    _check_size(int(call.request.headers.get("content-length", 0)))
    memory = call.runtime.memory
    with call.runtime.queues.common.tables as queue, _on_disk(call), _scratch(call) as file:
        async for part in _parts(call):
            await asyncio.to_thread(file.write, part)
        async with call.runtime.unpacking:
            reading = await queue.run(_with_arrow, "reading")
            with _scratch(call) as spool, Claim(memory) as claim:
                await claim.grow_to(
                    min(_READ_AHEAD_BYTES, 2 * file.tell(), memory.most_claim_bytes)
                )
                found = await queue.run(reading.find_table, file, spool)
                await claim.grow_to(_bytes_to_build(found.cells, memory.most_claim_bytes))
                table, warnings = await queue.run(found.keep)
                await call.runtime.tables.add(table)
    return _described(table.id, table.header, warnings)


@router.get("/v1/samples/{table}", summary="Describe an uploaded table")
async def uploaded(
    table: Annotated[
        str, Path(pattern=f"^{ID_PATTERN}$", openapi_examples={"above": {"value": _EXAMPLE_ID}})
    ],
    call: Call,
) -> Samples:
    with call.runtime.queues.common.load:
        header = await call.runtime.tables.describe(table)
    return _described(table, header, [])


def _described(table_id: str, header: Header, warnings: list[str]) -> Samples:
    return Samples(
        id=table_id,
        paths=header.paths,
        columns=[column.name for column in header.columns],
        decimals=[column.decimals for column in header.columns],
        warnings=warnings,
    )


@router.get(
    "/v1/boards/{name}/samples",
    summary="A board's paths as a table",
    response_class=Response,
    responses={200: {"content": dict.fromkeys(_MEDIA_TYPES.values(), _FILE)}},
    openapi_extra=takes(options=("measure",), formats=tuple(_MEDIA_TYPES)),
)
async def samples(name: BoardName, call: Call) -> Response:
    """Gives a row for each path. With several scenarios, `scenario` and `weight` come first."""
    live, form = call.service.boards[name], call.format(tuple(_MEDIA_TYPES)) or "parquet"
    version = await live.version()
    with contextlib.ExitStack() as held:
        queue, memory = held.enter_context(live.queues.tables), call.runtime.memory
        writing = await queue.run(_with_arrow, "writing")
        claim, measures = held.enter_context(Claim(memory)), call.options.measure
        table = await ask(
            live, lambda: writing.paths_of(version, measures), call.watch, claim=claim
        )
        await claim.grow_to(min(table.memory_bytes, memory.most_claim_bytes))

        async def pieces() -> AsyncIterator[bytes]:
            unwritten = table.file_pieces(form)
            while (piece := await queue.run(next, unwritten, None)) is not None:
                yield piece

        headers = {
            "board-version": str(version.number),
            "content-disposition": f'attachment; filename="{name}-{version.number}.{form}"',
        }
        reply = _Download(pieces(), 200, headers, _MEDIA_TYPES[form])
        reply.held = held.pop_all()
    return reply


class _Download(StreamingResponse):
    """A streamed reply that keeps its place in the queue, and its memory, until it is sent."""

    held: contextlib.ExitStack

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self.held:
            await super().__call__(scope, receive, send)


def _bytes_to_build(cells: int, limit_bytes: int) -> int:
    """Return what to claim for a table. It passes the limit only if the narrowest cells would."""
    widest = 8 * cells + min(8 * cells, _CONVERTING_BYTES)
    return max(4 * cells, min(widest, limit_bytes))


def _with_arrow(module: str) -> Any:
    """Import a module of `samples`. It loads PyArrow, which is too slow for the event loop."""
    return importlib.import_module(f"jointrank.samples.{module}")


def _scratch(call: Call) -> IO[bytes]:
    """Open a file in the data folder. It has no name, so a crash leaves nothing behind."""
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
    """Yield the body a few MiB at a time. Each part may take as long as another route's body."""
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
