"""The route that reads a sheet of lines."""

from fastapi import APIRouter

from jointrank.answers import SheetReading
from jointrank.service.http.routes.common import BoardName, Call, takes
from jointrank.service.live.sheets import OF_A_SHEET, read_sheet

router = APIRouter(prefix="/v1/boards/{name}", tags=["questions"])

_CONTENT = {
    "text/csv": {
        "schema": {"type": "string"},
        "example": "market,line,over,under\nlevel,40.5,-120,+100\n",
    },
    "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
}


@router.post(
    "/sheet",
    summary="Read a sheet of lines",
    openapi_extra=takes(options=OF_A_SHEET)
    | {"requestBody": {"required": True, "content": _CONTENT}},
)
async def sheet(name: BoardName, call: Call) -> SheetReading:
    """Reads CSV, Excel or The Odds API's JSON as `jointrank lines` does, and stores nothing.

    Send the reply's `event` to `/events`, or its `event` and `market` to `/anchor`.
    """
    return await read_sheet(call.service.boards[name], call.body, call.options)
