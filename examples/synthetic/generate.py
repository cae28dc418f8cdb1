"""Write this folder's logs and sheet again. Everything in them is made up, from known figures."""

import csv
import gzip
import json
import random
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

# How often each player shoots and takes a rebound, relative to the others.
PLAYERS = {
    "ana": (5, 1),
    "bjorn": (3, 2),
    "chloe": (3, 1),
    "dev": (2, 4),
    "eli": (2, 2),
    "fay": (1, 3),
}
MISSES_A_GAME = 0.2
SPREAD = 0.4
EFFECT = {"without": "ana", "input": "bjorn", "factor": 2.0}
GAME_SECONDS = 1800

ODDS = [
    ("Ana", "Points", "Over", 44.5, "-110"),
    ("Ana", "Points", "Under", 44.5, "-110"),
    ("Ana", "Rebounds", "Over", 6.5, "+105"),
    ("Ana", "Rebounds", "Under", 6.5, "-135"),
    ("Björn", "Points", "Over", 25.5, "1.87"),
    ("Chloé", "Points", "Under", 26.5, "10/11"),
    ("Dev", "Points + Rebounds", "Over", 39.5, "-115"),
    ("Gus", "Points", "Over", 9.5, "+120"),
]


def games(count: int = 160, seed: int = 1, effect: bool = True) -> Iterator[dict[str, Any]]:
    """One team's games, as moves. A player's form changes from game to game."""
    dice = random.Random(seed)
    for game in range(1, count + 1):
        form = {name: dice.uniform(1 - SPREAD, 1 + SPREAD) for name in PLAYERS}
        form = {name: v for name, v in form.items() if dice.random() > MISSES_A_GAME} or form
        if effect and EFFECT["without"] not in form and EFFECT["input"] in form:
            form[EFFECT["input"]] *= EFFECT["factor"]
        clock, phase = 0, "shot"
        while True:
            weights = [value * PLAYERS[name][phase == "rebound"] for name, value in form.items()]
            [by] = dice.choices(list(form), weights)
            move = _play(dice, phase, by)
            if (clock := clock + move["time"]) > GAME_SECONDS:
                break
            yield {"run": f"game {game}", "phase": phase, "by": by, **move}
            phase = move["next"]


def _play(dice: random.Random, phase: str, by: str) -> dict[str, Any]:
    if phase == "rebound":
        return {"time": 2, "credit": {f"{by}.rebounds": 1}, "next": "shot"}
    time = 6 + int(dice.random() * 16)
    [points] = dice.choices((0, 2, 3), (50, 35, 15))
    if not points:
        return {"time": time, "next": "rebound"}
    return {"time": time, "shift": points, "credit": {f"{by}.points": points}, "next": "shot"}


def tickets(count: int = 400, seed: int = 1) -> Iterator[tuple[str, str, str, str]]:
    """A help desk. Waits are skewed, and a timer closes a ticket 48 hours after it is resolved."""
    dice, opened = random.Random(seed), datetime(2025, 3, 3, 9)
    for number in range(1, count + 1):
        opened += timedelta(hours=dice.expovariate(1 / 6))
        [team] = dice.choices(("Desk", "Network", "Database"), (6, 3, 1))
        steps = [("Opened", "Desk", 0.0), ("Assigned", team, dice.expovariate(1))]
        while dice.random() < (0.1 if team == "Desk" else 0.5):
            steps.append(("Waiting", team, dice.lognormvariate(2, 1.5)))
        steps += [("Resolved", team, dice.lognormvariate(0, 1.5)), ("Closed", "", 48)]
        at = opened
        for activity, resource, hours in steps:
            at += timedelta(hours=hours)
            yield f"T{number:04}", activity, resource, f"{at:%Y-%m-%d %H:%M}"


def write(folder: Path) -> None:
    lines = [*games(), {"input": "fay", "value": "out", "at": 1}]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    (folder / "games.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    for name, rows in {
        "tickets.csv": [("case", "activity", "resource", "timestamp"), *tickets()],
        "odds.csv": [("player", "market", "side", "line", "odds"), *ODDS],
    }.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
