"""Add to an answer the conditions that its event moved most."""

from jointrank.errors import JointrankError
from jointrank.questions.movers import Chances, ChancesOperation, movers
from jointrank.render.describe import with_fields
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.version import Outcome, ServedVersion
from jointrank.service.metrics import Stopwatch


async def chances(live: LiveBoard, version: ServedVersion, watch: Stopwatch) -> Chances:
    return await live.perform(ChancesOperation(version), watch)


async def with_movers(
    live: LiveBoard, outcome: Outcome, before: ServedVersion | None, count: int, watch: Stopwatch
) -> bytes:
    """Against `before`; or else against the stored version before, unless a PUT came between."""
    before, moved = before or await live.before(outcome.version), []
    if before:
        after = await chances(live, outcome.version, watch)
        moved = movers(await chances(live, before, watch), after, count)
    return with_fields(outcome.answer, movers=moved)


async def stored_with_movers(
    live: LiveBoard, outcome: Outcome, count: int, watch: Stopwatch
) -> bytes:
    """The event is stored, so its answer is given even if no movers can be found."""
    try:
        return await with_movers(live, outcome, None, count, watch)
    except JointrankError:
        return with_fields(outcome.answer, movers=None)
