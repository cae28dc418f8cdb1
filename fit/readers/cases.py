"""The one reader of cases: a table of events, from a file of any format or a data frame."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from jointrank.amounts import plain_digits
from jointrank.errors import BadInput, show
from jointrank.fit.events import LONGEST_NAME, NOBODY, Events, shortened
from jointrank.fit.readers.amounts import read_amounts
from jointrank.fit.readers.case_format import CaseFormat, find_places
from jointrank.fit.readers.cells import Cells, Coded, is_missing
from jointrank.fit.readers.columns import plain
from jointrank.fit.readers.event_times import counted_rows, empty, in_time_order, read_times
from jointrank.fit.readers.formats import Watch
from jointrank.fit.readers.moments import seconds_of, zone_named
from jointrank.fit.readers.rounded_ids import rounded_id
from jointrank.fit.readers.sheets import Sheet, Source
from jointrank.fit.readers.unnamed import lifecycle_of, with_both_times, with_lifecycle
from jointrank.fit.tally import Flags, Floats, numbered, only_runs, some
from jointrank.fit.times import MOST_ROUNDING
from jointrank.fit.totals import Integers, Totals
from jointrank.units import M

_MAY_BE_NAMES = ("NA", "None", "none")


class TimedTotals(NamedTuple):
    """Totals, with when each run began and ended on any one scale."""

    totals: Totals
    began: Floats
    ended: Floats
    notes: list[str]
    events: Events | None = None  # what the totals were made of, if the log is a table of events

    @classmethod
    def in_sequence(cls, totals: Totals) -> "TimedTotals":
        """A log whose runs follow one another."""
        places = np.arange(len(totals.runs), dtype=np.float64)
        return cls(totals, places, places, [])

    def only(self, wanted: Flags) -> "TimedTotals":
        """With the wanted runs alone, and without the log's statuses."""
        totals, events = only_runs(self.totals, wanted), self.events and self.events.only(wanted)
        return TimedTotals(totals, self.began[wanted], self.ended[wanted], self.notes, events)


def read_cases(source: Source, form: CaseFormat | None = None, watch: Watch = iter) -> TimedTotals:
    form, notes = form or CaseFormat(), list[str]()
    events, began, ended = _read_events(source, form, notes, watch)
    if form.until is not None:
        kept = ended < seconds_of(form.until, zone_named(form.timezone))
        if not kept.any():
            raise BadInput(f"--until: no case ended before {form.until}; give a later time")
        notes.append(f"Cases left out, as they had not ended by {form.until}: {(~kept).sum():,}.")
        events, began, ended = events.only(kept), began[kept], ended[kept]
    events = events.carrying(form.carry_resource, form.carry_age)
    return TimedTotals(events.totals(), began, ended, notes, events)


