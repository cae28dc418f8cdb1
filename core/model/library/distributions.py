"""One function for each method of `random`, with NumPy's parameter names and defaults.

Each makes one value from one `Draw`, and a small change of a parameter gives a small change of it.
"""

from jointrank.model.library.counts import count
from jointrank.model.library.doubles import INF
from jointrank.model.library.elementary import exp_or_inf, expm1, plain_log
from jointrank.model.library.primitives import Draw, floor, sqrt
from jointrank.model.library.tables import HALF_PI
from jointrank.model.library.trigonometry import sine_past
from jointrank.model.library.uniforms import below, gauss, unit

_GREATEST = (1 << 63) - 1
_ATTEMPTS = 32  # a gamma value's attempt fails less than one time in twenty
_SPARE_WORD = 4 * _ATTEMPTS + 1  # the first that no attempt uses


def random(draw: Draw) -> float:
    """Draw a uniform value strictly between 0 and 1."""
    return unit(draw, 0)


def uniform(draw: Draw, low: float = 0.0, high: float = 1.0) -> float:
    """Draw a uniform value between `low` and `high`."""
    assert 0.0 <= high - low < INF, "uniform() needs finite bounds, with low at most high"
    return low + (high - low) * unit(draw, 0)


def integers(draw: Draw, low: int, high: int, endpoint: bool = False) -> int:
    """Draw a whole number from `low` up to `high`, which is included only with `endpoint`."""
    assert low < high or (endpoint and low == high), "integers() needs low to be below high"
    extra = 1 if endpoint else 0
    assert low > 0 or high <= _GREATEST + low - extra, "integers() needs a range below 2 ** 63"
    return low + below(draw, high - low + extra)


def standard_normal(draw: Draw) -> float:
    """Draw a normal value with mean 0 and standard deviation 1."""
    return gauss(draw, 0)


def normal(draw: Draw, loc: float = 0.0, scale: float = 1.0) -> float:
    """Draw a normal value with mean `loc` and standard deviation `scale`."""
    assert scale >= 0.0, "normal() needs a scale of at least 0"
    value = scale * gauss(draw, 0)
    return value if loc == 0.0 else loc + value  # a compiler may not drop an addition of 0 itself


def lognormal(draw: Draw, mean: float = 0.0, sigma: float = 1.0) -> float:
    """Draw a value whose logarithm is normal, with that `mean` and standard deviation `sigma`."""
    assert sigma >= 0.0, "lognormal() needs a sigma of at least 0"
    return exp_or_inf(mean + sigma * gauss(draw, 0))


def standard_t(draw: Draw, df: float) -> float:
    """Draw from Student's t distribution, by Bailey's polar method, which rejects nothing."""
    assert df > 0.0, "standard_t() needs df to be above 0"
    df = min(df, 1e30)
    radius = sqrt(df * expm1(2.0 * _standard_exponential(draw) / df))
    angle = 4.0 * unit(draw, 1)  # in quarter turns
    quarters = floor(angle + 0.5)
    return radius * sine_past(int(quarters), (angle - quarters) * HALF_PI)


def _standard_exponential(draw: Draw) -> float:
    return -plain_log(1.0 - unit(draw, 0))


def exponential(draw: Draw, scale: float = 1.0) -> float:
    """Draw an exponential value with mean `scale`."""
    assert scale >= 0.0, "exponential() needs a scale of at least 0"
    return scale * _standard_exponential(draw)


def weibull(draw: Draw, a: float) -> float:
    """Draw a Weibull value with shape `a` and scale 1."""
    assert a >= 0.0, "weibull() needs a shape of at least 0"
    return exp_or_inf(plain_log(_standard_exponential(draw)) / a) if a > 0.0 else 0.0


def pareto(draw: Draw, a: float) -> float:
    """Draw from the Pareto distribution with shape `a` that starts at 0, as NumPy's does."""
    assert a > 0.0, "pareto() needs a shape above 0"
    return expm1(_standard_exponential(draw) / a)


def _gamma_above(draw: Draw, shape: float, first: int) -> float:
    """Draw a gamma value of `shape + 1` by Marsaglia and Tsang's rejection, from word `first` on.

    Callers multiply it by a uniform value to the power `1 / shape`. That is usually done only for
    shapes below 1, but then every path would jump as the shape crossed 1.
    """
    d = shape + 2 / 3
    c = 1.0 / (3.0 * sqrt(d))
    for attempt in range(_ATTEMPTS):
        z = gauss(draw, first + 4 * attempt)
        t = c * z
        if t > -1.0:
            cube = (1.0 + t) * (1.0 + t) * (1.0 + t)
            u = unit(draw, first + 4 * attempt + 1)
            # The exact test's bound is -z * z * t * t / 12, divided by at most min(1 + t, 1).
            if (1.0 - u) * 12.0 * min(1.0 + t, 1.0) >= z * z * t * t:
                return d * cube
            if plain_log(u) < 0.5 * z * z + d * (1.0 - cube + plain_log(cube)):
                return d * cube
    return d


def gamma(draw: Draw, shape: float, scale: float = 1.0) -> float:
    """Draw a gamma value with mean `shape * scale`."""
    assert 0.0 <= shape < INF, "gamma() needs a finite shape of at least 0"
    assert scale >= 0.0, "gamma() needs a scale of at least 0"
    if shape == 0.0:
        return 0.0
    return _gamma_above(draw, shape, 1) * exp_or_inf(plain_log(unit(draw, 0)) / shape) * scale


def beta(draw: Draw, a: float, b: float) -> float:
    """Draw a beta value with mean `a / (a + b)`, as one gamma value's share of two."""
    assert 0.0 < a < INF and 0.0 < b < INF, "beta() needs a and b to be finite and above 0"
    # Tiny shapes make both values underflow, so only the ratio of their factors is worked out.
    least = min(a, b)
    tilt = plain_log(unit(draw, _SPARE_WORD)) * (least / b) - plain_log(unit(draw, 0)) * (least / a)
    factor = exp_or_inf(-abs(tilt) / least)
    x = _gamma_above(draw, a, 1) * (factor if tilt > 0.0 else 1.0)
    y = _gamma_above(draw, b, 3) * (1.0 if tilt > 0.0 else factor)
    return 0.5 * x / (0.5 * x + 0.5 * y)


def poisson(draw: Draw, lam: float = 1.0) -> int:
    """Draw a Poisson count with mean `lam`."""
    assert 0.0 <= lam <= 9e18, "poisson() needs lam to be from 0 to 9e18"
    return count(draw, lam, 0.0, False)


def binomial(draw: Draw, n: int, p: float) -> int:
    """Draw the number of successes in `n` trials that each have the chance `p`."""
    assert n >= 0, "binomial() needs n to be at least 0"
    assert 0.0 <= p <= 1.0, "binomial() needs p to be from 0 to 1"
    if n == 1:
        return 1 if 1.0 - unit(draw, 0) < p else 0
    mirrored = p > 0.5
    rarer = 1.0 - p if mirrored else p
    found = min(count(draw, float(n) * rarer, rarer, mirrored), n)
    return n - found if mirrored else found
