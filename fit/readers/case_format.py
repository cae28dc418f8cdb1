"""How to read a table of events, and which of its columns holds what."""

import dataclasses
import itertools
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from jointrank.errors import BadInput, show
from jointrank.fit.readers import clues
from jointrank.fit.readers.columns import XES_CASE, Column, plain
from jointrank.fit.readers.sheets import Sheet
from jointrank.fit.tally import some
from jointrank.units import M

Head = list[list[str]]
"""The first cells of each column."""

UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
MOST_SUMS = 4  # a move has 8 credits, and an event may take 4

_CASES = ("case", "case id", XES_CASE, "run", "trace", "trace id")
_ACTIVITIES = ("activity", "activity name", "concept:name", "event", "activity id", "event name")
_RESOURCES = ("resource", "org:resource", "resource id", "resource name")
_LIFECYCLES = ("lifecycle:transition", "lifecycle", "transition", "event type")
_ENDS = (
    *("timestamp", "time:timestamp", "complete timestamp", "datetime", "end timestamp"),
    *("end time", "complete time", "completion time", "finish time", "time:complete", "time:end"),
    *("completed at", "ended at", "event time", "end", "complete"),
)
_STARTS = ("start timestamp", "start time", "time:start", "started at", "start")


@dataclasses.dataclass(frozen=True)
class CaseFormat:
    """A column left as None is found by its usual names."""

    case: str | None = None
    activity: str | None = None
    resource: str | None = None
    timestamp: str | tuple[str, ...] = ()  # two are a date and a time of day
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    date_format: str | None = None
    encoding: str | None = None
    time_unit: Literal["seconds", "minutes", "hours", "days"] = "hours"
    carry_resource: bool = False
    carry_age: tuple[Annotated[float, Field(ge=0, le=M)], ...] = ()
    order: Literal["start", "end"] = "start"
    until: datetime | None = None
    skip_bad_lines: bool = False
    start: str | None = None
    lifecycle: str | None = None
    no_timestamp: bool = False
    timezone: str | None = None
    sum: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.timestamps) > 2:
            raise BadInput("--timestamp: give one column, or a date's and a time's")
        if self.no_timestamp and (self.timestamps or self.start):
            raise BadInput("give --no-timestamp or the columns of times, not both")
        if len(self.sum) > MOST_SUMS:
            raise BadInput(f"--sum: give at most {MOST_SUMS} columns, not {len(self.sum)}")

    @property
    def timestamps(self) -> tuple[str, ...]:
        return (self.timestamp,) if isinstance(self.timestamp, str) else self.timestamp

    @property
    def unit_seconds(self) -> int:
        return UNIT_SECONDS[self.time_unit]

    def columns(self) -> list[Column]:
        """In the order that `find_places` unpacks them."""
        first, second, *_ = *self.timestamps, None, None

        def of_times(flag: str, given: str | None, *usual: str) -> Column:
            return Column(flag, given, () if self.no_timestamp else usual, False, spare=True)

        return [
            Column("--case", self.case, _CASES, standard=XES_CASE),
            Column("--activity", self.activity, _ACTIVITIES, standard="concept:name"),
            Column("--resource", self.resource, _RESOURCES, False, standard="org:resource"),
            Column("--lifecycle", self.lifecycle, _LIFECYCLES, required=False, spare=True),
            of_times("--start", self.start, *_STARTS),
            of_times("--timestamp", first, *_ENDS)._replace(
                spare=False, standard=None if self.no_timestamp else "time:timestamp"
            ),
            of_times("--timestamp", second),
            of_times("--timestamp", None, "date", "event date"),
            of_times("--timestamp", None, "time", "time of day"),
            *(Column("--sum", name) for name in self.sum),
        ]


class Places(NamedTuple):
    """Where each thing is in the header. Two columns of one time are a date and a time of day."""

    case: int
    activity: int
    resource: int | None
    lifecycle: int | None
    start: tuple[int, ...]
    time: tuple[int, ...]
    sums: tuple[int, ...]
    may_be_lifecycles: list[int]  # by their first cells, as are the next
    may_be_times: list[tuple[int, ...]]  # that is, the start or the end that is still missing

    def columns(self) -> list[tuple[int, ...]]:
        """List the columns to read."""
        single = (*self[:4], *self.sums, *self.may_be_lifecycles)
        times = filter(None, (self.start, self.time, *self.may_be_times))
        return [*((place,) for place in single if place is not None), *times]


