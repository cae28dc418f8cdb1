"""Choose how one column is kept: in the narrowest cells that lose nothing of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.board.table import MAX_DECIMALS, MAX_WHOLE, Column, Flaw
from jointrank.units import MAX

_TRIAL_ROWS = 1024
_SURE_DIGITS = {2: 3, 4: 6, 8: 15}  # by a float's bytes: every decimal this long survives in one


def cells_of(name: str, values: NDArray[Any]) -> tuple[Column, NDArray[Any]] | Flaw:
    """Return a column's description and its cells, or else its flaw.

    Decimals become whole numbers if they can.
    """
    if values.dtype.kind != "f":
        return _whole(name, values, 0)
    values = values.astype(np.float64) if values.itemsize > 8 else values
    size = max(abs(float(values.min())), abs(float(values.max())))
    if not np.isfinite(size):
        row = int(np.argmin(np.isfinite(values)))
        return Flaw(name, "empty" if np.isnan(values[row]) else "infinite", row + 1)
    most_whole = 2**53 if values.itemsize == 8 else MAX
    for decimals in range(MAX_DECIMALS + 1):
        if size * 10**decimals > (10 ** _SURE_DIGITS[values.itemsize] if decimals else most_whole):
            break
        is_likely = _scaled(values[:_TRIAL_ROWS], decimals) is not None
        if is_likely and (scaled := _scaled(values, decimals)) is not None:
            return _whole(name, scaled, decimals)
    if values.itemsize < 8:
        return cells_of(name, _as_printed(values))
    return Column(name, None, size, "f8"), values + 0.0  # which makes -0.0 into 0.0


def _whole(name: str, values: NDArray[Any], decimals: int) -> tuple[Column, NDArray[Any]]:
    """Describe a column of whole numbers. It stays as doubles if sums of it could overflow."""
    largest = max(abs(int(values.min())), abs(int(values.max())))
    if largest >= MAX_WHOLE:
        return Column(name, None, float(largest), "f8"), values
    return Column(name, decimals, largest, "i4" if largest <= MAX else "i8"), values


def _scaled(values: NDArray[Any], decimals: int) -> NDArray[np.float64] | None:
    """Return `values * 10^decimals`, if at their own precision that makes them all whole."""
    scaled: NDArray[np.float64] = np.multiply(values, float(10**decimals), dtype=np.float64)
    back = np.rint(scaled, out=scaled) / float(10**decimals)
    return scaled if (back.astype(values.dtype, copy=False) == values).all() else None


def _as_printed(values: NDArray[Any]) -> NDArray[np.float64]:
    """Widen short floats to the decimals that they print as, so that a 32-bit 0.1 is 0.1."""
    if values.itemsize == 2:  # Arrow would print these as the singles that they widen to
        distinct, places = np.unique(values, return_inverse=True)
        return distinct.astype(str).astype(np.float64)[places]
    import pyarrow as pa  # a server that reads no table never loads it

    singles = pa.array(values.astype(np.float32, copy=False))
    return np.asarray(singles.cast(pa.string()).cast(pa.float64()))
