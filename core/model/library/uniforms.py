"""Turn random words into uniform, normal and whole values, almost wholly in integers.

Each value rises with its word. One word is too coarse for the last millionth of a tail, so there a
second word adds 20 more bits.
"""

from jointrank.model.library.elementary import exp
from jointrank.model.library.gaussian import norm_ppf
from jointrank.model.library.primitives import (
    Draw,
    bits_float,
    float_bits,
    leading_zeros,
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

# Doubles near 24 lie 2 ** -48 apart, which is the unit of the normal's quadratics.
_NORMAL_ZERO = 24.0
_NORMAL_BITS = float_bits(_NORMAL_ZERO)


def _quadratic(octave: int, piece: int) -> int:
    """Fit the normal's quantile on one sixteenth of an octave of its tail.

    The size of the value is `a - t * (b - t * c)`, as `t` goes from 0 to 1 over the piece. The
    result packs `a`, `b` and `c` into 28, 20 and 15 bits, so that a draw needs one load.
    """
    half = 1 / (128 << octave)
    x = -norm_ppf((33 + 2 * piece) * half)
    # Take Taylor's cubic about the middle, and fold its last term into the line as Chebyshev would.
    step = half * sqrt(4.0 * HALF_PI) * exp(0.5 * x * x)
    slope = step + (1.0 + 2.0 * x * x) * step * step * step / 8.0
    bend = 0.5 * x * step * step
    a, b, c = x + slope + bend, 2.0 * slope + 4.0 * bend, 4.0 * bend
    return round(a * (1 << 24)) << 35 | round(b * (1 << 24)) << 15 | round(c * (1 << 24))


_QUADRATICS = tuple(_quadratic(octave, piece) for octave in range(51) for piece in range(16))


def unit(draw: Draw, k: int) -> float:
    """Return a uniform value strictly between 0 and 1, from word `k`."""
    bits = word(draw, k)
    if ((bits + _TAIL) & _WORD) < 2 * _TAIL:
        return _far_unit(draw, k, bits)
    return bits_float(_UNIT_BITS | bits) - _UNIT_ZERO


def _far_unit(draw: Draw, k: int, bits: int) -> float:
    return (float((bits << 20) | (word(draw, k + FINER) >> 12)) + 0.5) * (1 / (1 << 52))


def gauss(draw: Draw, k: int) -> float:
    """Return the standard normal quantile of `unit(draw, k)`, to within 2e-6."""
    bits = word(draw, k)
    upper = bits >> 31
    tail = (((bits ^ -upper) << 1) | 1) & _WORD  # the chance of lying further out, in 2 ** -33
    octave = 0
    if tail < 2 * _TAIL:
        finer = ((word(draw, k + FINER) ^ -upper) & _WORD) >> 12
        tail, octave = ((tail >> 1) << 20) | finer | 1, 19
    zeros = leading_zeros(tail)
    scaled = (tail << zeros) & _WORD
    packed = _QUADRATICS[16 * (octave + zeros) + ((scaled >> 27) & 15)]
    t = (scaled >> 3) & 0xFFFFFF
    slope = ((packed >> 15) & 0xFFFFF) - (((packed & 0x7FFF) * t) >> 24)
    size = bits_float(_NORMAL_BITS + ((packed >> 35) << 24) - slope * t) - _NORMAL_ZERO
    return bits_float(float_bits(size) ^ ((upper - 1) << 63))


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
