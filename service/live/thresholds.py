"""Which work is brief enough for the event loop. All the rest goes to a thread.

Each limit stands for about a tenth of a millisecond, which is what a thread's hand-over costs.
"""

import math
from operator import gt

from jointrank.questions.needs import Work

INLINE_BYTES = 4096
"""The longest body or run of stored events that is parsed on the loop."""
BRIEF_TOP = 500
"""The most results of a ranking that are written on the loop."""
BRIEF_PLANES_BYTES = 2**19
"""The most planes that are copied from the GPU while the loop waits."""

_BRIEF = (
    *Work(text_bytes=INLINE_BYTES, results=128, words=2**15, values=2**19, quotes=1000)[:-1],
    math.inf,  # memory takes no time
)


def is_long(work: Work) -> bool:
    return any(map(gt, work, _BRIEF))
