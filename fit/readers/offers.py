"""Read a sheet of lines: find out what its columns hold, and then what each row offers."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar

from jointrank.errors import BadInput, show
from jointrank.fit.readers.columns import Column, Row, plain
from jointrank.fit.readers.formats import Watch
from jointrank.fit.readers.odds import OddsReader
from jointrank.fit.readers.sheets import Sheet, Source
from jointrank.fit.readers.sides import NO, OVER, UNDER, YES, read_line, side_of, strict

T = TypeVar("T")

OddsFormat = Literal["american", "decimal", "fractional", "cents", "dollars", "percent"]

HANDICAP, DRAW = "handicap", "draw"

_NAMES = (
    "input",
    "player",
    "player name",
    "participant",
    "outcomes_description",
    "name",
    "description",
    "team",
)
_MARKETS = (
    "market",
    "counter",
    "stat",
    "stat type",
    "prop",
    "of",
    "market key",
    "bookmakers.markets.key",
    "markets.key",
)
_SIDES = ("side", "over/under", "o/u", "direction", "outcome", "label", "outcomes_name")
_LINES = (
    "line",
    "point",
    "handicap",
    "spread",
    "threshold",
    "outcomes_point",
    "line score",
    "strike",
)
_ODDS = ("odds", "price", "outcomes_price", "american odds", "decimal odds", "price cents", "cents")
_PRICE_WORDS = {"odds", "price", "ask", "american", "decimal", "cents", "dollars", "percent", "pct"}
_HANDICAPS = {"handicap", "asianhandicap", "spread", "spreads", "pointspread", "alternatespreads"}
_RESULTS = {"h2h", "h2h3way", "moneyline", "1x2"}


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
        return [
            Column("--name", self.name, _NAMES, required=False),
            Column("--market", self.market, _MARKETS, required=False),
            Column("--side", self.side, _SIDES, required=False),
            Column("--line", self.line, _LINES),
            Column("--odds", self.odds, _ODDS, required=False),
            *(Column("--where", column) for column, _ in self.where),
        ]


class Line(NamedTuple):
    """One offer. A handicap is added to the lead of the team in `name`, or else to the level."""

    name: str
    market: str
    side: str  # over, under, handicap or draw
    line: float
    odds: float | str | None
    end: str = ""  # home or away, where the row says which that team is


class _Price(NamedTuple):
    """A column of odds, and the side that its name says it is for."""

    place: int
    side: str | None
    read: OddsReader


def read_lines(
    source: Source, form: LineFormat, notes: list[str], watch: Watch = iter
) -> list[Line]:
    sheet = Sheet(source, form.columns(), notes, form.encoding, takes_odds_api=True, watch=watch)
    filters = sheet.places[5:]
    rows = [row for row in sheet.rows() if _is_wanted(row[1], filters, form)]
    reader, lines = _RowReader(sheet, form, rows, notes), list[Line]()
    for number, cells in rows:
        try:
            lines += list(reader.offers(cells))
        except ValueError as error:
            sheet.fault(number, str(error))
    sheet.finish(form.skip_bad_lines)
    if not lines:
        raise BadInput(
            f"{sheet.title}: there are no lines" + (" that meet --where" if form.where else "")
        )
    if reader.has_assumed_over:
        notes.append("No column of sides was found, so every line is an over. Name it with --side.")
    return lines


class _RowReader:
    def __init__(self, sheet: Sheet, form: LineFormat, rows: list[Row], notes: list[str]) -> None:
        self._sheet, self._rows, header = sheet, rows, sheet.header
        self._aliases = {plain(theirs): ours for theirs, ours in form.alias}
        self._name, self._market, self._side, self._line, odds = sheet.places[:5]
        if self._side is None or (form.side is None and not self._holds_sides(self._side)):
            found = self._side_by_content(self._name if form.name else None)
            if found not in (None, self._name):
                notes.append(
                    f"Sides were read from {show(header[found or 0])}. If wrong, give --side."
                )
            self._side = self._side if found is None else found
        if form.name is None and self._name == self._side:
            others = ["" if place == self._side else name for place, name in enumerate(header)]
            self._name = next(iter(form.columns()[0].places(others)), None)
        if self._name is None and self._market is None:
            raise BadInput(
                f"{sheet.title}: say which columns name the counter, with --name and --market"
            )
        places = [odds] if odds is not None else self._sided_prices()
        if not places:
            notes.append(
                "No column of odds was found, so these lines have none. Name it with --odds."
            )
        self._prices = [
            _Price(at, _named_side(header[at]), self._odds_reader(at, form, notes)) for at in places
        ]
        self._is_of_handicaps = plain(sheet.names[3] or "") in _HANDICAPS
        self.has_assumed_over = False

    def offers(self, cells: list[str]) -> Iterator[Line]:
        name, market, side, line = ("" if at is None else cells[at] for at in self._places())
        name, market = self._renamed(name), self._renamed(market)
        if not (name or market):
            raise ValueError("it names no counter")
        said = side_of(side)
        prices = [price for price in self._prices if len(self._prices) == 1 or cells[price.place]]
        if self._prices and not prices:
            raise ValueError("it has a price for neither side")
        is_sided = said or any(price.side for price in prices)
        is_level = "level" in (market, name) and (self._is_of_handicaps or bool(side))
        if not is_sided and (is_level or plain(market) in _HANDICAPS | _RESULTS):
            team = self._renamed(side) or ("" if name == "level" else name)
            is_draw, is_result = plain(team) in ("draw", "tie", "x"), plain(market) in _RESULTS
            bound = 0 if is_result or is_draw else self._handicap(line)
            odds = _cell("price", cells[prices[0].place], prices[0].read) if prices else None
            yield Line(
                team, "level", DRAW if is_draw else HANDICAP, bound, odds, self._end(team, cells)
            )
            return
        if is_sided and plain(market) in _HANDICAPS:
            raise ValueError(
                "a handicap is for a team, not over or under; name the team as its side"
            )
        if self._side is not None and not said:
            raise ValueError(f"the side is {show(side)}, but a side is over or under")
        own, number = _cell("line", line, lambda cell: read_line(cell, self._sheet.number))
        self.has_assumed_over |= not (is_sided or own)
        if not prices:
            yield Line(name, market, *strict(said, own, number), None)
        for place, named, read in prices:
            if said and named and (said in (OVER, YES)) != (named in (OVER, YES)):
                if len(self._prices) > 1:
                    continue
                raise ValueError(f"its side is {said}, but its price is the {named}'s")
            yield Line(
                name,
                market,
                *strict(said or named, own, number),
                _cell("price", cells[place], read),
            )

    def _places(self) -> tuple[int | None, ...]:
        return self._name, self._market, self._side, self._line

    def _handicap(self, cell: str) -> float:
        own, number = _cell("handicap", cell, lambda text: read_line(text, self._sheet.number))
        if own:
            raise ValueError(f"the handicap is {show(cell)}; write a signed number, such as -1.5")
        return number

    def _end(self, team: str, cells: list[str]) -> str:
        named = (
            plain(column)
            for column, cell in zip(self._sheet.header, cells, strict=True)
            if cell == team
        )
        ends = {"hometeam": "home", "awayteam": "away", "home": "home", "away": "away"}
        return next((ends[name] for name in (*named, plain(team)) if name in ends), "")

    def _renamed(self, text: str) -> str:
        """An alias stands for a whole name, or for a part of a sum."""

        def renamed(part: re.Match[str]) -> str:
            return self._aliases.get(plain(part[0]), part[0])

        for part in (r"(?s).+", r"[^+&,/]+", r"[^\W_]+"):
            if (changed := re.sub(part, renamed, text)) != text:
                return changed
            if not re.search(r"[+&,/_]| and ", text):
                break
        return text

    def _holds_sides(self, place: int) -> bool:
        return any(side_of(cells[place]) for _, cells in self._rows)

    def _side_by_content(self, taken: int | None) -> int | None:
        """A column of yes and no may be any flag, unless it is all that tells two rows apart."""
        header, rows = self._sheet.header, [cells for _, cells in self._rows]

        def distinct(*places: int | None) -> int:
            return len({tuple(cells[at] for at in places if at is not None) for cells in rows})

        def is_of_sides(place: int) -> bool:
            cells = {plain(row[place]) or row[place] for row in rows}
            sides = {side_of(cell) for cell in cells if len(cell) > 1 or cells >= {"o", "u"}}
            if not sides or not sides <= {YES, NO}:
                return bool(sides - {YES, NO, None})
            offer = (self._name, self._market, self._line)
            return place == self._name or distinct(place, *offer) > distinct(*offer)

        found = [
            at for at in range(len(header)) if at not in (taken, self._line) and is_of_sides(at)
        ]
        if len(found) > 1:
            names = " and ".join(show(header[place]) for place in found)
            raise BadInput(f"{self._sheet.title}: {names} both hold sides; choose with --side")
        return found[0] if found else None

    def _sided_prices(self) -> list[int]:
        """Such as `over_odds` and `under_odds`, or `yes_ask`."""
        header = self._sheet.header
        places = [
            place
            for place, name in enumerate(header)
            if _named_side(name)
            and len(set(_words(name)) - _PRICE_WORDS) == 1
            and place != self._side
            and any(row[place] and not side_of(row[place]) for _, row in self._rows)
            and _words(name) not in (["no"], ["n"], ["y"])  # a row's number, more likely
        ]
        if "yes" in map(plain, header):
            places += [place for place, name in enumerate(header) if plain(name) == "no"]
        if len({_named_side(header[place]) in (OVER, YES) for place in places}) < len(places):
            names = ", ".join(show(header[place]) for place in places)
            raise BadInput(f"{self._sheet.title}: {names} all hold prices; choose with --odds")
        return sorted(places, key=lambda place: _named_side(header[place]) in (UNDER, NO))

    def _odds_reader(self, own: int, form: LineFormat, notes: list[str]) -> OddsReader:
        """The other side's column helps to tell how both are written."""
        header = self._sheet.header
        kinds = [[word for word in _words(name) if not side_of(word)] for name in header]
        alike = [
            at for at, name in enumerate(header) if _named_side(name) and kinds[at] == kinds[own]
        ]
        cells = [row[place] for _, row in self._rows for place in {own, *alike}]
        return OddsReader(self._sheet, header[own], cells, form.odds_format, notes)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _named_side(name: str) -> str | None:
    sides = {side_of(word) for word in _words(name)} & {OVER, UNDER, YES, NO}
    return sides.pop() if len(sides) == 1 else None


def _is_wanted(cells: Sequence[str], places: Sequence[int | None], form: LineFormat) -> bool:
    """Every column that --where names must hold one of the values given for it."""
    pairs = zip(places, form.where, strict=True)
    met = {name for at, (name, value) in pairs if cells[at or 0].casefold() == value.casefold()}
    return met == {name for name, _ in form.where}


def _cell(what: str, cell: str, read: Callable[[str], T]) -> T:
    try:
        return read(cell)
    except ValueError as error:
        raise ValueError(f"the {what} is {show(cell)}, but {error}") from None
