"""Read an ordinary event log: a CSV file of case, activity, resource and timestamp.

A case is a run and a resource is an input. Each event is a move out of the phase that the one
before left the case in, and takes the time between the two.
"""

import dataclasses
import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jointrank.errors import BadInput, show
from jointrank.fit.readers.dates import timestamp_reader
from jointrank.fit.readers.sheets import Column, Sheet, plain
from jointrank.fit.tally import Floats, some
from jointrank.fit.totals import CARRIED, LoggedMove, Totals, TotalsBuilder
from jointrank.units import M, milli

UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
START = "(start)"

_NO_RESOURCE = {"", "?", "-", "n/a", "#n/a", "null"}
_LONGEST_NAME = 50  # an activity, an age and a resource together must make a legal phase


@dataclasses.dataclass(frozen=True)
class CaseFormat:
    """How to read the file. A column left as None is found by its usual names."""

    case: str | None = None
    activity: str | None = None
    resource: str | None = None
    timestamp: str | None = None
    date_order: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    time_unit: str = "hours"
    carry_resource: bool = False
    carry_age: tuple[float, ...] = ()
    order: str = "start"
    until: datetime | None = None
    skip_bad_lines: bool = False

    def columns(self) -> list[Column]:
        return [
            Column("--case", self.case, ("case", "case id", "case:concept:name", "run", "trace")),
            Column(
                "--activity", self.activity, ("activity", "activity name", "concept:name", "event")
            ),
            Column("--resource", self.resource, ("resource", "org:resource"), required=False),
            Column(
                "--timestamp",
                self.timestamp,
                ("timestamp", "time:timestamp", "complete timestamp", "datetime"),
            ),
        ]


class TimedTotals(NamedTuple):
    """Totals, with when each run began and ended on any one scale."""

    totals: Totals
    began: Floats
    ended: Floats
    notes: list[str]

    @classmethod
    def in_sequence(cls, totals: Totals) -> "TimedTotals":
        """A log whose runs follow one another."""
        places = np.arange(len(totals.runs), dtype=np.float64)
        return cls(totals, places, places, [])


class _Event(NamedTuple):
    seconds: float
    line: int
    activity: str
    resource: str | None


def read_cases(path: Path, form: CaseFormat | None = None) -> TimedTotals:
    form, notes = form or CaseFormat(), list[str]()
    cases = _events_by_case(path, form, notes)
    for events in cases.values():
        events.sort(key=lambda event: event[:2])
    if form.until is not None:
        cases = _ended_before(form.until, cases, notes)
    edge = 0 if form.order == "start" else -1
    runs = sorted(cases, key=lambda case: (cases[case][edge].seconds, case))
    builder, position = TotalsBuilder(), 0
    for run in runs:
        events = cases[run]
        for before, event, move in zip(
            [events[0], *events], events, _moves(events, form), strict=False
        ):
            time = (event.seconds - before.seconds) / UNIT_SECONDS[form.time_unit]
            if time > M:
                raise BadInput(
                    f"{path}: line {event.line} comes {time:,.0f} {form.time_unit} after line "
                    f"{before.line}, and a move takes at most {M:,}; choose a longer --time-unit"
                )
            builder.add(position := position + 1, run, move, milli(time))
    began, ended = (np.array([cases[run][place].seconds for run in runs]) for place in (0, -1))
    return TimedTotals(builder.build(), began, ended, notes)


def _events_by_case(path: Path, form: CaseFormat, notes: list[str]) -> dict[str, list[_Event]]:
    sheet = Sheet(path, form.columns(), notes, form.encoding)
    rows, first_lines = list(sheet.rows()), dict[str, int]()
    for line, (*_, timestamp) in rows:
        first_lines.setdefault(timestamp, line)
    unit_seconds = UNIT_SECONDS[form.time_unit]
    seconds = functools.cache(
        timestamp_reader(sheet, first_lines, form.date_order, form.date_format, unit_seconds, notes)
    )
    cases = defaultdict(list)
    for line, (case, activity, resource, timestamp) in rows:
        if not (case and activity and timestamp):
            empty = "case" if not case else "timestamp" if activity else "activity"
            sheet.fault(line, f"the {empty} is empty")
            continue
        by = None if resource.lower() in _NO_RESOURCE else _short(resource)
        try:
            event = _Event(seconds(timestamp), line, _short(activity), by)
            cases[case].append(event)
        except ValueError as error:
            sheet.fault(line, f"the timestamp is {show(timestamp)}, but {error}")
    sheet.finish(form.skip_bad_lines)
    if not cases:
        raise BadInput(f"{path}: there are no events under the column names")
    if sheet.names[2] is None:
        notes.append("No column of resources was found. Name it with --resource.")
    for column in (1, 2):
        note_lookalikes((cells[column] for _, cells in rows), notes)
    return cases


def _ended_before(
    until: datetime, cases: dict[str, list[_Event]], notes: list[str]
) -> dict[str, list[_Event]]:
    limit = until.replace(tzinfo=UTC).timestamp()
    ended = {case: events for case, events in cases.items() if events[-1].seconds < limit}
    if not ended:
        raise BadInput(f"--until: no case ended before {until}; give a later time")
    notes.append(f"Cases left out, as they had not ended by {until}: {len(cases) - len(ended):,}.")
    return ended


def _moves(events: list[_Event], form: CaseFormat) -> Iterator[LoggedMove]:
    phase, holder = START, None
    for event in events:
        credit = [(f"activity.{event.activity}", 1), ("events", 1)]
        after = event.activity
        if event.resource is not None:
            credit.append((f"{event.resource}.events", 1))
            if holder not in (None, event.resource):
                credit.append(("handoffs", 1))
            holder = event.resource
        age = (event.seconds - events[0].seconds) / UNIT_SECONDS[form.time_unit]
        if limits := [limit for limit in form.carry_age if age <= limit]:
            after += f" (age to {min(limits):g})"
        if form.carry_resource and holder is not None:
            after += CARRIED + holder
        distinct = tuple(sorted(dict(credit).items()))
        yield LoggedMove(phase, event.resource, 0, distinct, None if event is events[-1] else after)
        phase = after


def _short(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}~{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def note_lookalikes(names: Iterable[str], notes: list[str]) -> None:
    spellings = defaultdict(list)
    for name in sorted(set(names)):
        spellings[plain(name)].append(name)
    if alike := [name for key, group in spellings.items() if key and group[1:] for name in group]:
        notes.append(
            f"Kept apart, though only case, spacing or punctuation differs: {some(alike, 6)}."
        )
