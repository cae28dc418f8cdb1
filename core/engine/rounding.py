"""The rounding of a sum of doubles."""

import math

import numpy as np

from jointrank.board.compiled import Floats
from jointrank.board.table import MAX_DECIMALS
from jointrank.caches import jit

_POWERS_OF_TEN = np.array([float(10**n) for n in range(MAX_DECIMALS + 1)])


@jit
def round_sums(sums: Floats, sizes: Floats) -> None:
    """Keep about 14 digits of the summed sizes of each sum's terms, so that 0.1 + 0.2 is 0.3."""
    for path in range(len(sums)):
        decimals = (47 - math.frexp(sizes[path])[1]) * 1233 >> 12  # which is about log10(2)
        if math.isnan(sums[path]):  # a model's infinite measures have cancelled
            sums[path] = 0.0
        elif 0 <= decimals <= MAX_DECIMALS and sizes[path] < math.inf:
            sums[path] = np.rint(sums[path] * _POWERS_OF_TEN[decimals]) / _POWERS_OF_TEN[decimals]
