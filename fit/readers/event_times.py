"""When each row of a table of events began and ended, and in what order they happened."""

import contextlib
from collections.abc import Callable

import numpy as np

from jointrank.errors import BadInput, show
from jointrank.fit.readers.case_format import CaseFormat, Places
from jointrank.fit.readers.cells import Cells, Coded, is_missing
from jointrank.fit.readers.clues import COMPLETES, STAGES, STARTS, are_times_of_day
from jointrank.fit.readers.columns import HEAD_ROWS, plain
from jointrank.fit.readers.dates import placeholders, timestamp_reader
from jointrank.fit.tally import Flags, Floats, some
from jointrank.fit.totals import Integers


def time_reader(
    cells: Cells, time: tuple[int, ...], form: CaseFormat, notes: list[str]
) -> tuple[Callable[[str], float], bool]:
    """Return the `timestamp_reader` that suits the times in these places."""
    column = cells.column(*time)
    first_lines = cells.line[np.unique(column.code, return_index=True)[1]].tolist()
    lines = {c: n for c, n in zip(column.cells, first_lines, strict=True) if not is_missing(c)}
    return timestamp_reader(cells.sheet, lines, form, notes)


def read_times(
    cells: Cells, places: Places, form: CaseFormat, notes: list[str]
) -> tuple[Floats, Floats]:
    """Each row's start and end in seconds. Without a start of its own, it has its end."""
    ends = cells.column(*places.time)
    read, are_dates = time_reader(cells, places.time, form, notes)

    def seconds(column: Coded, what: str) -> Floats:
        values = cells.numbers(column, what, read)
        if are_dates:
            unreal = f"the {what} is {{}}, a placeholder for no date"
            cells.refuse(placeholders(values), column, lambda cell: unreal.format(show(cell)))
        return values

    end = seconds(ends, "timestamp")
    cells.refuse(np.isnan(end), ends, lambda cell: f"the timestamp is {empty(cell)}")
    if not places.start:
        return end, end
    starts, name = cells.column(*places.start), show(cells.sheet.header[places.start[-1]])
    if form.start is None and not _holds_times(starts, read):
        if are_times_of_day(starts.cells[:1]):
            raise BadInput(
                f"{cells.sheet.title}: {name} has times of day, but no dates; write them in full, "
                f"or give --start {show(cells.sheet.header[places.time[-1]])} to use no start"
            )
        notes.append(f"{name} does not hold times like the timestamps', so it is passed over.")
        return end, end
    start = seconds(starts, "start")
    cells.refuse(start > end, starts, lambda cell: f"the start is {show(cell)}, after the end")
    return np.fmin(start, end), end


def empty(cell: str) -> str:
    return f"missing ({show(cell)})" if cell else "empty"


def _holds_times(column: Coded, read: Callable[[str], float]) -> bool:
    tried, good = [cell for cell in column.cells[:HEAD_ROWS] if not is_missing(cell)], 0
    for cell in tried:
        with contextlib.suppress(ValueError, OverflowError):
            read(cell)
            good += 1
    return 2 * good >= len(tried)


def counted_rows(lifecycle: Coded, activity: Coded, good: Flags, notes: list[str]) -> Flags:
    """One row for each time that an activity was done: its completion or, if it never has one in
    the log, its start. A row whose transition is no stage of an activity counts as well."""

    def among(words: set[str]) -> Flags:
        return lifecycle.where(lambda cell: plain(cell) in words) & good

    def for_its_activity(rows: Flags) -> Flags:
        return np.isin(activity.code, np.unique(activity.code[rows]))

    completes, starts, stages = among(COMPLETES), among(STARTS), among(STAGES)
    passed = (starts & for_its_activity(completes)) | (stages & (completes | starts).any())
    if passed.any():
        kinds = some(lifecycle.cells[code] for code in np.unique(lifecycle.code[passed]))
        notes.append(
            f"An activity counts once, when it completes. Rows of {kinds} ({passed.sum():,}) "
            "only show when a case began."
        )
    return good & ~passed


def in_time_order(case: Integers, start: Floats, end: Floats, notes: list[str]) -> Integers:
    """Sorts the rows by case and time. Ties go the way that the file runs."""
    by_case = np.argsort(case, kind="stable")
    steps = np.sign(np.diff(end[by_case]))[np.diff(case[by_case]) == 0]
    if steps.any():
        newest_first = bool((steps < 0).sum() > 4 * (steps > 0).sum())
    else:
        newest_first = bool(end[0] > end[-1] and (np.diff(end) <= 0).all())
    if newest_first and not steps.all():
        notes.append("The file runs newest first, so rows with equal times were read upward.")
    position = np.arange(len(case))
    return np.lexsort((-position if newest_first else position, start, end, case))
