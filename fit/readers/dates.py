"""Read a column of timestamps. The whole column decides how each is read."""

import contextlib
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta

import numpy as np

from jointrank.amounts import plain_digits
from jointrank.errors import BadInput, show
from jointrank.fit.readers.case_format import CaseFormat
from jointrank.fit.readers.moments import (
    COMPACT,
    SHORT_DATE,
    SPREADSHEET_EPOCH,
    day_of,
    parse_moment,
    seconds_of,
    zone_named,
)
from jointrank.fit.readers.sheets import Sheet
from jointrank.fit.tally import Flags, Floats

DATE_ORDERS = ("dmy", "mdy", "ymd")

_DAY = 86_400
# What a column of bare numbers counts, by their size: least, greatest, seconds each, the words.
_COUNTS = (
    (20_000, 80_000, _DAY, "a spreadsheet's day numbers"),
    (10**8, 10**10, 1, "Unix seconds"),
    (10**11, 10**13, 1e-3, "Unix milliseconds"),
    (10**14, 10**16, 1e-6, "Unix microseconds"),
    (10**17, 10**19, 1e-9, "Unix nanoseconds"),
)
# What programs write for no date: their clocks' first and last days, and round stand-ins.
_PLACEHOLDERS = [
    *(f"{year:04}-01-01" for year in (1, 1000, 1601, 1753, 1800, 1900, 1901, 1904, 1970, 1980)),
    *("1677-09-21", "1858-11-17", "1899-12-30", "1960-01-01", "2038-01-19", "2079-06-06"),
    *(f"{year}-12-31" for year in (2099, 2199, 2999, 4712, 9999)),
    *(f"{year}-01-01" for year in (2099, 2999, 4000, 9999)),
]


def timestamp_reader(
    sheet: Sheet, first_lines: Mapping[str, int], form: CaseFormat, notes: list[str]
) -> tuple[Callable[[str], float], bool]:
    """A function from a cell to seconds, which raises ValueError for a bad one, and whether those
    are since 1970. `first_lines` gives each distinct cell's line."""
    zone, pattern = zone_named(form.timezone), form.date_format
    if pattern == "number":
        return lambda cell: sheet.number(cell) * form.unit_seconds, False
    if pattern is not None:
        _check_pattern(pattern)
        return lambda cell: seconds_of(datetime.strptime(cell, pattern), zone), True
    numbers = []
    for cell in first_lines:
        with contextlib.suppress(ValueError):
            if not COMPACT.fullmatch(cell):
                numbers.append(sheet.number(cell))
    if 2 * len(numbers) > len(first_lines):
        return _number_reader(sheet, numbers, form, notes)
    order = form.date_order or _date_order(sheet, first_lines)
    return lambda cell: parse_moment(plain_digits(cell), order, zone), True


def placeholders(seconds: Floats) -> Flags:
    """Those within a day of a date that stands for none, and over a year from any real time."""
    days = np.array(_PLACEHOLDERS, "datetime64[s]").astype(np.float64)
    suspect = _distance(seconds, np.sort(days)) <= _DAY
    real = np.sort(seconds[~suspect & ~np.isnan(seconds)])
    if not len(real):
        return np.zeros(len(seconds), np.bool_)
    return suspect & (_distance(seconds, real) > 365 * _DAY)


def _distance(values: Floats, rising: Floats) -> Floats:
    after = np.searchsorted(rising, values)
    sides = (rising[place.clip(0, len(rising) - 1)] for place in (after - 1, after))
    nearest: Floats = np.minimum(*(np.abs(values - side) for side in sides))
    return nearest


def _check_pattern(pattern: str) -> None:
    """A usable pattern can read what it writes. Otherwise every line would take the blame."""
    try:
        text = datetime(2024, 3, 31, 14, 5, tzinfo=UTC).strftime(pattern)
        datetime.strptime(text, pattern)
    except (ValueError, re.error):
        pass
    else:
        if text != pattern:
            return
    raise BadInput(
        f"--date-format: {show(pattern)} is not a strptime pattern with each field once; "
        "write one such as '%d/%m/%Y %H:%M', where %m is the month and %M the minute"
    )


def _number_reader(
    sheet: Sheet, numbers: list[float], form: CaseFormat, notes: list[str]
) -> tuple[Callable[[str], float], bool]:
    def explains(count: tuple[int, int, float, str]) -> bool:
        # Among Unix times, 0 and -1 stand for none.
        voters = numbers if count[2] == _DAY else [n for n in numbers if n not in (0, -1)]
        return sum(count[0] <= n <= count[1] for n in voters) >= max(0.9 * len(voters), 1)

    as_written = (-1e15, 1e15, form.unit_seconds, "times in the --time-unit")
    low, high, seconds, words = next(filter(explains, _COUNTS), as_written)
    are_dates, zone = words != as_written[3], zone_named(form.timezone)
    remedy = " If they are plain times, pass --date-format number." if are_dates else ""
    notes.append(f"The timestamps are bare numbers, read as {words}.{remedy}")

    def read(cell: str) -> float:
        if not low <= (number := sheet.number(cell)) <= high:
            raise ValueError(f"the others are {words}")
        if seconds == _DAY and are_dates:  # its last digits are rounding, not time
            return seconds_of(SPREADSHEET_EPOCH + timedelta(seconds=round(number * _DAY)), zone)
        return number * seconds

    return read, are_dates


def _date_order(sheet: Sheet, first_lines: Mapping[str, int]) -> str:
    """The order under which the most dates exist, unless another does as well and differs."""
    dates: dict[tuple[str, ...], str] = {}
    for cell in first_lines:
        if found := SHORT_DATE.search(plain_digits(cell)):
            dates.setdefault(found.group(1, 3, 4), cell)
    readings = {order: [day_of(parts, order) for parts in dates] for order in DATE_ORDERS}
    misses = {order: days.count(None) for order, days in readings.items()}
    best, *rivals = (order for order in DATE_ORDERS if misses[order] == min(misses.values()))
    for rival in rivals:
        for cell, one, other in zip(dates.values(), readings[best], readings[rival], strict=True):
            if one != other:
                both = [f"{day:%d %B %Y}" for day in (one, other) if day]
                raise BadInput(
                    f"{sheet.title}: the date order is ambiguous: on {sheet.unit} "
                    f"{first_lines[cell]}, {show(cell)} may be {' or '.join(both)}, and the other "
                    f"dates do not settle it; pass --date-order {best} or --date-order {rival}"
                )
    return best
