"""Exponentials, logarithms, powers and Python's division of floats.

Each is within a few units in the last place, and fails where Python's own would raise an error.
"""

from jointrank.model.library.doubles import (
    INF,
    LEAST_NORMAL,
    NAN,
    power_of_two,
    upper_half,
    with_sign,
)
from jointrank.model.library.primitives import bits_float, float_bits, floor, fma
from jointrank.model.library.tables import (
    CENTRE_INVERSES,
    CENTRE_LOGS,
    CENTRE_LOGS_HIGH,
    CENTRE_LOGS_LOW,
    FIRST_CENTRE_BITS,
    LN2,
    LN2_HIGH,
    LN2_LOW,
    POWER_BITS,
    POWER_ERRORS,
    STEP_HIGH,
    STEP_LOW,
    STEPS_PER_UNIT,
)

# Adding this to a small float rounds it to a whole number, which lands in the sum's lowest bits.
_ROUNDER = float(3 << 51)
_ROUNDER_BITS = float_bits(_ROUNDER)
_TWO_TO_54 = float(1 << 54)


def exp(x: float) -> float:
    """Return e to the power `x`, as `math.exp` does."""
    if abs(x) < 700.0:
        return _plain_exp(x)
    result = _far_exp(x)
    assert result != INF or x == INF, "exp() overflows; keep its argument below 709"
    return result


def exp_or_inf(x: float) -> float:
    """Return e to the power `x`, or infinity if that overflows, as `numpy.exp` does."""
    if abs(x) < 700.0:
        return _plain_exp(x)
    return _far_exp(x)


def _in_steps(x: float) -> tuple[int, float]:
    """Split `x` into a whole number of steps of ln(2) / 256, and the rest."""
    rounded = fma(x, STEPS_PER_UNIT, _ROUNDER)
    steps = rounded - _ROUNDER
    rest = fma(steps, -STEP_LOW, fma(steps, -STEP_HIGH, x))
    return float_bits(rounded) - _ROUNDER_BITS, rest


def _plain_exp(x: float) -> float:
    steps, r = _in_steps(x)
    scale = bits_float(POWER_BITS[steps & 255] + (steps << 44))
    return fma(scale * r, fma(r, fma(r, fma(r, 1 / 24, 1 / 6), 0.5), 1.0), scale)


def _far_exp(x: float) -> float:
    return exp_of_sum(x, 0.0)


def _exp_parts(high: float, low: float) -> tuple[int, float, float]:
    """Write exp(high + low) as `2 ** exponent * (scale + extra)`, to about 60 bits."""
    steps, r = _in_steps(high)
    r += low
    j = steps & 255
    scale = bits_float(POWER_BITS[j] + (j << 44))
    curve = fma(r, fma(r, fma(r, 1 / 120, 1 / 24), 1 / 6), 0.5)
    return steps >> 8, scale, scale * (r + fma(r * r, curve, POWER_ERRORS[j]))


def exp_of_sum(high: float, low: float) -> float:
    """Return exp(high + low) without rounding the sum. `low` is a correction below 0.0001."""
    if not abs(high) < 750.0:
        return 0.0 if high < 0.0 else high + INF
    exponent, scale, extra = _exp_parts(high, low)
    half = exponent >> 1  # the whole power of two may lie outside the range of doubles
    return (scale + extra) * power_of_two(half) * power_of_two(exponent - half)


def expm1(x: float) -> float:
    """Return exp(x) - 1 without losing the digits of a small `x`, or infinity on overflow."""
    if not abs(x) < 700.0:
        return _far_exp(x) - 1.0
    exponent, scale, extra = _exp_parts(x, 0.0)
    factor = power_of_two(exponent)
    return (scale * factor - 1.0) + extra * factor


def tanh(x: float) -> float:
    """Return the hyperbolic tangent."""
    if abs(x) > 20.0:
        return with_sign(1.0, x)
    grown = expm1(2.0 * abs(x))
    return with_sign(grown / (grown + 2.0), x)


def log(x: float) -> float:
    """Return the natural logarithm, as `math.log` does."""
    if LEAST_NORMAL <= x < INF:
        return plain_log(x)
    assert not x <= 0.0, "log() needs a number above 0"
    return _far_log(x)


def log_or_inf(x: float) -> float:
    """Return the natural logarithm as `numpy.log` does: minus infinity at 0, and NaN below it."""
    if LEAST_NORMAL <= x < INF:
        return plain_log(x)
    return _far_log(x)


def _near_centre(x: float) -> tuple[int, int, float, float]:
    """Write `x` as `2 ** exponent * (centre + offset)`, and give the centre's place in tables."""
    bits = float_bits(x)
    place = (bits - (FIRST_CENTRE_BITS - (1 << 43))) >> 44
    exponent, j = place >> 8, place & 255
    centre = bits_float(FIRST_CENTRE_BITS + (j << 44))
    return exponent, j, centre, bits_float(bits - (exponent << 52)) - centre


