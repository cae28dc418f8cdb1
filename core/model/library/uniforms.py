"""Turn random words into uniform, normal and whole values, with few operations on doubles.

Each value rises with its word. One word is too coarse for the last millionth of a tail, so there a
second word adds 20 more bits.
"""

from jointrank.model.library.doubles import SIGN_BIT
from jointrank.model.library.elementary import exp
from jointrank.model.library.gaussian import norm_ppf
from jointrank.model.library.primitives import (
    Draw,
    bits_float,
    float_bits,
    sqrt,
    word,
)
from jointrank.model.library.tables import HALF_PI

_WORD = (1 << 32) - 1
_TAIL = 1 << 12  # this many words at each end are refined
FINER = 1 << 16  # word `k + FINER` refines word `k`

# Doubles from 2 ** 20 up lie 2 ** -32 apart, so a word can be written straight into their bits.
_UNIT_BITS = float_bits(float(1 << 20))
_UNIT_ZERO = float(1 << 20) - 1 / (1 << 33)

# Doubles from 2 ** 24 up lie 2 ** -28 apart, which is the unit of a normal value's size. Taking
# off a little less than 2 ** 24 puts each size half way between two units, so that none is 0.
_NORMAL_BITS = float_bits(float(1 << 24))
_NORMAL_ZERO = float(1 << 24) - 1 / (1 << 29)

# The top 16 bits of a double name its octave, and one sixteenth of that octave.
_FIRST_PIECE = float_bits(1 / (1 << 53)) >> 48


def _quadratic(octave: int, piece: int) -> int:
    """Fit the normal's quantile on one sixteenth of an octave of its tail.

    The size of the value is `a - t * (b - t * c)`, as `t` goes from 0 to 1 over the piece. The
    result packs `a`, `b` and `c` into 32, 19 and 12 bits, so that a draw needs one load.
    """
    half = 1 / (128 << octave)
    x = -norm_ppf((33 + 2 * piece) * half)
    # Take Taylor's cubic about the middle, and fold its last term into the line as Chebyshev would.
    step = half * sqrt(4.0 * HALF_PI) * exp(0.5 * x * x)
    slope = step + (1.0 + 2.0 * x * x) * step * step * step / 8.0
    c = round(2.0 * x * step * step * (1 << 20))
    # Each coefficient makes up for the rounding of the one before. `c` is also the end of `b`.
    b = round((2.0 * slope * (1 << 35) + (c << 15) - c) / (1 << 12)) << 12 | c
    a = round(x * (1 << 28) + (2 * b - (c << 15)) / (1 << 9))
    return max(a, ((b - (c << 15)) >> 7) + 1) << 31 | b


_QUADRATICS = tuple(
    _quadratic(octave, piece) for octave in range(51, -1, -1) for piece in range(16)
)


def unit(draw: Draw, k: int) -> float:
    """Return a uniform value strictly between 0 and 1, from word `k`.

    Nearly every value begins with `unit(draw, 0)`, so the engines make that one natively.
    """
    bits = word(draw, k)
    if ((bits + _TAIL) & _WORD) < 2 * _TAIL:
        return _far_unit(draw, k, bits)
    return bits_float(_UNIT_BITS | bits) - _UNIT_ZERO


def _far_unit(draw: Draw, k: int, bits: int) -> float:
    return (float((bits << 20) | (word(draw, k + FINER) >> 12)) + 0.5) * (1 / (1 << 52))


def gauss(draw: Draw, k: int) -> float:
    """Return the standard normal quantile of `unit(draw, k)`, to within 2e-6."""
    offset = unit(draw, k) - 0.5
    tail = float_bits(0.5 - abs(offset))  # the chance of lying further out
    packed = _QUADRATICS[(tail >> 48) - _FIRST_PIECE]
    t, b = (tail >> 16) & _WORD, packed & 0x7FFFFFFF
    slope = (b - (((b & 0xFFF) << 15) * t >> 32)) & 0x7FFFFFFF
    size = bits_float(_NORMAL_BITS | ((packed >> 31) - (slope * t >> 39)) & _WORD) - _NORMAL_ZERO
    return bits_float(float_bits(size) | (float_bits(offset) & SIGN_BIT))


def below(draw: Draw, count: int) -> int:
    """Return a whole number from 0 to `count - 1`: a uniform fraction of `count`, rounded down."""
    if count < 1 << 31:
        product = (word(draw, 0) >> 1) * count
        if (product + count) >> 31 == product >> 31:  # no further bits could change the result
            return product >> 31
    return _far_below(draw, count)


def _far_below(draw: Draw, count: int) -> int:
    """Multiply `count` by a fraction of 93 bits, in pieces whose products fit in 63."""
    high, low = count >> 31, count & 0x7FFFFFFF
    total = 0
    for i in range(3):
        digit = word(draw, 2 - i) >> 1
        total = digit * high + (total >> 31) + ((digit * low + (total & 0x7FFFFFFF)) >> 31)
    return total
