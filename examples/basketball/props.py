"""The lines that the back-test scores: a bookmaker's, or stand-ins for games that have none."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from boxes import Box
from plays import Game, files, slug

# The least average at which a stand-in line is offered.
STATS = {"points": 8, "rebounds": 2.5, "assists": 1.5, "threes": 0.8}
_NEIGHBOURS = 8
_SUFFIXES = {"jr", "sr", "ii", "iii", "iv"}


class Prop(NamedTuple):
    """Will this player go over the line?"""

    player: str
    stat: str
    line: float
    bookmaker: float | None = None  # the chance that its two prices imply, without the margin

    @property
    def counters(self) -> list[str]:
        """The measures that its line adds up."""
        return [f"{self.player}.{stat}" for stat in self.stat.split("_")]


def renamed(props: Sequence[Prop], players: Collection[str]) -> list[Prop]:
    """The lines of these players, under their names in the play-by-play."""

    def letters(name: str) -> str:
        return "".join(word for word in slug(name).split("_") if word not in _SUFFIXES)

    names = {letters(player): player for player in players}
    found = ((names.get(letters(prop.player)), prop) for prop in props)
    return [prop._replace(player=name) for name, prop in found if name]


def all_props(source: Path, games: Sequence[Game | Box]) -> dict[str, dict[str, list[Prop]]]:
    """By bookmaker and game: the last line before tip-off for each player and statistic, or sum."""
    rows = [
        row
        for _, text in files(source, (".csv",))
        for row in csv.DictReader(io.StringIO(text))
        if row.get("bookmakers.key")
        and row["bookmakers.markets.last_update"] < row["commence_time"]
    ]
    hosts = {(game.date, game.home): game.id for game in games}
    offers: dict[tuple[str, ...], dict[str, tuple[float, float]]] = defaultdict(dict)
    for row in sorted(rows, key=lambda row: row["bookmakers.markets.last_update"]):
        day = f"{datetime.fromisoformat(row['commence_time']) - timedelta(hours=8):%Y-%m-%d}"
        words = slug(row["home_team"]).split("_")
        game = hosts.get((day, words[-1])) or hosts.get((day, "_".join(words[-2:])))
        stat = row["bookmakers.markets.key"].removeprefix("player_")
        if game and STATS.keys() >= set(stat.split("_")) and row["outcomes_point"]:
            odds = round(float(row["outcomes_price"]))  # American
            chance = 100 / (100 + odds) if odds > 0 else odds / (odds - 100)
            sides = offers[row["bookmakers.key"], game, row["outcomes_description"], stat]
            sides[row["outcomes_name"]] = float(row["outcomes_point"]), chance
    props: dict[str, dict[str, list[Prop]]] = defaultdict(lambda: defaultdict(list))
    for (bookmaker, game, player, stat), sides in offers.items():
        if sides.keys() == {"Over", "Under"} and sides["Over"][0] == sides["Under"][0]:
            (line, over), (_, under) = sides["Over"], sides["Under"]
            props[bookmaker][game].append(Prop(player, stat, line, over / (over + under)))
    return props


def stand_in_props(games: Sequence[Box]) -> dict[str, list[Prop]]:
    """By game: lines at each player's average over the games on both sides of it.

    Like a bookmaker's, such a line knows of changes of role that the past alone does not show.
    The game itself is left out of the average.
    """
    careers = defaultdict(list)
    for game in games:
        box = {stat: game.so_far(stat) for stat in STATS}
        for player, side in zip(game.players, game.sides, strict=True):
            team = game.away if side else game.home
            careers[team, player].append((game.id, {stat: box[stat][player] for stat in STATS}))
    props = defaultdict(list)
    for (_, player), career in careers.items():
        for place in range(5, len(career) - 2):
            near = career[:place][-_NEIGHBOURS:] + career[place + 1 :][:_NEIGHBOURS]
            usual = {stat: mean(box[stat] for _, box in near) for stat in STATS}
            for stat, least in STATS.items():
                if usual["points"] >= STATS["points"] and usual[stat] >= least:
                    line = math.floor(usual[stat] - 0.15) + 0.5  # medians lie below means
                    props[career[place][0]].append(Prop(player, stat, line))
    return props
