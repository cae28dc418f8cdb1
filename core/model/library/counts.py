"""Invert the binomial distribution, and the Poisson, which is its limit as the chance goes to 0.

Inversion makes a count rise with its mean, so a small change of a parameter moves few paths.
"""

from jointrank.model.library.elementary import exp_or_inf, log1p
from jointrank.model.library.primitives import Draw, floor, sqrt
from jointrank.model.library.uniforms import gauss, unit

_SHORT_SEARCH = 12.0  # below this mean, adding up chances is quicker than the expansion
_LONGEST_SEARCH = 480.0  # above this mean, the chance of 0 may be too small for a double
_INVERSES = tuple(1 / (k + 1) for k in range(720))


def count(draw: Draw, mean: float, p: float, mirrored: bool) -> int:
    """Draw the number of successes, given their mean and a chance `p` of at most a half.

    A `p` of 0 gives the Poisson distribution. If `mirrored`, the count falls as the word rises.
    """
    if mean >= _SHORT_SEARCH:
        z = gauss(draw, 0)
        estimate, doubt = _expansion(-z if mirrored else z, mean, p)
        whole = floor(estimate)
        if mean > _LONGEST_SEARCH or doubt < estimate - whole < 1.0 - doubt:
            return int(max(whole, 0.0))
    u = unit(draw, 0)
    return _search(1.0 - u if mirrored else u, mean, p)


def _expansion(z: float, mean: float, p: float) -> tuple[float, float]:
    """Estimate the quantile that matches the normal value `z`, and bound the estimate's error.

    This is the Cornish-Fisher expansion, with Sheppard's corrections for a whole-valued variable.
    The count is the estimate rounded down.
    """
    pq = p * (1.0 - p)
    deviation = sqrt(mean * (1.0 - p))
    small = 1.0 / deviation
    skew, s = 1.0 - 2.0 * p, z * z
    first = skew * (s - 1.0) * (1 / 6)
    second = z * (pq * (7.0 - s) * (1 / 36) - (2.0 + s) * (1 / 72))
    third = skew * (1.0 + 0.5 * pq) * (s * (3.0 * s + 7.0) - 16.0) * (1 / 810)
    estimate = mean + (deviation * z + (0.5 + first + small * (second + small * third)))
    return estimate, (0.03 + 0.004 * s * s * abs(z)) * (small * small * small)


def _search(u: float, mean: float, p: float) -> int:
    """Add up the chances of 0, 1, 2 and so on until they reach `u`."""
    chance = exp_or_inf(-mean if p == 0.0 else mean * (log1p(-p) / p))
    scale = 1.0 / (1.0 - p)
    total, k = chance, 0
    while total < u:
        rate = mean if p == 0.0 else (mean - float(k) * p) * scale
        chance *= rate * _INVERSES[k]
        if total + chance == total:  # rounding has left the sum of all the chances short of u
            break
        total += chance
        k += 1
    return k
