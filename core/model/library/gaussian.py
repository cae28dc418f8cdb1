"""The error function, and the normal distribution's cumulative function and its inverse.

The coefficients are fits that minimise the squared relative error at Chebyshev nodes. Each is good
to 1e-16 before rounding, and runs from the highest power down.
"""

from jointrank.model.library.doubles import INF, polynomial, with_sign
from jointrank.model.library.elementary import exp_of_sum, log_or_inf
from jointrank.model.library.primitives import fma, sqrt

_ERF = (  # erf(x) / x, in x * x up to 1
    -7.77682913736281e-10, 1.3709519207384055e-08, -1.6205964194101388e-07, 1.6447084274239356e-06,
    -1.4924708324571507e-05, 0.00012055293361789941, -0.0008548325921832884, 0.005223977605955977,
    -0.026866170643090832, 0.1128379167094405, -0.37612638903183515, 1.1283791670955126,
)  # fmt: skip

# The chance of passing x, times exp(x * x / 2), for x from 0 to 39.
_BEYOND_TOP = (
    1.3703336156311163e-06, 3.6916261310634355e-05, 0.00048675753918673545, 0.004064354380171472,
    0.023506338615217916, 0.09732356767226649, 0.2885040814580806, 0.5928981686154583,
    0.7740905773731537, 0.5,
)  # fmt: skip
_BEYOND_BOTTOM = (
    3.434916986629137e-06, 9.253534439266306e-05, 0.0012235551278102306, 0.010280360940201537,
    0.06013490382397673, 0.2539567493253794, 0.7796885009419996, 1.7106749565299093,
    2.5576859502967992, 2.346065715549164, 1.0,
)  # fmt: skip

# The quantile of 1/2 + q, divided by q, in 3/16 - q * q.
_MIDDLE_TOP = (
    11415.51941728073, 188016.03126827517, 473336.6041759709, 411597.8568391445,
    161413.95004926028, 32035.65457351811, 3325.546147277197, 171.55336375512178, 3.460893689505728,
)  # fmt: skip
_MIDDLE_BOTTOM = (
    25908.879277024716, 174589.92582551154, 296693.3874498271, 202549.04135967128,
    67122.48696408242, 11754.123653362647, 1107.182951156938, 52.83915600282578, 1.0,
)  # fmt: skip

# The point that is passed with the chance p, in sqrt(-log(p)) - 1.625.
_TAIL_TOP = (
    1.8535900392755004e-09, 4.0657455917639285e-07, 2.7512540922950695e-05, 0.0008221585973712549,
    0.012839820167602385, 0.11607416077025251, 0.6472340662298416, 2.2928940045687907,
    5.131739152161394, 6.925355930223514, 5.034461560530049, 1.4660547737013725,
)  # fmt: skip
_TAIL_BOTTOM = (
    1.3106844097227355e-09, 2.853634061301047e-07, 1.8995503602963364e-05, 0.0005513305809611286,
    0.008229686916961448, 0.06982419369690747, 0.3579643371124084, 1.1340607190969514,
    2.166278776645645, 2.2732869122325594, 1.0,
)  # fmt: skip

_ROOT_TWO = sqrt(2.0)


def _beyond(x: float) -> float:
    """Return the chance that a standard normal value passes `x`, which is not negative."""
    if x > 39.0:
        return 0.0
    square = x * x  # its rounding would cost the far tail three digits, so that is put back
    bell = exp_of_sum(-0.5 * square, -0.5 * fma(x, x, -square))
    return polynomial(_BEYOND_TOP, x) / polynomial(_BEYOND_BOTTOM, x) * bell


def erf(x: float) -> float:
    """Return the error function."""
    if abs(x) < 1.0:
        return x * polynomial(_ERF, x * x)
    return with_sign(1.0 - 2.0 * _beyond(abs(x) * _ROOT_TWO), x)


def norm_cdf(x: float) -> float:
    """Return the chance that a standard normal value is at most `x`."""
    tail = _beyond(abs(x))
    return tail if x < 0.0 else 1.0 - tail


def norm_ppf(q: float) -> float:
    """Return the point that a standard normal value stays below with the chance `q`."""
    assert 0.0 <= q <= 1.0, "norm.ppf() needs a chance from 0 to 1"
    offset = q - 0.5
    r = fma(offset, -offset, 0.1875)
    if r >= 0.0:
        return offset * (polynomial(_MIDDLE_TOP, r) / polynomial(_MIDDLE_BOTTOM, r))
    tail = min(q, 1.0 - q)
    if tail == 0.0:
        return with_sign(INF, offset)
    r = sqrt(-log_or_inf(tail)) - 1.625
    return with_sign(polynomial(_TAIL_TOP, r) / polynomial(_TAIL_BOTTOM, r), offset)
