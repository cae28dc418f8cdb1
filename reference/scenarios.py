"""Expand a state's uncertain inputs into weighted scenarios."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Ints, State
from jointrank.units import OUT, M


class Scenarios(NamedTuple):
    weights: Ints  # [scenario]
    values: Ints  # [scenario, input], after the effects; 0 for an input that is out
    out: NDArray[np.uint64]  # [scenario] -> a bit per input


def expand(board: CompiledBoard, state: State) -> Scenarios:
    choices = np.array(list(itertools.product(*state.options)), dtype=np.int64)
    choices = choices.reshape(state.choices, len(state.options), 2)  # there may be no inputs
    weights = np.full(len(choices), M, dtype=np.int64)
    for chances in choices[:, :, 1].T:
        weights = weights * chances // M
    chosen = choices[weights > 0, :, 0]

    values, absent = np.maximum(chosen, 0), chosen <= 0
    may_apply = absent[:, board.effects[:, 0]].any(axis=0)
    for without, target, factor in board.effects[may_apply].tolist():
        changed = np.minimum(values[:, target] * factor // M, 100 * M)
        values[:, target] = np.where(absent[:, without], changed, values[:, target])

    bits = np.uint64(1) << np.arange(len(board.inputs), dtype=np.uint64)
    return Scenarios(weights[weights > 0], values, (bits * (chosen == OUT)).sum(axis=1))
