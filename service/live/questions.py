"""Where a question about a version is answered: the cheapest place that already has its paths.

In order: the sample on the host; the resident for events, if it holds the planes and is idle; the
side resident, or the bulk one for many scans. Brief work is done on the event loop, and the rest
on threads.
"""

from typing import TypeVar

from jointrank.board.compiled import Rank
from jointrank.engine.protocol import Resident
from jointrank.engine.sample import Values, planes_bytes
from jointrank.questions.tickets.paths import Need
from jointrank.service.live.failover import LazyResident
from jointrank.service.live.version import (
    Outcome,
    ServedBoard,
    ServedVersion,
    describe,
    finish,
)
from jointrank.service.metrics import PREPARE, Stopwatch
from jointrank.version import Operation

T = TypeVar("T")
R = TypeVar("R")

_BRIEF_PLANES_BYTES = 2**19


def rank_briefly(
    version: ServedVersion, rank: Rank, is_quiet: bool, watch: Stopwatch
) -> Outcome | None:
    """`is_quiet` says that no event is under way on this board."""
    served, _, state, sample = version
    lazy = served.urgent if is_quiet and served.urgent.holds(sample) else served.side
    if lazy.lock.locked() or not lazy.brief(state, rank, sample):
        return None
    watch.lap(PREPARE)
    ranking = lazy.attempt(lambda resident: resident.scan(state, rank, False, sample))
    return ranking and describe(version, ranking, rank, lazy.engine.name, watch)


async def perform(operation: Operation[T, R], is_quiet: bool, watch: Stopwatch) -> R:
    """The reply to an operation."""
    served: ServedBoard = operation.version.named
    _, _, state, sample = operation.version
    engine, urgent = served.runtime.engines.current.name, served.urgent
    recall = operation.recall(engine)
    if not recall and operation.reads_planes and is_quiet and urgent.holds(sample):
        if planes_bytes(served.board, state) <= _BRIEF_PLANES_BYTES:
            urgent.attempt(lambda resident: sample.planes(resident, state))
        recall = operation.recall(engine)
    if not recall:
        return await served.aside(
            lambda lazy: finish(operation, lambda: lazy.run(operation.run), watch),
            bulk=operation.is_bulk,
        )
    if operation.is_brief:
        return finish(operation, lambda: (recall(), engine), watch)
    with served.queues.side as queue:
        return await queue.run(finish, operation, lambda: (recall(), engine), watch)


async def fetch(need: Need) -> Values:
    """A deeper sample is bulk work."""
    (served, _, state, _), sample, measures = need
    side: LazyResident = served.side

    def job(resident: Resident) -> Values:
        return sample.values(resident, state, measures)

    is_brief = not sample.paths and side.idle and side.idle.fetches_briefly(state, len(measures))
    values: Values = (is_brief and side.attempt(job)) or await served.aside(
        lambda lazy: lazy.run(job)[0], bulk=bool(sample.paths)
    )
    return values
