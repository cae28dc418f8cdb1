"""Read the bets, and their prices, that one row of a sheet of lines offers."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from jointrank.amounts import plain_digits, read_amount
from jointrank.errors import show
from jointrank.fit.readers.amounts import Marks
from jointrank.fit.readers.cells import is_missing
from jointrank.fit.readers.columns import plain, words_of
from jointrank.fit.readers.line import HANDICAP, RESULT, Line
from jointrank.fit.readers.offer_columns import OfferColumns, Price
from jointrank.fit.readers.periods import is_part_of_a_game
from jointrank.fit.readers.sheets import Sheet
from jointrank.fit.readers.sides import (
    AT_LEAST,
    AT_MOST,
    BETWEEN,
    EXACTLY,
    NO,
    OVER,
    UNDER,
    YES,
    Bet,
    Inexpressible,
    agreed,
    ends_of,
    is_upward,
    read_line,
    side_of,
)

T = TypeVar("T")

_HANDICAPS = re.compile(r"(alternate|asian|european|point)?(handicap|spread|runline|puckline)s?")
_RESULTS = re.compile(
    r"h2h|moneyline|ml|1x2|match(odds|result|winner)|fulltimeresult|drawnobet|dnb"
)
_WAYS = re.compile(r"(2|3|two|three)way")
_THREE_WAY = re.compile(r"(3|three)way|1x2|european|fulltimeresult")
_REFUNDED = re.compile(r"(2|two)way|asian|drawnobet|dnb")
_DRAW = re.compile(r"(the|handicap)?(draw|tie)|x")
_DIGITS = re.compile(r"[0-9][0-9.,]*[0-9]")
_MARKED = re.compile(r"[+-]?[0-9][0-9.,' \u2019]{0,40}")
_ENDS = {"home": 0, "1": 0, "away": 1, "2": 1}


class RowReader:
    """Turns a row into lines. The sheet's other `rows` show what a doubtful cell means."""

    def __init__(
        self,
        sheet: Sheet,
        columns: OfferColumns,
        rows: Sequence[list[str]],
        renamed: Callable[[str], str],
    ) -> None:
        self._sheet, self._columns, self._renamed = sheet, columns, renamed
        self._is_of_handicaps = bool(_HANDICAPS.fullmatch(plain(sheet.names[3] or "")))
        self.has_assumed_over = False
        self._sides = defaultdict[str, set[str | None]](set)  # by market; None is a team
        self._lined = set[str]()  # the markets in which some row has a line
        numbers = set[str]()
        for cells in rows:
            market = cell_at(cells, columns.market)
            self._sides[market].add(side_of(cell_at(cells, columns.side)))
            if any(ends := self._ends(cells)):
                self._lined.add(market)
                numbers.update(_DIGITS.findall(" ".join(ends)))
        self._marks = Marks(sheet, map(read_amount, numbers))

    def offers(self, about: Line, cells: list[str]) -> Iterator[Line]:
        """Give a line for each of the row's prices, or one that says why there is none."""
        prices = self._columns.prices
        try:
            if not (about.name or about.market):
                raise ValueError("it names no counter")
            if self._columns.is_lay(cells) or "lay" in words_of(about.market):
                raise Inexpressible("prices to lay")
            about, said = self._subject(about, cells)
            if len(prices) > 1 and all(is_missing(cells[price.place]) for price in prices):
                raise ValueError("it has a price for neither side")
            found = [self._offer(about, said, cells, price) for price in prices]
            found = found or [self._offer(about, said, cells, None)]
        except Inexpressible as kind:
            found = [about._replace(bet=None, left_out=str(kind))]
        except ValueError as error:
            found = [about._replace(bet=None, fault=str(error))]
        yield from filter(None, found)

    def _subject(self, about: Line, cells: list[str]) -> tuple[Line, str | None]:
        """Return the line with its team, if it is on a team's lead, and the side that it names."""
        side, market = cell_at(cells, self._columns.side), _WAYS.sub("", plain(about.market))
        said, team = side_of(side), "" if about.name == "level" else about.name
        lead = (
            RESULT if _RESULTS.fullmatch(market) else HANDICAP * bool(_HANDICAPS.fullmatch(market))
        )
        is_level = "level" in (about.market, about.name)
        if said and (lead or is_level) and not team and self._is_a_team(side, about, cells):
            said = None
        is_sided = said or any(price.side for price in self._columns.prices)
        if is_level and not is_sided and (self._is_of_handicaps or side):
            lead = HANDICAP
        if not lead:
            return about._replace(code=side if is_level and not team else ""), said
        if is_part_of_a_game(team):
            raise Inexpressible(f"part of a game: {show(team)}")
        name = team if said else self._renamed(side) or team
        if _DRAW.fullmatch(plain(name)):
            is_a_team = lead == HANDICAP and team not in dict(about.game.cells).values()
            whose = team if is_a_team and not _DRAW.fullmatch(plain(team)) else ""
            return about._replace(name=whose, lead=lead, bet=Bet(BETWEEN, 0)), said
        if (end := _ENDS.get(plain(name))) is not None:
            name = about.game.teams[end] if about.game.says_home else ("home", "away")[end]
        return about._replace(name=name, lead=lead), said

    def _is_a_team(self, side: str, about: Line, cells: list[str]) -> bool:
        """Say whether a side such as NO, in a market on the level, is a team's code."""
        if plain(side) in map(plain, about.game.teams):
            return True
        beside = self._sides[cell_at(cells, self._columns.market)]
        takes_teams = self._is_of_handicaps or about.market != "level" or None in beside
        return side_of(side) == NO and YES not in beside and takes_teams

    def _offer(
        self, about: Line, said: str | None, cells: list[str], price: Price | None
    ) -> Line | None:
        """Read one of the row's prices, unless the row's own side shows that it is not meant."""
        named, is_wide = price and price.side, len(self._columns.prices) > 1
        is_contract = named in (YES, NO) and said not in (YES, NO)  # `said` is what it is on
        if said and named and not is_contract and is_upward(said) != is_upward(named):
            if is_wide:
                return None
            raise ValueError(f"its side is {said}, but its price is the {named}'s")
        side = said or named
        answer = named if is_contract else side if side in (YES, NO) else None
        relation = None if side in (YES, NO) else side
        if about.lead:
            bet = self._on_a_lead(about, relation, answer, cells)
        else:
            bet = self._on_a_total(relation, answer, cells)
        if price and is_wide and is_missing(cells[price.place]):
            about = about._replace(is_offered=False)
        elif price:
            odds = _cell("price", cells[price.place], price.read)
            about = about._replace(odds=odds, is_offered=odds is not None)
        try:
            return about._replace(bet=bet.as_contract(answer) if answer else bet)
        except Inexpressible as kind:
            return about._replace(bet=None, left_out=str(kind))

    def _on_a_lead(
        self, about: Line, relation: str | None, answer: str | None, cells: list[str]
    ) -> Bet:
        cell, market = self._ends(cells)[0], plain(about.market)
        is_signed = plain_digits(cell)[:1] in ("+", "-")
        if relation or (answer and not (about.name or about.bet)):
            raise ValueError(
                f"a {about.lead} is for a team, not {relation or answer}; name the team as its side"
            )
        if answer and about.lead == HANDICAP and not is_signed:
            raise ValueError(
                f"a yes on {show(cell)} may be a handicap or a margin to win by; give it its sign"
            )
        if re.fullmatch(r"\(?[0-9]+:[0-9]+\)?", cell):
            raise Inexpressible("a handicap written as a score; write it as a signed number")
        lead = 0.0
        if about.lead == HANDICAP and (cell or not about.bet):
            own, handicap = _cell("handicap", cell, self._line)
            if own:
                raise ValueError(
                    f"the handicap is {show(cell)}; write a signed number, such as -1.5"
                )
            lead = 0 - handicap
        if about.bet:
            if lead % 1:
                raise ValueError(f"a handicap of {show(cell)} has no draw")
            return Bet(BETWEEN, lead, lead)
        if lead % 1 == 0 and _THREE_WAY.search(market):
            return Bet(OVER, lead, push="lose")
        is_refunded = _REFUNDED.search(market) or about.lead == HANDICAP
        return Bet(OVER, lead, push="drop" if is_refunded else None)

    def _on_a_total(self, relation: str | None, answer: str | None, cells: list[str]) -> Bet:
        columns, (low, high) = self._columns, self._ends(cells)
        side = cell_at(cells, columns.side)
        if plain(side) in ("odd", "even"):
            raise Inexpressible("odd or even")
        if cell_at(cells, columns.market) not in self._lined:
            raise Inexpressible("it has no line; if a column holds one, name it with --line")
        is_plain = side_of(side) or self._is_in_side(cells) or (not side and (high or answer))
        if columns.side is not None and not is_plain:
            raise ValueError(f"the side is {show(side)}, but a side is over or under")
        relation = agreed(relation, side_of(cell_at(cells, columns.relation)))
        if low and high and (relation in (None, BETWEEN) or ends_of(cell_at(cells, columns.line))):
            agreed(relation, BETWEEN)
            bottom, top = (_cell("line", end, self._number) for end in (low, high))
            if bottom > top:
                raise ValueError(f"its range falls from {low} to {high}; put the lower end first")
            return Bet(BETWEEN, bottom, top)
        is_cap = bool(high) and (not low or relation in (UNDER, AT_MOST))
        own, line = _cell("line", high if is_cap else low, self._line)
        relation = agreed(relation, own) or self._by_heading(cells, is_cap)
        if relation == BETWEEN:
            raise ValueError("its range has only one end; write both in the line, as in 2-3")
        if relation is None and cell_at(cells, columns.doubtful_cap):
            raise ValueError(
                f"{show(self._sheet.header[columns.doubtful_cap or 0])} may end a range or limit "
                "the stake; rename it cap_strike or max_stake"
            )
        if relation is None and (answer or is_cap) and line % 1 == 0:
            more, over, step = ("less", UNDER, -0.5) if is_cap else ("more", OVER, 0.5)
            raise ValueError(
                f'a yes on {line:g} may mean "{line:g} or {more}" or "{over} {line:g}"; '
                f'write "{line:g} or {more}" or {line + step:g}'
            )
        self.has_assumed_over |= not (relation or answer or is_cap)
        if relation == EXACTLY:
            return Bet(BETWEEN, line, line)
        return Bet(relation or (UNDER if is_cap else OVER), line)

    def _ends(self, cells: list[str]) -> tuple[str, str]:
        """Return the text of the row's line, and that of its upper end if it is a range."""
        columns = self._columns
        low, high = (
            cell_at(cells, columns.line) or cell_at(cells, columns.floor),
            cell_at(cells, columns.cap),
        )
        if self._is_in_side(cells):
            low = cell_at(cells, columns.side)
        low, high = ("" if is_missing(end) else end for end in (low, high))
        titled = ends_of(cell_at(cells, columns.title))
        if titled and not high and (not low or low.removesuffix(".0") == titled[0]):
            return titled
        return ends_of(low) or (low, high)

    def _is_in_side(self, cells: list[str]) -> bool:
        """Say whether the row has its line where its side belongs, as in "Over 2.5" or "2-3"."""
        columns = self._columns
        has_number = re.search("[0-9]", cell_at(cells, columns.side))
        return (
            bool(has_number)
            and not cell_at(cells, columns.line)
            and not cell_at(cells, columns.floor)
        )

    def _by_heading(self, cells: list[str], is_cap: bool) -> str | None:
        """Return what a lone end means under a heading of `min` or `max`."""
        place = self._columns.cap if is_cap else self._columns.floor
        words = words_of(self._sheet.header[place]) if place is not None and cells[place] else []
        return AT_LEAST if "min" in words else AT_MOST if "max" in words else None

    def _line(self, cell: str) -> tuple[str | None, float]:
        return read_line(cell, self._number)

    def _number(self, text: str) -> float:
        """Read a line's number, which may have its thousands marked."""
        amount = read_amount(text) if _MARKED.fullmatch(plain_digits(text)) else None
        return self._marks.value(text, amount) if amount else self._sheet.number(text)


def cell_at(cells: Sequence[str], place: int | None) -> str:
    return "" if place is None else cells[place]


def _cell(what: str, cell: str, read: Callable[[str], T]) -> T:
    try:
        return read(cell)
    except ValueError as error:
        raise ValueError(f"the {what} is {show(cell)}, but {error}") from None
