"""Tables for the elementary functions, worked out in whole numbers so that no platform differs.

A number here is fixed-point, with `ONE` standing for 1. Python divides whole numbers to the nearest
double, so `value / ONE` rounds once.
"""

from math import isqrt

from jointrank.model.library.primitives import float_bits

ONE = 1 << 128


def _arctangent(top: int, bottom: int, one: int, sign: int) -> int:
    """Sum the series for atan(top / bottom) if `sign` is -1, or for atanh if it is 1."""
    total, term, k = 0, one * top // bottom, 0
    while term:
        total += sign**k * (term // (2 * k + 1))
        term, k = term * top * top // (bottom * bottom), k + 1
    return total


def _log(top: int, bottom: int) -> int:
    """Return the logarithm of `top / bottom`."""
    if top < bottom:
        return -_log(bottom, top)
    return 2 * _arctangent(top - bottom, top + bottom, ONE, 1)


def _parts(value: int, one: int, *places: int) -> tuple[float, ...]:
    """Split a number into doubles that add up to it, cutting it after each of `places` bits."""
    parts = []
    for place in places:
        rest = value % (one >> place)
        parts.append((value - rest) / one)
        value = rest
    return (*parts, value / one)


def _powers_of_two() -> list[int]:
    """Return 2 ** (j / 256) for each j below 256."""
    step = 2 * ONE
    for _ in range(8):
        step = isqrt(step * ONE)
    powers = [ONE]
    while len(powers) < 256:
        powers.append(powers[-1] * step // ONE)
    return powers


_LN2 = _log(2, 1)
_POWERS = _powers_of_two()

# `exp` counts in steps of ln(2) / 256. A count times the high part of a step is exact.
STEPS_PER_UNIT = 256 * ONE / _LN2
STEP_HIGH, STEP_LOW = _parts(_LN2 // 256, ONE, 42)
# Adding `k << 44` to entry `k % 256` gives the bits of 2 ** (k / 256).
POWER_BITS = tuple(float_bits(power / ONE) - (j << 44) for j, power in enumerate(_POWERS))
# What rounding took from each of those powers, as a share of it.
POWER_ERRORS = tuple((power - int(power / ONE * ONE)) / power for power in _POWERS)

# `log` scales its argument by a power of two, and rounds it to one of 256 centres of nine bits.
# The centres are in 512ths, and run from 0.707 to 1.41.
_CENTRES = (*range(362, 512), *range(512, 724, 2))
FIRST_CENTRE_BITS = float_bits(_CENTRES[0] / 512)
CENTRE_INVERSES: tuple[float, ...] = tuple(512 / centre for centre in _CENTRES)
_CENTRE_LOGS = [_log(centre, 512) for centre in _CENTRES]
CENTRE_LOGS = tuple(value / ONE for value in _CENTRE_LOGS)
LN2 = _LN2 / ONE
# `power` needs both in two parts. Any exponent times LN2_HIGH, plus a high part, is exact.
LN2_HIGH, LN2_LOW = _parts(_LN2, ONE, 42)
CENTRE_LOGS_HIGH = tuple(_parts(value, ONE, 42)[0] for value in _CENTRE_LOGS)
CENTRE_LOGS_LOW = tuple(_parts(value, ONE, 42)[1] for value in _CENTRE_LOGS)

# Reducing the greatest double by whole turns takes about 1,200 bits of pi.
_WIDE = 1 << 1280
_HALF_PI = 8 * _arctangent(1, 5, _WIDE, -1) - 2 * _arctangent(1, 239, _WIDE, -1)
HALF_PI = _HALF_PI / _WIDE
# A count of quarter turns below 2 ** 20, times any of the first three parts, is exact.
HALF_PI_1, HALF_PI_2, HALF_PI_3, HALF_PI_4 = _parts(_HALF_PI, _WIDE, 32, 65, 98)
# The digits of 1 / (2 pi) in base 2 ** 26, after two zeros that stand for the whole part.
TURN_DIGITS = tuple((_WIDE << 26 * i) // (4 * _HALF_PI << 26) % (1 << 26) for i in range(48))
