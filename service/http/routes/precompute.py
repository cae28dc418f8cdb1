"""Routes that turn a board's precompute on and off, for the life of this process."""

from fastapi import APIRouter

from jointrank.answers import Precompute
from jointrank.service.http.routes.common import BoardName, Call

router = APIRouter(prefix="/v1/boards/{name}/precompute", tags=["following"])


@router.get("", summary="How much is computed ahead")
async def get_precompute(name: BoardName, call: Call) -> Precompute:
    return call.service.precompute.status(await call.service.boards[name].version())


@router.put("", summary="Compute follow-ups ahead")
async def put_precompute(name: BoardName, call: Call) -> Precompute:
    """Turns precompute on, so an event that only puts one or two inputs out needs no simulation."""
    version = await call.service.boards[name].version()
    call.service.precompute.enable(name)
    return call.service.precompute.status(version)


@router.delete("", summary="Stop computing ahead")
async def delete_precompute(name: BoardName, call: Call) -> Precompute:
    version = await call.service.boards[name].version()
    call.service.precompute.disable(name)
    return call.service.precompute.status(version)
