"""Tabulate how measures end.

All comes from one question: how much weight lies below each of some cuts? A quantile is found by
asking it of ever narrower ranges. So the paths may come in blocks, anew for each question.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, OPEN, CompiledBoard, Ints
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
from jointrank.engine.sample import Bits, Values
from jointrank.units import M

Ends = NDArray[np.int32]
"""[measure, path], with each measure sorted."""

_CUTS_PER_QUANTILE = 256


@jit
def _add_mass_below(ends: Ends, weights: Ints, cuts: Ints, mass: Ints) -> None:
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


class SortedEnds:
    """The ends of all paths, each weighing its scenario's weight, or 0 where the owner is out.

    Each call of `blocks` goes through them all, a scenario's number and some of its ends at a time.
    """

    def __init__(
        self,
        board: CompiledBoard,
        measures: Sequence[int],
        weights: Ints,
        out: Bits,
        blocks: Callable[[], Iterable[tuple[int, Ends]]],
    ) -> None:
        owners = np.array(board.owners)[list(measures)]
        owner_out = (out[:, None] >> np.maximum(owners, 0).astype(np.uint64) & np.uint64(1)) != 0
        self.weights = np.where(owner_out & (owners != NONE), 0, weights[:, None])
        self.paths, self.whole_weight, self._blocks = board.paths, weights.sum(), blocks

    def blocks(self) -> Iterator[tuple[Ints, Ends]]:
        """Each block's weight by measure, and its ends."""
        return ((self.weights[scenario], ends) for scenario, ends in self._blocks())

    def mass_below(self, cuts: Ints) -> Ints:
        mass = np.zeros_like(cuts)
        for weights, ends in self.blocks():
            _add_mass_below(ends, weights, cuts, mass)
        return mass


def tabulate_values(
    board: CompiledBoard, values: Values, measures: Sequence[int], thresholds: int
) -> Distributions:
    """A row for each of `measures`, from a sample's values. Any thread may do so."""
    ends = np.empty((len(values.weights), len(measures), board.paths), np.int32)
    for place, measure in enumerate(measures):
        ends[:, place] = values.measures[measure]
    ends.sort()
    sample = SortedEnds(board, measures, values.weights, values.out, lambda: enumerate(ends))
    return Distributions(*tabulate(sample, thresholds), len(ends), values.cut_short)


def tabulate(sample: SortedEnds, thresholds: int) -> tuple[Ints, Ints]:
    """The summary and the table of `Distributions`."""
    standing = sample.weights.sum(axis=0)
    everything = np.maximum(standing * sample.paths, 1)
    sums, least, greatest = _extent(sample)
    least[standing == 0] = greatest[standing == 0] = 0

    strides = np.array(
        [_stride(*ends, thresholds) for ends in zip(least, greatest, strict=True)], np.int64
    )
    cuts = ((least // strides)[:, None] + np.arange(thresholds)) * strides[:, None]
    listed = (cuts <= greatest[:, None]) & (standing > 0)[:, None]
    chance = listed * (everything[:, None] - sample.mass_below(cuts)) * M // everything[:, None]
    fair_odds = (chance > 0) * (M * M // np.maximum(chance, 1))

    summary = np.zeros((len(standing), SUMMARY_COLUMNS), np.int64)
    summary[:, SUMMARY_STANDS] = standing * M // sample.whole_weight
    summary[:, MEAN] = sums * M // everything.astype(object)
    summary[:, LEAST], summary[:, GREATEST] = least, greatest
    summary[:, STRIDE], summary[:, THRESHOLDS] = strides, listed.sum(axis=1)
    summary[:, FIRST_QUANTILE:] = _quantiles(sample, least, greatest, everything)
    summary[standing == 0] = 0
    return summary, np.stack([chance, fair_odds], axis=2)


def _extent(sample: SortedEnds) -> tuple[Ints, Ints, Ints]:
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


def _quantiles(sample: SortedEnds, least: Ints, greatest: Ints, everything: Ints) -> Ints:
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
