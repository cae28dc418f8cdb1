"""Settle what a tie does to each bet. Only the other rows of its market can show that.

Where a market offers the tie as a third outcome, the bets on either side lose it. Where it offers
only the two sides, they are refunded.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jointrank.fit.readers.columns import plain
from jointrank.fit.readers.line import Line
from jointrank.fit.readers.sides import BETWEEN, OVER, UNDER, Bet
from jointrank.units import decimal_odds

_LEAST_BOOK = 0.95  # two sides whose chances add up to less have a third outcome beside them
_MOST_BOOK = 1.15
_WHOSE = (
    "the other rows do not show whose handicap the draw has; give each team its own signed "
    "handicap, and add `home_team` and `away_team` columns"
)
_ONE_SIGN = (
    "both teams have the same handicap, at odds that look like the two sides of one bet; give "
    "each team its own signed handicap, as in -1.5 and +1.5"
)


class _Row(NamedTuple):
    place: int
    line: Line
    bet: Bet


def settle_ties(lines: Sequence[Line]) -> list[Line]:
    """Return the lines with each `push` stated, and each handicap's draw given to a team."""
    markets, settled = defaultdict[object, list[_Row]](list), list(lines)
    for place, line in enumerate(lines):
        if line.bet and (line.bet.relation in (OVER, UNDER) or line.bet.is_exact):
            about = abs(line.bet.line) if line.lead else (line.name, line.bet.line)
            key = line.game, line.period, line.book, plain(line.market), line.lead, about
            markets[key].append(_Row(place, line, line.bet))
    for rows in markets.values():
        for place, line in _of_teams(rows) if rows[0].line.lead else _of_a_total(rows):
            settled[place] = line
    return settled


def _of_a_total(rows: list[_Row]) -> Iterator[tuple[int, Line]]:
    if any(row.bet.is_exact for row in rows):
        for place, line, bet in rows:
            yield place, line if bet.is_exact else line._replace(bet=bet._replace(push="lose"))


def _of_teams(rows: list[_Row]) -> Iterator[tuple[int, Line]]:
    """Settle the rows of one market whose handicaps are equal but for their signs."""
    teams = [row for row in rows if not row.bet.is_exact]
    first = teams[0].line.name if teams else ""

    def margin(name: str, bet: Bet) -> float:
        """Return the first team's lead at which the bet is tied."""
        return bet.line if plain(name) == plain(first) else 0 - bet.line

    if _share_one_sign(teams):
        yield from ((row.place, row.line._replace(bet=None, fault=_ONE_SIGN)) for row in rows)
        return
    tied = set()
    for place, line, bet in (row for row in rows if row.bet.is_exact):
        if bet.line and not line.name:
            if not (whose := _draw_of(place, rows)):
                yield place, line._replace(bet=None, fault=_WHOSE)
                continue
            name, bet = whose
            yield place, (line := line._replace(name=name, bet=bet))
        tied.add(margin(line.name, bet))
    markets = defaultdict[float, list[_Row]](list)
    for row in teams:
        markets[margin(row.line.name, row.bet)].append(row)
    for lead, sides in markets.items():
        if lead % 1:
            continue
        latest = {plain(side.line.name): side.line.odds for side in sides}
        book = sum(1 / decimal_odds(odds) if odds else 1 for odds in latest.values())
        if lead in tied or (len(latest) == 2 and book < _LEAST_BOOK):
            for place, line, bet in sides:
                yield place, line._replace(bet=bet._replace(push="lose"))
        elif len(latest) == 2:
            for place, line, bet in sides:
                yield place, line._replace(bet=bet._replace(push=bet.push or "drop"))


def _share_one_sign(teams: list[_Row]) -> bool:
    """Say whether the home team's handicap seems to be written on the away team's row as well.

    Were each the team's own, the odds would show that the bets leave a gap or overlap.
    """
    latest = {plain(row.line.name): row.line.odds for row in teams if row.line.odds}
    lines = {row.bet.line for row in teams}
    if len(latest) != 2 or len(lines) != 1 or 0 in lines:
        return False
    return _LEAST_BOOK < sum(1 / decimal_odds(odds) for odds in latest.values()) < _MOST_BOOK


def _draw_of(place: int, rows: list[_Row]) -> tuple[str, Bet] | None:
    """Find a team, and its lead, at which the draw in this place wins.

    Venues sign a draw's handicap as either team's, so the teams' rows beside it decide first.
    """
    at = next(n for n, row in enumerate(rows) if row.place == place)
    draw, three = rows[at], rows[at - at % 3 :][:3]
    draws = {row.bet.line for row in rows if row.bet.is_exact}
    for near in [three] * (len(rows) % 3 == 0) + [rows] * (len(draws) == 1):
        teams = {(row.line.name, row.bet.line) for row in near if not row.bet.is_exact}
        names, leads = {name for name, _ in teams}, {lead for _, lead in teams}
        is_whole = len(teams) == 2 or near is rows
        if is_whole and 0 < len(teams) == len(names) == len(leads):
            name, lead = min(teams)
            return name, Bet(BETWEEN, lead, lead)
    game = draw.line.game
    signs = {row.bet.line for row in rows if not row.bet.is_exact}
    return (game.teams[0], draw.bet) if game.teams and game.says_home and len(signs) != 1 else None
