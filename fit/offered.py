"""Turn a sheet's offers into conditions on a board's counters, and list what is left out."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from jointrank.board.compiled import CompiledBoard
from jointrank.board.sums import sum_of
from jointrank.errors import show
from jointrank.fit.matching import Matcher, NoMatch, Teams
from jointrank.fit.own_game import own_games, refuse_mixed_games, where_for
from jointrank.fit.readers.games import Game
from jointrank.fit.readers.line import Line
from jointrank.fit.readers.offers import Offers
from jointrank.fit.readers.periods import REGULATION, is_part_of_a_game
from jointrank.fit.readers.sides import ABOVE, AT_LEAST, AT_MOST, BELOW, BETWEEN, OVER, UNDER, Bet
from jointrank.fit.tally import owner
from jointrank.fit.template import Document

_BOUNDS = {OVER: "over", ABOVE: "over", UNDER: "under", BELOW: "under"}
_BOUNDS |= {AT_LEAST: "min", AT_MOST: "max"}
_TEAM_OR_SIDE = "may be a team or a side; call the market `spread`, or write over or under"
_BEFORE_OVERTIME = "it is settled before the overtime that the board plays"


class Offered(NamedTuple):
    """A line that the board can express, and its condition, which has no id or odds yet."""

    line: Line
    condition: Document


def match_offers(
    offers: Offers, board: Document, compiled: CompiledBoard, notes: list[str]
) -> tuple[list[Offered], list[str]]:
    """Return the offers on the board's own game and counters, and a list of the others."""
    reader, left = _OnBoard(offers.lines, board, compiled), dict[str, None]()
    games = own_games(offers.lines, reader.owners(), reader.teams)
    lines = [line for line in offers.lines if line.game in games]
    has_whole_game = {line.game for line in lines if not line.period}
    matched = []
    for line in offers.lines:
        try:
            if line.game not in games:
                raise NoMatch(f"{show(line.game.title)} (another game)")
            if line.period and (line.period != REGULATION or line.game in has_whole_game):
                raise NoMatch(_other_period(line))
            if line.left_out:
                kind = "part of a game" if is_part_of_a_game(line.market) else line.left_out
                raise NoMatch(f"{show(line.market or line.name)} ({kind})")
            if len(games) > 1 and not reader.owners_of(line) and (line.lead or reader.has(line)):
                raise NoMatch(
                    f"{show(line.market or line.name)} (the board has players from several "
                    f"games; keep one, as with {where_for(games)})"
                )
            if line.fault and (not (line.name or line.market) or reader.subject(line)):
                offers.sheet.fault(line.row, line.fault)
            elif line.code and reader.teams.knows(line.code):
                offers.sheet.fault(line.row, f"{show(line.code)} {_TEAM_OR_SIDE}")
            elif line.bet:
                matched.append(Offered(line, reader.condition(line, line.bet)))
        except NoMatch as error:
            left[str(error)] = None
    offers.finish()
    _check_one_game(lines, [line for line, _ in matched if not reader.owners_of(line)], reader)
    if reader.teams.has_assumed:
        notes.append("The level was taken to be the home team's lead.")
    return matched, list(left)


def _other_period(line: Line) -> str:
    if line.period == REGULATION:
        return f"{show(REGULATION)} (the sheet also has the whole game, with its overtime)"
    return f"{show(line.period)} (part of a game; for a board of that part, give it to --where)"


def _check_one_game(lines: Sequence[Line], nameless: Sequence[Line], reader: "_OnBoard") -> None:
    teams = dict.fromkeys(line.name for line in lines if line.lead and not line.game.cells)
    teams = dict.fromkeys(name for name in teams if name not in ("", "home", "away"))
    if len(teams) > 2:
        refuse_mixed_games(nameless, [name for name in teams if not reader.teams.knows(name)])


class _OnBoard:
    """States lines in a board's own terms. Its methods raise `NoMatch` for what the board lacks."""

    def __init__(self, lines: Sequence[Line], board: Document, compiled: CompiledBoard) -> None:
        self._lines, self._compiled, self.teams = lines, compiled, Teams(board)
        self._matcher = Matcher(tuple(compiled.source.summable), {line.name for line in lines})
        self._measures = compiled.source.measures.numbers
        self._counters = functools.cache(self._counters_or_miss)
        asked_until = board.get("start", {}).get("horizon") or math.inf
        self._plays_overtime = bool(board.get("overtime")) and asked_until >= board.get(
            "horizon", 0
        )

    def has(self, line: Line) -> bool:
        return not isinstance(self._counters(line.name, line.market), str)

    def owners(self) -> dict[Game, set[str]]:
        """Find the board's players and teams that each game has lines on."""
        found = defaultdict[Game, set[str]](set)
        for line in self._lines:
            found[line.game] |= self.owners_of(line)
        return found

    def owners_of(self, line: Line) -> set[str]:
        """Return whom the row itself names. A game's total or its draw names nobody.

        Where events are not between teams, a counter with no owner stands for itself.
        """
        if line.lead:
            return {line.name} if self.teams.knows(line.name) else set()
        counters = self._counters(line.name, line.market)
        if isinstance(counters, str):
            return set()
        if not (names := set(map(owner, counters)) - {""}) and not line.game.teams:
            return set(counters) if line.game.cells else set()
        return names if len(names) == 1 or line.name else set()

    def subject(self, line: Line) -> list[str]:
        """Return the measures that the line adds up."""
        if line.lead:
            if "level" not in self._measures:
                raise NoMatch(f"{show(line.market)} (the board has no level)")
            self.teams.leads(line.name, line.game)
            return ["level"]
        if not isinstance(counters := self._counters(line.name, line.market), str):
            return counters
        if is_part_of_a_game(line.market):
            raise NoMatch(f"{show(line.market)} (part of a game)")
        raise NoMatch(counters)

    def condition(self, line: Line, bet: Bet) -> Document:
        first, *others = measures = self.subject(line)
        of = measures if others else first
        if line.lead and not self.teams.leads(line.name, line.game):
            bet = bet.mirrored()
        if self._plays_overtime:
            if line.period or (line.lead and (bet.is_exact or bet.push == "lose")):
                raise NoMatch(f"{show(line.period or line.market)} ({_BEFORE_OVERTIME})")
            if line.lead and not bet.line:  # no path ends in a tie
                bet = bet._replace(push=None)
        total = sum_of(self._compiled, of, "of")
        return {"of": of, **_bounds(bet, total.is_whole, total.reads_clock)}

    def _counters_or_miss(self, name: str, market: str) -> list[str] | str:
        try:
            counters = self._matcher.counters(name, market)
        except NoMatch as error:
            return str(error)
        is_there = set(counters) <= self._measures.keys()
        return counters if is_there else show(market or name)


def _bounds(bet: Bet, is_whole: bool, reads_clock: bool) -> Document:
    """Write a bet as a condition's bounds, and its `push` where the default would not do.

    On whole numbers, a contract or "8 or more" is the line half way to the next value.
    """
    relation, line, top, push = bet
    if relation == BETWEEN:
        return {"min": line, "max": top}
    if is_whole and relation not in (OVER, UNDER):
        half = math.ceil(line) - 0.5 if relation in (AT_LEAST, BELOW) else math.floor(line) + 0.5
        return {"over" if relation in (AT_LEAST, ABOVE) else "under": half}
    push = "lose" if relation in (ABOVE, BELOW) else push
    is_needed = push and not reads_clock and (push == "lose" or line == 0)
    return {_BOUNDS[relation]: line} | ({"push": push} if is_needed else {})
