"""From one simulation per question to the final scan, one idea at a time.

Every step is built from calls that the product has anyway, and answers one event in JSON.
"""

import contextlib
import hashlib
import itertools
from functools import partial

from jointrank.engine.protocol import Engine, Resident
from jointrank.engine.resolving import ResolvedQuery, resolve_query
from jointrank.loadtest.bench.jobs import Job, ScanJob
from jointrank.loadtest.bench.session import BenchSession, Skipped, attempt, require_same
from jointrank.loadtest.timing import Effort, Figures, time_calls
from jointrank.loadtest.workloads import Document, servers
from jointrank.render.describe import Describer

TITLES = {
    "separate": "one simulation per question",
    "shared": "one simulation shared through masks",
    "resident": "the board stays on the GPU",
    "ranked": "rank on the GPU, describe the top ten; a warp per path",
    "final": "the kernel chosen for this board",
}


class _EveryPrice(Job):
    """Prices and describes every slot, and leaves the ranking to the caller."""

    def __init__(self, engine: Engine, document: Document) -> None:
        super().__init__(engine, document)
        self.engine = engine
        self.describer = Describer(self.board, "board")
        names = self.board.conditions.names
        self.combinations = [
            [names[number] for number in subset]
            for size, members in self.board.families
            for subset in itertools.combinations(members, size)
        ]
        self.asked = resolve_query(self.board, self.state, self.combinations)

    def call(self, event: bytes) -> list[bytes]:
        return [self.reply(self.resident, event, self.asked)]

    def outcome(self, event: bytes) -> Figures:
        results = (reply.partition(b'"results":[')[2][:-2] for reply in self.call(event))
        return {"hash": hashlib.sha256(b",".join(results)).hexdigest()}

    def reply(self, resident: Resident, event: bytes, asked: ResolvedQuery) -> bytes:
        return self.describer.prices(resident.query(self.after(event), asked.questions), asked, 1)


class _Separate(_EveryPrice):
    def __init__(self, engine: Engine, document: Document) -> None:
        super().__init__(engine, document)
        self.each = [resolve_query(self.board, self.state, [names]) for names in self.combinations]

    def call(self, event: bytes) -> list[bytes]:
        return [self.reply(self.resident, event, asked) for asked in self.each]


class _Shared(_EveryPrice):
    def call(self, event: bytes) -> list[bytes]:
        with contextlib.closing(self.engine.load(self.board)) as resident:
            return [self.reply(resident, event, self.asked)]


def measure_staircase(session: BenchSession, document: Document | None = None) -> Figures:
    if "warp" not in session.forced:
        raise Skipped("it needs a GPU and the automatic choice of kernel")
    board = session.settings.sized(document or servers())
    effort = Effort(2000, 3, limit_s=0.4).scaled(session.settings.scale)
    prices, answer = (_expected(kind, session, board) for kind in (_EveryPrice, ScanJob))
    steps: dict[str, tuple[type[Job], Engine, Figures]] = {
        "separate": (_Separate, session.engine, prices),
        "shared": (_Shared, session.engine, prices),
        "resident": (_EveryPrice, session.engine, prices),
        "ranked": (ScanJob, session.forced["warp"], answer),
        "final": (ScanJob, session.engine, answer),
    }
    return {name: attempt(partial(_step, *step, board, effort)) for name, step in steps.items()}


def _expected(kind: type[Job], session: BenchSession, board: Document) -> Figures:
    with contextlib.closing(kind(session.reference, board)) as job:
        return job.outcome(next(job.events))


def _step(
    kind: type[Job], engine: Engine, expected: Figures, board: Document, effort: Effort
) -> Figures:
    with contextlib.closing(kind(engine, board)) as job:
        require_same(job.outcome(next(job.events)), expected)
        return expected | time_calls(job.call, job.events, effort)
