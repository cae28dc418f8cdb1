"""Add conditions to a board from a sheet of lines."""

import copy
import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jointrank.board.compiler import MAX_SLOTS, compile_board
from jointrank.errors import BadInput, show
from jointrank.fit.matching import Matcher, NoMatch
from jointrank.fit.outcomes import condition_id
from jointrank.fit.readers.odds import OddsReader
from jointrank.fit.readers.sheets import Column, Sheet, plain
from jointrank.fit.tally import owner, some
from jointrank.fit.template import Document, counters_of, drop_conditions

MAX_CONDITIONS = 256

_SIDES = {
    "over": "over",
    "o": "over",
    "more": "over",
    "under": "under",
    "u": "under",
    "less": "under",
}
_BOUNDS = ("min", "max", "over", "under")


@dataclasses.dataclass(frozen=True)
class LineFormat:
    """How to read the sheet. A column left as None is found by its usual names."""

    name: str | None = None
    market: str | None = None
    side: str | None = None
    line: str | None = None
    odds: str | None = None
    odds_format: str | None = None
    where: Sequence[tuple[str, str]] = ()
    alias: Sequence[tuple[str, str]] = ()
    encoding: str | None = None
    skip_bad_lines: bool = False

    def columns(self) -> list[Column]:
        names = ("input", "player", "player name", "participant", "outcomes_description", "name")
        markets = (
            "market",
            "counter",
            "stat",
            "prop",
            "of",
            "market key",
            "bookmakers.markets.key",
        )
        sides = ("side", "over/under", "o/u", "direction", "outcome", "label", "outcomes_name")
        return [
            Column("--name", self.name, names, required=False),
            Column("--market", self.market, markets, required=False),
            Column("--side", self.side, sides, required=False),
            Column(
                "--line", self.line, ("line", "point", "handicap", "threshold", "outcomes_point")
            ),
            Column("--odds", self.odds, ("odds", "price", "outcomes_price")),
            *(Column("--where", column) for column, _ in self.where),
        ]


class Line(NamedTuple):
    """One row of a sheet."""

    name: str
    market: str
    side: str
    line: float
    odds: float | str


class Added(NamedTuple):
    """A board with its new conditions."""

    board: Document
    new: int
    repriced: int
    unmatched: list[str]


def read_lines(path: Path, form: LineFormat, notes: list[str]) -> list[Line]:
    sheet = Sheet(path, form.columns(), notes, form.encoding)
    if sheet.names[:2] == [None, None]:
        raise BadInput(f"{path}: say which columns name the counter, with --name and --market")
    if sheet.names[2] is None:
        notes.append("No column of sides was found, so every line is an over. Name it with --side.")
    rows = [(number, cells) for number, cells in sheet.rows() if _is_wanted(cells[5:], form)]
    read_odds = OddsReader(sheet, (cells[4] for _, cells in rows), form.odds_format)
    aliases, lines = {plain(theirs): ours for theirs, ours in form.alias}, []
    for number, (name, market, side, line, odds, *_) in rows:
        try:
            if not (name or market):
                raise ValueError("it names no counter")
            side = _cell("side", side, _side) if sheet.names[2] else "over"
            bound, price = _cell("line", line, sheet.number), _cell("price", odds, read_odds)
            name, market = (aliases.get(plain(text), text) for text in (name, market))
            lines.append(Line(name, market, side, bound, price))
        except ValueError as error:
            sheet.fault(number, str(error))
    sheet.finish(form.skip_bad_lines)
    if not lines:
        raise BadInput(f"{path}: there are no lines" + (" that meet --where" if form.where else ""))
    return lines


