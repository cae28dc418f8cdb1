"""Read one date and time, as people and databases spell them."""

import contextlib
import functools
import re
import zoneinfo
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from jointrank.errors import show, unknown

SPREADSHEET_EPOCH = datetime(1899, 12, 30)
SHORT_DATE = re.compile(
    r"(?<![0-9:./+-])([0-9]{1,2}) ?([./-]) ?([0-9]{1,2}) ?\2 ?([0-9]{4}|[0-9]{2})(?![0-9:])"
)
COMPACT = re.compile(
    r"((?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9])"
    r"(?:[_ -]?([0-2][0-9](?:[0-5][0-9]){0,2})(?:(?<=[0-9]{6})([0-9]{3}))?)?"
)

_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-][\d:]+)?")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_SAYS_ITS_ORDER = re.compile(rf"^\D*[0-9]{{4}}|{_MONTHS}", re.I)
_MONTH_BETWEEN = re.compile(
    rf"([0-9]{{1,2}})[-/]?({_MONTHS})[-/]?([0-9]{{4}}|[0-9]{{2}})(?:[: ]|$)", re.I
)
_DOTTED_TIME = re.compile(
    r"(?:(?<=[ T])|(?<=^[0-9]{4}-[0-9]{2}-[0-9]{2})-(?=[0-9]{2}\.))"
    r"([0-9]{1,2})\.([0-9]{2})(?:\.([0-9]{2})([.,][0-9]+)?)?(?![0-9.])"
)
_WORDS = re.compile(r"[A-Za-z]{2}")
_COLON_FRACTION = re.compile(r"(?<=[0-9]:[0-9]{2}:[0-9]{2}):(?=[0-9]{3})")
_ZONE_BY_PLACE = re.compile(r"[ \[]([A-Za-z]+(?:/[A-Za-z_-]+)+|(?<=\[)UTC)\]?$")
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE_HOURS |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}


def zone_named(name: str | None) -> tzinfo:
    """The zone of --timezone, which is UTC if there is none."""
    try:
        return UTC if name is None else zoneinfo.ZoneInfo(name)
    except (LookupError, OSError, ValueError):
        raise unknown("--timezone", "zone", str(name), zoneinfo.available_timezones()) from None


def day_of(parts: tuple[str, ...], order: str) -> datetime | None:
    fields = dict(zip(order, map(int, parts), strict=True))
    year = fields["y"] + (0 if fields["y"] > 99 else 2000 if fields["y"] < 69 else 1900)
    try:
        return datetime(year, fields["m"], fields["d"])
    except ValueError:
        return None


def seconds_of(moment: datetime, zone: tzinfo) -> float:
    """Since 1970. A moment without a zone is in `zone`."""
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


def parse_moment(text: str, order: str, zone: tzinfo) -> float:
    """Seconds since 1970. `order` is that of a short date's day, month and year."""
    if not _ISO.fullmatch(text):
        if found := _ZONE_BY_PLACE.search(text):
            text, zone = text[: found.start()], zone_named(found[1])
        text = _with_iso_date(text, order)
        text = _DOTTED_TIME.sub(_with_colons, _COLON_FRACTION.sub(".", text))
    if not _WORDS.search(text):  # between a fraction and an offset, even PM would be passed over
        with contextlib.suppress(ValueError):
            return seconds_of(datetime.fromisoformat(text), zone)
    return seconds_of(_parse_loosely(text, zone), zone)


def _with_iso_date(text: str, order: str) -> str:
    if found := COMPACT.fullmatch(text):
        return f"{found[1]}T{found[2] or '00'}" + (f".{found[3]}" if found[3] else "")
    if found := _MONTH_BETWEEN.match(text):
        parts = found[1], str(_MONTHS.index(found[2].lower()) // 4 + 1), found[3]
        order = "ymd" if order == "ymd" and len(found[3]) == 2 else "dmy"
    elif found := SHORT_DATE.search(text):
        parts = found[1], found[3], found[4]
    else:
        return text
    if (day := day_of(parts, order)) is None:
        raise ValueError(f"there is no such date in the order {order}")
    rest = f"{text[: found.start()]} {text[found.end() :].lstrip(',T')}".strip()
    return f"{day.date()} {rest}".strip()


def _with_colons(time: re.Match[str]) -> str:
    gap = " " if time[0].startswith("-") else ""
    return gap + ":".join(filter(None, time.group(1, 2, 3))) + (time[4] or "").replace(",", ".")


def _parse_loosely(text: str, zone: tzinfo) -> datetime:
    from dateutil import parser

    # dateutil reads "GMT+1" as POSIX does, an hour behind; people and browsers mean ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[+-][0-9])", "", text[:200])
    year_first = text[:4].isdigit()
    try:
        # It fills a missing field from its default, which two different defaults reveal.
        one, other = (
            parser.parse(text, default=default, yearfirst=year_first, tzinfos=_abbreviated)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        swapped = year_first and re.match(r"[0-9]{4}\D+(1[3-9]|[23][0-9])\D", text)
        if one == other and _SAYS_ITS_ORDER.search(text) and not swapped:
            if (name := one.tzname() or "").startswith("?"):
                return one.replace(tzinfo=timezone(_offset(name[1:], zone, one.year)))
            return one
    except (parser.ParserError, OverflowError):
        pass
    raise ValueError("it is not a whole date; write 2024-03-31 14:05, or give --date-format")


def _abbreviated(name: str | None, offset_seconds: int | None) -> tzinfo | None:
    """A bare abbreviation is marked, to be looked up once the year is known."""
    if offset_seconds is not None:
        return timezone(timedelta(seconds=offset_seconds))
    return None if name is None else timezone(timedelta(0), f"?{name}")


@functools.lru_cache(maxsize=1024)
def _offset(abbreviation: str, zone: tzinfo, year: int) -> timedelta:
    for month in range(1, 13):
        if (moment := datetime(year, month, 15, tzinfo=zone)).tzname() == abbreviation:
            return moment.utcoffset() or timedelta(0)
    if abbreviation not in _ZONE_HOURS:
        raise ValueError(
            f"the zone {show(abbreviation)} is unknown or ambiguous; give the --timezone that "
            "uses it, such as America/Chicago, or write an offset such as +01:00"
        )
    return timedelta(hours=_ZONE_HOURS[abbreviation])
