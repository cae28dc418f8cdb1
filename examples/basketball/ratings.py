"""Fit the inputs of `game.py` for one matchup, from the games of earlier days."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TextIO

import click
import numpy as np
from boxes import COLUMNS, STINT, STINTS, Box, read_boxes
from convert import find_team
from game import REGULATION, SECOND_CHANCE, STATS, rout
from numpy.typing import NDArray

Sums = dict[str, float]

ROSTER, SIDES = 12, ("home", "away")
SKILL_DAYS, LEAGUE_DAYS, ROLE_DAYS = 45, 10, 8  # half-lives
RECENT_GAMES = 10  # of a team, in which its players are looked for
REGULAR = 0.25  # the share of a game from which a player's absence is taken to be news
MARGIN = 0.2  # how far past margins count, beyond the rates that explain them
LEARNT = 0.3  # how far the minutes of a first half move those expected in the second

# Each rate is a count over its chances, with this many chances at the league's rate added.
PLAYER_RATES = {
    "usage": ("shots", "side_shots", 60),
    "rebounding": ("rebounds", "side_rebounds", 30),
    "passing": ("assists", "mates_baskets", 30),
    "fouling": ("fouls", "side_fouls", 40),
    "trips": ("trips", "shots", 40),
    "distance": ("threes_tried", "field_goals", 5),
    "free": ("frees", "frees_tried", 25),
    "two": ("twos", "twos_tried", 100),
    "three": ("threes", "threes_tried", 150),
}
WHIM = 0.25  # for a player whose minutes vary as much as most
_SEEN_WHIM, _WHIM_NIGHTS = 0.27, 10  # what most show, with changes of role; and its weight
_TEAM_GAMES = 12  # at the league's rate, added to a team's own


class Record:
    """Dated counts, to be added up with more weight on the recent."""

    def __init__(self) -> None:
        self.days: list[int] = []
        self._rows: list[list[float]] = []
        self._table = np.zeros((0, 0))

    def add(self, day: int, counts: Sums) -> None:
        self._names = list(counts)
        self.days.append(day)
        self._rows.append(list(counts.values()))

    def before(self, day: int, half_life: float) -> Sums:
        """The latest of the earlier days has a weight of 1."""
        if len(self._table) < len(self._rows):
            self._table = np.array(self._rows)
        days = np.array(self.days[: np.searchsorted(self.days, day)])
        if not len(days):
            return defaultdict(float)
        sums = 0.5 ** ((days[-1] - days) / half_life) @ self._table[: len(days)]
        return dict(zip(self._names, sums.tolist(), strict=True))


class Ratings:
    """A season's counts. A matchup reads only those from before its own day."""

    def __init__(self, games: Sequence[Box]) -> None:
        self._games, self._league, self._everyone = games, Record(), Record()
        self._players, self._attacks, self._defences = (
            defaultdict[str, Record](Record) for _ in "pad"
        )
        for game in games:
            day, counts = _day(game.date), _counts(game)
            self._everyone.add(day, {name: column.sum() for name, column in counts.items()})
            for name, row in zip(
                game.players, np.array(list(counts.values())).T.tolist(), strict=True
            ):
                self._players[name].add(day, dict(zip(counts, row, strict=True)))
            for side, teams in enumerate(((game.home, game.away), (game.away, game.home))):
                own = {name: column[game.sides == side].sum() for name, column in counts.items()}
                own |= {"games": 1, "plays": own["shots"] + own["turnovers"]}
                own["misses"] = own["field_goals"] - own["baskets"]
                own["home_points"] = own["points"] * (side == 0)
                for record in (self._league, self._attacks[teams[0]], self._defences[teams[1]]):
                    record.add(day, own)

    def matchup(
        self, home: str, away: str, date: str, playing: Collection[str] | None = None
    ) -> dict[str, Any]:
        """The inputs' values. Unless `playing` says otherwise, a team is as in its last game."""
        day = _day(date)
        everyone = self._everyone.before(day, SKILL_DAYS)
        fitted: dict[str, Any] = defaultdict(dict, self._teams(home, away, day))
        for team in (home, away):
            for name, share, is_present in self._roster(team, date, playing, fitted["minutes"]):
                own = self._players[name].before(day, SKILL_DAYS)
                fitted["present"][name] = is_present
                fitted["minutes"][name] = round(48 * share, 1)
                fitted["whim"][name] = round(_whim(own), 3)
                for rate, (count, chances, added) in PLAYER_RATES.items():
                    usual = _ratio(everyone[count], everyone[chances])
                    fitted[rate][name] = round(
                        (own[count] + added * usual) / (own[chances] + added), 4
                    )
        return dict(fitted)

    def _roster(
        self, team: str, date: str, playing: Collection[str] | None, taken: Collection[str]
    ) -> list[tuple[str, float, bool]]:
        """Reserves are always present, since one who played would give away a rout."""
        lineups = [
            [name for name, its in zip(game.players, game.sides, strict=True) if its == side]
            for game in self._games
            for side, own in enumerate((game.home, game.away))
            if own == team and game.date < date
        ][-RECENT_GAMES:]
        known, found = lineups[-1] if playing is None else playing, []
        for name in sorted(set().union(*lineups).difference(taken)):
            role = self._players[name].before(_day(date), ROLE_DAYS)
            share = min(max(_ratio(role["close_seconds"], role["close_time"]), 0.02), 0.85)
            found.append((name, share, share < REGULAR or name in known))
        found.sort(key=lambda each: -each[1] * (1 if each[2] else 0.3))
        return found[:ROSTER] + [(f"{team}_{n}", 0.02, False) for n in range(len(found), ROSTER)]

    def _teams(self, home: str, away: str, day: int) -> dict[str, Any]:
        season, now = (self._league.before(day, days) for days in (SKILL_DAYS, LEAGUE_DAYS))

        def edge(record: Record, count: str, chances: str) -> float:
            """A team's rate as a multiple of the league's."""
            own, added = record.before(day, SKILL_DAYS), _TEAM_GAMES / season["games"]
            rate = _ratio(
                own[count] + added * season[count], own[chances] + added * season[chances]
            )
            return _ratio(rate, _ratio(season[count], season[chances]))

        def rate(sums: Sums, count: str, chances: str) -> float:
            return _ratio(sums[count], sums[chances])

        second_chances = now["misses"] * rate(now, "put_backs", "rebounds")
        pace = now["seconds"] / 10 / (now["plays"] - (1 - SECOND_CHANCE) * second_chances)
        lately = rate(now, "points", "shots") / rate(season, "points", "shots")
        court = 2 * rate(season, "home_points", "points")
        margins = {
            team: edge(self._attacks[team], "points", "seconds")
            / edge(self._defences[team], "points", "seconds")
            for team in (home, away)
        }
        teams: dict[str, Any] = defaultdict(dict)
        for side, own, other in zip(SIDES, (home, away), (away, home), strict=True):
            attack, defence = self._attacks[own], self._defences[other]
            pace /= edge(attack, "plays", "seconds")
            shooting = edge(defence, "points", "shots") * (court if side == "home" else 2 - court)
            shooting *= (margins[own] / margins[other]) ** MARGIN
            teams["shooting"][side] = round(shooting * lately, 4)
            for name, parts in (
                ("turnovers", ("turnovers", "plays")),
                ("boards", ("put_backs", "misses")),
            ):
                value = rate(now, *parts) * edge(attack, *parts) * edge(defence, *parts)
                value /= rate(now, "rebounds", "misses") if name == "boards" else 1
                teams[name][side] = round(value, 4)
        extra_throws = now["frees_tried"] - 2 * now["trips"]
        league = {
            "and_one": _ratio(extra_throws, now["twos"]),
            "unassisted": 1 - 5 * rate(season, "assists", "mates_baskets"),
            "unclaimed": 1 / rate(now, "rebounds", "misses") - 1,
            "other_fouls": (now["fouls"] - now["trips"] - extra_throws) / now["plays"],
        }
        league = {name: round(max(value, 0), 4) for name, value in league.items()}
        return {"pace": round(pace, 3), **teams, "league": league}


