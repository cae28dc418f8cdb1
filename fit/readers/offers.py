"""Read a sheet of lines into offers, each with its game, period, market, bet and price."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jointrank.errors import BadInput
from jointrank.fit.readers.columns import MOST_BYTES, plain
from jointrank.fit.readers.formats import Watch
from jointrank.fit.readers.games import read_games
from jointrank.fit.readers.line import Line
from jointrank.fit.readers.offer_columns import LineFormat, OfferColumns
from jointrank.fit.readers.offer_rows import RowReader, cell_at
from jointrank.fit.readers.periods import read_periods
from jointrank.fit.readers.repeats import fault_doubtful_repeats
from jointrank.fit.readers.sheets import Sheet, Source
from jointrank.fit.readers.ties import settle_ties


class Offers(NamedTuple):
    """A sheet's offers. Report the faults that matter to `sheet`, and then call `finish`."""

    lines: list[Line]
    sheet: Sheet
    skip_bad_lines: bool

    def finish(self) -> None:
        self.sheet.finish(self.skip_bad_lines)


def read_lines(
    source: Source,
    form: LineFormat,
    notes: list[str],
    watch: Watch = iter,
    most_bytes: int = MOST_BYTES,
) -> Offers:
    """Read the rows that meet `form.where`, from a path, a file's bytes or a data frame."""
    sheet = Sheet(
        source,
        form.columns(),
        notes,
        form.encoding,
        takes_odds_api=True,
        watch=watch,
        most_bytes=most_bytes,
    )
    filters = [place or 0 for place in sheet.places[len(sheet.places) - len(form.where) :]]
    numbered = [row for row in sheet.rows() if _is_wanted(row[1], filters, form)]
    if not numbered:
        sheet.finish(form.skip_bad_lines)
        raise BadInput(
            f"{sheet.title}: there are no lines" + (" that meet --where" if form.where else "")
        )
    numbers, rows = zip(*numbered, strict=True)
    columns, renamed = OfferColumns(sheet, form, rows, notes), _renamer(form.alias)
    games = read_games(sheet, rows, columns.taken, renamed)
    periods = read_periods(sheet, rows, columns.taken, filters)
    reader, lines = RowReader(sheet, columns, rows, renamed), list[Line]()
    for number, cells, game, period in zip(numbers, rows, games, periods, strict=True):
        name, market = (renamed(cell_at(cells, place)) for place in (columns.name, columns.market))
        book = cell_at(cells, columns.book), cell_at(cells, columns.market_id)
        about = Line(number, game, period, book, name, market)
        lines += reader.offers(about, cells)
    if reader.has_assumed_over:
        notes.append("No column of sides was found, so every line is an over. Name it with --side.")
    lines = fault_doubtful_repeats(settle_ties(lines), sheet.header, dict(numbered), columns.taken)
    return Offers(lines, sheet, form.skip_bad_lines)


def _renamer(aliases: Sequence[tuple[str, str]]) -> Callable[[str], str]:
    """Make a function that applies the aliases, each to a whole name or to a part of a sum."""
    ours = {plain(theirs): name for theirs, name in aliases}

    def renamed(text: str) -> str:
        for part in (r"(?s).+", r"[^+&,/]+", r"[^\W_]+") if ours else ():
            if (changed := re.sub(part, lambda at: ours.get(plain(at[0]), at[0]), text)) != text:
                return changed
            if not re.search(r"[+&,/_]| and ", text):
                break
        return text

    return renamed


def _is_wanted(cells: Sequence[str], places: Sequence[int], form: LineFormat) -> bool:
    """Say whether every column that --where names holds one of the values given for it."""
    pairs = zip(places, form.where, strict=True)
    met = {name for at, (name, value) in pairs if cells[at].casefold() == value.casefold()}
    return met == {name for name, _ in form.where}
