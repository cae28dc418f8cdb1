"""The workspaces of one resident, bounded in number and size.

A workspace fits one number of scenarios, with kernels compiled for it. So that no event waits for
that, a resident for events also keeps a spare: the general kernels, with room for more scenarios.
It stands in while the special one is built in the background.
"""

import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from jointrank.board.compiled import Rank, State
from jointrank.board.fields import MAX_CHOICES
from jointrank.engine.sample import Sample
from jointrank.errors import OverBudget
from jointrank.gpu.runtime.device import Stream
from jointrank.gpu.scan.shapes import GENERAL, Tuning
from jointrank.gpu.scan.sources.adapter import DeviceSource
from jointrank.gpu.scan.stages import PricingKey, SimulationKey
from jointrank.gpu.scan.workspace import PricingBuffers, RunningScan, Workspace

_MOST_WORKSPACES = 8
_IDLE_BYTES = 32 * 2**20  # beyond the workspace in use
_SPARE_BYTES = 64 * 2**20
_SPARE_GROWTH = (8, 4, 2)  # the first that fits
_ANSWER_S = 0.003  # a build needs the GIL, so it lets the scan that ordered it be answered first

KeyFields = tuple[bool, int, bool, bool, int]
"""A plain tuple that equals a `SimulationKey`, and is quicker to build."""

_builder = ThreadPoolExecutor(1, "build")


def await_builds() -> None:
    """Return when all that any pool has ordered so far is built."""
    _builder.submit(lambda: None).result()


