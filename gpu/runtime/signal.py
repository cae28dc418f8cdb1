"""Watch a word of pinned memory that a kernel sets."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from jointrank.caches import jit

_LOOKS = 2_000_000  # about a millisecond


@intrinsic  # type: ignore[untyped-decorator]
def _acquire(_: Any, array: Any) -> Any:
    """Load an array's first word. No later load may pass it, as one could on Arm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.load_atomic(data, "acquire", 8)

    return types.int64(array), generate


@jit
def is_set_soon(word: NDArray[np.int64]) -> bool:
    looks = 0
    while looks < _LOOKS and not _acquire(word):
        looks += 1
    return looks < _LOOKS
