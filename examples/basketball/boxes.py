"""Read NBA play-by-play as box scores, with one for every three minutes of a game."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from plays import (
    FREE_THROW,
    IS_HOME,
    MADE,
    MISSED,
    REBOUND,
    SUBSTITUTION,
    TURNOVER,
    elapsed_seconds,
    read_games,
    rows_of,
)

FOUL = "6"
STINT, STINTS = 180, 16  # seconds in one, and how many make regulation. One more holds overtime.
COLUMNS = ["seconds", "points", "rebounds", "assists", "threes", "fouls", "turnovers"]
COLUMNS += ["twos", "twos_tried", "threes_tried", "frees", "frees_tried", "trips", "put_backs"]
_CELL = np.dtype([(name, np.float32) for name in COLUMNS])


class Box(NamedTuple):
    """One game. Side 0 is the home team."""

    id: str
    date: str
    home: str
    away: str
    players: list[str]
    sides: NDArray[np.int64]  # [player]
    cells: NDArray[np.void]  # [stint, player] -> `COLUMNS`

    def so_far(self, column: str, stints: int = STINTS + 1) -> dict[str, float]:
        """Each player's total after this many stints."""
        return dict(zip(self.players, self.cells[column][:stints].sum(0).tolist(), strict=True))

    def score(self, stints: int = STINTS + 1) -> tuple[int, int]:
        home, away = np.bincount(self.sides, self.cells["points"][:stints].sum(0), 2)
        return int(home), int(away)


def read_boxes(source: Path) -> list[Box]:
    return [Box(*about, *box) for *about, box in read_games(source, _read_box)]


def _read_box(text: str) -> tuple[list[str], NDArray[np.int64], NDArray[np.void]]:
    counts: Counter[tuple[int, str, str]] = Counter()
    sides: dict[str, int] = {}
    spells = defaultdict[tuple[int, str], list[int]](list)  # when he came and went in a period
    shooting_side = 0
    for row, player, other in rows_of(text):
        kind, home, period = row["EVENTMSGTYPE"], IS_HOME[row["PERSON1TYPE"]], int(row["PERIOD"])
        words, at = row["HOMEDESCRIPTION" if home else "VISITORDESCRIPTION"], elapsed_seconds(row)
        credit = _credit(kind, words, home == shooting_side)
        if not player or not (credit or kind == SUBSTITUTION):
            continue
        shooting_side = home if kind in (MISSED, FREE_THROW) else shooting_side
        stint = min(at // STINT, 4 * period - 1) if period <= 4 else STINTS
        counts.update({(stint, player, column): n for column, n in credit.items()})
        for name in (player, other) if kind == MADE and other else (player,):
            sides[name] = int(not home)
            spells.setdefault((period, name), [_end_of(period - 1)])
        if kind == MADE and other:
            counts[stint, other, "assists"] += 1
        elif kind == SUBSTITUTION and other:
            sides[other] = int(not home)
            for name, is_on in ((player, 1), (other, 0)):
                if len(spells[period, name]) % 2 == is_on:
                    spells[period, name].append(at)
    places = {name: place for place, name in enumerate(sides)}
    cells = np.zeros((STINTS + 1, len(places)), _CELL)
    for (stint, name, column), count in counts.items():
        cells[column][stint, places[name]] = count
    edges = np.r_[STINT * np.arange(STINTS + 1), np.inf]
    for (period, name), times in spells.items():
        for came, went in zip(times[::2], [*times[1::2], _end_of(period)], strict=False):
            cells["seconds"][:, places[name]] += np.diff(edges.clip(came, went))
    return list(places), np.array(list(sides.values())), cells


def _credit(kind: str, words: str, is_shooting_side: bool) -> dict[str, int]:
    if kind in (MADE, MISSED):
        name, worth = ("threes", 3) if "3PT" in words else ("twos", 2)
        return {f"{name}_tried": 1} | ({name: 1, "points": worth} if kind == MADE else {})
    if kind == FREE_THROW:
        made, is_trip = "MISS" not in words, "1 of 2" in words or "1 of 3" in words
        return {"frees_tried": 1, "frees": made, "points": made, "trips": is_trip}
    if kind == REBOUND:
        return {"rebounds": 1, "put_backs": is_shooting_side}
    if kind == FOUL and "T.FOUL" not in words.upper():
        return {"fouls": 1}
    return {"turnovers": 1} if kind == TURNOVER else {}


def _end_of(period: int) -> int:
    return 720 * min(period, 4) + 300 * max(period - 4, 0)
