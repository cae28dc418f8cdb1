"""How a log's times are kept as whole numbers, so that they add up alike in any order.

A time of 1.024 or more is kept in thousandths, and a shorter one in billionths. Times are summed
only within a bucket, and no bucket has both kinds. A device keeps them in the same way.
"""

import numpy as np
from numpy.typing import NDArray

from jointrank.units import M

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

BUCKETS = 512
MOST_ROUNDING = 1e-3
"""The share of a log's time that rounding may move."""

_FIRST_LONG_MILLI = 1024
_FINE_BITS = 20  # buckets go down to this many halvings of a thousandth
_FINE_BUCKETS = 8 * _FINE_BITS


def bucket_of(number: int) -> int:
    """Give numbers below 16 a bucket each, and each doubling above that eight."""
    dropped = max(number.bit_length() - 4, 0)
    return 8 * dropped + (number >> dropped)


def buckets_of(numbers: Integers) -> Integers:
    """Return `bucket_of` each."""
    dropped: Integers = np.maximum(np.frexp(numbers)[1] - 4, 0)
    return 8 * dropped + (numbers >> dropped)


def kept_time(time_milli: float) -> tuple[int, int]:
    """Return a time's bucket, and the whole number that stands for the time there."""
    if (whole := round(time_milli)) >= _FIRST_LONG_MILLI:
        return bucket_of(whole) + _FINE_BUCKETS, whole
    nano = round(time_milli * 1e6)
    return bucket_of((nano << _FINE_BITS) // M), nano


def kept_times(times_milli: Floats) -> tuple[Integers, Integers]:
    """Return `kept_time` of each."""
    is_long = times_milli.round() >= _FIRST_LONG_MILLI
    kept = np.rint(times_milli * np.where(is_long, 1, 1e6)).astype(np.int64)
    return buckets_of((kept << _FINE_BITS) // np.where(is_long, 1, M)), kept


def in_thousandths(buckets: Integers, kept: Integers) -> Floats:
    """Convert kept times, or their sums, from their buckets' units."""
    return kept / np.where(buckets < bucket_of(_FIRST_LONG_MILLI) + _FINE_BUCKETS, 1e6, 1)


def from_device_buckets(buckets: Integers) -> Integers:
    """Renumber a device's buckets, which go no finer than a thousandth."""
    return np.where(buckets < 8, buckets_of(buckets << _FINE_BITS), buckets + _FINE_BUCKETS)
