"""Cut the paths of one state into pieces for the workers, in bounded memory.

A block is a run of one scenario's paths that fits a core's cache. A batch is the blocks held at
once. A piece is a millisecond or two of work.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from jointrank.board.compiled import CompiledBoard, Ints, State
from jointrank.board.table import Buffer
from jointrank.reference.draw import LANES
from jointrank.reference.scenarios import expand

T = TypeVar("T")

BLOCK_PATHS = 2**14
BATCH_BYTES = 2**25
PIECE_STEPS = 2**19


class Spread(Protocol):
    """Does `work` on every piece, on any cores, and gives the results in order."""

    def __call__(self, work: Callable[[Any], T], pieces: Sequence[Any], /) -> list[T]: ...


class Block(NamedTuple):
    scenario: int
    paths: range


def cut(items: range, size: int) -> list[range]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def part(items: range) -> slice:
    return slice(items.start, items.stop)


class Cells(NamedTuple):
    """How a run of paths ended, as each measure's cells among some bytes."""

    body: Buffer
    starts: Ints  # [measure] -> the byte of its first cell
    types: Ints  # [measure] -> I4, I8 or F8


Keep = Callable[[int, range, Cells], None]
"""It gets a block's place in its batch, some of its paths from 0, and their cells."""


class Paths(ABC):
    """The paths of every scenario of one state. Each source has a subclass in `sources`."""

    def __init__(self, board: CompiledBoard, state: State, spread: Spread) -> None:
        self.board, self.state, self.spread = board, state, spread
        self.scenarios = expand(board, state)
        self.cut_short = 0
        path_cost = board.source.steps + len(board.terms) + len(board.measures) + len(board.inputs)
        self._piece_paths = LANES * max(1, PIECE_STEPS // (LANES * path_cost))

    @property
    def work(self) -> int:
        """Return the operations that a model's paths have counted so far."""
        return 0

    def batches(self, path_bits: int) -> list[list[Block]]:
        """List the blocks in order, for a caller that keeps this many bits of every path."""
        size = min(BLOCK_PATHS, self.board.paths)
        runs = cut(range(self.board.paths), size)
        blocks = [Block(n, run) for n in range(len(self.scenarios.weights)) for run in runs]
        at_once = max(1, 8 * BATCH_BYTES // (size * path_bits))
        return [blocks[part(batch)] for batch in cut(range(len(blocks)), at_once)]

    @abstractmethod
    def run(self, batch: list[Block], measures: Ints, keep: Keep) -> None:
        """Make the paths of a batch, and hand `keep` each piece, with at least these measures."""

    def _pieces(self, batch: list[Block]) -> list[tuple[int, range]]:
        return [
            (place, within)
            for place, block in enumerate(batch)
            for within in cut(range(len(block.paths)), self._piece_paths)
        ]
