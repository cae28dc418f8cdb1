"""Random123's known answers for Philox4x32-10."""

import numba
import numpy as np
import pytest

from jointrank.reference import draw
from jointrank.reference.plain import walk as plain_walk
from jointrank.reference.vectors import WIDTH, store, wide

KNOWN = [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344",
        "a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]


@numba.njit
def first_lanes(key, a, b, c, d):
    words = np.empty(4 * WIDTH, np.uint32)
    for place, vector in enumerate(draw.philox(key, wide(a), wide(b), wide(c), wide(d))):
        store(words, place * WIDTH, vector)
    return words[::WIDTH]


def numba_philox(counter, key):
    signed_key = (key[0] + (key[1] << 32) + 2**63) % 2**64 - 2**63
    return tuple(first_lanes(signed_key, *counter).tolist())


@pytest.mark.parametrize("philox", [plain_walk.philox, numba_philox], ids=["plain", "cpu"])
@pytest.mark.parametrize("known", KNOWN, ids=["zeros", "ones", "pi"])
def test_known_answers(philox, known):
    counter, key, output = (tuple(int(word, 16) for word in text.split()) for text in known)
    assert philox(counter, key) == output
