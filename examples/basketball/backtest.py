"""Score player lines, with a board for each game that is fitted to earlier days' games alone.

`jointrank backtest` follows one process through one log. Here every game has its own teams and
lines, so this script drives the same fit and the same scores itself.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from convert import matchup_moves, previous_lineups
from plays import Game, read_season
from props import Prop, bookmaker_props, stand_in_props
from tqdm import tqdm

from jointrank import Scanner
from jointrank.board.reading import read_board_file
from jointrank.engine.choice import choose_engine
from jointrank.engine.protocol import Engine
from jointrank.fit.backtest import score_combinations
from jointrank.fit.fitting import FitSettings, fit_board
from jointrank.fit.matching import Matcher, NoMatch
from jointrank.fit.plot import reliability_svg
from jointrank.fit.scores import BOARD, Scores, score_table
from jointrank.fit.totals import LoggedMove, Totals, TotalsBuilder

TEMPLATE = read_board_file(Path(__file__).with_name("template.json"))
DAY = click.DateTime(["%Y-%m-%d"])


def totals_before(earlier: Sequence[Game], game: Game) -> Totals:
    builder = TotalsBuilder()
    for number, line in enumerate(matchup_moves(earlier, game.home, game.away)):
        credit = tuple(sorted(line.get("credit", {}).items()))
        move = LoggedMove(line["phase"], line.get("by"), line.get("shift", 0), credit, line["next"])
        builder.add(number, line["run"], move, 1000 * line["time"])
    return builder.build()


def priced_props(
    totals: Totals, game: Game, props: Sequence[Prop], left_out: Counter[str]
) -> dict[str, Prop]:
    """By counter: the lines of those who played, if their past has anything to count."""
    played = set().union(*game.played.values())
    matcher = Matcher(f"{player}.{prop.stat}" for player in sorted(played) for prop in props)
    priced = {}
    for prop in props:
        try:
            [counter] = matcher.counters(prop.player, prop.stat)
        except NoMatch:
            left_out["did not play, or has another name"] += 1
            continue
        if counter in totals.names:
            priced[counter] = prop._replace(player=counter.rpartition(".")[0])
        else:
            left_out["has no such play for this team"] += 1
    return priced


def score_game(
    scores: Scores,
    engine: Engine,
    board: dict[str, Any],
    game: Game,
    props: dict[str, Prop],
    playing: set[str],
) -> int:
    """Score each over, and every two and three of one player's. Returns the paths cut short."""
    counters, offers, box = list(props), list(props.values()), game.box_score()
    combinations = [(place,) for place in range(len(props))]
    for player, size in itertools.product(sorted({prop.player for prop in offers}), (2, 3)):
        own = [place for place, prop in enumerate(offers) if prop.player == player]
        combinations += itertools.combinations(own, size)
    conditions = [{"id": name, "of": name, "over": prop.line} for name, prop in props.items()]
    values = {item["id"]: 1 if item["id"] in playing else "out" for item in board["inputs"]}
    with Scanner(board | {"conditions": conditions, "combinations": []}, engine=engine) as scanner:
        named = [[counters[place] for place in members] for members in combinations]
        answer = scanner.query(named, event={"inputs": values})
    chances = np.array([price.probability for price in answer.results])
    held = np.array([[box[name] > prop.line for name, prop in props.items()]])
    singles = {BOARD: chances[: len(props)]}
    if offers[0].bookmaker is not None:
        singles["bookmaker"] = np.array([prop.bookmaker for prop in offers])
    scores.add("singles", [game.id], singles, held)
    score_combinations(scores, [game.id], combinations, chances, singles[BOARD], held)
    return answer.cut_short


@click.command(help=__doc__)
@click.argument("season", type=click.Path(exists=True, path_type=Path))
@click.option("--odds", type=click.Path(exists=True, path_type=Path), help="Else stand-in lines.")
@click.option("--bookmaker", default="draftkings", show_default=True)
@click.option("--from", "first", type=DAY, required=True, help="The first day to score.")
@click.option("--before", type=DAY, default="9999-01-01", help="Use no game from this day on.")
@click.option(
    "--half-life", type=float, multiple=True, help="In runs: two a game. Repeat to compare."
)
@click.option("--spread", multiple=True, help='A number or "estimated". Repeat to compare.')
@click.option(
    "--lineups",
    type=click.Choice(["actual", "previous"]),
    default="actual",
    show_default=True,
    help="Who is taken to play: those who did, or the last game's and those with a line.",
)
@click.option("--paths", type=click.IntRange(1), default=10_000, show_default=True)
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="An SVG file.")
def main(season: Path, odds: Path | None, paths: int, plot: Path | None, **given: Any) -> None:
    games = [game for game in read_season(season) if game.date < f"{given['before']:%Y-%m-%d}"]
    props = bookmaker_props(odds, games, given["bookmaker"]) if odds else stand_in_props(games)
    later = [g for g in games if g.date >= f"{given['first']:%Y-%m-%d}" and g.id in props]
    spreads = [None if text == "estimated" else float(text) for text in given["spread"]]
    trials = {
        FitSettings(half_life, time_bins=1, spread=spread, absences=True): Scores(paths)
        for half_life in given["half_life"] or [None]
        for spread in spreads or [None]
    }
    engine, left_out, cut_short = choose_engine().engine, Counter[str](), 0
    for game in tqdm(later, unit="game", leave=False, disable=None):
        earlier = [other for other in games if other.date < game.date]
        totals = totals_before(earlier, game)
        if not (priced := priced_props(totals, game, props[game.id], left_out)):
            continue
        playing = set().union(*game.played.values())
        if given["lineups"] == "previous":
            playing = previous_lineups(earlier, (game.home, game.away))
            playing |= {prop.player for prop in priced.values()}
        for settings, scores in trials.items():
            board = fit_board(totals, settings, TEMPLATE).board | {"paths": paths}
            cut_short += score_game(scores, engine, board, game, priced, playing)
    for settings, scores in trials.items():
        if not (report := scores.report()):
            raise click.ClickException("no game in those days has a line to score")
        spread = "estimated" if settings.spread is None else settings.spread
        games_scored = report["singles"]["runs"]
        click.echo(f"half-life {settings.half_life_runs}, spread {spread}: {games_scored} games")
        click.echo(score_table(report) + "\n")
        if plot:
            plot.write_text(reliability_svg(report), encoding="utf-8")
    for reason, count in left_out.items():
        click.echo(f"Left out: {count:,} lines of a player who {reason}.")
    click.echo(f"Paths cut short: {cut_short:,}.")


if __name__ == "__main__":
    main()