def find_places(sheet: Sheet, form: CaseFormat, notes: list[str]) -> Places:
    case, activity, resource, lifecycle, start, *named_times = sheet.places[:9]
    assert case is not None and activity is not None
    head, header = sheet.head(), sheet.header
    sums = tuple(dict.fromkeys(place for place in sheet.places[9:] if place is not None))
    free = [at for at in range(len(header)) if at not in (case, activity, resource, *sums)]
    time = _named_time(sheet, head, form, named_times, notes)
    if not time and not form.no_timestamp:
        time = (start,) if start is not None else _unnamed_time(sheet, head, free, notes)
    if resource is None:
        notes.append("No column of resources was found. Name it with --resource.")
    if form.start is None and start is not None and clues.are_words(head[start]):
        start = None
    others = [at for at in free if at not in time]
    starts = () if start is None or start in time else _with_date(sheet, head, start, time)
    is_settled = bool(starts or form.start or not time)
    return Places(
        case,
        activity,
        resource,
        None if lifecycle == activity else lifecycle,
        starts,
        time,
        sums,
        [] if form.lifecycle else [at for at in others if clues.may_be_stages(head[at])],
        [] if is_settled else _second_times(sheet, head, others, time),
    )


def _named_time(
    sheet: Sheet, head: Head, form: CaseFormat, named: list[int | None], notes: list[str]
) -> tuple[int, ...]:
    """Choose, among the columns with usual or given names, those that say when an event ended."""
    first, second, date, hour = named
    if not form.timestamps and date is not None and first is not None:
        first, hour = (None, first) if clues.are_times_of_day(head[first]) else (first, hour)
    found = (first, second) if first is not None else (date, hour)
    if not form.timestamps and hour is not None and clues.have_dates(head[hour]):
        found = (hour if first is None else first, None)
    time = tuple(place for place in found if place is not None)
    if len(time) == 2 and all(clues.have_dates(head[place]) for place in time):
        raise BadInput(
            f"{sheet.title}: {some(sheet.header[place] for place in time)} both hold dates; "
            "give an event's end to --timestamp, and its start to --start"
        )
    if len(time) == 1 and hour not in (None, *time) and time[0] == date:
        notes.append(
            f"To add {show(sheet.header[hour or 0])} to the dates, give --timestamp twice."
        )
    if len(time) == 1 and not form.timestamps:
        return _with_date(sheet, head, time[0], ())
    return time


def _unnamed_time(sheet: Sheet, head: Head, free: list[int], notes: list[str]) -> tuple[int, ...]:
    """Find the end among a start and an end, or refuse any other times that have no usual name.

    Taking the rows' order in silence would lose every duration.
    """
    header = sheet.header
    likely = [
        at
        for at in free
        if plain(header[at]) and (clues.says_time(header[at]) or clues.are_written_times(head[at]))
    ]
    if len(likely) == 2:
        for start, end in (likely, likely[::-1]):
            if clues.says_start(header[start]) and clues.says_end(header[end]):
                return (end,)
    if likely:
        raise BadInput(
            f"{sheet.title}: say which column holds the times with --timestamp, such as "
            f"{some((header[at] for at in likely), 10)}; or pass --no-timestamp to go by the "
            "rows' order"
        )
    notes.append("No column of times was found, so events follow the rows' order.")
    return ()


def _second_times(
    sheet: Sheet, head: Head, others: list[int], time: tuple[int, ...]
) -> list[tuple[int, ...]]:
    """List the columns of times that are written as finely as the first, or named as a start."""

    def has_hours(places: tuple[int, ...]) -> bool:
        return any(":" in cell for place in places for cell in head[place])

    found = []
    for place in others:
        heading = sheet.header[place]
        if clues.may_be_times(heading, head[place]):
            times = _with_date(sheet, head, place, time)
            is_named = clues.says_start(heading) or clues.says_end(heading)
            is_alike = has_hours(times) >= has_hours(time)
            found += [times] * (is_alike and (is_named or not clues.says_another_time(heading)))
    return found


def _with_date(sheet: Sheet, head: Head, place: int, time: tuple[int, ...]) -> tuple[int, ...]:
    """Give a column of times of day its column of dates: its own, or else that of `time`."""
    if not clues.are_times_of_day(head[place]):
        return (place,)
    header = sheet.header
    dates = [at for at, cells in enumerate(head) if clues.have_dates(cells) and at not in time]
    named_alike = (
        at
        for at in dates
        for says in (clues.says_start, clues.says_end)
        if says(header[at]) and says(header[place])
    )
    beside = [place - 1] * (place - 1 in dates and len(time) == 2)
    date = next(itertools.chain(named_alike, beside, time[:-1]), None)
    return (place,) if date is None else (date, place)