def add_lines(board: Any, lines: Iterable[Line], notes: list[str], replace: bool = False) -> Added:
    """A copy of `board` with a condition for each line that it has the counters for."""
    offers, unmatched = _match(lines, compile_board(board)[0].counters.names, notes)
    owners = {owner(counter) for counters, _ in offers.values() for counter in counters}
    if out := [i["id"] for i in board["inputs"] if i.get("value") == "out" and i["id"] in owners]:
        notes.append(f"The board has {some(out)} out, so their lines are void until that changes.")

    board = copy.deepcopy(board)
    if replace:
        drop_conditions(board, {c["id"] for c in board["conditions"] if _meaning(c) not in offers})
    existing = {_meaning(condition): condition for condition in board["conditions"]}
    repriced = len(offers.keys() & existing.keys())
    if (count := len(board["conditions"]) + len(offers) - repriced) > MAX_CONDITIONS:
        raise BadInput(
            f"these lines would make {count:,} conditions and the limit is {MAX_CONDITIONS}; "
            "keep fewer rows with --where, or drop the board's own with --replace"
        )
    for key, (counters, line) in offers.items():
        if key not in existing:
            existing[key] = _condition(counters, line, [c["id"] for c in board["conditions"]])
            board["conditions"].append(existing[key])
        existing[key]["odds"] = line.odds
    _keep_within_slots(board, notes)
    compile_board(board)
    return Added(board, len(offers) - repriced, repriced, unmatched)


def _match(
    lines: Iterable[Line], known: Iterable[str], notes: list[str]
) -> tuple[dict[tuple[Any, ...], tuple[list[str], Line]], list[str]]:
    """Each distinct line with its counters, by its meaning; and what has no counter."""
    match = functools.cache(Matcher(known).counters)
    offers: dict[tuple[Any, ...], tuple[list[str], Line]] = {}
    unmatched: dict[str, None] = {}
    repeats = 0
    for line in lines:
        try:
            counters = match(line.name, line.market)
        except NoMatch as error:
            unmatched[str(error)] = None
            continue
        key = _meaning({"of": counters, line.side: line.line})
        repeats += key in offers and offers[key][1].odds != line.odds
        offers[key] = counters, line
    if not offers:
        raise BadInput(f"no line matches a counter of the board: {', '.join(list(unmatched)[:20])}")
    if repeats:
        notes.append(f"Repeats at other odds: {repeats:,}. The last of each counts; see --where.")
    return offers, list(unmatched)


def _is_wanted(cells: Sequence[str], form: LineFormat) -> bool:
    """Every column that --where names must hold one of the values given for it."""
    pairs = zip(cells, form.where, strict=True)
    met = {column for cell, (column, value) in pairs if cell.casefold() == value.casefold()}
    return met == {column for column, _ in form.where}


def _cell(what: str, cell: str, read: Any) -> Any:
    try:
        return read(cell)
    except ValueError as error:
        raise ValueError(f"the {what} is {show(cell)}, but {error}") from None


def _side(cell: str) -> str:
    if plain(cell) not in _SIDES:
        raise ValueError("a side is over or under")
    return _SIDES[plain(cell)]


def _meaning(condition: Document) -> tuple[Any, ...]:
    return frozenset(counters_of(condition)), *(condition.get(bound) for bound in _BOUNDS)


def _condition(counters: list[str], line: Line, taken: list[str]) -> Document:
    first, *others = counters
    subject = "_".join([first, *(name.removeprefix(f"{owner(first)}.") for name in others)])
    return {
        "id": condition_id(subject, line.side, line.line, taken),
        "of": counters if others else first,
        line.side: line.line,
    }


def _keep_within_slots(board: Document, notes: list[str]) -> None:
    """Only a family of four can outgrow the limit."""
    families, count = (
        board.get("combinations", [{"size": n} for n in (2, 3, 4)]),
        len(board["conditions"]),
    )
    slots = sum(
        math.comb(len(f["from"]) if "from" in f else count, int(f["size"])) for f in families
    )
    if slots > MAX_SLOTS:
        board["combinations"] = [family for family in families if family["size"] < 4]
        notes.append(
            f"{count} conditions make {slots:,} combinations and the limit is {MAX_SLOTS:,}, so "
            "those of four are no longer ranked. They can still be queried."
        )
