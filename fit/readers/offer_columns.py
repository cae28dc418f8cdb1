"""How to read a sheet of lines, and which of its columns holds what."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, NamedTuple

from jointrank.errors import BadInput, show
from jointrank.fit.readers.columns import Column, plain, words_of
from jointrank.fit.readers.odds import OddsReader
from jointrank.fit.readers.sheets import Sheet
from jointrank.fit.readers.sides import NO, OVER, UNDER, YES, is_upward, side_of

OddsFormat = Literal["american", "decimal", "fractional", "cents", "dollars", "percent"]

_NAMES = (
    *("input", "player", "player name", "participant", "outcomes_description", "name"),
    *("description", "team", "selection", "runner", "runner name"),
)
_MARKETS = (
    *("market", "counter", "stat", "stat type", "prop", "of", "market key"),
    *("bookmakers.markets.key", "markets.key", "market name"),
)
_SIDES = ("side", "over/under", "o/u", "direction", "outcome", "label", "outcomes_name")
_LINES = (
    *("line", "point", "handicap", "spread", "threshold", "outcomes_point", "line score"),
    "strike",
)
_ODDS = (
    *("odds", "price", "outcomes_price", "american odds", "decimal odds", "price cents", "cents"),
    *("back odds", "back price", "back"),
)
_ASKS = ("yes ask", "yes ask dollars", "yes price")
_RELATIONS = ("strike type", "comparison", "operator")
_TITLES = ("yes_sub_title", "subtitle", "range", "bracket", "bucket")
_BOOKS = (
    *("bookmakers.key", "bookmaker key", "bookmaker", "book key", "book", "sportsbook"),
    *("bookie", "venue", "site", "source"),
)
_MARKET_IDS = ("market id", "market type")
_PRICE_WORDS = {"odds", "price", "ask", "american", "decimal", "cents", "dollars", "percent", "pct"}
_LOW, _HIGH = {"floor", "lower", "low", "min", "from"}, {"cap", "upper", "high", "max", "to"}
_BOUND_WORDS = {"strike", "bound", "line", "range", "threshold"}
_FIRST_OF_A_RANGE = (*_LOW, *(f"{low} {word}" for low in _LOW for word in _BOUND_WORDS))
_OF_NAMES = {"player", "playername", "team", "opponent", "opp", "hometeam", "awayteam"}
_TRADES = {"back": False, "buy": False, "ask": False, "lay": True, "sell": True, "bid": True}


@dataclasses.dataclass(frozen=True)
class LineFormat:
    """How to read the sheet. A column left as None is found by its name, or by what it holds."""

    name: str | None = None
    market: str | None = None
    side: str | None = None
    line: str | None = None
    odds: str | None = None
    odds_format: OddsFormat | None = None
    where: Sequence[tuple[str, str]] = ()
    alias: Sequence[tuple[str, str]] = ()
    encoding: str | None = None
    skip_bad_lines: bool = False

    def columns(self) -> list[Column]:
        """List the five main columns, then the two that every header has, then the filters."""
        figures, subjects = (*_LINES, *_ODDS, *_ASKS, *_FIRST_OF_A_RANGE), (*_NAMES, *_MARKETS)
        return [
            Column("--name", self.name, _NAMES, required=False),
            Column("--market", self.market, _MARKETS, required=False),
            Column("--side", self.side, _SIDES, required=False),
            Column("--line", self.line, _LINES, required=False),
            Column("--odds", self.odds, _ODDS, required=False),
            Column("--line", None, figures, not (self.line or self.odds), spare=True),
            Column("--name, --market", None, subjects, not (self.name or self.market), spare=True),
            *(Column("--where", column) for column, _ in self.where),
        ]


class Price(NamedTuple):
    """A column of odds, and the side that its name says it is for."""

    place: int
    side: str | None
    read: OddsReader


class OfferColumns:
    """The place in the header of each part of an offer, or None if the sheet lacks that part."""

    def __init__(
        self, sheet: Sheet, form: LineFormat, rows: Sequence[list[str]], notes: list[str]
    ) -> None:
        self._sheet, self._rows, self._notes = sheet, rows, notes
        self.name, self.market, self.side, self.line, odds = sheet.places[:5]
        self.relation, self.title = sheet.first_of(_RELATIONS), sheet.first_of(_TITLES)
        self.book, self.market_id = sheet.first_of(_BOOKS), sheet.first_of(_MARKET_IDS)
        self.floor, self.cap = self._ends_of_a_range()
        self._trade = next(filter(self._holds_trades, range(len(sheet.header))), None)
        self._lay = sheet.first_of(("is lay", "lay"))
        self.doubtful_cap = sheet.first_of(("max", "to")) if self.cap is None else None
        self._find_sides(form)
        places = [odds] if odds is not None else self._sided_prices()
        if not places:
            notes.append(
                "No column of odds was found, so these lines have none. Name it with --odds."
            )
        self.prices = [
            Price(at, _named_side(sheet.header[at]), self._odds_reader(at, form)) for at in places
        ]

    @property
    def taken(self) -> set[int | None]:
        """The columns that state the bet and its price."""
        bet = {self.name, self.market, self.side, self.line, self.floor, self.cap}
        return bet | {self.book, *(price.place for price in self.prices)}

    def is_lay(self, cells: list[str]) -> bool:
        """Say whether the row's price is one at which to take the other side."""
        if self._lay is not None and plain(cells[self._lay]) in ("true", "yes", "1"):
            return True
        return self._trade is not None and _TRADES.get(plain(cells[self._trade]), False)

    def _holds_trades(self, place: int) -> bool:
        cells = filter(None, (row[place] for row in self._rows))
        is_filled = place != self.name and any(row[place] for row in self._rows)
        return is_filled and all(plain(cell) in _TRADES for cell in cells)

    def _ends_of_a_range(self) -> tuple[int | None, int | None]:
        """Find `floor_strike` and `cap_strike`, or the like.

        Beside a column of lines, a bare `min` or `max` is more likely to be a limit on the stake.
        """
        words = [set(words_of(name)) for name in self._sheet.header]

        def named(ends: set[str], bare: set[str]) -> int | None:
            fitting = (
                place
                for place, own in enumerate(words)
                if own & ends and own <= ends | _BOUND_WORDS and (len(own) > 1 or own <= bare)
            )
            return next(fitting, None)

        is_alone = self.line is None or bool(words[self.line] & _LOW)
        cap = named(_HIGH, _HIGH if is_alone else {"cap", "upper"})
        return named(_LOW, _LOW if is_alone and cap is not None else {"floor"}), cap

    def _find_sides(self, form: LineFormat) -> None:
        header = self._sheet.header
        if self.side == self._trade:
            others = ["" if place == self._trade else name for place, name in enumerate(header)]
            self.side = next(iter(Column("--side", None, _SIDES).places(others)), None)
        if self.side is None or (form.side is None and not self._holds_sides(self.side)):
            found = self._side_by_content(self.name if form.name else None)
            if found not in (None, self.name):
                self._notes.append(
                    f"Sides were read from {show(header[found or 0])}. If wrong, give --side."
                )
            self.side = self.side if found is None else found
        if form.name is None and self.name == self.side:
            others = ["" if place == self.side else name for place, name in enumerate(header)]
            self.name = next(iter(form.columns()[0].places(others)), None)
        if self.name is None and self.market is None:
            raise BadInput(
                f"{self._sheet.title}: say which columns name the counter, with --name and --market"
            )

    def _holds_sides(self, place: int) -> bool:
        return any(side_of(cells[place]) for cells in self._rows)

    def _side_by_content(self, taken: int | None) -> int | None:
        """Find the one column that holds sides.

        A column of yes and no may be any flag, unless it is all that tells two rows apart.
        """
        header, rows = self._sheet.header, self._rows

        def distinct(*places: int | None) -> int:
            return len({tuple(cells[at] for at in places if at is not None) for cells in rows})

        def is_of_sides(place: int) -> bool:
            if plain(header[place]) in _OF_NAMES:  # where NO is New Orleans
                return False
            cells = {plain(row[place]) or row[place] for row in rows}
            sides = {side_of(cell) for cell in cells if len(cell) > 1 or cells >= {"o", "u"}}
            if not sides or not sides <= {YES, NO}:
                return bool(sides - {YES, NO, None})
            offer = (self.name, self.market, self.line, self.floor, self.cap)
            return place == self.name or distinct(place, *offer) > distinct(*offer)

        others = (taken, self.line, self.relation, self._lay)
        found = [at for at in range(len(header)) if at not in others and is_of_sides(at)]
        if len(found) > 1:
            names = " and ".join(show(header[place]) for place in found)
            raise BadInput(f"{self._sheet.title}: {names} both hold sides; choose with --side")
        return found[0] if found else None

    def _sided_prices(self) -> list[int]:
        """Find such columns as `over_odds` and `under_odds`, or `yes_ask`."""
        header = self._sheet.header
        places = [
            place
            for place, name in enumerate(header)
            if _named_side(name)
            and len(set(words_of(name)) - _PRICE_WORDS) == 1
            and place not in (self.side, self.line, self.floor)
            and any(row[place] and not side_of(row[place]) for row in self._rows)
            and words_of(name) not in (["no"], ["n"], ["y"])  # a row's number, more likely
        ]
        if "yes" in map(plain, header):
            places += [place for place, name in enumerate(header) if plain(name) == "no"]
        # Kalshi gives each price twice, and only the one in dollars has fractions of a cent.
        names = {plain(header[place]) for place in places}
        places = [place for place in places if f"{plain(header[place])}dollars" not in names]
        upward = {place: is_upward(_named_side(header[place]) or "") for place in places}
        if len(set(upward.values())) < len(places):
            listed = ", ".join(show(header[place]) for place in places)
            raise BadInput(f"{self._sheet.title}: {listed} all hold prices; choose with --odds")
        return sorted(places, key=lambda place: not upward[place])

    def _odds_reader(self, own: int, form: LineFormat) -> OddsReader:
        """Make a column's reader. The other side's column helps to tell how both are written."""
        header = self._sheet.header
        kinds = [[word for word in words_of(name) if not side_of(word)] for name in header]
        alike = [
            at for at, name in enumerate(header) if _named_side(name) and kinds[at] == kinds[own]
        ]
        cells = [row[place] for row in self._rows for place in {own, *alike}]
        return OddsReader(self._sheet, header[own], cells, form.odds_format, self._notes)


def _named_side(name: str) -> str | None:
    sides = {side_of(word) for word in words_of(name)} & {OVER, UNDER, YES, NO}
    return sides.pop() if len(sides) == 1 else None
