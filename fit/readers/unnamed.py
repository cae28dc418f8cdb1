"""Know a log's starts, ends and lifecycle by what they hold, whatever their headings."""

import contextlib
import math
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np

from jointrank.errors import BadInput, show
from jointrank.fit.readers import clues
from jointrank.fit.readers.case_format import UNIT_SECONDS, CaseFormat, Places
from jointrank.fit.readers.cells import Cells, Coded
from jointrank.fit.readers.columns import plain
from jointrank.fit.readers.event_times import time_reader
from jointrank.fit.readers.moments import parse_moment, zone_named
from jointrank.fit.tally import Floats, some
from jointrank.fit.totals import Integers

_SAMPLE_ROWS = 2000
_MOSTLY, _NEARLY_ALL = 0.8, 0.95
_RECORDING_S = 600  # a time so soon after an event may only say when it was recorded
_MINUTE, _DAY = UNIT_SECONDS["minutes"], UNIT_SECONDS["days"]
_YEAR = 366 * _DAY
_LAST_MOMENT = 1000 * _YEAR  # a later one is a placeholder, which `datetime` may not hold


def with_lifecycle(cells: Cells, places: Places, notes: list[str]) -> Places:
    """Take as the lifecycle a column in which activities start and then complete.

    A case's own status may have the same words, but not both for each of its activities.
    """
    task = _tasks(cells, places)

    def tasks(place: int, words: set[str]) -> Integers:
        return np.unique(task[cells.column(place).where(lambda cell: plain(cell) in words)])

    def pairs_up(place: int) -> bool:
        started, completed = tasks(place, clues.STARTS), tasks(place, clues.COMPLETES)
        return bool(2 * np.isin(started, completed).sum() > len(started))

    found = next(filter(pairs_up, places.may_be_lifecycles), None)
    if found is None or (places.lifecycle is not None and pairs_up(places.lifecycle)):
        return places
    name = show(cells.sheet.header[found])
    notes.append(f"{name} was read as each activity's start and completion; see --lifecycle.")
    return places._replace(lifecycle=found)


def lifecycle_of(cells: Cells, places: Places, end: Floats, notes: list[str]) -> Coded | None:
    """Return the lifecycle, if there is one. Its two stages may be in any words or language.

    Most activities of a case then have as many rows of one as of the other, and one is earlier.
    """
    named = [] if places.lifecycle is None else [places.lifecycle]
    words = {plain(cell) for place in named for cell in cells.column(place).cells}
    is_known = words & clues.STARTS and words & clues.COMPLETES
    for place in [] if is_known or not places.time else named + places.may_be_lifecycles:
        if len((column := cells.column(place)).cells) != 2:
            continue
        task = np.unique(_tasks(cells, places)[cells.good], return_inverse=True)[1]
        signs = 2.0 * column.code[cells.good] - 1
        is_paired = np.bincount(task, signs) == 0
        leads = np.bincount(task, signs * end[cells.good])[is_paired]
        order = 1 if _is_one_way(leads) else -1 if _is_one_way(-leads) else 0
        if order and is_paired.mean() >= _MOSTLY and is_paired.sum() > 1:
            first, second = map(show, column.cells[::order])
            notes.append(
                f"{first} and {second} in {show(cells.sheet.header[place])} were read as each "
                "activity's start and completion; see --lifecycle."
            )
            return column._replace(cells=["start", "complete"][::order])
    return cells.column(*named) if named else None


def _tasks(cells: Cells, places: Places) -> Integers:
    """Give each row a number that it shares with the rows of the same activity in its case."""
    case, activity = (cells.column(place) for place in (places.case, places.activity))
    return case.code.astype(np.int64) * len(activity.cells) + activity.code


