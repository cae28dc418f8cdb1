"""Read a column of timestamps. The whole column decides how each is read."""

import contextlib
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from jointrank.errors import BadInput, show
from jointrank.fit.readers.sheets import Sheet, plain_digits

DATE_ORDERS = ("dmy", "mdy", "ymd")

_SHORT_DATE = re.compile(
    r"(?<![0-9:./+-])([0-9]{1,2}) ?([./-]) ?([0-9]{1,2}) ?\2 ?([0-9]{4}|[0-9]{2})(?![0-9:])"
)
_SAYS_ITS_ORDER = re.compile(r"^\D*[0-9]{4}|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.I)
_DOTTED_TIME = re.compile(r"(?<= )([0-9]{1,2})\.([0-9]{2})(?:\.([0-9]{2}))?$")
_COMPACT_DATE = re.compile(r"(19|20)[0-9]{2}[01][0-9][0-3][0-9]([0-9]{6})?")
# What a column of bare numbers counts, by their size: least, greatest, seconds each, the words.
_COUNTS = (
    (20_000, 80_000, 86_400, "a spreadsheet's day numbers"),
    (10**8, 10**10, 1, "Unix seconds"),
    (10**11, 10**13, 1e-3, "Unix milliseconds"),
    (10**14, 10**16, 1e-6, "Unix microseconds"),
    (10**17, 10**19, 1e-9, "Unix nanoseconds"),
)
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE_HOURS |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}


def timestamp_reader(
    sheet: Sheet,
    first_lines: Mapping[str, int],
    order: str | None,
    pattern: str | None,
    unit_seconds: float,
    notes: list[str],
) -> Callable[[str], float]:
    """A function from a cell to seconds, which raises ValueError for a bad one.

    `first_lines` gives each distinct cell's line. A time without a zone is taken as UTC.
    """
    if pattern == "number":
        return lambda cell: sheet.number(cell) * unit_seconds
    if pattern is not None:
        _check_pattern(pattern)
        return lambda cell: _seconds(datetime.strptime(cell, pattern))
    numbers = []
    for cell in first_lines:
        with contextlib.suppress(ValueError):
            if not _COMPACT_DATE.fullmatch(cell):
                numbers.append(sheet.number(cell))
    if 2 * len(numbers) > len(first_lines):
        return _number_reader(sheet, numbers, unit_seconds, notes)
    chosen = order or _date_order(sheet, first_lines)
    return lambda cell: _seconds(_parse(plain_digits(cell), chosen))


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
    sheet: Sheet, numbers: list[float], unit_seconds: float, notes: list[str]
) -> Callable[[str], float]:
    as_written = (-1e15, 1e15, unit_seconds, "times in the --time-unit")
    low, high, seconds, words = next(
        (c for c in _COUNTS if sum(c[0] <= n <= c[1] for n in numbers) >= 0.9 * len(numbers)),
        as_written,
    )
    remedy = (
        "" if words == as_written[3] else " If they are plain times, pass --date-format number."
    )
    notes.append(f"The timestamps are bare numbers, read as {words}.{remedy}")

    def read(cell: str) -> float:
        if not low <= (number := sheet.number(cell)) <= high:
            raise ValueError(f"the others are {words}")
        # A day number's last digits are rounding, not time.
        return round(number * seconds) if seconds == 86_400 and remedy else number * seconds

    return read


def _date_order(sheet: Sheet, first_lines: Mapping[str, int]) -> str:
    """The order under which the most dates exist, unless another does as well and differs."""
    dates: dict[tuple[str, ...], str] = {}
    for cell in first_lines:
        if found := _SHORT_DATE.search(plain_digits(cell)):
            dates.setdefault(found.group(1, 3, 4), cell)
    readings = {order: [_day(parts, order) for parts in dates] for order in DATE_ORDERS}
    misses = {order: days.count(None) for order, days in readings.items()}
    best, *rivals = (order for order in DATE_ORDERS if misses[order] == min(misses.values()))
    for rival in rivals:
        for cell, one, other in zip(dates.values(), readings[best], readings[rival], strict=True):
            if one != other:
                both = [f"{day:%d %B %Y}" for day in (one, other) if day]
                raise BadInput(
                    f"{sheet.path}: the date order is ambiguous: on line {first_lines[cell]}, "
                    f"{show(cell)} may be {' or '.join(both)}, and the other dates do not settle "
                    f"it; pass --date-order {best} or --date-order {rival}"
                )
    return best


def _day(parts: tuple[str, ...], order: str) -> datetime | None:
    fields = dict(zip(order, map(int, parts), strict=True))
    year = fields["y"] + (0 if fields["y"] > 99 else 2000 if fields["y"] < 69 else 1900)
    try:
        return datetime(year, fields["m"], fields["d"])
    except ValueError:
        return None


def _parse(text: str, order: str) -> datetime:
    if found := _SHORT_DATE.search(text):
        if (day := _day(found.group(1, 3, 4), order)) is None:
            raise ValueError(f"there is no such date in the order {order}")
        rest = f"{text[: found.start()]} {text[found.end() :].lstrip(',T')}".strip()
        text = f"{day:%Y-%m-%d} {rest}".strip()
    text = _DOTTED_TIME.sub(lambda time: ":".join(filter(None, time.groups())), text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _parse_loosely(text)


def _parse_loosely(text: str) -> datetime:
    from dateutil import parser

    # dateutil reads "GMT+1" as POSIX does, an hour behind; people and browsers mean ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[+-][0-9])", "", text[:200])
    year_first = text[:4].isdigit()
    try:
        # It fills a missing field from its default, which two different defaults reveal.
        one, other = (
            parser.parse(text, default=default, yearfirst=year_first, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        swapped = year_first and re.match(r"[0-9]{4}\D+(1[3-9]|[23][0-9])\D", text)
        if one == other and _SAYS_ITS_ORDER.search(text) and not swapped:
            return one
    except (parser.ParserError, OverflowError):
        pass
    raise ValueError("it is not a whole date; write 2024-03-31 14:05, or give --date-format")


def _zone(name: str | None, offset_seconds: int | None) -> int | None:
    if offset_seconds is not None or name is None:
        return offset_seconds
    if name not in _ZONE_HOURS:
        raise ValueError(f"the zone {show(name)} is unknown; write an offset such as +01:00")
    return _ZONE_HOURS[name] * 3600


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
