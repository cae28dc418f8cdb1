"""How to read a table of events, and which of its columns holds what."""

import dataclasses
import re
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from jointrank.errors import BadInput, show
from jointrank.fit.readers.columns import Column, plain
from jointrank.fit.readers.sheets import Sheet
from jointrank.fit.tally import some
from jointrank.units import M

UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
MOST_SUMS = 4  # a move has 8 credits, and an event may take 4

_CASES = ("case", "case id", "case:concept:name", "run", "trace", "trace id")
_ACTIVITIES = ("activity", "activity name", "concept:name", "event", "activity id", "event name")
_RESOURCES = ("resource", "org:resource", "resource id", "resource name")
_LIFECYCLES = ("lifecycle:transition", "lifecycle", "transition", "event type")
_ENDS = (
    *("timestamp", "time:timestamp", "complete timestamp", "datetime", "end timestamp"),
    *("end time", "complete time", "completion time", "finish time", "time:complete", "time:end"),
    *("completed at", "ended at", "event time", "end", "complete"),
)
_STARTS = ("start timestamp", "start time", "time:start", "started at", "start")
_SAYS_TIME = re.compile(r"(time|date|stamp)$|^(time|date)(?![a-z])|(^|[^a-z])(ts|at|when)$")
_LOOKS_LIKE_TIME = re.compile(
    r"[0-9]{1,2}:[0-9]{2}|[0-9]{1,4}([./-])[0-9]{1,2}\1[0-9]{2,4}|[0-9][ -][A-Za-z]{3}[ -][0-9]{2}"
)
_WHOLE_DATE = re.compile(r"[0-9]{4}([./-])[0-9]{1,2}\1[0-9]|[0-9]([./-])[0-9]{1,2}\2[0-9]{4}")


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
            Column("--case", self.case, _CASES),
            Column("--activity", self.activity, _ACTIVITIES),
            Column("--resource", self.resource, _RESOURCES, required=False),
            Column("--lifecycle", self.lifecycle, _LIFECYCLES, required=False, spare=True),
            of_times("--start", self.start, *_STARTS),
            of_times("--timestamp", first, *_ENDS)._replace(spare=False),
            of_times("--timestamp", second),
            of_times("--timestamp", None, "date", "event date"),
            of_times("--timestamp", None, "time", "time of day"),
            *(Column("--sum", name) for name in self.sum),
        ]


class Places(NamedTuple):
    """Where each thing is in the header. Two `time` columns are to be joined."""

    case: int
    activity: int
    resource: int | None
    lifecycle: int | None
    start: int | None
    time: tuple[int, ...]
    sums: tuple[int, ...]


def find_places(sheet: Sheet, form: CaseFormat, notes: list[str]) -> Places:
    case, activity, resource, lifecycle, start, first, second, date, hour, *sums = sheet.places
    assert case is not None and activity is not None
    head, header = sheet.head(), sheet.header
    if not form.timestamps and date is not None and _is_time_of_day(head, first):
        first, hour = None, first
    found = (first, second) if first is not None else (date, hour)
    if not form.timestamps and hour is not None and any(map(_WHOLE_DATE.search, head[hour])):
        found = (hour if first is None else first, None)
    time = tuple(place for place in found if place is not None)
    if not time and start is not None:
        time = (start,)
    if len(time) == 2 and all(any(map(_WHOLE_DATE.search, head[place])) for place in time):
        raise BadInput(
            f"{sheet.title}: {some(header[place] for place in time)} both hold dates; "
            "give an event's end to --timestamp, and its start to --start"
        )
    if len(time) == 1 and hour not in (None, *time) and time[0] == date:
        notes.append(f"To add {show(header[hour or 0])} to the dates, give --timestamp twice.")
    if not time and not form.no_timestamp:
        _refuse_unnamed_times(sheet, head, {case, activity, resource, *sums})
        notes.append("No column of times was found, so events follow the rows' order.")
    if resource is None:
        notes.append("No column of resources was found. Name it with --resource.")
    return Places(
        case,
        activity,
        resource,
        None if lifecycle == activity else lifecycle,
        None if start in time else start,
        time,
        tuple(dict.fromkeys(place for place in sums if place is not None)),
    )


def _is_time_of_day(head: list[list[str]], place: int | None) -> bool:
    cells = [] if place is None else head[place]
    return bool(cells) and all(re.match(r"[0-9]{1,2}:[0-9]{2}[^/-]*$", cell) for cell in cells)


def _refuse_unnamed_times(sheet: Sheet, head: list[list[str]], taken: set[int | None]) -> None:
    """Taking the rows' order in silence would lose every duration."""
    likely = [
        name
        for place, (name, cells) in enumerate(zip(sheet.header, head, strict=True))
        if place not in taken
        and plain(name)
        and (
            _SAYS_TIME.search(name.lower())
            or 2 * sum(bool(_LOOKS_LIKE_TIME.search(cell)) for cell in cells) > len(cells)
        )
    ]
    if likely:
        raise BadInput(
            f"{sheet.title}: say which column holds the times with --timestamp, such as "
            f"{some(likely, 10)}; or pass --no-timestamp to go by the rows' order"
        )
