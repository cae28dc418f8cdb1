"""The seam between simulating and pricing: simulate once, and price many times.

    process (inputs, start, scales) -> values -> planes (lines) -> rank | price | tabulate

A `Sample` stands for the paths of one process. Versions that differ only in prices share one, and
an engine that is given it may reuse any stage that was run for it. Without a sample, an engine
simulates afresh.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Ints, State

if TYPE_CHECKING:
    from jointrank.engine.mass import KnownMass

A = TypeVar("A", bound=NDArray[Any])
Bits = NDArray[np.uint64]

MOST_ROOM_BYTES = 128 * 2**20
"""The most that a sample keeps of one part, unless a server's limit on memory makes it less."""

_ENTRY_BYTES = 512  # of a test and its array's object


class Planes(NamedTuple):
    """Which tests hold on which paths: see `Lines`. Dropped scenarios are left out."""

    weights: Ints  # [scenario]
    out: Bits  # [scenario] -> a bit for each input that is out and has not played
    cut_short: int
    bits: Bits  # [scenario, test, path // 64] -> bit `path % 64`; zeros past the last path
    held: Ints  # [scenario, test] -> paths on which it holds


class Values(NamedTuple):
    """What the paths ended with. The first three fields are as in `Planes`."""

    weights: Ints
    out: Bits
    cut_short: int
    measures: Mapping[int, NDArray[Any]]  # measure -> [scenario, path]
    work: int = 0  # the operations that a model's paths counted as they ran


class Fetcher(Protocol):
    """The part of a `Resident` from which a sample gets its parts."""

    board: CompiledBoard

    @property
    def engine_name(self) -> str: ...

    def fetch_planes(self, state: State, sample: "Sample") -> Planes: ...

    def fetch_values(self, state: State, measures: Sequence[int], sample: "Sample") -> Values: ...


class Sample:
    """Keeps on the host what has been fetched of one process's paths.

    Each part is fetched when first wanted and never changes, so any thread may read it. A part is
    kept only if it fits in `room_bytes`, and it is given only to the engine that made it, so that
    nothing from a failed GPU is used again.
    """

    _planes: tuple[str, Planes] | None = None
    _values: tuple[str, Values] | None = None
    _tested: tuple[str, dict[object, Bits]] | None = None
    _further: "Mapping[range, Sample]" = MappingProxyType({})
    known: "KnownMass | None" = None  # the last mass that was made
    paths: range | None = None  # their numbers, where they lie beyond the board's own

    def __init__(self, room_bytes: int = MOST_ROOM_BYTES) -> None:
        self.room_bytes = room_bytes
        self.key = object()  # for a GPU to know it by, without keeping its parts alive

    def with_other_lines(self) -> "Sample":
        """Return a sample that shares all the parts that do not depend on the conditions."""
        sample = Sample(self.room_bytes)
        sample._values, sample._tested, sample._further = self._values, self._tested, self._further
        sample.known = self.known
        return sample

    def beyond(self, paths: range) -> "Sample":
        """Return the sample of further paths of this process. It keeps values, and no planes."""
        if (sample := self._further.get(paths)) is None:
            sample = Sample(self.room_bytes)
            sample.paths, self._further = paths, {**self._further, paths: sample}
        return sample

    def tested(self, engine: str) -> dict[object, Bits]:
        """Return the dict in which tickets keep a plane for each test. A full one is replaced."""
        held = self._tested
        if not held or held[0] != engine or self._tested_bytes() > self.room_bytes // 4:
            held = self._tested = engine, {}
        return held[1]

    def held_planes(self, engine: str) -> Planes | None:
        """Return the planes, if they are on the host and this engine made them."""
        held = self._planes
        return held[1] if held and held[0] == engine else None

    def held_values(self, engine: str) -> Values | None:
        """Return the values that are on the host, if this engine made them."""
        held = self._values
        return held[1] if held and held[0] == engine else None

    def planes(self, fetcher: Fetcher, state: State) -> Planes:
        """Return the planes, and fetch them if they are not held."""
        if (planes := self.held_planes(fetcher.engine_name)) is None:
            planes = fetcher.fetch_planes(state, self)
            for array in (planes.weights, planes.out, planes.bits, planes.held):
                frozen(array)
            if planes.bits.nbytes <= self.room_bytes:
                self._planes = fetcher.engine_name, planes
        return planes

    def values(self, fetcher: Fetcher, state: State, measures: Sequence[int]) -> Values:
        """Return at least these measures. Those fetched earlier stay while there is room."""
        values = self.held_values(fetcher.engine_name)
        known = values.measures if values else {}
        missing = [measure for measure in measures if measure not in known]
        if values is None or missing:
            source = fetcher.board.source
            if values and source.is_fixed:  # only the scenarios ever take an engine
                values = values._replace(measures=source.fixed_values(missing, len(values.weights)))
            else:
                values = fetcher.fetch_values(state, missing, self)
            if _size(known) + _size(values.measures) > self.room_bytes:
                known = {measure: known[measure] for measure in measures if measure in known}
            fetched = {measure: frozen(array) for measure, array in values.measures.items()}
            values = values._replace(measures={**known, **fetched})
            fits = _size(values.measures) <= self.room_bytes
            self._values = fetcher.engine_name, values if fits else values._replace(measures={})
        return values

    @property
    def memory_bytes(self) -> int:
        planes = self._planes
        own = (planes[1].bits.nbytes if planes else 0) + self._values_bytes() + self._tested_bytes()
        own += known.memory_bytes if (known := self.known) else 0
        return own + sum(sample.memory_bytes for sample in self._further.values())

    @staticmethod
    def shrink(samples: Sequence["Sample"], most_bytes: int) -> None:
        """Forget parts until these samples fit. Values go first, as tickets' planes are smaller."""
        excess = sum(sample.memory_bytes for sample in samples) - most_bytes
        parts = [part for sample in samples for part in (sample, *sample._further.values())]
        for part in reversed(parts):
            if excess > 0 and (held := part._values):
                excess -= part._values_bytes()
                part._values = held[0], held[1]._replace(measures={})
        for part in reversed(parts):
            if excess > 0:
                excess -= part._tested_bytes()
                part._tested = part._planes = part.known = None

    def _values_bytes(self) -> int:
        held = self._values
        return _size(held[1].measures) if held else 0

    def _tested_bytes(self) -> int:
        planes = held[1] if (held := self._tested) else {}
        every_path = planes.get(None)
        return 0 if every_path is None else len(planes) * (every_path.nbytes + _ENTRY_BYTES)


def plane_words(board: CompiledBoard) -> int:
    return (board.paths + 63) // 64


def planes_bytes(board: CompiledBoard, state: State) -> int:
    return 8 * state.choices * len(state.lines.low) * plane_words(board)


def values_bytes(board: CompiledBoard, state: State, measures: int) -> int:
    return board.source.cell_bytes * state.choices * measures * board.paths


def masks_of(bits: Bits, board: CompiledBoard) -> bytes:
    """Return the conditions' planes as the bytes behind `masks_hash`."""
    each = bits.astype("<u8", copy=False).view(np.uint8)
    return each[..., : len(board.conditions), : (board.paths + 7) // 8].tobytes()


def frozen(array: A) -> A:
    array.setflags(write=False)
    return array


def _size(measures: Mapping[int, NDArray[Any]]) -> int:
    return sum(array.nbytes for array in measures.values())
