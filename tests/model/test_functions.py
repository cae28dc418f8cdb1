"""The library's functions against Python's and SciPy's, over their whole ranges."""

import itertools
import math
import operator
from decimal import Decimal

import numpy as np
import pytest
from scipy import special

from jointrank.model.library import elementary, gaussian, trigonometry

RNG = np.random.default_rng(26)
SPECIAL = [
    sign * size
    for size in (0.0, 5e-324, 0.5, 1.0, 2.0, 3.0, 1e300, 1.7976931348623157e308, math.inf)
    for sign in (1, -1)
] + [math.nan]


def between(low, high):
    return RNG.uniform(low, high, 600).tolist()


def powers(low, high):
    return [10**exponent for exponent in between(low, high)]


def lower_tail(x):
    """SciPy's `ndtr` rounds x * x, and so loses digits far out."""
    return float(Decimal(special.erfcx(-x / math.sqrt(2))) * (-(Decimal(x) ** 2) / 2).exp() / 2)


ANGLES = between(-10, 10) + powers(-10, 7) + [-x for x in powers(6, 308)]
ANGLES += [k * math.pi / 2 for k in range(1, 10**6, 9973)] + [6381956970095103 * 2.0**797]
RANGES = [
    (elementary.exp, math.exp, 2, between(-746, 709.78) + between(-1, 1) + between(-746, -700)),
    (elementary.log, math.log, 3, powers(-323, 308) + between(0.3, 3) + between(0.99, 1.01)),
    (elementary.log1p, math.log1p, 3, powers(-30, 30) + between(-1, 1) + between(-0.01, 0.01)),
    (elementary.expm1, math.expm1, 2, powers(-30, 2.8) + between(-2, 2) + between(-800, 0)),
    (elementary.tanh, math.tanh, 4, powers(-320, 3) + between(-2, 2)),
    (trigonometry.sin, math.sin, 3, ANGLES),
    (trigonometry.cos, math.cos, 3, ANGLES[:-1]),
    (trigonometry.tan, math.tan, 5, ANGLES[:-1]),
    (gaussian.erf, math.erf, 2, powers(-300, 2) + between(-6, 6)),
    (gaussian.norm_cdf, special.ndtr, 6, between(-1, 9)),
    (gaussian.norm_cdf, lower_tail, 12, between(-39, -1)),
    (gaussian.norm_ppf, special.ndtri, 8, between(0, 1) + powers(-323, 0)),
]


@pytest.mark.parametrize("case", RANGES, ids=lambda case: case[0].__name__)
def test_a_function_is_within_a_few_units_in_the_last_place(case):
    ours, theirs, units, arguments = case
    errors = [(abs(ours(x) - theirs(x)) / math.ulp(theirs(x)), x) for x in arguments]
    assert max(errors)[0] <= units, max(errors)


def test_the_double_that_is_nearest_to_a_quarter_turn():
    assert trigonometry.cos(ANGLES[-1]) == pytest.approx(-4.687165924254628e-19, 1e-15, abs=0)


def test_a_power_is_within_one_unit_even_when_it_is_huge():
    bases = powers(-320, 308) + between(0.5, 2) + between(0.999, 1.001)
    for x, size in zip(bases, itertools.cycle(between(-740, 709))):
        y = size / math.log(x)
        assert abs(elementary.power(x, y) - x**y) <= math.ulp(x**y), (x, y)


def test_a_power_that_a_double_holds_is_exact():
    for base, exponent in itertools.product(range(-12, 13), range(15)):
        assert elementary.power(float(base), float(exponent)) == base**exponent
    assert [elementary.power(*pair) for pair in [(4.0, 0.5), (2.0, -1074.0)]] == [2.0, 5e-324]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (AssertionError, ArithmeticError, ValueError):
        return "fails"


def assert_alike(ours, theirs, *arguments):
    got, expected = outcome(ours, *arguments), outcome(theirs, *arguments)
    if expected != "fails" and math.isfinite(expected) and expected != 0:
        assert got == pytest.approx(float(expected), rel=2e-15, abs=0), arguments
    else:
        assert str(got) == str(expected), arguments


@pytest.mark.parametrize("case", RANGES[:3] + RANGES[4:10], ids=lambda case: case[0].__name__)
def test_special_arguments_give_what_python_gives(case):
    for x in SPECIAL:
        if case[0] is not gaussian.norm_cdf or not -4 < x < -1:
            assert_alike(case[0], case[1], x)


def test_special_powers_give_what_python_gives():
    for x, y in itertools.product(SPECIAL, repeat=2):
        assert_alike(elementary.power, math.pow, x, y)


def test_numpys_forms_give_infinities():
    assert (elementary.exp_or_inf(710.0), elementary.log_or_inf(0.0)) == (math.inf, -math.inf)
    assert elementary.exp_or_inf(1.5) == elementary.exp(1.5)
    assert elementary.log_or_inf(1.5) == elementary.log(1.5)
    assert math.isnan(elementary.log_or_inf(-1.0))


def test_the_normal_quantile_needs_a_chance():
    assert [gaussian.norm_ppf(q) for q in (0.0, 0.5, 1.0)] == [-math.inf, 0.0, math.inf]
    assert {outcome(gaussian.norm_ppf, q) for q in (-0.1, 1.1, math.nan)} == {"fails"}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(elementary.remainder, operator.mod), (elementary.floor_divide, operator.floordiv)],
)
def test_division_of_floats_is_pythons_to_the_bit(ours, theirs):
    pairs = [
        *itertools.product(SPECIAL, repeat=2),
        *zip(between(-100, 100), between(-3, 3), strict=True),
        *zip(powers(-323, 308), powers(-323, 308), strict=True),
        *((k / 10, 0.1) for k in range(-50, 50)),
    ]
    for pair in pairs:
        assert repr(outcome(ours, *pair)) == repr(outcome(theirs, *pair)), pair
