"""Constants and small tools for working on doubles."""

from jointrank.model.library.primitives import bits_float, float_bits, fma

INF = float("inf")
NAN = float("nan")
LEAST_NORMAL = 2.2250738585072014e-308
SIGN_BIT = -(1 << 63)


def polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Evaluate a polynomial whose coefficients run from the highest power down."""
    total = coefficients[0]
    for i in range(1, len(coefficients)):
        total = fma(total, x, coefficients[i])
    return total


def upper_half(x: float) -> float:
    """Keep the first 26 bits of `x`. The product of two such halves is exact."""
    return bits_float(float_bits(x) & -(1 << 27))


def with_sign(size: float, source: float) -> float:
    """Give `size`, which is not negative, the sign of `source`."""
    return bits_float(float_bits(size) | (float_bits(source) & SIGN_BIT))


def power_of_two(exponent: int) -> float:
    """Return `2 ** exponent`, for an exponent from -1,022 to 1,023."""
    return bits_float((exponent + 1023) << 52)
