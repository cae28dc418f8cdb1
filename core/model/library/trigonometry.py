"""The sine, cosine and tangent, within a few units in the last place for any finite angle."""

from jointrank.model.library.doubles import INF, polynomial
from jointrank.model.library.primitives import float_bits, floor, fma
from jointrank.model.library.tables import (
    HALF_PI,
    HALF_PI_1,
    HALF_PI_2,
    HALF_PI_3,
    HALF_PI_4,
    TURN_DIGITS,
)

# Least-squares fits at Chebyshev nodes, in s = r * r for r up to pi / 4.
_SINE = (  # (sin(r) / r - 1) / s
    1.5917237147427094e-10,
    -2.50511191498489e-08,
    2.755731603979413e-06,
    -0.00019841269836633066,
    0.008333333333330861,
    -0.16666666666666666,
)
_COSINE = (  # (cos(r) - 1) / s
    -1.1367289173038288e-11,
    2.087587437015964e-09,
    -2.755731548581983e-07,
    2.4801587293452943e-05,
    -0.0013888888888880452,
    0.04166666666666664,
    -0.5,
)
_BASE = 1 << 26


def sin(x: float) -> float:
    """Return the sine of an angle in radians."""
    quarters, r = _in_quarter_turns(x)
    return sine_past(quarters, r) if x != 0.0 else x


def cos(x: float) -> float:
    """Return the cosine of an angle in radians."""
    quarters, r = _in_quarter_turns(x)
    return sine_past(quarters + 1, r)


def tan(x: float) -> float:
    """Return the tangent of an angle in radians."""
    quarters, r = _in_quarter_turns(x)
    return sine_past(quarters, r) / sine_past(quarters + 1, r) if x != 0.0 else x


def sine_past(quarters: int, r: float) -> float:
    """Return the sine of a whole number of quarter turns plus `r`, which is within pi / 4 of 0."""
    s = r * r
    if (quarters & 1) == 0:
        value = fma(r, s * polynomial(_SINE, s), r)
    else:
        value = fma(s, polynomial(_COSINE, s), 1.0)
    return value if (quarters & 2) == 0 else -value


def _in_quarter_turns(x: float) -> tuple[int, float]:
    """Split an angle into the nearest whole number of quarter turns, and the rest in radians."""
    if not abs(x) < 1e6:
        return _far_quarter_turns(x)
    k = floor(x * (1.0 / HALF_PI) + 0.5)
    return int(k), x - k * HALF_PI_1 - k * HALF_PI_2 - k * HALF_PI_3 - k * HALF_PI_4


def _far_quarter_turns(x: float) -> tuple[int, float]:
    """Split a huge angle by Payne and Hanek's method.

    It multiplies the angle by only those digits of 1 / (2 pi) that bear on the fraction of a turn.
    """
    assert abs(x) != INF, "sin(), cos() and tan() need a finite angle"
    if x != x:
        return 0, x
    bits = float_bits(abs(x))
    high, low = ((bits >> 26) & (_BASE - 1)) + _BASE, bits & (_BASE - 1)
    first = (bits >> 52) - 1023  # the first bit of TURN_DIGITS that does not give whole turns
    carry, digit, below, fraction = 0, 0, 0, 0.0
    for i in range(7):  # from the lowest digit up
        place = first + 26 * (6 - i)
        pair = (TURN_DIGITS[place // 26] << 26) + TURN_DIGITS[place // 26 + 1]
        factor = (pair >> (26 - place % 26)) & (_BASE - 1)
        fraction = (fraction + float(digit)) * (1.0 / _BASE)
        total = low * factor + high * below + carry
        # Signed digits keep every bit of an angle that lies just short of a quarter turn.
        carry = (total + _BASE // 2) >> 26
        digit, below = total - (carry << 26), factor
    quarters = (digit + _BASE // 8) >> 24
    r = (float(digit - (quarters << 24)) + fraction) * (4.0 * HALF_PI / _BASE)
    return (quarters, r) if x > 0.0 else (-quarters, -r)