class WorkspacePool:
    """Finds or builds the workspace for each call of one resident.

    `ranking` is the key of a scan's pricer. Without `has_spare`, a scan waits for its workspace.
    """

    def __init__(
        self, source: DeviceSource, tuning: Tuning, ranking: PricingKey, *, has_spare: bool
    ) -> None:
        self._source, self._board = source, source.board
        self._tuning, self._ranking = tuning, ranking
        self._has_spare = has_spare
        self.is_hurried = False  # even the first scan takes the general kernels
        self.ready: dict[tuple[object, ...], Workspace] = {}
        self.repeatable: tuple[State, Rank, RunningScan] | None = None  # the last launch
        self._spare: Workspace | None = None
        self._ordered: dict[SimulationKey | None, Future[Workspace | None]] = {}  # None: a spare
        self._replies: PricingBuffers | None = None  # all the scans' workspaces share them
        self._key_to_build: SimulationKey | None = None
        self._scans = 0

    @property
    def memory_bytes(self) -> int:
        built = [each for each in list(self._ordered.values()) if each.done()]
        waiting = [each.result() for each in built if not (each.cancelled() or each.exception())]
        return _bytes_of([self._spare, *list(self.ready.values()), *waiting])

    def holding(self, sample: Sample) -> Workspace | None:
        """Return the workspace that holds this sample's planes, if any."""
        for each in (self._spare, *self.ready.values()):
            if each and each.sample_key is sample.key and not each.key.finals:
                return each
        return None

    def at_hand(self, key: KeyFields, sample: Sample | None) -> Workspace | None:
        """Return the workspace that a scan would use, if nothing has to be built."""
        spare = self._spare
        if spare and sample and spare.sample_key is sample.key:
            return spare
        return self.ready.get(key) or (spare if _stands_in(spare, key) else None)

    def for_scan(self, key: KeyFields, sample: Sample | None) -> Workspace:
        """Return the workspace for a scan. Call `prepare` once the scan is launched."""
        workspace = self.at_hand(key, sample)
        if workspace is None or not self.is_settled_on(workspace):
            return self._for_unusual_scan(SimulationKey(*key), sample)
        return workspace

    def is_settled_on(self, workspace: Workspace) -> bool:
        """Say whether a scan in this workspace leaves the pool nothing to build or to swap."""
        return workspace is not self._spare and self._scans >= 2

    def prepare(self) -> None:
        """Order what the last scan lacked, and what the next is likely to need."""
        if (key := self._key_to_build) is None:
            return
        self._key_to_build, doubled = None, key._replace(choices=2 * key.choices)
        wanted: list[SimulationKey | None] = [key]
        if doubled.choices <= MAX_CHOICES:
            wanted = [key, doubled] if _stands_in(self._spare, doubled) else [None, key]
        for each in wanted:
            if each not in self._ordered and each not in self.ready:
                self._ordered[each] = _builder.submit(self._build_ahead, each, key)

    def vouch_for_spare(self, top: int) -> None:
        """Let the spare's untimed graph run inline, as the first special graph was very quick."""
        if self._scans == 1 and self._spare and self._ranking in self._spare.pricers:
            self._spare.pricers[self._ranking].fused.brief_up_to = top

    def workspace(self, key: SimulationKey) -> Workspace:
        """Return the special workspace for `key`, and build it now if there is none."""
        if key not in self.ready:
            self._make_room()
            stage = self._source.stage(key, self._tuning)
            self.ready[key] = Workspace(self._board, self._board.stream, key, stage, self._tuning)
        return self.ready[key]

    def close(self) -> None:
        self.repeatable = None
        for order in self._ordered.values():
            order.cancel()

    def _for_unusual_scan(self, key: SimulationKey, sample: Sample | None) -> Workspace:
        """Return a workspace for one of the first two scans, or for one that has no special one."""
        stream, is_first = self._board.stream, self._replies is None and not self.is_hurried
        for ordered in (None, key):
            if ordered in self._ordered and self._ordered[ordered].done():
                self._take_delivery(ordered)
        workspace = self.at_hand(key, sample)
        if workspace is None and (is_first or not self._has_spare):
            workspace = self.workspace(key)
        elif workspace is None:
            self._spare = None
            workspace = self._spare = self._build(key, GENERAL, stream)
        self._replies = workspace.pricer(self._ranking, stream, self._replies).buffers
        if self._has_spare and is_first:
            # Compile the general kernel now, even if no spare fits, so that no event waits for it.
            step = self._source.stage(key, GENERAL).steps["simulate"]
            self._board.device.kernel(step.file, step.name, step.defines, step.code)
            self._spare = self._build_spare(key, stream)
        elif self._has_spare and self._scans:  # a board that has had one event will have more
            self._key_to_build = key
        self._scans += 1
        return workspace

    def _take_delivery(self, key: SimulationKey | None) -> None:
        """Put to use a workspace that has been built in the background."""
        workspace = self._ordered[key].result()
        if workspace is None:
            return  # it does not fit, and its order stays so as not to be made again
        del self._ordered[key]
        if key is not None and key not in self.ready:
            self._make_room()
            self.ready[key] = workspace
        elif key is None and (not self._spare or _stands_in(workspace, self._spare.key)):
            self._spare = workspace

    def _build_ahead(self, key: SimulationKey | None, last: SimulationKey) -> Workspace | None:
        """Build a workspace, or a spare if `key` is None, on the builder's thread."""
        time.sleep(_ANSWER_S)
        with contextlib.suppress(OverBudget):
            stream = self._board.device.stream()
            if key is None:
                workspace = self._build_spare(last, stream)
            else:
                fits = key == last or self._size_bytes(key, self._tuning) <= _IDLE_BYTES
                workspace = self._build(key, self._tuning, stream) if fits else None
            stream.wait()
            return workspace
        return None

    def _build_spare(self, key: SimulationKey, stream: Stream) -> Workspace | None:
        for growth in _SPARE_GROWTH:
            roomier = key._replace(choices=min(growth * key.choices, MAX_CHOICES))
            if self._size_bytes(roomier, GENERAL) <= _SPARE_BYTES:
                with contextlib.suppress(OverBudget):
                    return self._build(roomier, GENERAL, stream)
        return None

    def _build(self, key: SimulationKey, tuning: Tuning, stream: Stream) -> Workspace:
        stage = self._source.stage(key, tuning)
        workspace = Workspace(self._board, stream, key, stage, self._tuning)
        workspace.pricer(self._ranking, stream, self._replies)
        return workspace

    def _size_bytes(self, key: SimulationKey, tuning: Tuning) -> int:
        return self._source.stage(key, tuning).size_bytes

    def _make_room(self) -> None:
        """Drop the oldest workspaces until those left are few and small."""
        ready, self.repeatable = self.ready, None  # which would keep its workspace alive
        while len(ready) >= _MOST_WORKSPACES or _bytes_of(list(ready.values())) > _IDLE_BYTES:
            del ready[next(iter(ready))]


def _stands_in(spare: Workspace | None, key: KeyFields) -> bool:
    """Say whether a spare has room for this key's scenarios, and planes for the same tests."""
    _, choices, _, refunds, _ = key
    return spare is not None and spare.key.choices >= choices and spare.key.refunds == refunds


def _bytes_of(workspaces: Sequence[Workspace | None]) -> int:
    return sum(arena.size for arena in {a for each in workspaces if each for a in each.arenas})
