"""Read NBA play-by-play (the PlayByPlayV2 layout) as a chain of plays."""

import csv
import io
import json
import re
import tarfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TypeVar

import click
from anyascii import anyascii

MADE, MISSED, FREE_THROW, REBOUND, TURNOVER, SUBSTITUTION = "1", "2", "3", "4", "5", "8"
# PERSON1TYPE: the home team, the visitors, a home player, a visiting player.
IS_HOME = {"2": True, "3": False, "4": True, "5": False}

T = TypeVar("T")


@dataclass(slots=True)
class Play:
    """`stage` is ball, rebound, own_rebound, or basket_SCORER for an assist."""

    home: bool
    stage: str
    player: str | None
    at_seconds: int
    credit: dict[str, int] = field(default_factory=dict)


@dataclass
class Game:
    id: str
    date: str
    home: str
    away: str
    plays: list[Play]
    played: dict[str, set[str]]  # by team

    def box_score(self) -> Counter[str]:
        """Totals such as `nikola_jokic.points` and `nuggets.points`."""
        box: Counter[str] = Counter()
        for play in self.plays:
            box.update({f"{play.player}.{stat}": n for stat, n in play.credit.items()})
            box[f"{self.home if play.home else self.away}.points"] += play.credit.get("points", 0)
        return box


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"['.]", "", anyascii(name).lower())).strip("_")


def files(source: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[PurePosixPath, str]]:
    """The name and text of each file in a folder or a tar archive."""
    if source.is_dir():
        for path in sorted(source.rglob("*")):
            if path.suffix in suffixes:
                yield PurePosixPath(path.name), path.read_text(encoding="utf-8-sig")
        return
    if not tarfile.is_tarfile(source):
        raise click.ClickException(f"{source} is neither a folder nor a tar archive")
    with tarfile.open(source) as archive:
        for member in archive:
            if member.name.endswith(suffixes) and (file := archive.extractfile(member)):
                yield PurePosixPath(member.name), file.read().decode("utf-8-sig")


def read_games(source: Path, read: Callable[[str], T]) -> list[tuple[str, str, str, str, T]]:
    """The id, date, home team, visitors and play-by-play of each game, by date.

    A game needs both `gameplaybyplay/ID.csv` and `game_info/ID.json`.
    """
    infos, parsed = {}, {}
    for path, text in files(source, (".csv", ".json")):
        if path.suffix == ".json":
            infos[path.stem] = json.loads(text)
        elif "EVENTMSGTYPE" in text.partition("\n")[0]:
            parsed[path.stem] = read(text)
    if infos.keys().isdisjoint(parsed):
        raise click.ClickException(f"{source} has no game with both an ID.csv and an ID.json")
    games = []
    for game_id in infos.keys() & parsed.keys():
        info = infos[game_id]
        home, away = slug(info["homeTeam"]["name"]), slug(info["awayTeam"]["name"])
        games.append((game_id, info["date"], home, away, parsed[game_id]))
    return sorted(games, key=lambda game: (game[1], game[0]))


def read_season(source: Path) -> list[Game]:
    return [
        Game(game_id, date, home, away, plays, {home: played[True], away: played[False]})
        for game_id, date, home, away, (plays, played) in read_games(source, _read_game)
    ]


def rows_of(text: str) -> Iterator[tuple[dict[str, str], str, str]]:
    """Each row that is about a team or a player, with its first two players' names."""
    seen, slugs = set(), {"": ""}
    for row in csv.DictReader(io.StringIO(text)):
        # The file's order is the game's. Event numbers are not in order, and some rows repeat.
        if row["EVENTNUM"] in seen or row["PERSON1TYPE"] not in IS_HOME:
            continue
        seen.add(row["EVENTNUM"])
        names = row["PLAYER1_NAME"], row["PLAYER2_NAME"]
        slugs.update({name: slug(name) for name in names if name not in slugs})
        yield row, slugs[names[0]], slugs[names[1]]


def _read_game(text: str) -> tuple[list[Play], dict[bool, set[str]]]:
    plays: list[Play] = []
    played: dict[bool, set[str]] = {True: set(), False: set()}
    for row, player, other in rows_of(text):
        if row["EVENTMSGTYPE"] in (MADE, MISSED, FREE_THROW, REBOUND, TURNOVER, SUBSTITUTION):
            home = IS_HOME[row["PERSON1TYPE"]]
            teammate = other if row["EVENTMSGTYPE"] in (MADE, SUBSTITUTION) else ""
            played[home].update(filter(None, (player, teammate)))
            _add(plays, row, home, player or None, teammate)
    return plays, played


def _add(
    plays: list[Play], row: dict[str, str], home: bool, player: str | None, other: str
) -> None:
    kind, at = row["EVENTMSGTYPE"], elapsed_seconds(row)
    words = row["HOMEDESCRIPTION" if home else "VISITORDESCRIPTION"]
    if kind == MADE:
        credit = {"points": 3, "threes": 1} if "3PT" in words else {"points": 2}
        plays.append(Play(home, "ball", player, at, credit))
        if other:
            plays.append(Play(home, f"basket_{player}", other, at, {"assists": 1}))
    elif kind in (MISSED, TURNOVER):
        plays.append(Play(home, "ball", player, at))
    elif kind == REBOUND and player and plays:
        stage = "own_rebound" if plays[-1].home == home else "rebound"
        plays.append(Play(home, stage, player, at, {"rebounds": 1}))
    elif kind == FREE_THROW:
        # A trip to the line is one play, and an and-one belongs to its basket.
        last = next((play for play in reversed(plays) if not play.stage.startswith("basket")), None)
        if last is None or (last.stage, last.player, last.at_seconds) != ("ball", player, at):
            plays.append(last := Play(home, "ball", player, at))
        if "MISS" not in words:
            last.credit["points"] = last.credit.get("points", 0) + 1


def elapsed_seconds(row: dict[str, str]) -> int:
    period = int(row["PERIOD"])
    minutes, seconds = row["PCTIMESTRING"].split(":")
    return 720 * min(period, 4) + 300 * max(period - 4, 0) - 60 * int(minutes) - int(seconds)
