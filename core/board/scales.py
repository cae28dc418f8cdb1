"""Scales make the moves that feed a counter, or the level, more or less likely."""

from collections.abc import Mapping

import numpy as np

from jointrank.board.compiled import LEVEL, CompiledBoard, Shares
from jointrank.errors import unknown
from jointrank.units import M, ppm

_MOST_SCALED = 2**38


def rescaled(board: CompiledBoard, shares: Shares, changes: Mapping[str, float | None]) -> Shares:
    """`shares` with `changes` merged into its scales. None, like 1, is no scale."""
    scales = dict(shares.scales)
    for name, factor in changes.items():
        if name not in board.scalable:
            raise unknown("scales", "counter", name, board.scalable)
        if factor is None or ppm(factor) == M:
            scales.pop(name, None)
        else:
            scales[name] = factor
    if not scales:
        return Shares({}, board.share)

    factors = np.full(len(board.measures) + 1, M)  # the last is for NONE
    for name, factor in scales.items():
        factors[board.scalable[name]] = ppm(factor)
    scaled = board.share
    for measures in board.credits_by_name:
        scaled = np.minimum(scaled * factors[measures] // M, _MOST_SCALED)
    if (level := factors[LEVEL]) != M:
        up, down = (
            np.where(side, level, M) for side in (board.move_shift > 0, board.move_shift < 0)
        )
        scaled = np.minimum(scaled * up // down, _MOST_SCALED)
    starts = board.phase_start
    sums = np.add.reduceat(scaled, starts[:-1], axis=1).repeat(starts[1:] - starts[:-1], axis=1)
    return Shares(scales, np.maximum((scaled << 24) // np.maximum(sums, 1), board.share > 0))
