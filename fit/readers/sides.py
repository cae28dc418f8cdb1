"""The words that venues use for the sides of a line, and the bets that those words make."""

import re
from collections.abc import Callable
from typing import NamedTuple

from jointrank.amounts import plain_digits
from jointrank.board.models import Push
from jointrank.fit.readers.columns import plain

OVER, UNDER, YES, NO, AT_LEAST, AT_MOST = "over", "under", "yes", "no", "at least", "at most"
EXACTLY, BETWEEN = "exactly", "between"
ABOVE, BELOW = "above", "below"
"""A contract's over and under. A contract is never refunded, so it loses on the line itself."""

_SPELLINGS = {
    OVER: "over|o|ov|more|higher|above|more than|greater|greater than|>",
    UNDER: "under|u|un|less|fewer|lower|below|less than|fewer than|<",
    YES: "yes|y",
    NO: "no|n",
    AT_LEAST: "at least|or more|or over|or higher|or above|and over|greater or equal|plus|+|>=|≥",
    AT_MOST: "at most|or less|or fewer|or under|or lower|or below|and under|less or equal|<=|≤",
    EXACTLY: "exactly",
    BETWEEN: "between",
}
_SIDES = {plain(w) or w: side for side, words in _SPELLINGS.items() for w in words.split("|")}
_WORDS_AROUND = re.compile(r"([^0-9+.,-]*)([+-]?(?:[0-9]+[ '\u2019])*[0-9.,]*[0-9])([^0-9]*)")
_END = r"[$€£]?([+-]?[0-9.,]*[0-9])[°%]?"
_RANGE = re.compile(rf"(?:between |from )?{_END} ?(?:-|to|and) ?{_END}(?: [^\W\d]+)?", re.I)
_SPLIT = re.compile(r"[+-]?([0-9]+(?:\.[05])?) ?[,/] ?[+-]?([0-9]+(?:\.[05])?)")
_FOR_LINES = {"pk": "0", "pick": "0", "pickem": "0"}
_OPPOSITES = {ABOVE: AT_MOST, AT_MOST: ABOVE, BELOW: AT_LEAST, AT_LEAST: BELOW}
_MIRRORS = {OVER: UNDER, ABOVE: BELOW, AT_LEAST: AT_MOST}
_MIRRORS |= {down: up for up, down in _MIRRORS.items()}


class Inexpressible(Exception):
    """A sound offer that no condition can stand for. The message says what kind it is."""


class Bet(NamedTuple):
    """What a value must do for a bet to win. A range is `BETWEEN` `line` and `top`, inclusive."""

    relation: str
    line: float
    top: float = 0
    push: Push | None = None

    @property
    def is_exact(self) -> bool:
        return self.relation == BETWEEN and self.line == self.top

    def as_contract(self, side: str) -> "Bet":
        """Return the yes or the no of a contract on this bet."""
        relation = {OVER: ABOVE, UNDER: BELOW}.get(self.relation, self.relation)
        if side == NO and relation == BETWEEN:
            raise Inexpressible("a no on a range, or on one value")
        return Bet(_OPPOSITES[relation] if side == NO else relation, self.line, self.top)

    def mirrored(self) -> "Bet":
        """Return the same bet, stated on the negative of its value."""
        if self.relation == BETWEEN:
            return Bet(BETWEEN, 0 - self.top, 0 - self.line)
        return self._replace(relation=_MIRRORS[self.relation], line=0 - self.line)


def side_of(text: str) -> str | None:
    return _SIDES.get(plain(text) or plain_digits(text).strip())


def is_upward(side: str) -> bool:
    return side in (OVER, AT_LEAST, YES)


def read_line(cell: str, number: Callable[[str], float]) -> tuple[str | None, float]:
    """Return the side that a line's own cell names, as "o7.5" and "10+" do, and its number."""
    text = _FOR_LINES.get(plain(cell)) or plain_digits(cell).replace("1\u20442", ".5").replace(
        " .5", ".5"
    )
    if (split := _SPLIT.fullmatch(text)) and abs(float(split[1]) - float(split[2])) == 0.5:
        middle = (float(split[1]) + float(split[2])) / 2  # "-0.5,-1" is half a stake on each
        return None, -middle if "-" in text else middle
    parts = _WORDS_AROUND.fullmatch(text)
    if parts and (side := side_of(parts[1] + parts[3])):
        return side, number(parts[2])
    return None, number(text)


def ends_of(cell: str) -> tuple[str, str] | None:
    """Return the two ends of a range such as "2-3" or "70 to 71", if the cell holds one."""
    ends = _RANGE.fullmatch(plain_digits(cell))
    return (ends[1], ends[2]) if ends else None


def agreed(side: str | None, own: str | None) -> str | None:
    """Return the relation that a row's side and its line's own words state between them."""
    if side and own and side != own and (side, own) not in ((OVER, AT_LEAST), (UNDER, AT_MOST)):
        raise ValueError(f"its side is {side}, but its line says {own}")
    return own or side
