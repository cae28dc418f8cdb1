"""Keep the cascade of chosen boards ready, so that an input going out needs no scan."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from operator import is_

from jointrank.answers import Precompute
from jointrank.board.compiled import Options
from jointrank.board.models import Event
from jointrank.engine.protocol import RANKED_COLUMNS, Engine, Ranking, followups
from jointrank.engine.resolving import other_inputs
from jointrank.errors import JointrankError, NotFound, OverBudget, Overloaded, show
from jointrank.questions.cascade import Out, scan_without
from jointrank.questions.needs import Steps
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.questions import ask
from jointrank.service.live.registry import Registry
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.version import Outcome, ServedVersion
from jointrank.service.metrics import Stopwatch

MAX_BOARDS = 64
MAX_BYTES = 4 * 2**20

_OVERHEAD_BYTES = 512  # a ranking's Python objects and its key
_QUIET_S = 0.001  # after a change, since more often follow

log = logging.getLogger("jointrank")

_Rankings = dict[tuple[Options, ...], Ranking | None]  # None where a scan refuses the event


class Followups:
    """One board's rankings with more inputs out. They hold for one version on one engine."""

    def __init__(self, live: LiveBoard, on_delete: Callable[[], None] | None = None) -> None:
        self.hits = self.scans = 0
        self._live, self._runtime, self._on_delete = live, live.runtime, on_delete
        self._made_for: tuple[int, Engine] | None = None
        self._rankings: _Rankings = {}  # by the inputs' values
        self._filling: asyncio.Task[None] | None = None

    def ready(self, version: ServedVersion) -> _Rankings:
        """Return the rankings so far, if they were made for this version on the current engine."""
        is_valid = self._made_for == (version.number, self._runtime.engines.current)
        return self._rankings if is_valid else {}

    def find(self, base: ServedVersion, version: ServedVersion) -> Ranking | None:
        """Return the kept ranking of `version`, if it differs from `base` in its inputs alone."""
        (process, *rest), (old_process, *old_rest) = version.state, base.state
        is_alike = version.board is base.board and process.setup is old_process.setup
        if not (is_alike and all(map(is_, rest, old_rest))):
            return None
        return self.ready(base).get(process.options)

    def note_change(self, outcome: Outcome | None) -> None:
        """Follow the board to its new version. This is one of the board's listeners."""
        self.refill()
        if self._on_delete and outcome is None and self._live.current is None:
            self._on_delete()

    def refill(self) -> None:
        """Start computing the follow-ups of the latest version, in place of any earlier one's."""
        self.stop()
        self._filling = self._runtime.spawn(self._fill())

    def stop(self) -> None:
        if self._filling:
            self._filling.cancel()

    async def _fill(self) -> None:
        while True:
            await asyncio.sleep(_QUIET_S)
            try:
                if version := self._live.current:
                    await ask(self._live, partial(self._scan_all, version), Stopwatch())
                return
            except Overloaded:
                continue
            except (JointrankError, MemoryError) as error:
                log.warning("Precompute of %s waits for a change: %s", self._live.name, error)
                return

    def _scan_all(self, version: ServedVersion) -> Steps[None]:
        """Scan one follow-up at a time, since an event may have to wait for a launch to end."""
        version.check_budget()
        rankings: _Rankings = {}
        self._rankings, self._made_for = rankings, (version.number, self._runtime.engines.current)
        for out in _worth_keeping(version):
            self.scans += 1
            self._runtime.metrics.precompute_scans += 1
            followup, found = yield from scan_without(version, out, version.board.rank)
            rankings[followup.state.process.options] = found if isinstance(found, Ranking) else None


def _worth_keeping(version: ServedVersion) -> Sequence[Out]:
    """List each input out and then each pair, for as many as fit in `MAX_BYTES`."""
    board = version.board
    each_bytes = min(board.rank.top, board.slots) * RANKED_COLUMNS * 8 + _OVERHEAD_BYTES
    return followups(other_inputs(board, version.state, Event()))[1 : 1 + MAX_BYTES // each_bytes]


class Precomputer:
    """Keeps the list of boards that are computed ahead. The list is not stored."""

    def __init__(self, runtime: Runtime, boards: Registry) -> None:
        self._runtime, self._boards = runtime, boards
        self._followups: dict[str, Followups] = {}

    async def start(self) -> None:
        """Begin on the boards that the settings name."""
        for name in self._runtime.settings.precompute:
            try:
                await self._boards[name].version()
            except NotFound:
                log.warning("--precompute: there is no board %s yet", show(name))
            self.enable(name)

    def enable(self, name: str) -> None:
        if name not in self._followups:
            if len(self._followups) >= MAX_BOARDS:
                raise OverBudget(
                    f"name: {show(name)} would be one more than the {MAX_BOARDS} boards that can "
                    "be computed ahead; turn precompute off for another"
                )
            live, outlasts_delete = self._boards[name], name in self._runtime.settings.precompute
            ahead = Followups(live, None if outlasts_delete else partial(self.disable, name))
            live.precomputed = self._followups[name] = ahead
            live.listeners |= {ahead.note_change}
            ahead.refill()

    def disable(self, name: str) -> None:
        if ahead := self._followups.pop(name, None):
            ahead.stop()
            live = self._boards[name]
            live.precomputed = None
            live.listeners -= {ahead.note_change}

    def status(self, version: ServedVersion) -> Precompute:
        name = version.named.name
        enabled = name in self._followups
        ahead = self._followups.get(name) or Followups(self._boards[name])
        return Precompute(
            board=name,
            version=version.number,
            enabled=enabled,
            followups=len(_worth_keeping(version)) if enabled else 0,
            ready=len(ahead.ready(version)),
            scans=ahead.scans,
            hits=ahead.hits,
        )
