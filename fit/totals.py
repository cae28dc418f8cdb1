"""What a log comes to: every reader returns `Totals`, and the fit needs nothing else."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.fit.times import BUCKETS, Floats, in_thousandths, kept_time

Integers = NDArray[np.int64]

MAX_CREDITS = 8
NO_NAME = -1
# The columns of `Totals.move_rows`. Names are places in `Totals.names`, or `NO_NAME`.
PHASE, BY, NEXT, SHIFT, RETIRE = range(5)
COUNTERS, AMOUNTS = slice(5, None, 2), slice(6, None, 2)
MOVE_COLUMNS = 5 + 2 * MAX_CREDITS

CARRIED = " @ "
"""Joins a phase to the resource that it carries. A rare one merges with its own kind."""


class LoggedMove(NamedTuple):
    """A move as a log shows it, without its time."""

    phase: str
    by: str | None = None
    shift: int = 0
    credit: tuple[tuple[str, int], ...] = ()  # (counter, amount), sorted by counter
    next: str | None = None
    retire: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Totals:
    """One entry per run, move and time bucket that the log holds, sorted by those three.

    The form is canonical: the same log gives the same bytes, whichever reader read it.
    """

    runs: tuple[str, ...]  # in order of first appearance
    names: tuple[str, ...]  # of phases, inputs and counters, sorted
    move_rows: Integers  # the distinct moves, sorted; `moves` spells them out
    run: Integers  # per entry, as are the next five: a place in `runs`
    move: Integers  # a place in `moves`
    bucket: Integers
    count: Integers
    kept_time: Integers  # summed, in its bucket's unit; see `time_milli`
    first_line: Integers
    statuses: Mapping[str, Any]  # each input's latest value as written, sorted by input

    @functools.cached_property
    def time_milli(self) -> Floats:
        """Each entry's summed time, in thousandths."""
        return in_thousandths(self.bucket, self.kept_time)

    @functools.cached_property
    def moves(self) -> tuple[LoggedMove, ...]:
        names: list[Any] = [*self.names, None]  # so that `NO_NAME` picks None
        return tuple(
            LoggedMove(
                phase=names[row[PHASE]],
                by=names[row[BY]],
                shift=row[SHIFT],
                credit=tuple(
                    (names[counter], amount)
                    for counter, amount in zip(row[COUNTERS], row[AMOUNTS], strict=True)
                    if counter != NO_NAME
                ),
                next=names[row[NEXT]],
                retire=bool(row[RETIRE]),
            )
            for row in self.move_rows.tolist()
        )

    def to_bytes(self) -> bytes:
        """Everything, for comparing two readings of one log."""
        arrays = (self.move_rows, self.run, self.move, self.bucket)
        sums = (self.count, self.kept_time, self.first_line)
        head = orjson.dumps([self.runs, self.names, len(self.move_rows), dict(self.statuses)])
        return head + b"".join(array.astype("<i8").tobytes() for array in (*arrays, *sums))


class Part(NamedTuple):
    """Totals of some of a log's lines. Anything may repeat or come in any order, and names
    may be unused; every run and move needs an entry."""

    runs: Sequence[str]
    names: Sequence[str]
    move_rows: Integers
    entries: Integers  # six rows: run, move, bucket, count, kept_time, first_line


class TotalsBuilder:
    """Collects a log's lines, in any order. The caller has checked them."""

    def __init__(self) -> None:
        self._runs: dict[str, int] = {}
        self._moves: dict[LoggedMove, int] = {}
        self._entries: dict[tuple[int, int, int], list[int]] = {}
        self._statuses: dict[str, tuple[int, int, Any]] = {}
        self._parts: list[Part] = []

    def add(self, line: int, run: str, move: LoggedMove, time_milli: float = 0) -> None:
        """Count one move. Lines order the runs, and the moves within a run."""
        bucket, time = kept_time(time_milli)
        key = (
            self._runs.setdefault(run, len(self._runs)),
            self._moves.setdefault(move, len(self._moves)),
            bucket,
        )
        entry = self._entries.get(key)
        if entry is None:
            self._entries[key] = [1, time, line]
        else:
            entry[0] += 1
            entry[1] += time
            entry[2] = min(entry[2], line)

    def add_status(self, line: int, name: str, value: Any, at: int) -> None:
        """Set an input's value, unless it has a later one. A later line wins a tie."""
        if name not in self._statuses or (at, line) > self._statuses[name][:2]:
            self._statuses[name] = (at, line, value)

    def add_part(self, part: Part) -> None:
        """Count many moves that were totalled elsewhere."""
        self._parts.append(part)

    def build(self) -> Totals:
        statuses = {name: self._statuses[name][2] for name in sorted(self._statuses)}
        return _canonical(_joined([self._own_part(), *self._parts]), statuses)

    def _own_part(self) -> Part:
        entries = np.array([(*key, *sums) for key, sums in self._entries.items()], np.int64)
        return part_of(list(self._runs), list(self._moves), entries.reshape(-1, 6).T)


