"""What the engine keeps of each path as it ends: its truths, or its values."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Ints
from jointrank.caches import jit
from jointrank.engine.sample import Bits, Planes, Values, frozen, plane_words
from jointrank.pricing.combinations import Run
from jointrank.reference.simulation import Block, Paths, part
from jointrank.reference.walk import Ends


@jit
def _evaluate(
    ends: NDArray[np.int32],
    term_start: Ints,
    terms: Ints,
    factors: Ints,
    low: Ints,
    high: Ints,
    planes: Bits,
) -> None:
    """Set bit `p % 64` of `planes[condition, p // 64]` where the condition holds on path `p`."""
    sums = np.zeros(64, np.int64)
    for condition in range(len(low)):
        for word in range(planes.shape[1]):
            first = 64 * word
            count = min(64, ends.shape[1] - first)
            for term in range(term_start[condition], term_start[condition + 1]):
                values, factor = ends[terms[term], first:], factors[term]
                if factor == 1:  # the processor multiplies far slower than it adds
                    for bit in range(count):
                        sums[bit] += values[bit]
                else:
                    for bit in range(count):
                        sums[bit] += values[bit] * factor
            bits = 0
            for bit in range(count):
                bits |= ((low[condition] <= sums[bit]) & (sums[bit] <= high[condition])) << bit
                sums[bit] = 0
            planes[condition, word] = bits


def _test(simulation: Paths, batch: list[Block], targets: Sequence[Bits]) -> None:
    """Write each block's planes from the start of its target."""
    board, lines = simulation.board, simulation.state.lines

    def keep(place: int, within: range, ends: Ends) -> None:
        some = np.empty((len(board.conditions), (len(within) + 63) // 64), np.uint64)
        _evaluate(
            ends, board.term_start, board.terms, board.term_factors, lines.low, lines.high, some
        )
        targets[place][:, within.start // 64 :][:, : some.shape[1]] = some

    simulation.run(batch, keep)


def whole_planes(simulation: Paths) -> Planes:
    board, (weights, _, out) = simulation.board, simulation.scenarios
    bits = np.empty((len(weights), len(board.conditions), plane_words(board)), np.uint64)
    for batch in simulation.batches(len(board.conditions)):
        _test(simulation, batch, [bits[number, :, paths.start // 64 :] for number, paths in batch])
    held = np.bitwise_count(bits).sum(axis=2, dtype=np.int64)
    return Planes(weights, out, simulation.cut_short, bits, held)


def planes_in_batches(simulation: Paths) -> Iterator[list[tuple[Block, Run]]]:
    """Every block with its planes, in bounded memory."""
    conditions, (weights, _, out) = len(simulation.board.conditions), simulation.scenarios
    for batch in simulation.batches(conditions):
        targets = [np.empty((conditions, (len(p) + 63) // 64), np.uint64) for _, p in batch]
        _test(simulation, batch, targets)
        yield [
            (block, Run(frozen(bits), 0, len(block.paths), weights[block[0]], out[block[0]]))
            for block, bits in zip(batch, targets, strict=True)
        ]


def whole_values(paths: Paths, measures: Sequence[int]) -> Values:
    board, (weights, _, out), rows = paths.board, paths.scenarios, np.array(measures, np.intp)
    kept = np.empty((len(measures), len(weights), board.paths), np.int32)

    def keep(batch: list[Block], place: int, within: range, ends: Ends) -> None:
        scenario, numbers = batch[place]
        kept[:, scenario, part(numbers[part(within)])] = ends[rows]

    for batch in paths.batches(32 * len(board.measures)):
        paths.run(batch, functools.partial(keep, batch))
    return Values(weights, out, paths.cut_short, dict(zip(measures, kept, strict=True)))
