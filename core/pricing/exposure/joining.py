"""Join the paths of independent boards into outcomes, each of which has one path of every board.

Where the combinations of paths are few, each is an outcome. Otherwise every board deals its paths
out over the outcomes in a shuffled order that depends only on its name, so neither a shared seed
nor the order of a table's rows ties two boards together.

A path is dealt in proportion to its mass, but about once however light it is, and its outcomes
then weigh less. So a board that was importance-sampled keeps its many light paths in the tail.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Floats, Ints
from jointrank.caches import jit

Picks = NDArray[np.uint32]
"""[outcome] -> the place of a path in a `Part`."""

_LEAST_OUTCOMES, _TAIL_OUTCOMES = 2**14, 200
_MOST_COMBINATIONS = 2**16
_MOST_ADDED = 2**20  # outcomes are not multiplied past this for the sake of a tail
_MOST_EXCESS = 0.5  # of outcomes given to light paths beyond their mass, as a share of all


class Part(NamedTuple):
    """One of the independent things that are joined."""

    name: str | None  # decides the shuffle; with None, the paths stay in order
    places: Picks  # [path] -> what a pick of it is; only paths that have any mass are listed
    masses: Floats  # [path]
    lightest: float  # the least of those

    @classmethod
    def of(cls, name: str | None, places: Ints, masses: Floats) -> "Part":
        return cls(name, places.astype(np.uint32), masses, float(masses.min()))


class Outcomes(NamedTuple):
    picks: list[Picks]  # [part]
    weights: Floats  # [outcome]


def balanced(shares: Floats, wanted: Floats) -> Floats:
    """Make each scenario's likelihood ratios add up to its `wanted` mass.

    Their sum misses by chance, and the miss would scale the risk on every other board. Only the
    paths with a ratio of 1 or more are rescaled, since the rest are the tail that was sampled for.
    """
    heavy = shares * (shares >= wanted[:, None] / shares.shape[1])
    light, heavy_mass = shares - heavy, heavy.sum(axis=1)
    factors = (wanted - light.sum(axis=1)) / np.where(heavy_mass, heavy_mass, 1)
    mended: Floats = light + heavy * factors[:, None]
    return mended


def count_outcomes(parts: Sequence[Part], tail: float) -> int:
    """Return how many outcomes `join` needs for a tail of this mass."""
    counts = [len(part.places) for part in parts]
    longest, combinations = max(counts, default=1), math.prod(counts)
    least = min(max(_LEAST_OUTCOMES, round(_TAIL_OUTCOMES / tail)), _MOST_ADDED)
    count = longest * math.ceil(least / longest)
    while 2 * count <= _MOST_ADDED and _excess(parts, 1 / count) > _MOST_EXCESS:
        count *= 2
    return combinations if combinations <= max(count, _MOST_COMBINATIONS) else count


def join(parts: Sequence[Part], count: int) -> Outcomes:
    """Make `count` outcomes, whose weights add up to the product of the parts' masses."""
    if count == math.prod(len(part.places) for part in parts):
        return _every_combination(parts)
    lightest = 1 / count
    while _excess(parts, lightest) > _MOST_EXCESS:  # or a few outcomes would carry all the weight
        lightest /= 2
    picks, weights = [], np.ones(count)
    for part in parts:
        seed, is_even = _seed(part.name), part.lightest == part.masses.max()
        if is_even and not count % len(part.places):
            picks.append(_shuffled(part.places, count // len(part.places), part, seed))
            continue
        raised = np.maximum(part.masses, lightest * (1 + _excess([part], lightest)))
        dealt = _shuffled(_dealt(raised, count, seed), 1, part, seed)
        if not is_even:
            weights *= (part.masses / raised)[dealt]
        picks.append(part.places.take(dealt))
    weights *= math.prod(part.masses.sum() for part in parts) / weights.sum()
    return Outcomes(picks, weights)


def _excess(parts: Sequence[Part], lightest: float) -> float:
    """Return the mass that it would take to raise every path to at least `lightest`."""
    light = (part.masses for part in parts if part.lightest < lightest)
    return sum(float(np.maximum(lightest - masses, 0).sum()) for masses in light)


def _every_combination(parts: Sequence[Part]) -> Outcomes:
    picks, weights = list[Picks](), np.ones(1)
    for part in parts:
        picks = [each.repeat(len(part.places)) for each in picks]
        picks.append(np.tile(part.places, len(weights)))
        weights = np.outer(weights, part.masses).ravel()
    return Outcomes(picks, weights)


def _seed(name: str | None) -> np.uint64:
    digest = hashlib.sha256((name or "").encode()).digest()
    return np.uint64(int.from_bytes(digest[:8], "little"))


def _shuffled(items: Picks, times: int, part: Part, seed: np.uint64) -> Picks:
    return items.repeat(times) if part.name is None else _shuffle(items, times, seed)


@jit
def _shuffle(items: Picks, times: int, seed: np.uint64) -> Picks:
    """Repeat each item, and shuffle them by the method of Fisher and Yates with SplitMix64."""
    shuffled, last = np.empty(len(items) * times, np.uint32), np.uint64(0)
    for at in range(len(shuffled)):  # first note which place each will be swapped with
        word = seed + np.uint64(at) * np.uint64(0x9E3779B97F4A7C15)
        word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        shuffled[at] = (word >> np.uint64(32)) * np.uint64(at + 1) >> np.uint64(32)
    for item in items:
        for _ in range(times):
            other = shuffled[last]
            shuffled[last], shuffled[other], last = shuffled[other], item, last + np.uint64(1)
    return shuffled


@jit
def _dealt(masses: Floats, count: int, seed: np.uint64) -> Picks:
    """List `count` paths, each as often as its mass deserves, to within one.

    The fractions are carried from path to path in a shuffled order, as a fixed one could keep in
    step with a pattern in a table's rows.
    """
    order, dealt = np.empty(len(masses), np.uint32), np.empty(count, np.uint32)
    whole = 0.0
    for path in range(len(masses)):
        order[path], whole = path, whole + masses[path]
    order = _shuffle(order, int(np.int64(1)), ~seed)  # so that Numba sees no literal
    owed, scale, at = 0.5, count / whole, 0
    for listed in order:
        owed += masses[listed] * scale
        while at + 1 <= owed and at < count:
            dealt[at], at = listed, at + 1
    dealt[at:] = order[-1]
    return dealt
