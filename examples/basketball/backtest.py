"""Score player lines, with a board for each game that is fitted to earlier days' games alone.

`jointrank backtest` follows one process through one log. Here every game has its own teams and
lines, so this script drives the same fit and the same scores itself. With odds, each board is first
anchored to one bookmaker's single lines.
"""

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from boxes import read_boxes
from convert import matchup_moves, previous_lineups
from patterns import Pattern, pattern_table
from plays import Game, read_season
from props import STATS, Prop, all_props, stand_in_props
from tqdm import tqdm

from jointrank import Scanner
from jointrank.board.reading import read_board_file
from jointrank.engine.choice import choose_engine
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


class Trial:
    """What one choice of settings has scored."""

    def __init__(self, paths: int) -> None:
        self.scores, self.patterns = Scores(paths), list[Pattern]()
        self.cut_short = self.unmet = 0
        self.distances = defaultdict[str, list[float]](list)  # from the market's chances

    def score(self, scanner: Scanner, game: Game, props: dict[str, Prop]) -> None:
        """Each over, and every two and three of one player's."""
        counters, offers, box = list(props), list(props.values()), game.box_score()
        combinations = [(place,) for place in range(len(props))]
        for player, size in itertools.product(sorted({prop.player for prop in offers}), (2, 3)):
            own = [place for place, prop in enumerate(offers) if prop.player == player]
            combinations += itertools.combinations(own, size)
        answer = scanner.query([[counters[place] for place in members] for members in combinations])
        self.cut_short += answer.cut_short
        chances = np.array([price.probability for price in answer.results])
        over = [box[name] > prop.line for name, prop in props.items()]
        singles = {BOARD: chances[: len(props)]}
        if offers[0].bookmaker is not None:
            singles["bookmaker"] = np.array([prop.bookmaker for prop in offers])
            winners = [
                name if won else f"!{name}" for name, won in zip(counters, over, strict=True)
            ]
            market = np.where(over, singles["bookmaker"], 1 - singles["bookmaker"])
            joint = combinations[len(props) :]
            prices = scanner.query([[winners[place] for place in members] for members in joint])
            for members, price in zip(joint, prices.results, strict=True):
                facts = zip(*((offers[n].stat, over[n], market[n]) for n in members), strict=True)
                self.patterns.append(Pattern(game.id, *facts, price.probability))
        held = np.array([over])
        self.scores.add("singles", [game.id], singles, held)
        score_combinations(self.scores, [game.id], combinations, chances, singles[BOARD], held)

    def compare(self, scanner: Scanner, anchors: dict[str, Prop], others: Sequence[Prop]) -> None:
        """With the market's lines on anchored statistics that the board was not shown."""
        matcher, unseen = Matcher(anchors), []
        for prop in others:
            with contextlib.suppress(NoMatch):
                counters = matcher.counters(prop.player, prop.stat)
                if len(counters) > 1 or anchors[counters[0]].line != prop.line:
                    unseen.append(({"legs": [{"of": counters, "over": prop.line}]}, prop))
        prices = (
            scanner.tickets([ticket for ticket, _ in unseen], push="drop").results if unseen else []
        )
        for (_, prop), result in zip(unseen, prices, strict=True):
            kind = "other lines" if prop.stat in STATS else "sums of statistics"
            self.distances[kind].append(abs(result.price - prop.bookmaker))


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
@click.option("--anchor/--no-anchor", default=True, help="With --odds, anchor to its singles.")
@click.option("--paths", type=click.IntRange(1), default=10_000, show_default=True)
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="An SVG file.")
def main(season: Path, odds: Path | None, paths: int, plot: Path | None, **given: Any) -> None:
    games = [game for game in read_season(season) if game.date < f"{given['before']:%Y-%m-%d}"]
    books, chosen = all_props(odds, games) if odds else {}, given["bookmaker"]
    if odds:
        props = books.get(chosen, {})
    else:
        known = {game.id for game in games}
        props = stand_in_props([box for box in read_boxes(season) if box.id in known])
    later = [g for g in games if g.date >= f"{given['first']:%Y-%m-%d}" and g.id in props]
    spreads = [None if text == "estimated" else float(text) for text in given["spread"]]
    trials = {
        FitSettings(half_life, time_bins=1, spread=spread, absences=True): Trial(paths)
        for half_life in given["half_life"] or [None]
        for spread in spreads or [None]
    }
    engine, left_out = choose_engine().engine, Counter[str]()
    for game in tqdm(later, unit="game", leave=False, disable=None):
        earlier = [other for other in games if other.date < game.date]
        totals = totals_before(earlier, game)
        singles = [prop for prop in props[game.id] if prop.stat in STATS]
        if not (priced := priced_props(totals, game, singles, left_out)):
            continue
        playing = set().union(*game.played.values())
        if given["lineups"] == "previous":
            playing = previous_lineups(earlier, (game.home, game.away))
            playing |= {prop.player for prop in priced.values()}
        conditions = [{"id": name, "of": name, "over": p.line} for name, p in priced.items()]
        market = [{"leg": name, "probability": p.bookmaker} for name, p in priced.items()]
        others = [
            prop
            for name, book in books.items()
            for prop in book.get(game.id, ())
            if (prop.stat in STATS) != (name == chosen)  # its own sums, and the others' singles
        ]
        for settings, trial in trials.items():
            board = fit_board(totals, settings, TEMPLATE).board
            board |= {"paths": paths, "conditions": conditions, "combinations": []}
            for item in board["inputs"]:
                item["value"] = 1 if item["id"] in playing else "out"
            with Scanner(board, engine=engine) as scanner:
                if odds and given["anchor"]:
                    trial.unmet += sum(not target.met for target in scanner.anchor(market).market)
                trial.score(scanner, game, priced)
                trial.compare(scanner, priced, others)
    for settings, trial in trials.items():
        if not (report := trial.scores.report()):
            raise click.ClickException("no game in those days has a line to score")
        spread = "estimated" if settings.spread is None else settings.spread
        games_scored = report["singles"]["runs"]
        click.echo(f"half-life {settings.half_life_runs}, spread {spread}: {games_scored} games")
        click.echo(score_table(report) + "\n")
        if trial.patterns:
            click.echo(pattern_table(trial.patterns, paths))
        for kind, gaps in trial.distances.items():
            click.echo(
                f"From the market on {len(gaps):,} {kind}: {100 * np.mean(gaps):.2f} points."
            )
        click.echo(f"Anchors not met: {trial.unmet:,}. Paths cut short: {trial.cut_short:,}.")
        if plot:
            plot.write_text(reliability_svg(report), encoding="utf-8")
    for reason, count in left_out.items():
        click.echo(f"Left out: {count:,} lines of a player who {reason}.")


if __name__ == "__main__":
    main()
