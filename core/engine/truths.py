"""Find the paths on which a test holds, from the values that the paths ended with."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import AS_UPLOADED, OPEN, ROUNDED, Ints, Sum
from jointrank.board.legs import Group, Range, Test
from jointrank.board.sums import ordinal
from jointrank.engine.sample import Bits, Values


def kept_values(cells: Mapping[int, NDArray[Any]], total: Sum) -> NDArray[np.integer]:
    """Add up a sum on every path, from the cells of its measures. See `Sum` for how it is kept."""
    (first, factor), *others = total.terms
    if total.kind == ROUNDED:
        return _rounded(cells, total)
    if total.kind == AS_UPLOADED:
        return ordinal(cells[first])
    if factor == 1 and not others:
        return cells[first]
    sums: Ints = cells[first] * np.int64(factor)
    for measure, factor in others:
        sums += cells[measure] if factor == 1 else cells[measure] * np.int64(factor)
    return sums


def _rounded(cells: Mapping[int, NDArray[Any]], total: Sum) -> Ints:
    from jointrank.engine.rounding import round_sums  # it loads Numba, which a fit seldom needs

    sums, sizes = np.zeros((2, *cells[total.terms[0][0]].shape))
    for measure, factor in total.terms:
        with np.errstate(invalid="ignore", over="ignore"):  # a model's measures may be infinite
            term = np.multiply(cells[measure], factor, dtype=np.float64)
            sums += term
            sizes += np.abs(term, out=term)
    round_sums(sums.reshape(-1), sizes.reshape(-1))
    return ordinal(sums)


def holds(values: Values, test: Test) -> NDArray[np.bool_]:
    """Return, by [scenario, path], whether a test holds."""
    if isinstance(test, Group):
        count: NDArray[np.uint8] = sum(holds(values, m).view(np.uint8) for m in test.members)  # type: ignore[assignment]
        return count >= test.at_least
    truth = _within(kept_values(values.measures, test.total), test)
    return ~truth if test.opposite else truth


def plane_of(values: Values, test: Test) -> Bits:
    return packed(holds(values, test))


def packed(truth: NDArray[np.bool_]) -> Bits:
    """Pack each path's truth into bit `path % 64` of word `path // 64`, and pad with zeros."""
    some = np.packbits(truth, axis=1, bitorder="little")
    plane = np.zeros((len(truth), (truth.shape[1] + 63) // 64), "<u8")
    plane.view(np.uint8)[:, : some.shape[1]] = some
    return plane


def unpacked(plane: Bits, paths: int) -> NDArray[np.bool_]:
    """Undo `packed`."""
    each = np.ascontiguousarray(plane, "<u8").view(np.uint8)
    return np.unpackbits(each, axis=1, count=paths, bitorder="little").view(np.bool_)


def every_path(scenarios: int, paths: int) -> Bits:
    """Return the plane of a test that always holds."""
    plane = np.empty((scenarios, (paths + 63) // 64), np.uint64)
    plane.fill(2**64 - 1)
    plane[:, -1] = 2**64 - 1 >> -paths % 64
    return plane


def _within(sums: NDArray[np.integer], test: Range) -> NDArray[np.bool_]:
    if test.high == OPEN:
        return sums >= test.low
    return sums <= test.high if test.low == -OPEN else (sums >= test.low) & (sums <= test.high)
