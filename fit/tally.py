"""A log's totals with a weight on each run, in the form that the steps of the fit pass on."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jointrank.errors import show
from jointrank.fit.totals import Integers, LoggedMove, Part, Totals, TotalsBuilder

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# Older runs all count this little, so that a phase seen only long ago keeps its proportions.
_MOST_HALVINGS = 60


@dataclasses.dataclass(frozen=True, eq=False)
class Tally:
    """`move` replaces `totals.move`: merging sends several of the log's moves to one of `moves`."""

    totals: Totals
    recency: Floats  # per run; the latest has 1
    moves: Sequence[LoggedMove]
    move: Integers

    @classmethod
    def of(cls, totals: Totals, half_life_runs: float | None = None) -> Self:
        return cls(totals, recency_of(len(totals.runs), half_life_runs), totals.moves, totals.move)

    @functools.cached_property
    def entry_mass(self) -> Floats:
        """Each entry's count, weighted by its run's recency."""
        mass: Floats = self.totals.count * self.recency[self.totals.run]
        return mass

    @functools.cached_property
    def mass(self) -> Floats:
        """The same per move."""
        return sums(self.move, self.entry_mass, len(self.moves))

    def rewritten(self, moves: Iterable[LoggedMove]) -> Self:
        """With one replacement for each of `self.moves`; those that become equal are merged."""
        places: dict[LoggedMove, int] = {}
        new_place = np.array([places.setdefault(move, len(places)) for move in moves])
        return dataclasses.replace(self, moves=list(places), move=new_place[self.move])

    def start_phase(self) -> str:
        """The phase in which most runs begin."""
        order = np.lexsort((self.totals.first_line, self.totals.run))
        firsts = order[np.flatnonzero(np.diff(self.totals.run[order], prepend=-1))]
        phases, phase_of = numbered(move.phase for move in self.moves)
        return phases[int(sums(phase_of[self.move[firsts]], self.recency, len(phases)).argmax())]


def recency_of(runs: int, half_life_runs: float | None) -> Floats:
    """The weight of each of so many runs, oldest first."""
    ages = np.arange(runs)[::-1]
    weights: Floats = 0.5 ** np.minimum(ages / (half_life_runs or np.inf), _MOST_HALVINGS)
    return weights


def sums(places: Integers, values: Floats | Integers, size: int) -> Floats:
    return np.bincount(places, values, size).astype(np.float64)


def numbered(names: Iterable[str]) -> tuple[list[str], Integers]:
    """The distinct names in order, and where each of `names` is among them."""
    places: dict[str, int] = {}
    numbers = np.array([places.setdefault(name, len(places)) for name in names], np.int64)
    return list(places), numbers


def owner(counter: str) -> str:
    """The input that a counter would belong to."""
    return counter.rpartition(".")[0]


def some(names: Iterable[str], most: int = 5) -> str:
    """A few names for a message."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(show, listed[:most])) + more


def only_runs(totals: Totals, wanted: NDArray[np.bool_]) -> Totals:
    """The totals of the wanted runs alone, without the log's statuses."""
    kept = wanted[totals.run]
    runs, run = np.unique(totals.run[kept], return_inverse=True)
    moves, move = np.unique(totals.move[kept], return_inverse=True)
    rest = (totals.bucket, totals.count, totals.kept_time, totals.first_line)
    entries = np.array([run, move, *(column[kept] for column in rest)], np.int64)
    names = [totals.runs[place] for place in runs.tolist()]
    builder = TotalsBuilder()
    builder.add_part(Part(names, totals.names, totals.move_rows[moves], entries))
    return builder.build()