def so_far(game: Box, stints: int, fitted: dict[str, Any]) -> dict[str, Any]:
    """The inputs that describe a game after this many stints, in the form of `matchup`."""
    clock, names = STINT * stints, fitted["minutes"]
    state: dict[str, Any] = {"clock": clock}
    state["score"] = dict(zip(SIDES, game.score(stints), strict=True))
    state["half_time"] = dict(zip(SIDES, game.score(min(stints, STINTS // 2)), strict=True))
    for stat in STATS:
        counts = game.so_far(stat, stints)
        state[stat] = {name: int(counts.get(name, 0)) for name in names}
    seconds, learnt = game.so_far("seconds", stints), LEARNT * clock / (REGULATION / 2)
    state["minutes"] = {
        name: usual + learnt * (48 * min(seconds.get(name, 0) / max(clock, 1), 1) - usual)
        for name, usual in names.items()
    }
    return state


def _counts(game: Box) -> dict[str, NDArray[np.float64]]:
    """Each player's counts, and the chances that he had of them."""
    counts = {name: game.cells[name].sum(0, dtype=np.float64) for name in COLUMNS}
    counts["field_goals"] = counts["twos_tried"] + counts["threes_tried"]
    counts["shots"] = counts["field_goals"] + counts["trips"]
    counts["baskets"] = counts["twos"] + counts["threes"]

    def of_side(name: str) -> NDArray[np.float64]:
        return np.bincount(game.sides, counts[name], 2)[game.sides]

    share = 5 * counts["seconds"] / of_side("seconds")
    counts |= {f"side_{name}": share * of_side(name) for name in ("shots", "rebounds", "fouls")}
    counts["mates_baskets"] = share * (of_side("baskets") - counts["baskets"])
    leads = np.r_[0, np.cumsum(game.cells["points"] @ (1 - 2 * game.sides))]
    close = np.array([1 - rout(leads[n], REGULATION - STINT * n) for n in range(STINTS)])
    counts["close_seconds"] = close @ game.cells["seconds"][:STINTS]
    counts["close_time"] = np.full(len(share), STINT * close.sum())
    close_share = (counts["close_seconds"] / counts["close_time"]).clip(0, 1)
    return counts | {"nights": np.ones(len(share)), "share": close_share, "square": close_share**2}


def _whim(own: Sums) -> float:
    """The spread of a player's share of the game, in the unit that `game.plan` gives it."""
    mean = min(max(_ratio(own["share"], own["nights"]), 0.1), 0.8)
    squares = own["square"] - _ratio(own["share"] ** 2, own["nights"])
    seen = max(squares, 0) / (mean * (1 - mean))
    return WHIM * math.sqrt((seen / _SEEN_WHIM**2 + _WHIM_NIGHTS) / (own["nights"] + _WHIM_NIGHTS))


def _day(date: str) -> int:
    return int(np.datetime64(date, "D").astype(int))


def _ratio(count: float, chances: float) -> float:
    return count / chances if chances else 0.0


def _conditions(fitted: dict[str, Any]) -> list[dict[str, Any]]:
    """A rough line on three statistics of the ten who play most."""
    names = sorted(filter(fitted["present"].get, fitted["minutes"]), key=fitted["minutes"].get)
    per_game = {
        "points": ("usage", 112),
        "rebounds": ("rebounding", 42),
        "assists": ("passing", 33),
    }
    return [
        {
            "id": f"{name}_{stat}",
            "of": f"{name}.{stat}",
            "over": math.floor(fitted["minutes"][name] / 48 * fitted[rate][name] * whole) + 0.5,
        }
        for name in reversed(names[-10:])
        for stat, (rate, whole) in per_game.items()
    ]


@click.command(help=__doc__)
@click.argument("season", type=click.Path(exists=True, path_type=Path))
@click.argument("home")
@click.argument("away")
@click.option("--date", type=click.DateTime(["%Y-%m-%d"]), help="Use only games before this day.")
@click.option("--out", type=click.File("w", "utf-8", atomic=True), default="-")
def main(season: Path, home: str, away: str, date: Any, out: TextIO) -> None:
    day = f"{date:%Y-%m-%d}" if date else "9999-01-01"
    games = [game for game in read_boxes(season) if game.date < day]
    home, away = find_team(games, home), find_team(games, away)
    if home == away:
        raise click.ClickException(f"{home} cannot play itself")
    fitted = Ratings(games).matchup(home, away, day)
    about = f"{away} at {home}, fitted to the NBA's play-by-play up to {games[-1].date}"
    parts = {"about": about, **fitted, "conditions": _conditions(fitted)}
    lines = (f"  {json.dumps(name)}: {json.dumps(part)}" for name, part in parts.items())
    out.write("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
