"""The operations that the library of models is built on."""

import math
import random
from fractions import Fraction

import pytest

from jointrank.model.library.primitives import (
    Draw,
    bits_float,
    float_bits,
    floor,
    fma,
    word,
)
from jointrank.reference.plain.walk import philox

SEED = 0x299F31D0_A4093822
KEY = (0xA4093822, 0x299F31D0)


def test_four_values_in_a_row_share_a_block_for_their_first_words():
    words = tuple(word(Draw(SEED, 17, number), 0) for number in range(8, 12))
    assert words == philox((17, 2, 0, 0), KEY)


def test_further_words_come_from_blocks_of_the_values_own():
    words = tuple(word(Draw(SEED, 17, 9), k) for k in range(1, 9))
    assert words == philox((17, 9, 1, 0), KEY) + philox((17, 9, 1, 1), KEY)


@pytest.mark.parametrize(
    ("x", "down"), [(2.5, 2.0), (-2.5, -3.0), (-0.0, -0.0), (1e300, 1e300), (math.inf, math.inf)]
)
def test_floor_gives_a_float(x, down):
    assert float_bits(floor(x)) == float_bits(down)


def test_fma_rounds_once():
    draw = random.Random(0)
    for _ in range(2000):
        a, b = (draw.gauss() * 10.0 ** draw.randint(-160, 150) for _ in range(2))
        c = a * b * draw.choice([-1, draw.gauss(), 1e16, 1e-16]) % 1e308
        for each in (c, -a * b):
            assert fma(a, b, each) == float(Fraction(a) * Fraction(b) + Fraction(each))


@pytest.mark.parametrize(
    ("a", "b", "c", "result"),
    [
        (1e308, 2.0, -1e308, 1e308),
        (1e308, 2.0, -math.inf, -math.inf),
        (1e308, -2.0, 0.0, -math.inf),
        (2.0, 3.0, math.inf, math.inf),
        (2.0, 3.0, -6.0, 0.0),
        (-0.0, 3.0, -0.0, -0.0),
        (-1e-200, 1e-200, 0.0, -0.0),
        (math.inf, 0.0, 1.0, math.nan),
    ],
)
def test_fma_has_the_special_cases_of_ieee_754(a, b, c, result):
    assert repr(fma(a, b, c)) == repr(result)


def test_bits_are_signed():
    assert float_bits(-0.0) == -(2**63)
    assert bits_float(1023 << 52) == 1.0
