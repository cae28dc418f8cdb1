"""Write the log of one matchup: each team's half of its earlier games, as JSON Lines of moves."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import click
import orjson
from boxes import Box
from plays import Game, read_season, slug

Line = dict[str, Any]


def matchup_moves(games: Sequence[Game], home: str, away: str) -> Iterator[Line]:
    """A run is one team's plays in one game. Whoever it faced stands in for the other team."""
    sides = {home: "home", away: "away"}
    latest = {name: team for game in games for team in sides for name in game.played.get(team, ())}
    for game in games:
        for team in filter(game.played.__contains__, sides):
            # Someone traded between the two teams must not play for both.
            names = {n: n if latest[n] == team else f"{n}_at_{team}" for n in game.played[team]}
            yield from _team_moves(game, team, sides[team], names)


def _team_moves(game: Game, team: str, side: str, names: dict[str, str]) -> Iterator[Line]:
    at_home, other_side = team == game.home, "away" if side == "home" else "home"

    def phase(home: bool, stage: str) -> str:
        return f"{side if home == at_home else other_side}_{stage}"

    phases = [phase(play.home, play.stage) for play in game.plays]
    phases.append(phase(not game.plays[-1].home, "ball"))
    clock = 0
    for play, this, following in zip(game.plays, phases, phases[1:], strict=False):
        time, clock = max(play.at_seconds - clock, 0), max(play.at_seconds, clock)
        if play.home != at_home:
            continue
        line: Line = {"run": f"{game.date} {team}", "phase": this, "time": time, "next": following}
        if play.player:
            line["by"] = by = names[play.player]
            line["credit"] = {f"{by}.{stat}": amount for stat, amount in play.credit.items()}
        if points := play.credit.get("points"):
            line["credit"][f"{side}.points"] = points
            line["shift"] = points if side == "home" else -points
        yield line


def previous_lineups(games: Sequence[Game], teams: Sequence[str]) -> set[str]:
    """Those who played in their team's last game."""
    last = {team: game.played[team] for game in games for team in teams if team in game.played}
    return set().union(*last.values())


def find_team(games: Sequence[Game | Box], name: str) -> str:
    """A team by its nickname, with or without its city."""
    teams = sorted({team for game in games for team in (game.home, game.away)})
    for team in teams:
        if f"_{slug(name)}".endswith(f"_{team}"):
            return team
    raise click.ClickException(f"no earlier game of {name!r}; the teams are {', '.join(teams)}")


@click.command(help=__doc__)
@click.argument("season", type=click.Path(exists=True, path_type=Path))
@click.argument("home")
@click.argument("away")
@click.option("--date", type=click.DateTime(["%Y-%m-%d"]), help="Use only games before this day.")
@click.option("--out", type=click.File("w", "utf-8", atomic=True), default="-")
def main(season: Path, home: str, away: str, date: Any, out: TextIO) -> None:
    games = [game for game in read_season(season) if not date or game.date < f"{date:%Y-%m-%d}"]
    home, away = find_team(games, home), find_team(games, away)
    if home == away:
        raise click.ClickException(f"{home} cannot play itself")
    moves = list(matchup_moves(games, home, away))
    playing = previous_lineups(games, (home, away))
    players = sorted({move["by"] for move in moves if "by" in move})
    statuses = [{"input": n, "value": 1 if n in playing else "out", "at": 0} for n in players]
    out.writelines(orjson.dumps(line).decode() + "\n" for line in moves + statuses)


if __name__ == "__main__":
    main()
