"""What the engine keeps of each path as it ends: its truths, or its values."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from jointrank.board.compiled import AS_UPLOADED, EXACT, ROUNDED, Floats, Ints
from jointrank.board.table import I4, I8, Buffer
from jointrank.caches import inlined, jit
from jointrank.engine.rounding import round_sums
from jointrank.engine.sample import Bits, Planes, Values, frozen, plane_words
from jointrank.engine.words import recast
from jointrank.pricing.combinations import Run
from jointrank.reference.simulation import Block, Cells, Paths, part
from jointrank.reference.vectors import WIDTH, as_bits, load, where

_SIGN_BIT = uint64(2**63)


@inlined
def _add_whole(sums: Ints, cells: NDArray[np.integer], factor: int) -> None:
    if factor == 1:  # the processor multiplies far slower than it adds
        for path in range(len(sums)):
            sums[path] += cells[path]
    else:
        for path in range(len(sums)):
            sums[path] += cells[path] * factor


@inlined
def _add_double(sums: Floats, sizes: Floats, cells: NDArray[np.number], factor: float) -> None:
    for path in range(len(sums)):
        term = factor * float(cells[path])
        sums[path], sizes[path] = sums[path] + term, sizes[path] + abs(term)


@inlined
def _column(cells: Cells, measure: int, paths: int) -> Buffer:
    return cells.body[cells.starts[measure] :][: paths * (4 if cells.types[measure] == I4 else 8)]


@inlined
def _add_up(cells: Cells, measures: Ints, factors: Ints, kind: int, sums: Ints) -> None:
    """Fill in one sum on each path, as a whole number or as the bits of a rounded double."""
    doubles, sizes = recast(sums, np.float64), np.zeros(len(sums) * (kind == ROUNDED))
    sums[:] = 0
    for term, measure in enumerate(measures):
        cell, factor, own = cells.types[measure], factors[term], _column(cells, measure, len(sums))
        if kind == EXACT and cell == I4:
            _add_whole(sums, recast(own, np.int32), factor)
        elif kind == EXACT:
            _add_whole(sums, recast(own, np.int64), factor)
        elif cell == I4:
            _add_double(doubles, sizes, recast(own, np.int32), recast(factors, np.float64)[term])
        elif cell == I8:
            _add_double(doubles, sizes, recast(own, np.int64), recast(factors, np.float64)[term])
        else:
            _add_double(doubles, sizes, recast(own, np.float64), recast(factors, np.float64)[term])
    if kind == ROUNDED:
        round_sums(doubles, sizes)


@inlined
def _mark(
    values: NDArray[np.integer], are_doubles: bool, least: int, most: int, plane: Bits
) -> None:
    """Set a bit for each value from `least` to `most`. A double's bits count as its rank."""
    plane[:] = 0
    if least > most:
        return
    whole, span = len(values) // WIDTH * WIDTH, uint64(most) - uint64(least)
    rest = np.zeros(WIDTH * (whole < len(values)), values.dtype)  # so that no load passes the end
    for path in range(whole, len(values)):
        rest[path - whole] = values[path]
    for first in range(0, len(values), WIDTH):
        kept = load(values, first) if first < whole else load(rest, 0)
        if are_doubles:
            kept = where(kept >= _SIGN_BIT, _SIGN_BIT - kept, kept)
        plane[first // 64] |= as_bits(kept - least <= span) << uint64(first % 64)
    plane[-1] &= ~uint64(0) >> uint64(-len(values) % 64)


@jit
def _evaluate(
    cells: Cells,
    paths: int,
    term_start: Ints,
    terms: Ints,
    factors: Ints,
    kinds: Ints,
    low: Ints,
    high: Ints,
    planes: Bits,
) -> None:
    """Set bit `p % 64` of `planes[test, p // 64]` where the test holds on path `p`."""
    sums = np.empty(paths, np.int64)
    for condition, kind in enumerate(kinds):
        first, end = term_start[condition], term_start[condition + 1]
        if kind == AS_UPLOADED or (kind == EXACT and end - first == 1 and factors[first] == 1):
            own = _column(cells, terms[first], paths)
        else:
            _add_up(cells, terms[first:end], factors[first:end], kind, sums)
            own = recast(sums, np.uint8)
        for test in range(condition, len(low), len(kinds)):
            if len(own) == 4 * paths:
                least, most = max(low[test], -(2**31)), min(high[test], 2**31 - 1)
                _mark(recast(own, np.int32), False, least, most, planes[test])
            else:
                _mark(recast(own, np.int64), kind != EXACT, low[test], high[test], planes[test])


def _test(simulation: Paths, batch: list[Block], targets: Sequence[Bits]) -> None:
    """Write each block's planes from the start of its target."""
    board, lines = simulation.board, simulation.state.lines
    sums = (board.term_start, board.terms, board.term_factors, board.sum_kinds)

    def keep(place: int, within: range, cells: Cells) -> None:
        some = np.empty((len(lines.low), (len(within) + 63) // 64), np.uint64)
        _evaluate(cells, len(within), *sums, lines.low, lines.high, some)
        targets[place][:, within.start // 64 :][:, : some.shape[1]] = some

    simulation.run(batch, board.terms, keep)


def whole_planes(simulation: Paths) -> Planes:
    board, (weights, _, out) = simulation.board, simulation.scenarios
    tests = len(simulation.state.lines.low)
    bits = np.empty((len(weights), tests, plane_words(board)), np.uint64)
    for batch in simulation.batches(tests):
        _test(simulation, batch, [bits[number, :, paths.start // 64 :] for number, paths in batch])
    held = np.bitwise_count(bits).sum(axis=2, dtype=np.int64)
    return Planes(weights, out, simulation.cut_short, bits, held)


def planes_in_batches(simulation: Paths) -> Iterator[list[tuple[Block, Run]]]:
    """Every block with its planes, in bounded memory."""
    tests, (weights, _, out) = len(simulation.state.lines.low), simulation.scenarios
    for batch in simulation.batches(tests):
        targets = [np.empty((tests, (len(p) + 63) // 64), np.uint64) for _, p in batch]
        _test(simulation, batch, targets)
        yield [
            (block, Run(frozen(bits), 0, len(block.paths), weights[block[0]], out[block[0]]))
            for block, bits in zip(batch, targets, strict=True)
        ]


def whole_values(paths: Paths, measures: Sequence[int]) -> Values:
    board, (weights, _, out), rows = paths.board, paths.scenarios, np.array(measures, np.intp)
    types = [board.source.cell_type(measure) for measure in measures]
    alike = {each: rows[[own == each for own in types]] for each in set(types)}
    kept = {each: np.empty((len(alike[each]), len(weights), board.paths), each) for each in alike}

    def keep(batch: list[Block], place: int, within: range, cells: Cells) -> None:
        scenario, numbers = batch[place]
        for each, some in alike.items():
            runs = np.lib.stride_tricks.sliding_window_view(cells.body.view(each), len(within))
            ends = runs[cells.starts[some] // each.itemsize]
            kept[each][:, scenario, part(numbers[part(within)])] = ends

    for batch in paths.batches(32 * len(board.measures)):
        paths.run(batch, rows, functools.partial(keep, batch))
    found = {m: own for t in alike for m, own in zip(alike[t].tolist(), kept[t], strict=True)}
    return Values(weights, out, paths.cut_short, found, paths.work)
