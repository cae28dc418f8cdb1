"""Each distribution against SciPy's. Chosen words reach tails that no sample could."""

import math
import sys

import numpy as np
import pytest
from scipy import stats

from jointrank.model.library import distributions as draw
from jointrank.model.library import uniforms
from jointrank.model.library.primitives import Draw, word

TAILS = [2.0**-50, 1e-12, 1e-9, 0.9e-6, 1e-6, 1e-4]
CHANCES = [*TAILS, *np.linspace(0.001, 0.999, 151), *(1 - tail for tail in TAILS)]


@pytest.fixture
def at(monkeypatch):
    """Make draws whose first uniform values are the given chances, or as near as words allow."""

    def chosen(chances, k):
        place = k % uniforms.FINER
        if place >= len(chances):
            return word(Draw(1, 2, 3), k)
        bits = int(chances[place] * 2**64)
        return bits >> 32 if k == place else bits % 2**32

    monkeypatch.setattr(uniforms, "word", chosen)
    return lambda *chances: chances


def quantile(theirs, u):
    return theirs.ppf(u) if u < 0.5 else theirs.isf(1 - u)


def sample(method, *parameters, size=4000):
    return np.array([method(Draw(7, path, 5), *parameters) for path in range(size)])


def test_a_uniform_value_has_fine_tails_and_never_reaches_an_end(at):
    for chance in CHANCES:
        error = abs(draw.random(at(chance)) - chance)
        assert error <= (2**-53 if min(chance, 1 - chance) < 2**-20 else 2**-33)
    assert (draw.random(at(0)), draw.random((1 - 2**-53,))) == (2**-53, 1 - 2**-53)


def test_every_piece_of_the_normal_is_its_quantile(at):
    tails = np.exp2(-np.arange(1, 52, 1 / 101))
    for chances in (tails, 1 - tails):
        uniform = np.array([draw.random(at(chance)) for chance in chances])
        normal = np.array([draw.standard_normal(at(chance)) for chance in chances])
        assert (abs(normal - stats.norm.ppf(uniform)) < 2e-6).all()
    assert -draw.standard_normal(at(0)) == draw.standard_normal(at(1 - 2**-53)) > 8


INVERTED = [
    (draw.uniform, (-2.0, 6.0), stats.uniform(-2, 8), 1e-14),
    (draw.normal, (20.0, 2.0), stats.norm(20, 2), 1e-2),
    (draw.lognormal, (1.0, 0.5), stats.lognorm(0.5, scale=math.e), 1e-2),
    (draw.exponential, (1e9,), stats.expon(scale=1e9), 1e-14),
    *((draw.weibull, (a,), stats.weibull_min(a), 1e-12) for a in (0.1, 1.5, 1e6)),
    *((draw.pareto, (a,), stats.genpareto(1 / a, scale=1 / a), 1e-12) for a in (0.1, 3.0)),
    (draw.pareto, (1e100,), stats.expon(scale=1e-100), 1e-14),
]


@pytest.mark.parametrize("case", INVERTED, ids=lambda case: f"{case[0].__name__}{case[1]}")
def test_a_value_is_the_quantile_of_its_uniform_value(at, case):
    method, parameters, theirs, error = case
    for chance in CHANCES:
        u = draw.random(at(chance))
        allowed = min(error, 2e-5) if min(u, 1 - u) > 1e-10 else error
        assert method(at(chance), *parameters) == pytest.approx(
            quantile(theirs, u), allowed, 1e-300
        )


COUNTS = [
    *((draw.poisson, (lam,)) for lam in (1e-9, 0.3, 4.0, 11.99, 12.0, 30.0, 479.0, 481.0, 1e5)),
    *((draw.binomial, (n, p)) for n in (1, 2, 24, 100, 959, 10**6) for p in (0.02, 0.5, 0.7)),
    (draw.binomial, (1, 1e-9)),
    (draw.binomial, (50, 1 - 1e-9)),
    (draw.binomial, (10**15, 1e-14)),
]


