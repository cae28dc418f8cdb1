"""The compiled test of a range, beside NumPy's comparisons."""

import itertools

import numpy as np
import pytest

from jointrank.board.compiled import OPEN
from jointrank.engine.ranges import narrowed
from jointrank.engine.truths import packed

BOUNDS = (-OPEN, -(2**31) - 1, -(2**31), -1, 0, 2, 2**31 - 1, 2**31, 2**32 + 1, OPEN)


@pytest.mark.parametrize("cell", [np.int32, np.int64])
@pytest.mark.parametrize("paths", [1, 63, 64, 65, 200])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_mask_keeps_the_paths_in_range(cell, paths, rows):
    draw, limits = np.random.default_rng(paths), np.iinfo(cell)
    values = [bound for bound in BOUNDS if limits.min <= bound <= limits.max]
    kept = draw.choice(np.array([*values, 1, 3], cell), (rows, paths))
    counts, wide = draw.random((3, paths)) < 0.8, kept.astype(np.int64)
    for low, high, opposite in itertools.product(BOUNDS, BOUNDS, (False, True)):
        wanted = counts & (((wide >= low) & (wide <= high)) != opposite)
        assert (narrowed(packed(counts), kept, low, high, opposite) == packed(wanted)).all()
