"""Find the tasks that come in any order, and measure how well phases give their cases back.

Eight tasks in any order make 256 sets of those done, but in one order they need eight phases, and
conditions read only a path's totals. So if the phases do not give the cases back closely, they are
grown again with such tasks in one order, which is kept if it comes clearly closer.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.fit.events import Block, Events
from jointrank.fit.history import commonest, cuts
from jointrank.fit.outcomes import COMMON
from jointrank.fit.tally import Floats
from jointrank.fit.totals import Integers

_RARER_ORDER, _FEWEST_CASES = 0.1, 3
_PATHS, _FEWEST_PATHS, _MOST_DRAWN = 10_000, 1000, 2**20


def parallel_blocks(events: Events) -> list[Block]:
    """Two activities share a block if either often comes first. In a loop, one always does."""
    codes = commonest(events.activity)
    first = np.full((len(codes), len(events.runs)), np.nan)
    for row, code in zip(first, codes, strict=True):
        places = np.flatnonzero(events.activity == code)
        runs, earliest = np.unique(events.run[places], return_index=True)
        row[runs] = places[earliest]
    before = np.array([(row < first).sum(axis=1) for row in first])
    both = before + before.T
    linked = np.minimum(before, before.T) >= np.maximum(_RARER_ORDER * both, _FEWEST_CASES)
    linked |= np.eye(len(codes), dtype=np.bool_)
    for _ in range(len(codes).bit_length()):  # each round follows links twice as far
        linked = linked @ linked
    order = np.argsort(((before.T - before) / both.clip(1)).sum(axis=1), kind="stable")
    blocks = ([codes[n] for n in order[row[order]]] for row in np.unique(linked, axis=0))
    return [block for block in blocks if len(block) > 1]


def can_be_tried(events: Events) -> bool:
    """Whether its cases are short enough to draw many paths for `miss`."""
    return _FEWEST_PATHS * len(events.run) <= _MOST_DRAWN * len(events.runs)


def miss(events: Events) -> float:
    """The root mean square gap between cases and paths, in the chances that totals pass lines."""
    drawn, path = _paths(events)
    ones = np.ones(len(events.run))
    gaps: list[float] = []

    def compare(amounts: NDArray[Any], lines: Callable[[NDArray[Any]], Iterable[float]]) -> None:
        logged, walked = np.bincount(events.run, amounts), np.bincount(path, amounts[drawn])
        gaps.extend((logged > line).mean() - (walked > line).mean() for line in lines(logged))

    for column in (events.activity, events.resource):
        for code in commonest(column):
            compare(column == code, _lines_of_a_name)
    for amounts in (ones, events.is_handoff, events.time_milli, *events.amounts.values()):
        compare(amounts, cuts)
    return float(np.sqrt(np.mean(np.square(gaps))))


def _lines_of_a_name(counts: Floats) -> set[float]:
    """Whether it occurs, and more than is usual. A rare name has none."""
    return {0, float(np.median(counts[counts > 0]))} if np.mean(counts > 0) >= COMMON else set()


def _paths(events: Events) -> tuple[Integers, Integers]:
    """The events drawn, and the path of each. Any event out of a phase may come next in it."""
    source = events.previous(events.phase)
    by_source = np.argsort(source, kind="stable")
    begins = np.searchsorted(source[by_source], np.arange(-1, len(events.phases) + 1))
    dice = np.random.default_rng(0)
    path = np.arange(min(_MOST_DRAWN * len(events.runs) // len(source), _PATHS))
    phase, steps = np.full(len(path), -1), []
    while len(path):
        drawn = by_source[dice.integers(begins[phase + 1], begins[phase + 2])]
        steps.append((drawn, path))
        goes_on = ~events.is_last[drawn]
        path, phase = path[goes_on], events.phase[drawn[goes_on]]
    drawn, path = np.hstack(steps)
    return drawn, path