@pytest.mark.parametrize("case", COUNTS, ids=lambda case: f"{case[0].__name__}{case[1]}")
def test_a_count_steps_up_where_its_chances_say(at, case):
    method, parameters = case
    theirs = (stats.poisson if method is draw.poisson else stats.binom)(*parameters)
    ks = np.unique(np.round(theirs.mean() + (theirs.std() + 1) * np.linspace(-6.5, 8, 150)))
    checked = 0
    for k, lower, upper in zip(ks, theirs.cdf(ks), theirs.sf(ks), strict=True):
        tail = min(lower, upper)
        if tail > 9e-11:
            margin = tail * (2e-5 if tail > 1e-3 else 2e-3)
            assert method(at(lower - margin), *parameters) == k
            assert method(at(lower + margin), *parameters) == k + 1
            checked += 1
    assert checked


@pytest.mark.parametrize("chance", [0, 1e-9, 0.3, 1 - 1e-9, 1 - 2**-53])
def test_counts_stay_in_range_at_extreme_words_and_parameters(at, chance):
    for lam in (0.0, 5e-324, 11.9, 12.0, 480.0, 1e12, 9e18):
        assert abs(draw.poisson(at(chance), lam) - lam) <= 15 * math.sqrt(lam)
    for n in (0, 1, 3, 25, 960, 2**63 - 1):
        assert [draw.binomial(at(chance), n, p) for p in (0.0, 5e-324, 1.0)] == [0, 0, n]
        for p in (0.01, 0.5, 0.99):
            found = draw.binomial(at(chance), n, p)
            assert 0 <= found <= n
            assert abs(found - n * p) <= 6 + 10 * math.sqrt(n * p * (1 - p))


@pytest.mark.parametrize("count", [1, 6, 10**6, 2**31 - 1, 2**31, 10**15, 2**63 - 1])
def test_a_whole_number_is_an_exact_share_of_its_range(count):
    for path in range(300):
        source = Draw(3, path, 0)
        fraction = sum(word(source, k) >> 1 << 31 * (2 - k) for k in range(3))
        assert draw.integers(source, -5, count - 5) == (fraction * count >> 93) - 5


def test_an_endpoint_can_be_drawn():
    assert set(sample(draw.integers, 1, 6, True, size=100)) == {1, 2, 3, 4, 5, 6}
    assert draw.integers(Draw(0, 0, 0), 2**63 - 1, 2**63 - 1, True) == 2**63 - 1


SAMPLED = [
    *((draw.standard_t, (df,), stats.t(df)) for df in (0.3, 1.0, 4.0, 1e6)),
    (draw.standard_t, (math.inf,), stats.norm()),
    *((draw.gamma, (a, 2.0), stats.gamma(a, scale=2)) for a in (0.02, 0.7, 1.0, 5.0, 1e4, 1e16)),
    *((draw.beta, ab, stats.beta(*ab)) for ab in [(0.02, 3.0), (0.5, 0.5), (2.0, 7.0), (1e7, 3e7)]),
]


@pytest.mark.parametrize("case", SAMPLED, ids=lambda case: f"{case[0].__name__}{case[1]}")
def test_a_sample_follows_its_distribution(case):
    method, parameters, theirs = case
    assert stats.kstest(sample(method, *parameters), theirs.cdf).pvalue > 0.001


@pytest.mark.parametrize("df", [1.0, 4.0, 30.0])
def test_students_t_has_its_far_tail(at, df):
    """Find by bisection, for each angle, the share of radii that pass the point."""
    point, shares = stats.t(df).isf(1e-9), []
    for angle in (np.arange(60) + 0.5) / 240:
        low, high = -50.0, -1.0
        for _ in range(20):
            middle = (low + high) / 2
            passes = draw.standard_t(at(1 - 2**middle, angle), df) > point
            low, high = (middle, high) if passes else (low, middle)
        shares.append(2**low)
    assert np.mean(shares) / 2 == pytest.approx(1e-9, rel=2e-3, abs=0)


