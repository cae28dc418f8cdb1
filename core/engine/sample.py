"""The seam between simulating and pricing: simulate once, and price many times.

    process (inputs, start, scales) -> values -> planes (lines) -> rank | price | tabulate

A `Sample` stands for the paths of one process. Versions that differ only in prices usually share
one, and whoever is given it may reuse any stage that was run for it. Without one, all is afresh.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Ints, State

A = TypeVar("A", bound=NDArray[Any])
Bits = NDArray[np.uint64]

MAX_PART_BYTES = 128 * 2**20
"""Of a sample's planes, of its values, and of the planes of tickets' legs."""

_ENTRY_BYTES = 512  # of a test and its array's object


class Planes(NamedTuple):
    """Which tests hold on which paths: see `Lines`. Dropped scenarios are left out."""

    weights: Ints  # [scenario]
    out: Bits  # [scenario] -> a bit for each input that is out and has not played
    cut_short: int
    bits: Bits  # [scenario, test, path // 64] -> bit `path % 64`; zeros past the last path
    held: Ints  # [scenario, test] -> paths on which it holds


class Values(NamedTuple):
    """What the paths ended with."""

    weights: Ints
    out: Bits
    cut_short: int
    measures: Mapping[int, NDArray[Any]]  # measure -> [scenario, path]


class Source(Protocol):
    """Where a sample gets its parts: see `Resident`."""

    @property
    def engine_name(self) -> str: ...

    def fetch_planes(self, state: State, sample: "Sample") -> Planes: ...

    def fetch_values(self, state: State, measures: Sequence[int], sample: "Sample") -> Values: ...


class Sample:
    """Each part is fetched when first wanted and never changes, so any thread may read it.

    A part counts only for the engine that made it. So nothing of a failed GPU's is used again.
    """

    _planes: tuple[str, Planes] | None = None
    _values: tuple[str, Values] | None = None
    _tested: tuple[str, dict[object, Bits]] | None = None
    _further: "Mapping[range, Sample]" = MappingProxyType({})
    paths: range | None = None  # their numbers, where they lie beyond the board's own

    def __init__(self) -> None:
        self.key = object()  # for a GPU to know it by, without keeping its parts alive

    def with_other_lines(self) -> "Sample":
        """All that does not depend on the conditions carries over."""
        sample = Sample()
        sample._values, sample._tested, sample._further = self._values, self._tested, self._further
        return sample

    def beyond(self, paths: range) -> "Sample":
        """The sample of further paths of this process. It has values, and no planes."""
        if (sample := self._further.get(paths)) is None:
            sample = Sample()
            sample.paths, self._further = paths, {**self._further, paths: sample}
        return sample

    def tested(self, engine: str) -> dict[object, Bits]:
        """Where tickets keep a plane for each test. It starts afresh once it is full."""
        held = self._tested
        if not held or held[0] != engine or self._tested_bytes() > MAX_PART_BYTES // 4:
            held = self._tested = engine, {}
        return held[1]

    def _tested_bytes(self) -> int:
        planes = self._tested[1] if self._tested else {}
        every_path = planes.get(None)
        return 0 if every_path is None else len(planes) * (every_path.nbytes + _ENTRY_BYTES)

    def held_planes(self, engine: str) -> Planes | None:
        held = self._planes
        return held[1] if held and held[0] == engine else None

    def held_values(self, engine: str) -> Values | None:
        held = self._values
        return held[1] if held and held[0] == engine else None

    def planes(self, source: Source, state: State) -> Planes:
        if (planes := self.held_planes(source.engine_name)) is None:
            planes = source.fetch_planes(state, self)
            for array in (planes.weights, planes.out, planes.bits, planes.held):
                frozen(array)
            self._planes = source.engine_name, planes
        return planes

    def values(self, source: Source, state: State, measures: Sequence[int]) -> Values:
        """At least these measures. Earlier ones stay while there is room."""
        values = self.held_values(source.engine_name)
        known = values.measures if values else {}
        missing = [measure for measure in measures if measure not in known]
        if values is None or missing:
            values = source.fetch_values(state, missing, self)
            if _size(known) + _size(values.measures) > MAX_PART_BYTES:
                known = {measure: known[measure] for measure in measures if measure in known}
            fetched = {measure: frozen(array) for measure, array in values.measures.items()}
            values = values._replace(measures={**known, **fetched})
            fits = _size(values.measures) <= MAX_PART_BYTES
            self._values = source.engine_name, values if fits else values._replace(measures={})
        return values

    @property
    def memory_bytes(self) -> int:
        planes, values = self._planes, self._values
        own = (planes[1].bits.nbytes if planes else 0) + _size(values[1].measures if values else {})
        return own + self._tested_bytes() + sum(s.memory_bytes for s in self._further.values())


def plane_words(board: CompiledBoard) -> int:
    return (board.paths + 63) // 64


def planes_bytes(board: CompiledBoard, state: State) -> int:
    return 8 * state.choices * len(state.lines.low) * plane_words(board)


def values_bytes(board: CompiledBoard, state: State, measures: int) -> int:
    return 4 * state.choices * measures * board.paths


def masks_of(bits: Bits, board: CompiledBoard) -> bytes:
    """Return the conditions' planes as the bytes behind `masks_hash`."""
    each = bits.astype("<u8", copy=False).view(np.uint8)
    return each[..., : len(board.conditions), : (board.paths + 7) // 8].tobytes()


def frozen(array: A) -> A:
    array.flags.writeable = False
    return array


def _size(measures: Mapping[int, NDArray[Any]]) -> int:
    return sum(array.nbytes for array in measures.values())
