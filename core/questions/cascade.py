"""An event alone, and then with one or two more inputs out."""

from typing import Any

from jointrank.board.compiled import Rank
from jointrank.board.models import Event
from jointrank.board.state import with_out
from jointrank.engine.protocol import Ranking, Resident, followups
from jointrank.engine.resolving import other_inputs
from jointrank.engine.sample import Sample
from jointrank.engine.stopping import stop_point
from jointrank.questions.movers import Chances, ChancesOperation, movers
from jointrank.render.describe import Describer, with_fields
from jointrank.version import Operation, Version

Followups = list[tuple[Ranking, Chances | None]]


class CascadeOperation(Operation[Followups, bytes]):
    """`version` has had `event` applied. `depth` is the most other inputs that go out at once."""

    is_bulk = True

    def __init__(self, version: Version[Any], event: Event, rank: Rank, depth: int = 2) -> None:
        named, _, state, _ = self.version = version
        self._rank, self._others = rank, other_inputs(named.board, state, event)
        self._outs, self._depth = followups(self._others, depth), depth
        self._before: Chances = {}
        self.scans, self._movers = len(self._outs), 0
        remedy = "ask for `depth` 1, or " if depth > 1 else ""
        named.budgets.check(named.board, state, scans=self.scans, remedy=remedy)

    def add_movers(self, before: Chances, count: int) -> None:
        self._before, self._movers = before, count

    def run(self, resident: Resident) -> Followups:
        named, number, state, _ = self.version
        if self._depth > 1 and not self._movers:  # all in one launch
            return [(each, None) for each in resident.cascade(state, self._rank, self._others)]
        found: Followups = []
        for out in self._outs:
            stop_point()
            version = Version(named, number, with_out(named.board, state, out), Sample())
            ranking, chances = resident.scan(version.state, self._rank, False, version.sample), None
            if self._movers:
                singles = ChancesOperation(version)
                chances = singles.describe(singles.run(resident), resident.engine_name)
            found.append((ranking, chances))
        return found

    def describe(self, result: Followups, engine: str) -> bytes:
        named, number, state, _ = self.version
        describer: Describer = named.describer
        parts = []
        for out, (ranking, chances) in zip(self._outs, result, strict=True):
            part = describer.followup(ranking, self._rank, state, out)
            if chances is not None:
                part = with_fields(part, movers=movers(self._before, chances, self._movers))
            parts.append(part)
        return describer.cascade(parts, number)
