"""A log of cases as arrays, and the moves that it comes to.

A case is a run and a resource is an input. Each event is a move out of the phase that the one
before left the case in, and takes the time between the two.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jointrank.fit.tally import Flags, Floats
from jointrank.fit.times import buckets_of, kept_times
from jointrank.fit.totals import (
    CARRIED,
    MAX_CREDITS,
    Integers,
    LoggedMove,
    Totals,
    TotalsBuilder,
    part_of,
)

START = "(start)"
NOBODY = -1
COUNTED = ("events", "handoffs")
LONGEST_NAME = 50  # an activity, an age and a resource together must make a legal phase

Block = list[int]
"""Activities that come in any order, in their most usual one."""

_PER_EVENT = ("activity", "resource", "phase", "time_milli", "age")


@dataclasses.dataclass(frozen=True, eq=False)
class Events:
    """The arrays have an entry per event, sorted by run and then by time."""

    runs: Sequence[str]
    activities: Sequence[str]
    resources: Sequence[str]
    phases: Sequence[str]
    run: Integers
    activity: Integers
    resource: Integers  # or `NOBODY`
    phase: Integers  # the one that it leaves the case in
    time_milli: Floats
    age: Floats  # of the case, in the board's unit
    amounts: Mapping[str, Integers]  # by counter
    logged_handoffs: Flags | None = None  # so that they outlast a change of order

    @property
    def time_nano(self) -> Integers:
        """Each event's time in billionths, which add up exactly."""
        nano: Integers = np.rint(self.time_milli * 1e6).astype(np.int64)
        return nano

    @functools.cached_property
    def is_first(self) -> Flags:
        return np.diff(self.run, prepend=-1).astype(np.bool_)

    @functools.cached_property
    def is_last(self) -> Flags:
        return np.roll(self.is_first, -1)

    @functools.cached_property
    def holder(self) -> Integers:
        """The case's latest resource so far, or `NOBODY`."""
        named = (self.resource != NOBODY) | self.is_first
        return self.resource[np.maximum.accumulate(np.arange(len(named)) * named)]

    @functools.cached_property
    def is_handoff(self) -> Flags:
        if self.logged_handoffs is not None:
            return self.logged_handoffs
        before = self.previous(self.holder)
        changed: Flags = (before != NOBODY) & (before != self.holder)
        return changed

    def previous(self, values: Integers) -> Integers:
        """What the event before had, or -1 for a case's first."""
        return np.where(self.is_first, -1, np.roll(values, 1))

    def so_far(self, values: NDArray[Any]) -> Integers:
        """The sum over the case, up to and with each event."""
        running = np.cumsum(values, dtype=np.int64)
        before: Integers = (running - values)[self.is_first]
        return running - before[self.run]

    def to_come(self, values: NDArray[Any]) -> Integers:
        """The sum over the case's later events."""
        running = np.cumsum(values, dtype=np.int64)
        return running[self.is_last][self.run] - running

    def only(self, wanted: Flags) -> Self:
        """With the wanted runs alone."""
        if wanted.all():
            return self
        kept = wanted[self.run]
        runs = [self.runs[place] for place in np.flatnonzero(wanted).tolist()]
        return self._taken(kept, runs=runs, run=(np.cumsum(wanted) - 1)[self.run[kept]])

    def in_one_order(self, blocks: Sequence[Block]) -> Self:
        """With each stretch of a block's events in the block's order.

        An event keeps its own time, amounts and handoff, so every case keeps its totals.
        """
        if not blocks:
            return self
        block_of = np.arange(len(self.activities))
        rank = np.zeros_like(block_of)
        for block in blocks:
            block_of[block], rank[block] = block[0], np.arange(len(block))
        kind = block_of[self.activity]
        order = np.lexsort((rank[self.activity], np.cumsum(kind != self.previous(kind))))
        return self._taken(order, age=self.so_far(self.time_nano[order]) / 1e9)

    def _taken(self, which: Flags | Integers, **changes: Any) -> Self:
        return dataclasses.replace(
            self,
            amounts={name: values[which] for name, values in self.amounts.items()},
            logged_handoffs=self.is_handoff[which],
            **{field: getattr(self, field)[which] for field in _PER_EVENT} | changes,
        )

    def carrying(self, resource: bool, ages: Sequence[float]) -> Self:
        """With phases named for the activity, the band of `ages` and perhaps the holder."""
        if not (resource or ages):
            return self
        limits = sorted(ages)
        band = np.searchsorted(limits, self.age)
        holder = self.holder if resource else np.full(len(band), NOBODY)
        firsts, phase = distinct_rows(self.activity, band, holder)
        bands = [*(f" (age to {limit:g})" for limit in limits), ""]
        holders = [*(CARRIED + name for name in self.resources), ""]
        phases = [
            self.activities[self.activity[at]] + bands[band[at]] + holders[holder[at]]
            for at in firsts.tolist()
        ]
        return dataclasses.replace(self, phases=phases, phase=phase)

    def with_coarser_amounts(self, most_moves: int) -> Self:
        """If amounts make more moves than that, like ones of a move give way to their mean."""
        if not self.amounts:
            return self
        kinds, kind = distinct_rows(*self.move_columns())
        most_moves = max(most_moves, len(kinds) * 4 // 3)
        if len(distinct_rows(kind, *self.amounts.values())[0]) <= most_moves:
            return self
        buckets = [buckets_of(values) for values in self.amounts.values()]
        for halvings in range(9):
            groups, group = distinct_rows(kind, *(bucket >> halvings for bucket in buckets))
            if len(groups) <= most_moves:
                break
        means = {
            name: np.rint(np.bincount(group, values) / np.bincount(group)).astype(np.int64)[group]
            for name, values in self.amounts.items()
        }
        return dataclasses.replace(self, amounts=means)

    def move_columns(self) -> list[Integers]:
        """What tells moves apart, but for their amounts. -1 is the start, or the end."""
        after = np.where(self.is_last, -1, self.phase)
        handoff = self.is_handoff.astype(np.int64)
        return [self.previous(self.phase), after, self.activity, self.resource, handoff]

    def totals(self) -> Totals:
        columns = [*self.move_columns(), *self.amounts.values()]
        firsts, move = distinct_rows(*columns)
        cells = zip(*(column[firsts].tolist() for column in columns), strict=True)
        moves = [self._move(*row) for row in cells]
        del columns
        entries = np.ones((6, len(move)), np.int64)
        entries[0], entries[1], entries[5] = self.run, move, np.arange(1, len(move) + 1)
        entries[2], entries[4] = kept_times(self.time_milli)
        builder = TotalsBuilder()
        builder.add_part(part_of(self.runs, moves, entries))
        return builder.build()

    def _move(
        self, phase: int, after: int, activity: int, resource: int, handoff: int, *amounts: int
    ) -> LoggedMove:
        by = None if resource == NOBODY else self.resources[resource]
        sums = dict(zip(self.amounts, amounts, strict=True))
        credit = {f"activity.{self.activities[activity]}": 1, "events": 1, **sums}
        if handoff:
            credit["handoffs"] = 1
        if by is not None:
            credit[f"{by}.events"] = 1
            if 4 + 2 * len(sums) <= MAX_CREDITS:
                credit |= {f"{by}.{name.replace('.', '_')}": n for name, n in sums.items()}
        return LoggedMove(
            START if phase < 0 else self.phases[phase],
            by,
            credit=tuple(sorted(credit.items())),
            next=None if after < 0 else self.phases[after],
        )


def distinct_rows(*columns: Integers) -> tuple[Integers, Integers]:
    """The first of each distinct row, and every row's place among those. No value is below -1."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        size = int(column.max()) + 2
        if (int(key.max()) + 1) * size >= 2**62:
            key = np.unique(key, return_inverse=True)[1]
        key = key * size + column + 1
    _, firsts, places = np.unique(key, return_index=True, return_inverse=True)
    return firsts, places


def shortened(name: str, longest: int) -> str:
    """A name that is too long ends in a hash of itself."""
    if len(name) <= longest:
        return name
    return f"{name[: longest - 9]}~{hashlib.sha256(name.encode()).hexdigest()[:8]}"
