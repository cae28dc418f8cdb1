"""A workload loaded on an engine: the call that is timed, and the hashes of what it returns."""

import hashlib
import itertools
import statistics
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from jointrank.board.compiled import State
from jointrank.board.compiler import compile_board
from jointrank.board.models import MAX_THRESHOLDS, Event
from jointrank.engine.protocol import (
    THRESHOLDS,
    Distributions,
    Engine,
    Prices,
    Ranking,
)
from jointrank.engine.resolving import MAX_SUBSETS_OF, other_inputs, resolve_query
from jointrank.gpu.scan.pool import await_builds
from jointrank.loadtest.timing import Figures, fresh_events, state_after
from jointrank.loadtest.workloads import Document
from jointrank.render.describe import masks_hash
from jointrank.scanner import Scanner

_PROFILED_EVENTS = 10


def digest(parts: Iterable[Any]) -> str:
    """SHA-256 of some integers and arrays of integers."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(np.asarray(part, dtype="<i8").tobytes())
    return hashed.hexdigest()


class Job(ABC):
    """Every job of one document meets the same events, so their first outcomes must agree."""

    def __init__(self, engine: Engine, document: Document) -> None:
        self.board, self.state = compile_board(document)
        self.events = fresh_events(self.board.inputs.names[0])
        self.resident: Any = engine.load(self.board)

    @abstractmethod
    def call(self, event: bytes) -> Any:
        """The work that is timed."""

    @abstractmethod
    def outcome(self, event: bytes) -> Figures:
        """Hashes of everything that `call` returns."""

    def settle(self) -> None:
        """Let an engine finish what it builds in the background once a board is in use."""
        self.call(next(self.events))
        await_builds()

    def gpu_details(self, repeats: int) -> Figures:
        return {}

    def close(self) -> None:
        self.resident.close()

    def after(self, event: bytes) -> State:
        return state_after(self.board, self.state, event)

    def _stages(self, profile: Any, setting: object, repeats: int) -> Figures:
        count = min(repeats, _PROFILED_EVENTS)
        runs = [
            profile(self.after(event), setting, repeats // count)
            for event in itertools.islice(self.events, count)
        ]
        return {
            "kernel": self.resident.kernel_for(self.state),
            "repeats": repeats // count * count,
            "stages_us": {
                stage: round(statistics.median(run[stage] for run in runs) * 1e6, 1)
                for stage in runs[0]
            },
        }


class ScanJob(Job):
    def __init__(self, engine: Engine, document: Document) -> None:
        super().__init__(engine, document)
        self.scanner = Scanner(document, engine=engine)

    def call(self, event: bytes) -> bytes:
        return self.scanner.apply_json(event)

    def outcome(self, event: bytes) -> Figures:
        label = b'"engine":"%s",' % self.scanner.engine.name.encode()
        answer = self.call(event).replace(label, b"")
        return {"masks_hash": self.masks_hash(event), "hash": hashlib.sha256(answer).hexdigest()}

    def masks_hash(self, event: bytes) -> str:
        return str(masks_hash(self.resident.scan(self.after(event), self.board.rank, masks=True)))

    def gpu_details(self, repeats: int) -> Figures:
        return self._stages(self.resident.profile_scan, self.board.rank, repeats)

    def close(self) -> None:
        super().close()
        self.scanner.close()


class SubsetsJob(Job):
    def call(self, event: bytes) -> Prices:
        state = self.after(event)
        asked = resolve_query(
            self.board, state, [self.board.conditions.names[:MAX_SUBSETS_OF]], subsets=True
        )
        prices: Prices = self.resident.query(state, asked.questions)
        return prices

    def outcome(self, event: bytes) -> Figures:
        prices = self.call(event)
        return {
            "results": len(prices.rows),
            "hash": digest([prices.rows, prices.scenarios, prices.cut_short]),
        }


class CascadeJob(Job):
    """The event changes the board, and the cascade then takes every input out in turn."""

    def call(self, event: bytes) -> list[Ranking]:
        state = self.after(event)
        others = other_inputs(self.board, state, Event())
        rankings: list[Ranking] = self.resident.cascade(state, self.board.rank, others)
        return rankings

    def outcome(self, event: bytes) -> Figures:
        rankings = self.call(event)
        parts = (part for ranking in rankings for part in ranking if part is not None)
        return {"followups": len(rankings), "hash": digest(parts)}


class DistributionsJob(Job):
    def call(self, event: bytes) -> Distributions:
        table: Distributions = self.resident.distributions(self.after(event), MAX_THRESHOLDS)
        return table

    def outcome(self, event: bytes) -> Figures:
        table = self.call(event)
        return {"table_rows": int(table.summary[:, THRESHOLDS].sum()), "hash": digest(table)}

    def gpu_details(self, repeats: int) -> Figures:
        return self._stages(self.resident.profile_distributions, MAX_THRESHOLDS, repeats)


JOBS: dict[str, type[Job]] = {
    "scan": ScanJob,
    "subsets": SubsetsJob,
    "cascade": CascadeJob,
    "distributions": DistributionsJob,
}
