"""Score `game.py` before each game and in play, fitted to earlier days' games alone.

The model is compiled once. Each game's players then take the places of those in `matchup.json`.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from boxes import STINTS, Box, read_boxes
from game import FITTED, board
from numpy.typing import NDArray
from patterns import Floats, Pattern, pattern_table
from props import STATS, Prop, all_props, renamed, stand_in_props
from ratings import ROSTER, Ratings, so_far
from tabulate import tabulate
from tqdm import tqdm

from jointrank import Scanner

DAY = click.DateTime(["%Y-%m-%d"])
PLACES = list(FITTED["minutes"])
BREAKS = {"half time": 8, "three quarters": 12}  # in stints
CLOSE, ROUT = 8, 20  # leads

Paths = dict[str, NDArray[Any]]


class Leg(NamedTuple):
    """An over: where it holds among the paths, the chance that it is given, and whether it won."""

    player: str
    stat: str
    holds: NDArray[np.bool_]
    chance: float
    won: bool


class Means:
    """Means over all that was counted, with 95% intervals from resampling games."""

    def __init__(self) -> None:
        self._sums = defaultdict[str, dict[str, Floats]](dict)

    def add(self, row: str, game: Box, said: Any, happened: Any) -> None:
        sums = np.array([np.size(said), np.sum(said), np.sum(happened)], np.float64)
        self._sums[row][game.id] = sums + self._sums[row].get(game.id, 0)

    def table(self, heads: Sequence[str], places: int) -> str:
        rows = [[heads[0], "games", "number", *heads[1:], "first minus second (95% interval)"]]
        for row, games in sorted(self._sums.items()):
            sums = np.array(list(games.values()))
            count, first, second = sums.sum(0)
            resamples = np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))
            drawn = sums[resamples].sum(axis=1)
            low, high = np.quantile((drawn[:, 1] - drawn[:, 2]) / drawn[:, 0], (0.025, 0.975))
            gap, low, high = (f"{x:+.{places}f}" for x in ((first - second) / count, low, high))
            means = (f"{x / count:.{places}f}" for x in (first, second))
            rows.append([row, str(len(sums)), f"{count:,.0f}", *means, f"{gap} ({low} to {high})"])
        return tabulate(rows, tablefmt="plain", disable_numparse=True)


def simulate(scanner: Scanner, values: dict[str, Any]) -> Paths:
    """The measures of every path, under the names of this game's players."""
    places = dict(zip(values["minutes"], PLACES, strict=True))
    inputs = {"pace": values["pace"], "clock": values["clock"]}
    for name, part in values.items():
        if name == "present":
            inputs |= {places[key]: 1 if is_in else "out" for key, is_in in part.items()}
        elif isinstance(part, dict):
            inputs |= {f"{places.get(key, key)}.{name}": value for key, value in part.items()}
    scanner.apply({"inputs": inputs})
    names = {name: name for name in ("lead", "total", "overtime")}
    for player, stat in itertools.product(filter(values["present"].get, places), STATS):
        names[f"{player}.{stat}"] = f"{places[player]}.{stat}"
    table = scanner.samples(list(names.values()))
    return {name: table[column].to_numpy() for name, column in names.items()}


