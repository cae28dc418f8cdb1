"""Scales make the moves that feed a counter, or the level, more or less likely."""

from collections.abc import Mapping

import numpy as np

from jointrank.board.compiled import LEVEL, CompiledBoard, Scaled
from jointrank.errors import unknown


def unscaled(board: CompiledBoard) -> Scaled:
    return Scaled({}, board.move_weights)


def rescaled(board: CompiledBoard, scaled: Scaled, changes: Mapping[str, float | None]) -> Scaled:
    """Merge `changes` into the scales, and weigh the moves anew. None, like 1, is no scale."""
    scales = dict(scaled.scales)
    for name, factor in changes.items():
        if name not in board.scalable:
            raise unknown("scales", "counter", name, board.scalable)
        if factor is None or factor == 1:
            scales.pop(name, None)
        else:
            scales[name] = factor
    if not scales:
        return unscaled(board)

    factors = np.ones(len(board.measures) + 1)  # the last is for NONE
    for name, factor in scales.items():
        factors[board.scalable[name]] = factor
    weights = board.move_weights
    for measures in board.credits_by_name:
        weights = weights * factors[measures]
    up, down = (
        np.where(side, factors[LEVEL], 1) for side in (board.move_shift > 0, board.move_shift < 0)
    )
    return Scaled(scales, weights * up / down)
