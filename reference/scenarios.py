"""Expand a state's uncertain inputs into weighted scenarios."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Floats, Ints, State
from jointrank.units import CERTAINTY, OUT


class Scenarios(NamedTuple):
    weights: Ints  # [scenario]
    values: Floats  # [scenario, input], after the effects; 0 for an input that is out
    out: NDArray[np.uint64]  # [scenario] -> a bit for each input that is out and has not played


def expand(board: CompiledBoard, state: State) -> Scenarios:
    options, source = state.process.options, board.source
    choices = np.array(list(itertools.product(*options)), dtype=np.float64)
    choices = choices.reshape(state.choices, len(options), 2)  # there may be no inputs
    chance = np.ones(len(choices))
    for chances in choices[:, :, 1].T:
        chance *= chances
    weights = np.rint(chance * CERTAINTY).astype(np.int64)
    chosen = choices[weights > 0, :, 0]

    values, can_be_out = chosen.copy(), chosen[:, : source.voidable]
    values[:, : source.voidable], absent = np.maximum(can_be_out, 0), can_be_out <= 0
    may_apply = absent[:, source.effects[:, 0]].any(axis=0)
    effects = zip(source.effects[may_apply].tolist(), source.effect_factors[may_apply], strict=True)
    for (without, target), factor in effects:
        changed = np.minimum(values[:, target] * factor, 100)
        values[:, target] = np.where(absent[:, without], changed, values[:, target])

    bits = np.uint64(1) << np.arange(source.voidable, dtype=np.uint64)
    out = (bits * (can_be_out == OUT)).sum(axis=1) & ~np.uint64(state.process.setup.origin.played)
    return Scenarios(weights[weights > 0], values, out)