def _read_events(
    source: Source, form: CaseFormat, notes: list[str], watch: Watch
) -> tuple[Events, Floats, Floats]:
    zone_named(form.timezone)
    sheet = Sheet(source, form.columns(), notes, form.encoding, watch=watch)
    places = find_places(sheet, form, notes)
    if not places.time and (form.until or form.carry_age):
        raise BadInput(f"{sheet.title}: --until and --carry-age need times; give --timestamp")
    cells = Cells(sheet, places.columns())
    case = _names(cells, places.case, "case", notes)
    if rounded := rounded_id(case.cells, places.case in sheet.float32_places):
        raise BadInput(
            f"{sheet.title}: a spreadsheet or a column of numbers has rounded the ids in "
            f"{show(sheet.header[places.case])}, such as {show(rounded)}, so different cases would "
            "merge; export the log again with that column as text"
        )
    note_lookalikes(case.cells, notes, _case_key)
    activity = _names(cells, places.activity, "activity", notes)
    places = with_both_times(cells, with_lifecycle(cells, places, notes), form, notes)
    if places.time:
        start, end = read_times(cells, places, form, notes)
    else:
        start = end = np.arange(len(cells.line), dtype=np.float64)
    amounts = dict(read_amounts(cells, place, notes) for place in places.sums)
    sheet.finish(form.skip_bad_lines and bool(cells.good.any()))
    counted = cells.good
    if lifecycle := lifecycle_of(cells, places, end, notes):
        counted = counted_rows(lifecycle, activity, cells.good, notes)
    if not counted.any():
        raise BadInput(f"{sheet.title}: there are no events under the column names")

    began, ended = np.full(len(case.cells), np.inf), np.full(len(case.cells), -np.inf)
    np.minimum.at(began, case.code[cells.good], start[cells.good])
    np.maximum.at(ended, case.code[counted], end[counted])
    moments = (began if form.order == "start" else ended).tolist()
    runs = sorted(
        np.unique(case.code[counted]).tolist(), key=lambda code: (moments[code], case.cells[code])
    )
    if unfinished := np.isfinite(began).sum() - len(runs):
        notes.append(f"Cases left out, as nothing in them completes: {unfinished:,}.")
    run_of = np.zeros(len(case.cells), np.int64)
    run_of[runs] = np.arange(len(runs))
    began, ended, rows = began[runs], ended[runs], np.flatnonzero(counted)
    if sheet.is_in_order:
        rows = rows[np.lexsort((end[rows], run_of[case.code[rows]]))]
    else:
        rows = rows[in_time_order(run_of[case.code[rows]], start[rows], end[rows], notes)]
    run, end = run_of[case.code[rows]], end[rows]

    before = np.where(np.diff(run, prepend=-1) != 0, began[run], np.roll(end, 1))
    unit = form.unit_seconds if places.time else np.inf
    time = (end - before) / unit
    if time.max() > M:
        raise BadInput(
            f"{sheet.title}: {sheet.unit} {cells.line[rows[time.argmax()]]} comes "
            f"{time.max():,.0f} {form.time_unit} after its case's last time, and a move takes at "
            f"most {M:,}; choose a longer --time-unit"
        )
    activities, activity_of = _shortened(activity, rows, notes)
    resources, resource_of = list[str](), np.full(len(rows), NOBODY)
    if places.resource is not None:
        resources, resource_of = _shortened(cells.column(places.resource), rows, notes, True)
    events = Events(
        runs=[case.cells[code] for code in runs],
        activities=activities,
        resources=resources,
        phases=activities,
        run=run,
        activity=activity_of,
        resource=resource_of,
        phase=activity_of,
        time_milli=_in_thousandths(time),
        age=(end - began[run]) / unit,
        amounts={name: values[rows] for name, values in amounts.items()},
    )
    return events, began, ended


def _in_thousandths(times: Floats) -> Floats:
    """Scale the times, and round them to whole thousandths if that loses next to nothing."""
    whole = np.rint(times * 1e3)
    return (
        whole if np.abs(whole - times * 1e3).sum() <= MOST_ROUNDING * whole.sum() else times * 1e3
    )


def _names(cells: Cells, place: int, what: str, notes: list[str]) -> Coded:
    column = cells.column(place)
    nameless = column.where(lambda cell: is_missing(cell) and cell not in _MAY_BE_NAMES)
    cells.refuse(nameless, column, lambda cell: f"the {what} is {empty(cell)}")
    if doubtful := [name for name in _MAY_BE_NAMES if name in column.cells]:
        notes.append(f"The {what} {some(doubtful)} is taken as a name, not as a missing value.")
    return column


def _shortened(
    column: Coded, rows: Integers, notes: list[str], may_be_missing: bool = False
) -> tuple[list[str], Integers]:
    """The sorted names that the rows have, and each row's place among them or `NOBODY`."""
    used = sorted(np.unique(column.code[rows]).tolist(), key=column.cells.__getitem__)
    used = [code for code in used if not (may_be_missing and is_missing(column.cells[code]))]
    note_lookalikes((column.cells[code] for code in used), notes)
    place = np.full(len(column.cells), NOBODY)
    names, place[used] = numbered(shortened(column.cells[code], LONGEST_NAME) for code in used)
    return names, place[column.code[rows]]


def _case_key(name: str) -> str:
    """Punctuation counts, since 1-11 and 11-1 are two cases."""
    return plain_digits(name).casefold().removesuffix(".0")


def note_lookalikes(
    names: Iterable[str], notes: list[str], key: Callable[[str], str] = plain
) -> None:
    distinct = set(names)
    spellings = Counter(map(key, distinct))
    keyed = ((key(name), name) for name in distinct) if len(spellings) < len(distinct) else ()
    if alike := [name for _, name in sorted(k for k in keyed if k[0] and spellings[k[0]] > 1)]:
        notes.append(
            f"Kept apart, though only case, spacing or punctuation differs: {some(alike, 6)}."
        )
