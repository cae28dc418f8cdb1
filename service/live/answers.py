"""Rankings as routes and streams give them: cross-checked, and perhaps with their movers."""

from jointrank.board.models import Event
from jointrank.errors import JointrankError
from jointrank.questions.movers import Movers, movers
from jointrank.questions.needs import Steps, what_if
from jointrank.questions.ranking import ranking
from jointrank.render.describe import with_fields
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.options import Options
from jointrank.service.live.questions import ask
from jointrank.service.live.version import Outcome, ServedVersion
from jointrank.service.metrics import Stopwatch

_NO_EVENT = Event()


def ranked(
    live: LiveBoard, latest: ServedVersion, options: Options, event: Event = _NO_EVENT
) -> Steps[Outcome]:
    """Rank a version, or a what-if on it, and offer the outcome to the cross-check."""
    version = yield from what_if(latest, event)
    outcome = yield from ranking(version, options.rank(version.board), options.masks)
    live.cross_check.offer(outcome)
    return outcome


async def with_movers(live: LiveBoard, outcome: Outcome, count: int, watch: Stopwatch) -> bytes:
    """Add to a stored version's answer what its event moved. A PUT has no movers."""
    moved: Movers = []
    if before := await live.before(outcome.version):
        moved = await ask(live, lambda: movers(before, outcome.version, count), watch)
    return with_fields(outcome.answer, movers=moved)


async def with_movers_if_possible(
    live: LiveBoard, outcome: Outcome, count: int, watch: Stopwatch
) -> bytes:
    """Add the movers, or null if they fail, since a stored event must still be answered."""
    try:
        return await with_movers(live, outcome, count, watch)
    except JointrankError:
        return with_fields(outcome.answer, movers=None)
