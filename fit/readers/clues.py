"""What a heading, or a first look at some cells, suggests about a column of a log."""

import re
from collections import Counter
from collections.abc import Sequence

from jointrank.fit.readers.columns import plain, words_of

COMPLETES = {"complete", "completed", "end", "ended", "finish", "finished", "stop", "done"}
STARTS = {"start", "started", "begin", "began"}
# The other transitions of XES's standard lifecycle.
STAGES = {"schedule", "assign", "reassign", "suspend", "resume", "withdraw", "autoskip"}
STAGES |= {"manualskip", "ateabort", "piabort"}

_OF_AN_EVENT = r"(activity|event|task|step|actual|date|time|stamp|ts|dt|at|on|of|utc)*"
_STARTING = re.compile(rf"{_OF_AN_EVENT}({'|'.join(STARTS)}){_OF_AN_EVENT}")
_ENDING = re.compile(rf"{_OF_AN_EVENT}({'|'.join(COMPLETES)}|completion){_OF_AN_EVENT}")
_OTHER_TIMES = re.compile(
    r"plan|schedul|due|deadline|target|sla|expect|estimat|prev|next|birth|dob|enabl|contract"
)
_OTHER_UNLESS_A_START = re.compile(r"case|last|local|utc|gmt|sys|updat|modif|ingest|load|export")
_SAYS_TIME = re.compile(r"(time|date|stamp)$|^(time|date)(?![a-z])|(^|[^a-z])(ts|at|when)$")
_LOOKS_LIKE_TIME = re.compile(
    r"[0-9]{1,2}:[0-9]{2}|[0-9]{1,4}([./-])[0-9]{1,2}\1[0-9]{2,4}|[0-9][ -][A-Za-z]{3}[ -][0-9]{2}"
)
_COUNTS_TIME = re.compile(r"[0-9]{10,19}([.,][0-9]+)?|[2-7][0-9]{4}[.,][0-9]+")
_WHOLE_DATE = re.compile(r"[0-9]{4}([./-])[0-9]{1,2}\1[0-9]|[0-9]([./-])[0-9]{1,2}\2[0-9]{4}")
_TIME_OF_DAY = re.compile(r"[0-9]{1,2}:[0-9]{2}[^/-]*")


def says_time(heading: str) -> bool:
    return bool(_SAYS_TIME.search(heading.lower()))


def says_start(heading: str) -> bool:
    """Say whether a heading such as `Start Date` can only mean when the row's own event began."""
    return bool(_STARTING.fullmatch(plain(heading)))


def says_end(heading: str) -> bool:
    return bool(_ENDING.fullmatch(plain(heading)))


def says_another_time(heading: str) -> bool:
    """Say whether a heading names a plan, a record's own history, or a time in a second zone."""
    words = words_of(heading)
    is_other = STARTS.isdisjoint(words) and any(map(_OTHER_UNLESS_A_START.match, words))
    return is_other or any(map(_OTHER_TIMES.match, words))


def are_written_times(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(_LOOKS_LIKE_TIME.search(cell)) for cell in cells) > len(cells)


def may_be_times(heading: str, cells: Sequence[str]) -> bool:
    """Say whether a column has dates or times, or numbers as large as a clock's."""
    are_counts = 2 * sum(bool(_COUNTS_TIME.fullmatch(cell)) for cell in cells) > len(cells)
    return says_start(heading) or says_end(heading) or are_counts or are_written_times(cells)


def are_words(cells: Sequence[str]) -> bool:
    return bool(cells) and not any(re.search("[0-9]", cell) for cell in cells)


def have_dates(cells: Sequence[str]) -> bool:
    return any(map(_WHOLE_DATE.search, cells))


def are_times_of_day(cells: Sequence[str]) -> bool:
    return bool(cells) and all(map(_TIME_OF_DAY.fullmatch, cells))


def may_be_stages(cells: Sequence[str]) -> bool:
    """Say whether a column shares two words, or is largely of `start`, `complete` and such."""
    words = STARTS | COMPLETES | STAGES
    counts = Counter(cells).values()
    is_twofold = len(counts) == 2 and 4 * min(counts) >= len(cells) and are_words(cells)
    return is_twofold or 3 * sum(plain(cell) in words for cell in cells) >= len(cells) > 0
