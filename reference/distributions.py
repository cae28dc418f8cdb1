"""Tabulate how every measure ends, in bounded memory.

All comes from one question: how much weight lies below each of some cuts? A quantile is found by
asking it of ever narrower ranges. A simulation too large to keep is run again for each question.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from jointrank.board.compiled import NONE, OPEN, Ints
from jointrank.caches import jit
from jointrank.engine.protocol import (
    FIRST_QUANTILE,
    GREATEST,
    LEAST,
    MEAN,
    QUANTILES_PPM,
    STRIDE,
    SUMMARY_COLUMNS,
    SUMMARY_STANDS,
    THRESHOLDS,
    Distributions,
)
from jointrank.reference.simulation import Block, Simulation, part
from jointrank.reference.walk import Ends
from jointrank.units import M

_CUTS_PER_QUANTILE = 256


@jit
def _add_mass_below(ends: Ends, weights: Ints, cuts: Ints, mass: Ints) -> None:
    """Each measure's ends are sorted."""
    for measure in range(len(cuts)):
        for place in range(cuts.shape[1]):
            if place == 0 or cuts[measure, place] != cuts[measure, place - 1]:
                below, above = 0, ends.shape[1]
                while below < above:
                    middle = (below + above) >> 1
                    if ends[measure, middle] < cuts[measure, place]:
                        below = middle + 1
                    else:
                        above = middle
            mass[measure, place] += weights[measure] * below


class _SortedEnds:
    """The ends of all paths, each weighing its scenario's weight, or 0 where the owner is out."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        weights, _, out = simulation.scenarios
        owners = np.concatenate([[NONE, NONE], simulation.board.counter_owner])
        owner_out = (out[:, None] >> np.maximum(owners, 0).astype(np.uint64) & np.uint64(1)) != 0
        self.weights = np.where(owner_out & (owners != NONE), 0, weights[:, None])
        self._batches = simulation.batches(32 * len(owners))
        self._kept = self._walk(self._batches[0]) if len(self._batches) == 1 else None

    def blocks(self) -> Iterator[tuple[Ints, Ends]]:
        """Each block's weight by measure, and its sorted ends."""
        for batch in self._batches:
            for block, ends in zip(batch, self._kept or self._walk(batch), strict=True):
                yield self.weights[block.scenario], ends

    def mass_below(self, cuts: Ints) -> Ints:
        mass = np.zeros_like(cuts)
        for weights, ends in self.blocks():
            _add_mass_below(ends, weights, cuts, mass)
        return mass

    def _walk(self, batch: list[Block]) -> list[Ends]:
        blocks = [np.empty((self.weights.shape[1], len(paths)), np.int32) for _, paths in batch]

        def keep(place: int, within: range, ends: Ends) -> None:
            blocks[place][:, part(within)] = ends

        self._simulation.run(batch, keep)
        self._simulation.spread(np.ndarray.sort, blocks)
        return blocks


def tabulate(simulation: Simulation, thresholds: int) -> Distributions:
    sample, paths = _SortedEnds(simulation), simulation.board.paths
    standing = sample.weights.sum(axis=0)
    everything = np.maximum(standing * paths, 1)
    sums, least, greatest = _extent(sample)
    cut_short = simulation.cut_short
    least[standing == 0] = greatest[standing == 0] = 0

    strides = np.array([_stride(*ends, thresholds) for ends in zip(least, greatest, strict=True)])
    cuts = ((least // strides)[:, None] + np.arange(thresholds)) * strides[:, None]
    listed = (cuts <= greatest[:, None]) & (standing > 0)[:, None]
    chance = listed * (everything[:, None] - sample.mass_below(cuts)) * M // everything[:, None]
    fair_odds = (chance > 0) * (M * M // np.maximum(chance, 1))

    summary = np.zeros((len(standing), SUMMARY_COLUMNS), np.int64)
    summary[:, SUMMARY_STANDS] = standing * M // simulation.scenarios.weights.sum()
    summary[:, MEAN] = sums * M // everything.astype(object)
    summary[:, LEAST], summary[:, GREATEST] = least, greatest
    summary[:, STRIDE], summary[:, THRESHOLDS] = strides, listed.sum(axis=1)
    summary[:, FIRST_QUANTILE:] = _quantiles(sample, least, greatest, everything)
    summary[standing == 0] = 0
    table = np.stack([chance, fair_odds], axis=2)
    return Distributions(summary, table, len(sample.weights), cut_short)


def _extent(sample: _SortedEnds) -> tuple[Ints, Ints, Ints]:
    """Each measure's weighted sum (in Python's unbounded integers), least and greatest value."""
    measures = sample.weights.shape[1]
    sums, least, greatest = np.zeros(measures, object), *np.repeat([[OPEN], [-OPEN]], measures, 1)
    for weights, ends in sample.blocks():
        sums += weights.astype(object) * ends.sum(axis=1, dtype=np.int64).astype(object)
        np.minimum(least, ends[:, 0], out=least, where=weights > 0)
        np.maximum(greatest, ends[:, -1], out=greatest, where=weights > 0)
    return sums, least, greatest


def _stride(least: int, greatest: int, thresholds: int) -> int:
    strides = (digit * 10**power for power, digit in itertools.product(range(11), (1, 2, 5)))
    return int(next(s for s in strides if greatest // s - least // s < thresholds))


def _quantiles(sample: _SortedEnds, least: Ints, greatest: Ints, everything: Ints) -> Ints:
    """[measure, quantile]. Each lies from `low` to `high`, which 32 bits meet in four rounds."""
    wanted = everything[:, None, None] * np.array(QUANTILES_PPM)[:, None]
    low, high = (np.repeat(end[:, None], len(QUANTILES_PPM), axis=1) for end in (least, greatest))
    while (low < high).any():
        step = (high - low) // _CUTS_PER_QUANTILE + 1
        cuts = low[..., None] + step[..., None] * np.arange(1, _CUTS_PER_QUANTILE)
        cuts = np.minimum(cuts, high[..., None] + 1)
        mass = sample.mass_below(cuts.reshape(len(cuts), -1)).reshape(cuts.shape)
        low = np.minimum(low + step * (mass * M < wanted).sum(axis=2), high)
        high = np.minimum(high, low + step - 1)
    return low
