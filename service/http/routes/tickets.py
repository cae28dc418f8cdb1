"""The route that prices tickets."""

from fastapi import APIRouter

from jointrank.answers import TicketsAnswer
from jointrank.board.ticket_models import Tickets
from jointrank.service.http.parsing import refuse_options
from jointrank.service.http.routes.common import takes
from jointrank.service.http.routes.fast import fast_post
from jointrank.service.live.service import Service
from jointrank.service.live.tickets import price_tickets
from jointrank.service.metrics import Stopwatch

router = APIRouter(prefix="/v1", tags=["questions"])

_LINE = {"of": "nikola_jokic.rebounds", "over": 12, "odds": "-115"}
_EXAMPLE = {"board": "basketball", "push": "drop", "tickets": [{"legs": [_LINE]}]}


@fast_post(
    router,
    "/tickets",
    summary="Price tickets as venues settle them",
    response_model=TicketsAnswer,
    openapi_extra=takes(Tickets, _EXAMPLE, options=()),
)
async def tickets(service: Service, _: str, options: bytes, body: bytes, watch: Stopwatch) -> bytes:
    """Stores nothing. A bad ticket gets an `error` of its own, and the rest are still priced."""
    if options:
        refuse_options(options)
    return await price_tickets(service.runtime, service.boards, body, watch)
