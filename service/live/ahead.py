"""The follow-ups of one board that were scanned before any event asked for them."""

from collections.abc import Sequence

from jointrank.board.models import Event
from jointrank.engine.protocol import RANKED_COLUMNS, Engine, Ranking
from jointrank.engine.questions import followups, other_inputs
from jointrank.service.live.version import Version

MAX_BYTES = 4 * 2**20

_OVERHEAD_BYTES = 512  # a ranking's Python objects and its key


class Followups:
    """Rankings hold for one version on one engine, so nothing has to remember to clear them."""

    def __init__(self) -> None:
        self.hits = self.scans = 0
        self._number = 0
        self._engine: Engine | None = None
        self._rankings: dict[frozenset[str], Ranking] = {}

    def begin(self, version: Version) -> None:
        self._number, self._engine = version.number, version.loaded.runtime.engines.current
        self._rankings = {}

    def keep(self, out: frozenset[str], ranking: Ranking) -> None:
        self._rankings[out] = ranking

    def holds_for(self, version: Version) -> bool:
        engine = version.loaded.runtime.engines.current
        return version.number == self._number and engine is self._engine

    def ready(self, version: Version) -> int:
        return len(self._rankings) if self.holds_for(version) else 0

    def find(self, version: Version, event: Event) -> Ranking | None:
        """What a scan of `version` after `event` would give, at the board's own ranking."""
        if (
            event.inputs
            and all(value == "out" for value in event.inputs.values())
            and not event.odds
            and event.quotes is None
            and event.start is None
            and self.holds_for(version)
        ):
            return self._rankings.get(frozenset(event.inputs))
        return None


def worth_keeping(version: Version) -> Sequence[tuple[int, ...]]:
    """Each input out and then each pair, for as many as fit in `MAX_BYTES`."""
    board = version.loaded.board
    each_bytes = min(board.rank.top, board.slots) * RANKED_COLUMNS * 8 + _OVERHEAD_BYTES
    return followups(other_inputs(board, version.state, Event()))[1 : 1 + MAX_BYTES // each_bytes]
