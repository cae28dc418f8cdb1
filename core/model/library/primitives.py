"""The operations that each engine implements natively, defined here in plain Python.

The rest of the library is written with these and with `+ - * /` alone. IEEE 754 fixes all of those
to the bit, so the GPU, the CPU engine and CPython agree.
"""

import math
import struct
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

SHARED_STREAM = 0
PRIVATE_STREAM = 1
_LOW_WORD = 0xFFFFFFFF


class Draw(NamedTuple):
    """The source of one random value. The library only ever passes it on, or to `word`."""

    seed: int
    path: int
    number: int  # how many values came before this one on its path


def sqrt(x: float) -> float:
    """Return the correctly rounded square root. The caller makes sure that `x` is not negative."""
    return math.sqrt(x)


def floor(x: float) -> float:
    """Round down to a whole float. Zeros keep their sign, and infinities and NaN are unchanged."""
    return float(math.floor(x)) if x and math.isfinite(x) else x


def fma(a: float, b: float, c: float) -> float:
    """Return `a * b + c`, rounded once."""
    product = a * b
    if 1e-100 < abs(a) < 1e100 and 1e-100 < abs(b) < 1e100:
        # Dekker's split finds exactly what rounding took from the product.
        a_scaled, b_scaled = a * 134217729.0, b * 134217729.0
        a_high, b_high = a_scaled - (a_scaled - a), b_scaled - (b_scaled - b)
        a_low, b_low = a - a_high, b - b_high
        lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
        return math.fsum((product, lost, c))
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return product + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def float_bits(x: float) -> int:
    """Return the 64 bits of a double as a signed whole number."""
    bits: int = struct.unpack("<q", struct.pack("<d", x))[0]
    return bits


def bits_float(bits: int) -> float:
    """Return the double that has the 64 bits of a signed whole number."""
    x: float = struct.unpack("<d", struct.pack("<q", bits))[0]
    return x


def word(draw: Draw, k: int) -> int:
    """Return unsigned 32-bit word number `k` of a value.

    Most values need only word 0, so one Philox block gives that word to four values in a row. A
    value's further words come from blocks of its own, so using them moves no other value.
    """
    seed, path, number = draw
    if k == 0:
        return _philox(seed, path, number // 4, SHARED_STREAM, 0)[number % 4]
    return _philox(seed, path, number, PRIVATE_STREAM, (k - 1) // 4)[(k - 1) % 4]


@lru_cache(maxsize=8)
def _philox(seed: int, a: int, b: int, c: int, d: int) -> tuple[int, int, int, int]:
    """Apply Philox4x32-10 to the counter `(a, b, c, d)`, with the seed's halves as its key."""
    k0, k1 = seed & _LOW_WORD, seed >> 32
    for _ in range(10):
        p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (q >> 32) ^ b ^ k0, q & _LOW_WORD, (p >> 32) ^ d ^ k1, p & _LOW_WORD
        k0, k1 = (k0 + 0x9E3779B9) & _LOW_WORD, (k1 + 0xBB67AE85) & _LOW_WORD
    return a, b, c, d