def with_both_times(cells: Cells, places: Places, form: CaseFormat, notes: list[str]) -> Places:
    """Take a second column of times as each event's start, or as its end, if it behaves like one.

    Such a column changes within a case, and is on one side of the first in nearly every row.
    """
    header, case = cells.sheet.header, cells.column(places.case)

    def is_named(times: tuple[int, ...]) -> bool:
        return clues.says_start(header[times[-1]]) or clues.says_end(header[times[-1]])

    rivals = [
        times
        for times in places.may_be_times
        if is_named(times) or _changes_within(case, cells.column(*times))
    ]
    if not rivals or not len(cells.line):
        return places
    read, _ = time_reader(cells, places.time, form, [])
    rows = np.unique(np.linspace(0, len(cells.line) - 1, _SAMPLE_ROWS).astype(np.int64)).tolist()
    own = _sample(cells.column(*places.time), rows, read)
    is_a_start = clues.says_start(header[places.time[-1]])
    starts, ends = list[tuple[int, ...]](), list[tuple[int, ...]]()
    later = list[str]()  # columns that may be the end, though nothing says so
    for times in rivals:
        column = cells.column(*times)
        gaps = own - _sample(column, rows, read)
        gaps, heading = gaps[~np.isnan(gaps)], header[times[-1]]
        is_said = clues.says_start(heading) and 2 * (gaps >= 0).sum() > len(gaps)
        is_earlier = _is_one_way(gaps) and not is_a_start and not clues.says_end(heading)
        is_dateless = not len(gaps) and _are_dateless_starts(column, rows, own, form)
        if is_said or is_earlier or is_dateless:  # `read_times` refuses a start without dates
            starts.append(times)
        elif _is_one_way(-gaps) and not form.timestamps:
            is_own_end = clues.says_end(heading) and _changes_within(case, column)
            ends += [times] * (is_a_start or is_own_end)
            if not is_named(times) and not clues.says_end(header[places.time[-1]]):
                later += [heading] * bool(-np.median(gaps) > _RECORDING_S)
    found = starts or ends
    found = [times for times in found if is_named(times)] or found
    if later and not found:
        raise BadInput(
            f"{cells.sheet.title}: {show(header[places.time[-1]])} or the later {show(later[0])} "
            "could be when an event ended; choose with --timestamp"
        )
    if not found:
        return places
    names = [header[times[-1]] for times in found]
    if len(found) > 1:
        flag, what = ("--start", "began") if starts else ("--timestamp", "ended")
        raise BadInput(
            f"{cells.sheet.title}: {some(names)} could each be when an event {what}; choose with "
            f"{flag}, or give it {show(header[places.time[-1]])} to use none of them"
        )
    if starts:
        notes.append(f"{show(names[0])} was read as when each event began. If wrong, give --start.")
        return places._replace(start=found[0])
    notes.append(f"{show(names[0])} was read as when each event ended. If wrong, give --timestamp.")
    return places._replace(start=places.time, time=found[0])


def _changes_within(case: Coded, column: Coded) -> bool:
    """Say whether a column belongs to events and not to cases, as it must if each case has one."""
    of_case = np.zeros(len(case.cells), np.int32)
    of_case[case.code] = column.code
    changing = np.unique(case.code[of_case[case.code] != column.code])
    return bool(4 * len(changing) >= (np.bincount(case.code) > 1).sum())


def _sample(column: Coded, rows: list[int], read: Callable[[str], float]) -> Floats:
    """Read these rows' times, with NaN for a cell that holds none."""
    seconds = np.full(len(rows), math.nan)
    for place, code in enumerate(column.code[rows].tolist()):
        with contextlib.suppress(ValueError, OverflowError):
            seconds[place] = read(column.cells[code])
    return seconds


def _are_dateless_starts(column: Coded, rows: list[int], ends: Floats, form: CaseFormat) -> bool:
    """Say whether these rows hold times of day that come shortly before their events' ends.

    Two other kinds of column look like times of day. A duration such as 00:30 is nearer to
    midnight than to its event's end, and the end in another time zone differs by a fixed gap.
    """
    if not clues.are_times_of_day(column.cells[:1]):
        return False
    zone = zone_named(form.timezone)
    starts = _sample(column, rows, lambda cell: parse_moment(f"1970-01-01 {cell}", "ymd", UTC))
    is_known = ~np.isnan(starts) & (abs(ends) < _LAST_MOMENT)
    clocks = (datetime.fromtimestamp(end, zone).replace(tzinfo=UTC) for end in ends[is_known])
    gaps = (np.array([clock.timestamp() for clock in clocks]) - starts[is_known]) % _DAY
    if not len(gaps) or np.ptp(gaps // _MINUTE) == 0:
        return False
    is_within_half_a_day = _is_one_way(_DAY / 2 - gaps)
    return is_within_half_a_day and bool(np.median(gaps) < np.median(starts[is_known]))


def _is_one_way(gaps: Floats) -> bool:
    """Say whether these could be how long events took."""
    if not (gaps > 0).any():
        return False
    return bool((gaps >= 0).mean() >= _NEARLY_ALL and np.median(gaps) < _YEAR)
