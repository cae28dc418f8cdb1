"""Compare what two engines return, byte for byte."""

import numpy as np


def assert_same(got, wanted):
    """Of two `Ranking`s, `Prices` or `Distributions`."""
    assert type(got) is type(wanted)
    for field, ours, theirs in zip(got._fields, got, wanted, strict=True):
        if isinstance(theirs, np.ndarray):
            np.testing.assert_array_equal(ours, theirs, err_msg=field, strict=True)
        else:
            assert ours == theirs, f"{field} is {ours!r:.200}, but should be {theirs!r:.200}"
