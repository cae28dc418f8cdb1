"""Score player lines, with a board for each game that is fitted to earlier days' games alone.

`jointrank backtest` follows one process through one log. Here every game has its own teams and
lines, so this script makes each fit and keeps the scores itself. With odds, each board is first
anchored to one bookmaker's single lines.
"""

import itertools
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import orjson
from boxes import read_boxes
from convert import Line, matchup_moves, previous_lineups
from patterns import Pattern, pattern_table
from plays import Game, read_season
from props import STATS, Prop, all_props, renamed, stand_in_props
from tqdm import tqdm

from jointrank import Scanner, Scorecard, fit_log

TEMPLATE = Path(__file__).with_name("template.json")
FIT: dict[str, Any] = {"like": TEMPLATE, "time_bins": 1, "absences": True, "effects": False}
DAY = click.DateTime(["%Y-%m-%d"])


def fit(moves: Sequence[Line], half_life: float | None, spread: float | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "moves.jsonl")
        log.write_bytes(b"\n".join(map(orjson.dumps, moves)))
        return fit_log(log, half_life=half_life, spread=spread, check=False, progress=False, **FIT)


def priced_props(
    moves: Sequence[Line], game: Game, props: Sequence[Prop], left_out: Counter[str]
) -> dict[str, Prop]:
    """By counter: the lines of those who played, if their past has anything to count."""
    found = renamed(props, set().union(*game.played.values()))
    counted = {counter for move in moves for counter in move.get("credit", ())}
    priced = [prop for prop in found if prop.counters[0] in counted]
    left_out += {
        "did not play, or has another name": len(props) - len(found),
        "has no such play for this team": len(found) - len(priced),
    }
    return {prop.counters[0]: prop for prop in priced}


class Trial:
    """What one choice of settings has scored."""

    def __init__(self, paths: int) -> None:
        self.scores, self.patterns = Scorecard(paths), list[Pattern]()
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
        singles = {"board": chances[: len(props)]}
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
        self.scores.add("singles", [game.id], singles, over)
        for size, group in ((2, "pairs"), (3, "triples")):
            places = [place for place, members in enumerate(combinations) if len(members) == size]
            legs = np.array([combinations[place] for place in places], np.int64).reshape(-1, size)
            forecasts = {"board": chances[places], "independent": chances[legs].prod(axis=1)}
            self.scores.add(group, [game.id], forecasts, np.array(over)[legs].all(axis=1))

    def compare(self, scanner: Scanner, anchors: dict[str, Prop], others: Sequence[Prop]) -> None:
        """With the market's lines on anchored statistics that the board was not shown."""
        unseen = [
            ({"legs": [{"of": prop.counters, "over": prop.line}]}, prop)
            for prop in renamed(others, {prop.player for prop in anchors.values()})
            if anchors.keys() >= set(prop.counters)
            and (prop.stat not in STATS or anchors[prop.counters[0]].line != prop.line)
        ]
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
        (half_life, spread): Trial(paths)
        for half_life in given["half_life"] or [None]
        for spread in spreads or [None]
    }
    left_out = Counter[str]()
    for game in tqdm(later, unit="game", leave=False, disable=None):
        earlier = [other for other in games if other.date < game.date]
        moves = list(matchup_moves(earlier, game.home, game.away))
        singles = [prop for prop in props[game.id] if prop.stat in STATS]
        if not (priced := priced_props(moves, game, singles, left_out)):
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
            board = fit(moves, *settings)
            board |= {"paths": paths, "conditions": conditions, "combinations": []}
            for item in board["inputs"]:
                item["value"] = 1 if item["id"] in playing else "out"
            with Scanner(board) as scanner:
                if odds and given["anchor"]:
                    trial.unmet += sum(not target.met for target in scanner.anchor(market).market)
                trial.score(scanner, game, priced)
                trial.compare(scanner, priced, others)
    for (half_life, spread), trial in trials.items():
        if not (report := trial.scores.report()):
            raise click.ClickException("no game in those days has a line to score")
        chosen = f"half-life {half_life}, spread {'estimated' if spread is None else spread}"
        click.echo(f"{chosen}: {report['singles']['runs']} games\n{trial.scores.summary()}\n")
        if trial.patterns:
            click.echo(pattern_table(trial.patterns, paths))
        for kind, gaps in trial.distances.items():
            click.echo(
                f"From the market on {len(gaps):,} {kind}: {100 * np.mean(gaps):.2f} points."
            )
        click.echo(f"Anchors not met: {trial.unmet:,}. Paths cut short: {trial.cut_short:,}.")
        if plot:
            trial.scores.save_plot(plot)
    for reason, count in left_out.items():
        click.echo(f"Left out: {count:,} lines of a player who {reason}.")


if __name__ == "__main__":
    main()