def chances_of_patterns(groups: Sequence[Sequence[Leg]]) -> Floats:
    """The model's chance of what happened to each group of legs. The groups are of one size.

    Each group's table of outcomes is raked until its legs have their given chances. That keeps the
    model's odds ratios, so it differs from a copula or from independence in dependence alone.
    """
    size = len(groups[0])
    bits = (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(np.bool_)
    cells = (
        sum((leg.holds == leg.won).view(np.uint8) << n for n, leg in enumerate(group))
        for group in groups
    )
    tables = 0.5 + np.array([np.bincount(each, minlength=2**size) for each in cells])
    wanted = np.array([[chance_of_winner(leg) for leg in group] for group in groups])
    for _, n in itertools.product(range(30), range(size)):
        for side, chance in ((bits[:, n], wanted[:, n]), (~bits[:, n], 1 - wanted[:, n])):
            tables[:, side] *= (chance / tables[:, side].sum(1))[:, None]
    return tables[:, -1]


def chance_of_winner(leg: Leg) -> float:
    return leg.chance if leg.won else 1 - leg.chance


def fair_leg(player: str, stat: str, values: NDArray[Any], result: float) -> Leg:
    """The over at the line that the model makes nearest to even."""
    lines = np.floor(np.median(values)) + np.array([-0.5, 0.5])
    line = min(lines, key=lambda line: abs((values > line).mean() - 0.5))
    return Leg(player, stat, values > line, float((values > line).mean()), result > line)


class Trial:
    """What the model has scored."""

    def __init__(self) -> None:
        self.patterns = list[Pattern]()
        self.across, self.live, self.games = Means(), Means(), Means()

    def before(self, game: Box, paths: Paths, props: Sequence[Prop], home: Iterable[str]) -> None:
        legs, at_home = [], set(home)
        for player, stat, line, bookmaker in props:
            holds = paths[f"{player}.{stat}"] > line
            chance = float(holds.mean().clip(0.02, 0.98)) if bookmaker is None else bookmaker
            legs.append(Leg(player, stat, holds, chance, game.so_far(stat)[player] > line))
        for size in (2, 3):
            players = (list(own) for _, own in itertools.groupby(legs, lambda leg: leg.player))
            groups = [group for own in players for group in itertools.combinations(own, size)]
            for group, chance in zip(
                groups, chances_of_patterns(groups) if groups else (), strict=True
            ):
                facts = zip(
                    *((leg.stat, leg.won, chance_of_winner(leg)) for leg in group), strict=True
                )
                self.patterns.append(Pattern(game.id, *facts, chance))

        home_score, away_score = game.score()
        lead, total = home_score - away_score, home_score + away_score
        wins = Leg(
            "",
            "result",
            paths["lead"] > 0,
            float((paths["lead"] > 0).mean().clip(0.02, 0.98)),
            lead > 0,
        )
        over = fair_leg("", "total", paths["total"], total)
        kinds = defaultdict[str, list[tuple[Leg, Leg]]](list)
        for a, b in itertools.combinations(legs, 2):
            if a.player != b.player:
                is_mate = (a.player in at_home) == (b.player in at_home)
                kinds["two players: team-mates" if is_mate else "two players: opponents"].append(
                    (a, b)
                )
        kinds["a player and the result"] = [(leg, wins) for leg in legs]
        kinds["a player and the total"] = [(leg, over) for leg in legs]
        for kind, pairs in kinds.items():
            if pairs:
                apart = [chance_of_winner(a) * chance_of_winner(b) for a, b in pairs]
                losses = -np.log(chances_of_patterns(pairs)), -np.log(apart)
                for row in {kind, kind.partition(":")[0]}:
                    self.across.add(row, game, *losses)

        had_overtime = game.cells["seconds"][STINTS].any()
        self.games.add("overtime, %", game, 100 * paths["overtime"].mean(), 100 * had_overtime)
        self.games.add("total", game, paths["total"].mean(), total)
        self.games.add("home wins, %", game, 100 * wins.chance, 100 * wins.won)
        for name, result in (("lead", lead), ("total", total)):
            values = paths[name]
            miss = abs(result - values.mean())
            self.games.add(f"{name}, mean error", game, abs(values - values.mean()).mean(), miss)

    def in_play(self, game: Box, when: str, paths: Paths, props: Sequence[Prop]) -> None:
        """Overs that the model puts between 30% and 70%. A line near the end may have none."""
        lead = abs(np.subtract(*game.score(BREAKS[when])))
        state = "close" if lead <= CLOSE else "rout" if lead >= ROUT else "between"
        for player, stat, _, _ in props:
            leg = fair_leg(player, stat, paths[f"{player}.{stat}"], game.so_far(stat)[player])
            if 0.3 <= leg.chance <= 0.7:
                for what in ["all four"] + ["points"] * (stat == "points"):
                    self.live.add(f"{what}, {when}, {state}", game, 100 * leg.chance, 100 * leg.won)


@click.command(help=__doc__)
@click.argument("season", type=click.Path(exists=True, path_type=Path))
@click.option("--odds", type=click.Path(exists=True, path_type=Path), help="Else stand-in lines.")
@click.option("--bookmaker", default="draftkings", show_default=True)
@click.option("--from", "first", type=DAY, required=True, help="The first day to score.")
@click.option("--before", type=DAY, default="9999-01-01", help="Use no game from this day on.")
@click.option("--paths", type=click.IntRange(100), default=20_000, show_default=True)
@click.option("--live-paths", type=click.IntRange(100), default=4000, show_default=True)
def main(season: Path, odds: Path | None, paths: int, live_paths: int, **given: Any) -> None:
    games = [game for game in read_boxes(season) if game.date < f"{given['before']:%Y-%m-%d}"]
    props = all_props(odds, games).get(given["bookmaker"], {}) if odds else stand_in_props(games)
    later = [g for g in games if g.date >= f"{given['first']:%Y-%m-%d}" and g.id in props]
    ratings, trial, offered, used = Ratings(games), Trial(), 0, 0
    plain = board | {"conditions": board["conditions"][:1], "combinations": []}
    with Scanner(plain | {"paths": paths}) as early, Scanner(plain | {"paths": live_paths}) as live:
        for game in tqdm(later, unit="game", leave=False, disable=None):
            fitted = ratings.matchup(game.home, game.away, game.date, game.players)
            singles = [prop for prop in props[game.id] if prop.stat in STATS]
            found = renamed(singles, [name for name in game.players if fitted["present"].get(name)])
            lines = sorted({(prop.player, prop.stat): prop for prop in found}.values())
            offered += len(singles)
            used += len(lines)
            ends = simulate(early, fitted | so_far(game, 0, fitted))
            trial.before(game, ends, lines, list(fitted["minutes"])[:ROSTER])
            for when, stints in BREAKS.items():
                trial.in_play(
                    game, when, simulate(live, fitted | so_far(game, stints, fitted)), lines
                )
    if not trial.patterns:
        raise click.ClickException("no game in those days has two lines on one player")
    click.echo(f"{len(later)} games, with {used:,} of their {offered:,} lines.\n")
    click.echo(pattern_table(trial.patterns, paths) + "\n")
    click.echo(trial.across.table(("log loss on", "model", "independence"), 5) + "\n")
    click.echo(trial.live.table(("overs in play, %", "said", "happened"), 1) + "\n")
    click.echo(trial.games.table(("before the game", "said", "happened"), 1))


if __name__ == "__main__":
    main()
