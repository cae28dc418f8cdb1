"""Tell which game each row of a sheet of lines is about."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from jointrank.fit.readers.columns import plain, words_of
from jointrank.fit.readers.sheets import Sheet

_IDS = ("game id", "event id", "match id", "fixture id", "game key", "game pk")
_TITLES = (
    *("game", "match", "matchup", "fixture", "game name", "match name", "event name"),
    "event ticker",
)
_HOMES, _AWAYS = ("home team", "home"), ("away team", "away", "visitor")
_STARTS = ("commence time", "start time", "kickoff", "game time", "game date", "match date")
_OF_THE_ODDS_API = ("commence time", "sport key", "bookmakers.key")
_VERSUS = re.compile(r"(.+?)(?: ?(@) ?| (at|vs?\.?|-) )(.+?)(?:,? [0-9]+[/:-][0-9].*)?", re.I)
_TIME_OF_DAY = re.compile(r"[ T]+[0-9]{1,2}:[0-9]{2}.*")


class Game(NamedTuple):
    """One game of a sheet. A sheet that names no game has a single one, with no teams."""

    cells: tuple[tuple[str, str], ...] = ()  # the columns that name it, and what they hold
    teams: tuple[str, ...] = ()  # two, with the home team first, or none
    says_home: bool = False  # and is not merely taken to list the home team first

    @property
    def title(self) -> str:
        others = [cell for _, cell in self.cells if not any(team in cell for team in self.teams)]
        return ", ".join(filter(None, [" v ".join(self.teams), *others]))

    def end_of(self, team: str) -> str:
        """Return "home" or "away" if the sheet says which the team is, or else nothing."""
        ends = dict(zip(map(plain, self.teams), ("home", "away"), strict=False))
        return ends.get(plain(team), "") if self.says_home else ""


def read_games(
    sheet: Sheet,
    rows: Sequence[list[str]],
    taken: Collection[int | None],
    renamed: Callable[[str], str],
) -> list[Game]:
    """Return each row's game. A row that leaves its game blank has that of the row above."""
    columns, games, found = _GameColumns(sheet, rows, taken), dict[object, Game](), list[Game]()
    for cells in rows:
        key, game = columns.game(cells)
        if found and not game.cells:
            found.append(found[-1])
            continue
        if key not in games:
            games[key] = game._replace(teams=tuple(map(renamed, game.teams)))
        found.append(games[key])
    return found


class _GameColumns:
    def __init__(
        self, sheet: Sheet, rows: Sequence[list[str]], taken: Collection[int | None]
    ) -> None:
        def repeating(name: str) -> int | None:
            """Find a column that may as well number or describe each row, unless it repeats."""
            place = sheet.first_of([name])
            is_shared = place is not None and len({row[place] for row in rows}) < len(rows)
            return place if is_shared else None

        def holds_fixtures(place: int) -> bool:
            """Say whether each cell is "A v B", and none only adds a market's name to a game's."""
            found = [_VERSUS.fullmatch(cell) for cell in {row[place] for row in rows} if cell]
            heads = {(m[1], *words_of(m[4])[:1]) for m in found if m and m[3] not in ("-", "at")}
            return 0 < len(heads) == len(found)

        def first(*places: int | None) -> int | None:
            return next((place for place in places if place is not None), None)

        self._header = sheet.header
        self._id = first(
            sheet.first_of(_IDS),
            None if sheet.first_of(_OF_THE_ODDS_API) is None else repeating("id"),
        )
        home, away = sheet.first_of(_HOMES), sheet.first_of(_AWAYS)
        self._ends = [] if home is None or away is None else [home, away]
        team, opponent = sheet.first_of(["team"]), sheet.first_of(["opponent", "opp"])
        self._sides = [] if team is None or opponent is None else [team, opponent]
        by_content = next(filter(holds_fixtures, range(len(sheet.header))), None)
        title = first(sheet.first_of(_TITLES), by_content, repeating("event"))
        self._title = by_content if title in taken else title
        self._start, self._day = sheet.first_of(_STARTS), sheet.first_of(["date", "week"])

    def game(self, row: list[str]) -> tuple[object, Game]:
        """Return what tells the row's game from the others, and the game as the row has it."""
        naming = self._ends or ([self._title] if self._title is not None else self._sides)
        when = self._day if self._start is None else self._start
        places = [place for place in (self._id, *naming, when) if place is not None and row[place]]
        cells = tuple((self._header[place], row[place]) for place in places)
        names, says_home = [row[place] for place in naming], bool(self._ends)
        if naming == [self._title]:
            names, says_home = _teams_in(names[0], self._header[naming[0]])
        elif not says_home:
            names.sort()
        game = Game(cells, tuple(names) if len(names) == 2 and all(names) else (), says_home)
        if self._id is not None and row[self._id]:
            return row[self._id], game
        moment = "" if when is None else row[when]
        # A plain `date` may be when each price was seen, so only its day counts.
        day = _TIME_OF_DAY.sub("", moment) if self._start is None else moment
        return (*map(plain, names), day), game


def _teams_in(title: str, column: str) -> tuple[list[str], bool]:
    """Split "A v B" or "B @ A" into its teams, and say whether it shows who is at home."""
    if plain(column) == "eventticker":  # Kalshi's: the kind of market, a dash, and the game
        return [title.split("-", 1)[-1]], False
    if not (parts := _VERSUS.fullmatch(title)):
        return [title], False
    if parts[2] or parts[3].lower() == "at":
        return [parts[4], parts[1]], True
    return [parts[1], parts[4]], False
