"""The seam between simulating and pricing: simulate once, and price many times.

    process (inputs, start) -> values -> planes -> rank | price | tabulate

A `Sample` stands for the paths of one process. Versions that differ only in odds and quotes share
one, and whoever is given it may reuse any stage that was run for it. Without one, all is afresh.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Ints, State

A = TypeVar("A", bound=NDArray[Any])
Bits = NDArray[np.uint64]

MAX_PART_BYTES = 128 * 2**20
"""Of a sample's planes, and of its values."""


class Planes(NamedTuple):
    """Which conditions hold on which paths. Dropped scenarios are left out."""

    weights: Ints  # [scenario]
    out: Bits  # [scenario] -> a bit per input
    cut_short: int
    bits: Bits  # [scenario, condition, path // 64] -> bit `path % 64`; zeros past the last path
    held: Ints  # [scenario, condition] -> paths on which it holds


class Values(NamedTuple):
    """What the paths ended with."""

    weights: Ints
    out: Bits
    cut_short: int
    measures: Mapping[int, NDArray[np.int32]]  # measure -> [scenario, path]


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

    def __init__(self) -> None:
        self.key = object()  # for a GPU to know it by, without keeping its parts alive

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
            self._values = source.engine_name, values
        return values

    @property
    def memory_bytes(self) -> int:
        planes, values = self._planes, self._values
        return (planes[1].bits.nbytes if planes else 0) + _size(
            values[1].measures if values else {}
        )


def same_process(before: State, after: State) -> bool:
    """An event that names an input or the start makes a new process, whatever the values."""
    return after.options is before.options and after.origin is before.origin


def plane_words(board: CompiledBoard) -> int:
    return (board.paths + 63) // 64


def planes_bytes(board: CompiledBoard, state: State) -> int:
    return 8 * state.choices * len(board.conditions) * plane_words(board)


def values_bytes(board: CompiledBoard, state: State, measures: int) -> int:
    return 4 * state.choices * measures * board.paths


def masks_of(bits: Bits, paths: int) -> bytes:
    """Planes as the bytes behind `masks_hash`."""
    return bits.astype("<u8", copy=False).view(np.uint8)[..., : (paths + 7) // 8].tobytes()


def frozen(array: A) -> A:
    array.flags.writeable = False
    return array


def _size(measures: Mapping[int, NDArray[np.int32]]) -> int:
    return sum(array.nbytes for array in measures.values())
