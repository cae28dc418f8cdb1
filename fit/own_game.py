"""Choose, among the games on a sheet of lines, those that a board is about."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from jointrank.errors import BadInput, show
from jointrank.fit.matching import Teams
from jointrank.fit.readers.games import Game
from jointrank.fit.readers.line import Line
from jointrank.fit.tally import some


def own_games(
    lines: Sequence[Line], owners: Mapping[Game, Collection[str]], teams: Teams
) -> list[Game]:
    """Return the board's game, or several if it has players from several.

    `owners` are the board's players and teams that each game has lines on. It is an error if the
    board could be about either of two games.
    """
    named = _teams_by_game(lines)
    if len(named) == 1:
        named = {game: game.teams for game in named}
    known = {game: sum(map(teams.knows, names)) for game, names in named.items()}
    halves = [game for game in named if known[game] == 1 and teams.rivals]
    games = [game for game in named if game not in halves]
    if halves and not any(owners[game] or known[game] for game in games):
        ours, stranger = sorted(named[halves[0]], key=teams.knows, reverse=True)
        raise BadInput(
            f"the sheet has {show(ours)} against {show(stranger)}, but the board's sides are "
            f"{some(teams.rivals)}; if that is the same game, say so with --alias "
            f"{show(stranger + '=NAME')}"
        )
    if len(named) == 1:
        if (
            games[0].teams
            and teams.rivals
            and teams.has_named_sides
            and not (known[games[0]] or owners[games[0]])
        ):
            raise BadInput(
                f"the sheet's game is {show(games[0].title)}, but the board's sides are "
                f"{some(teams.rivals)}; if that is the same game, say so with --alias "
                f"{show(games[0].teams[0] + '=NAME')} for each team"
            )
        return games
    whole = [game for game in games if known[game] == 2]
    found = whole or [game for game in games if owners[game] or known[game]]
    if not found or len(whole) > 1:
        raise _undecided(found or games)
    by_owner = defaultdict[str, list[Game]](list)
    for game in found:
        for name in {*owners[game], *filter(teams.knows, named[game])}:
            by_owner[name].append(game)
    if rivals := next((games for games in by_owner.values() if len(games) > 1), None):
        raise _undecided(rivals)
    return found


def where_for(games: Sequence[Game]) -> str:
    """Write the option that would keep the first of these games and not the second."""
    first, *others = (game for game in games if game.cells)
    shared = others[0].cells if others else ()
    name, cell = min(first.cells, key=shared.__contains__)
    return f"--where {show(f'{name}={cell}')}"


def refuse_mixed_games(lines: Sequence[Line], strangers: Collection[str]) -> None:
    """Refuse draws and totals that stand among other games' teams, with no column of games.

    `lines` are those that name no team or player. `strangers` are teams that the board lacks.
    """
    if lines and len(strangers) > 1:
        raise BadInput(
            f"the sheet has other games' teams, such as {some(strangers, 2)}, and no column says "
            f"which game each draw or total of {show(lines[0].market)} belongs to; add a `game` "
            "column, or keep one game's rows with --where"
        )


def _teams_by_game(lines: Sequence[Line]) -> dict[Game, Sequence[str]]:
    """Give each game its two teams, from its own columns or else from its results and handicaps."""
    sides: dict[Game, dict[str, None]] = {line.game: {} for line in lines}
    for line in lines:
        if line.lead and line.name not in ("", "home", "away"):
            sides[line.game][line.name] = None
    return {game: game.teams or list(names) * (len(names) == 2) for game, names in sides.items()}


def _undecided(games: Sequence[Game]) -> BadInput:
    return BadInput(
        f"the sheet has several games, and the board does not show which is its own: "
        f"{some(game.title for game in games)}; keep one, as with {where_for(games)}"
    )