def part_of(runs: Sequence[str], moves: Sequence[LoggedMove], entries: Integers) -> Part:
    names: dict[str, int] = {}

    def place(name: str | None) -> int:
        return NO_NAME if name is None else names.setdefault(name, len(names))

    rows = np.zeros((len(moves), MOVE_COLUMNS), np.int64)
    rows[:, COUNTERS] = NO_NAME
    for row, move in zip(rows, moves, strict=True):
        cells = [place(move.phase), place(move.by), place(move.next), move.shift, move.retire]
        for counter, amount in move.credit:
            cells += place(counter), amount
        row[: len(cells)] = cells
    return Part(runs, list(names), rows, entries)


_NAME_COLUMNS = [PHASE, BY, NEXT, *range(MOVE_COLUMNS)[COUNTERS]]


def _places(texts: Iterable[str], known: Mapping[str, int]) -> Integers:
    """Where each text is in `known`, and then `NO_NAME`, so that `NO_NAME` maps to itself."""
    return np.array([*(known.get(text, NO_NAME) for text in texts), NO_NAME], np.int64)


def _numbered(texts: Iterable[str]) -> dict[str, int]:
    return {text: place for place, text in enumerate(dict.fromkeys(texts))}


def _joined(parts: Sequence[Part]) -> Part:
    """One part with distinct runs and sorted, distinct, used names."""
    used: set[str] = set()
    for part in parts:
        seen = np.zeros(len(part.names) + 1, np.bool_)
        seen[part.move_rows[:, _NAME_COLUMNS]] = True
        used.update(part.names[place] for place in np.flatnonzero(seen[:-1]).tolist())
    names = _numbered(sorted(used))
    runs = _numbered(run for part in parts for run in part.runs)
    rows = np.concatenate([part.move_rows for part in parts])
    entries = np.concatenate([part.entries for part in parts], axis=1)
    row = entry = 0
    for part in parts:
        own_rows = rows[row : row + len(part.move_rows)]
        own_rows[:, _NAME_COLUMNS] = _places(part.names, names)[own_rows[:, _NAME_COLUMNS]]
        own_entries = entries[:, entry : entry + part.entries.shape[1]]
        own_entries[0] = _places(part.runs, runs)[own_entries[0]]
        own_entries[1] += row
        row, entry = row + len(own_rows), entry + own_entries.shape[1]
    return Part(list(runs), list(names), rows, entries)


def _distinct_moves(rows: Integers) -> tuple[Integers, Integers]:
    """The sorted distinct rows, each with its credits sorted, and where every row went."""
    order = np.argsort(rows[:, COUNTERS].astype(np.uint64), axis=1)  # `NO_NAME` goes last
    for columns in (COUNTERS, AMOUNTS):
        rows[:, columns] = np.take_along_axis(rows[:, columns], order, axis=1)
    varying = [column for column in rows.T[::-1] if (column != column[:1]).any()]
    order = np.lexsort(varying) if varying else np.arange(len(rows))
    rows = rows[order]
    is_new = np.ones(len(rows), np.bool_)
    is_new[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    places = np.empty(len(rows), np.int64)
    places[order] = np.cumsum(is_new) - 1
    return rows[is_new], places


def _canonical(part: Part, statuses: Mapping[str, Any]) -> Totals:
    rows, move_places = _distinct_moves(part.move_rows)
    run, move, bucket, count, time, first_line = part.entries
    run_lines = np.full(len(part.runs), np.iinfo(np.int64).max)
    np.minimum.at(run_lines, run, first_line)
    run_order = np.argsort(run_lines, kind="stable")
    run, move = np.argsort(run_order)[run], move_places[move]

    keys = (run * len(rows) + move) * BUCKETS + bucket
    order = np.argsort(keys)
    is_new = np.diff(keys[order], prepend=-1) != 0
    starts = None if is_new.all() else np.flatnonzero(is_new)
    firsts = order if starts is None else order[starts]

    def total(values: Integers, how: np.ufunc) -> Integers:
        return values[order] if starts is None else how.reduceat(values[order], starts)

    return Totals(
        runs=tuple(part.runs[place] for place in run_order.tolist()),
        names=tuple(part.names),
        move_rows=rows,
        run=run[firsts],
        move=move[firsts],
        bucket=bucket[firsts],
        count=total(count, np.add),
        kept_time=total(time, np.add),
        first_line=total(first_line, np.minimum),
        statuses=statuses,
    )