def plain_log(x: float) -> float:
    """Return the logarithm of an `x` that is known to be positive, finite and not subnormal."""
    exponent, j, _, offset = _near_centre(x)
    r = offset * CENTRE_INVERSES[j]
    curve = fma(r, fma(r, fma(r, fma(r, -1 / 6, 0.2), -0.25), 1 / 3), -0.5)
    return fma(float(exponent), LN2, CENTRE_LOGS[j]) + fma(r * r, curve, r)


def _far_log(x: float) -> float:
    if x <= 0.0:
        return -INF if x == 0.0 else NAN
    return plain_log(x * _TWO_TO_54) - 54.0 * LN2 if x < 1.0 else x


def log1p(x: float) -> float:
    """Return log(1 + x) without losing the digits of a small `x`."""
    assert not x <= -1.0, "log1p() needs a number above -1"
    if x == 0.0 or not x < INF:
        return x
    rounded = 1.0 + x
    return plain_log(rounded) + (x - (rounded - 1.0)) / rounded


def _long_log(x: float) -> tuple[float, float]:
    """Return the logarithm of a positive finite `x` to about 68 bits, as a sum of two doubles.

    The first has only 26 bits.
    """
    tiny = x < LEAST_NORMAL
    exponent, j, centre, offset = _near_centre(x * _TWO_TO_54 if tiny else x)
    twos = float(exponent - 54 if tiny else exponent)
    r = offset * CENTRE_INVERSES[j]
    r_high = upper_half(r)
    r_low = (offset - r_high * centre) * CENTRE_INVERSES[j]
    # The three greatest terms are exact, and what each addition rounds away is recovered.
    base = twos * LN2_HIGH + CENTRE_LOGS_HIGH[j]
    square = -0.5 * r_high * r_high
    first = base + r_high
    second = first + square
    lost = (base - first + r_high) + (first - second + square)
    curve = r * r * r * (1 / 3 + r * (-0.25 + r * (0.2 + r * (-1 / 6 + r * (1 / 7 - r * 0.125)))))
    small = twos * LN2_LOW + CENTRE_LOGS_LOW[j] + r_low * (1.0 - r_high - 0.5 * r_low)
    rest = lost + small + curve
    high = upper_half(second + rest)
    return high, second - high + rest


def power(x: float, y: float) -> float:
    """Return `x ** y`. A result that a double holds exactly, such as 10.0 ** 2, is exact."""
    if y == 0.0 or x == 1.0:
        return 1.0
    if not (0.0 < x < INF and abs(y) < INF):
        return _far_power(x, y)
    return _positive_power(x, y)


def _positive_power(x: float, y: float) -> float:
    log_high, log_low = _long_log(x)
    y_high = upper_half(y)
    result = exp_of_sum(y_high * log_high, (y - y_high) * log_high + y * log_low)
    assert result != INF, "a power overflows; work with its logarithm instead"
    return result


def _far_power(x: float, y: float) -> float:
    """Handle a base that is negative, zero or not finite, and an exponent that is not finite."""
    size = abs(x)
    if x != x or y != y:
        return NAN
    if size == 1.0 and abs(y) == INF:
        return 1.0
    if size == 0.0 or size == INF or abs(y) == INF:
        assert size != 0.0 or y > 0.0 or y == -INF, "0 cannot be raised to a negative power"
        result = INF if (size > 1.0) == (y > 0.0) else 0.0
    else:
        assert floor(y) == y, "a negative number cannot be raised to a fractional power"
        result = _positive_power(size, y)
    odd = floor(y) == y and floor(0.5 * y) != 0.5 * y
    return with_sign(result, x) if odd else result


def _truncated_remainder(x: float, y: float) -> float:
    """Return the exact remainder of `x / y` with the sign of `x`, as C's `fmod` does."""
    if not abs(x) < INF or y != y:
        return NAN
    if abs(x) < abs(y):
        return x
    x_bits, y_bits = float_bits(abs(x)), float_bits(abs(y))
    x_exponent, y_exponent = max(x_bits >> 52, 1), max(y_bits >> 52, 1)
    divisor = y_bits - ((y_exponent - 1) << 52)
    rest = x_bits - ((x_exponent - 1) << 52)
    places = x_exponent - y_exponent
    for _ in range(places // 10 + 1):  # long division, ten bits at a time
        shift = min(places, 10)
        rest = (rest << shift) % divisor
        places -= shift
    return with_sign(float(rest) * power_of_two(-52) * power_of_two(y_exponent - 1023), x)


def remainder(x: float, y: float) -> float:
    """Return `x % y`, which has the sign of `y`."""
    assert y != 0.0, "division by zero"
    rest = _truncated_remainder(x, y)
    if rest == 0.0:
        return with_sign(0.0, y)
    return rest + y if (rest < 0.0) != (y < 0.0) else rest


def floor_divide(x: float, y: float) -> float:
    """Return `x // y`, the quotient that goes with `x % y`."""
    assert y != 0.0, "division by zero"
    rest = _truncated_remainder(x, y)
    quotient = (x - rest) / y
    if rest != 0.0 and (rest < 0.0) != (y < 0.0):
        quotient -= 1.0
    if quotient == 0.0:
        return with_sign(0.0, x / y)
    whole = floor(quotient)  # the division may have missed a whole number by a rounding
    return whole + 1.0 if quotient - whole > 0.5 else whole
