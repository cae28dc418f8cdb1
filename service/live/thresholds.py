"""Which work is brief enough for the event loop. All the rest goes to a thread.

Each limit stands for about a tenth of a millisecond, which is what a thread's hand-over costs.
"""

from jointrank.questions.needs import Work

INLINE_BYTES = 4096
"""The longest body or run of stored events that is parsed on the loop."""
BRIEF_TOP = 500
"""The most results of a ranking that are written on the loop."""
BRIEF_PLANES_BYTES = 2**19
"""The most planes that are copied from the GPU while the loop waits."""


def is_long(work: Work) -> bool:
    """Say whether work would hold up the event loop, and so belongs on a thread."""
    return (
        work.is_long
        or work.text_bytes > INLINE_BYTES
        or work.results > 128
        or work.words > 2**15
        or work.values > 2**19
        or work.quotes > 1000
    )
