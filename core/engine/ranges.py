"""Test whole numbers against a range straight into a plane, 64 paths at a time.

Each value is read once, and nothing is written but the plane. NumPy would write a byte for each
path, and then pack those.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from jointrank.caches import jit
from jointrank.engine.sample import Bits

_ZERO = ir.IntType(32)(0)


@intrinsic  # type: ignore[untyped-decorator]
def _word_within(_context: Any, cells: Any, first: Any, low: Any, high: Any) -> Any:
    """Return a bit for each of 64 cells from `first`. The bounds must fit the cells' type."""

    def code(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        data = context.make_array(cells)(context, builder, values[0]).data
        vector = ir.VectorType(ir.IntType(cells.dtype.bitwidth), 64)
        address = builder.bitcast(builder.gep(data, values[1:2]), vector.as_pointer())
        loaded = builder.load(address, align=1)

        def compared(order: str, bound: Any) -> Any:
            one = builder.insert_element(vector(None), builder.trunc(bound, vector.element), _ZERO)
            every = builder.shuffle_vector(one, one, ir.VectorType(_ZERO.type, 64)(None))
            return builder.icmp_signed(order, loaded, every)

        both = builder.and_(compared(">=", values[2]), compared("<=", values[3]))
        return builder.bitcast(both, ir.IntType(64))

    is_taken = cells.layout == "C" and cells.dtype.signed
    return (types.uint64(cells, types.int64, types.int64, types.int64), code) if is_taken else None


@jit
def narrowed(mask: Bits, kept: NDArray[np.integer], low: int, high: int, opposite: bool) -> Bits:
    """Return the paths of `mask` whose value lies from `low` to `high`, or else outside that.

    `kept` is contiguous, by [scenario, path]. Fixed paths may come as one scenario.
    """
    paths, limits = kept.shape[1], np.iinfo(kept.dtype)
    low, high = max(low, limits.min), min(high, limits.max)
    if low > high:
        low, high = 1, 0
    left, flipped = np.empty(mask.shape, np.uint64), np.uint64(-np.int64(opposite))
    for scenario in range(len(mask)):
        cells, last = kept[scenario % len(kept)], np.uint64(0)
        for word in range(paths // 64):
            within = _word_within(cells, 64 * word, low, high)
            left[scenario, word] = mask[scenario, word] & (within ^ flipped)
        for bit in range(paths % 64):
            last |= np.uint64(low <= cells[paths // 64 * 64 + bit] <= high) << np.uint64(bit)
        if paths % 64:
            left[scenario, -1] = mask[scenario, -1] & (last ^ flipped)
    return left