@pytest.mark.parametrize("shape", [0.5, 3.0, 200.0])
def test_gamma_accepts_each_normal_value_with_the_right_chance(at, shape):
    """The chance must be in proportion to the wanted density over that of the proposal."""
    d = shape + 2 / 3
    for chance in (1e-9, 1e-4, 0.1, 0.6, 0.99, 1 - 1e-6, 1 - 1e-9):
        z = draw.standard_normal(at(chance))
        root = 1 + z / (3 * math.sqrt(d))
        if root > 0:
            densities = stats.gamma(shape + 1).pdf([d * root**3, d])
            accepted = densities[0] / densities[1] * root**2 * math.exp(z * z / 2)
            proposal = pytest.approx(d * root**3 * 0.25 ** (1 / shape), rel=1e-8)
            assert draw.gamma(at(0.25, chance, accepted * 0.999), shape) == proposal
            assert (
                draw.gamma(at(0.25, chance, min(accepted * 1.001, 1 - 2**-53)), shape) != proposal
            )


def test_extreme_shapes_give_numbers():
    extremes = (5e-324, 1e-300, 1e-5, 1e300, sys.float_info.max)
    for a in extremes:
        assert (sample(draw.gamma, a, size=20) >= 0).all()
        for method in (draw.standard_t, draw.weibull, draw.pareto):
            assert not np.isnan(sample(method, a, size=20)).any()
        for b in extremes:
            assert (abs(sample(draw.beta, a, b, size=20) - 0.5) <= 0.5).all()
    assert sample(draw.beta, 1e-300, 3e-300).mean() == pytest.approx(0.25, abs=0.02)
    assert draw.gamma(Draw(0, 0, 0), 0.0) == draw.weibull(Draw(0, 0, 0), 0.0) == 0


@pytest.mark.parametrize(
    ("method", "before", "after"),
    [
        (draw.gamma, (0.9995,), (1.0005,)),
        (draw.beta, (0.9995, 1.0005), (1.0005, 0.9995)),
        (draw.standard_t, (1.9995,), (2.0005,)),
        (draw.poisson, (11.9995,), (12.0005,)),
        (draw.poisson, (479.9995,), (480.0005,)),
        (draw.binomial, (10, 0.49995), (10, 0.50005)),
        (draw.binomial, (40, 0.49999), (40, 0.50001)),
    ],
)
def test_a_small_change_of_a_parameter_moves_few_paths_far(method, before, after):
    values = sample(method, *before, size=1000), sample(method, *after, size=1000)
    assert (abs(values[0] - values[1]) > 0.05).sum() <= 5


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        (draw.uniform, (1.0, 0.0)),
        (draw.uniform, (0.0, math.inf)),
        (draw.integers, (3, 3)),
        (draw.integers, (-1, 2**63 - 1)),
        (draw.normal, (0.0, -1.0)),
        (draw.lognormal, (0.0, math.nan)),
        (draw.standard_t, (0.0,)),
        (draw.exponential, (-1.0,)),
        (draw.weibull, (-1.0,)),
        (draw.pareto, (0.0,)),
        (draw.gamma, (math.inf,)),
        (draw.gamma, (1.0, -1.0)),
        (draw.beta, (1.0, 0.0)),
        (draw.poisson, (math.nan,)),
        (draw.poisson, (1e19,)),
        (draw.binomial, (-1, 0.5)),
        (draw.binomial, (3, 1.5)),
    ],
)
def test_a_bad_parameter_fails_and_names_its_method(method, parameters):
    with pytest.raises(AssertionError, match=rf"{method.__name__}\(\) needs"):
        method(Draw(0, 0, 0), *parameters)
