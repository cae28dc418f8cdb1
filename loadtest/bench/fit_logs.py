"""Seeded synthetic logs, for the benchmark of ingest and effects and for their tests."""

import json
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.fit.totals import LoggedMove, Totals, TotalsBuilder

_TEAMS, _SQUAD, _PLAYING, _PLAYS_PER_GAME = 30, 13, 10, 460
_PLAYS: list[tuple[str, int, dict[str, int]]] = [
    ("makes a driving layup", 2, {"points": 2}),
    ("makes a 26-foot jump shot", 3, {"points": 3, "threes": 1}),
    ("makes a free throw", 1, {"points": 1}),
    ("misses a pull-up jump shot", 0, {}),
    ("takes the defensive rebound", 0, {"rebounds": 1}),
    ("loses the ball out of bounds", 0, {"turnovers": 1}),
    ("finds the open shooter", 0, {"assists": 1}),
]
_SURNAMES = ("Anderson", "Petrović", "Okafor", "Williams", "Núñez", "Lee", "Thompson")


def season_lines(count: int, seed: int = 0) -> Iterator[bytes]:
    """Play-by-play of a league: 320 bytes a line, half of them in fields that a fit ignores.

    Some names have accents, which are escaped, and one line in 50 is a status.
    """
    rng = random.Random(seed)
    squads = [
        [f"{rng.choice(_SURNAMES)} {team}-{shirt}" for shirt in range(_SQUAD)]
        for team in range(_TEAMS)
    ]
    for number in range(count):
        game, play = divmod(number, _PLAYS_PER_GAME)
        if play == 0:
            sides = [rng.sample(squad, _PLAYING) for squad in rng.sample(squads, 2)]
        side = rng.randrange(2)
        player = rng.choice(sides[side])
        at = f"2024-{game // 28 % 12 + 1:02}-{game % 28 + 1:02}T19:{play // 8:02}:{play % 60:02}Z"
        line: dict[str, Any] = {"input": player, "value": rng.choice([1, 0.8, "out"]), "at": at}
        if rng.random() > 0.02:
            words, points, credit = rng.choice(_PLAYS)
            line = {
                "run": f"00223{game:05}",
                "phase": ("home", "away")[side],
                "by": player,
                "time": rng.randrange(240) / 10,
                "shift": -points if side else points,
                "credit": {f"{player}.{kind}": amount for kind, amount in credit.items()},
                "next": ("home", "away")[side if "assists" in credit else 1 - side],
                "at": at,
                "period": play * 4 // _PLAYS_PER_GAME + 1,
                "description": f"{player} {words}",
                "court": {"x": round(rng.uniform(-25, 25), 1), "y": round(rng.uniform(0, 47), 1)},
                "score": [play // 4, play // 5],
                "reviewed": False,
                "event": f"{rng.getrandbits(120):030x}",
            }
        yield json.dumps(line, separators=(",", ":")).encode() + b"\n"


def team_values(
    rng: np.random.Generator,
    runs: int,
    inputs: int,
    effects: Mapping[tuple[int, int], float],
    spread: float = 0.3,
) -> NDArray[np.float64]:
    """By run and input: a value that is 0 one time in five, with the effects applied."""
    present = rng.random((runs, inputs)) > 0.2
    values = present * rng.uniform(1 - spread, 1 + spread, present.shape)
    for (without, subject), factor in effects.items():
        values[~present[:, without], subject] *= factor
    return values * np.linspace(1.5, 0.7, inputs)


def team_totals(
    rng: np.random.Generator, values: NDArray[np.float64], kinds: int, moves_per_run: int
) -> Totals:
    """Runs of one phase in which inputs `i0`, `i1`, ... share the moves by their `values`."""
    builder = TotalsBuilder()
    moves = [
        LoggedMove("play", f"i{number}", 0, ((f"i{number}.k{kind}", 1),), "play")
        for number in range(values.shape[1])
        for kind in range(kinds)
    ]
    for run, row in enumerate(values):
        if row.any():
            chances = np.repeat(row / row.sum() / kinds, kinds)
            drawn = rng.choice(len(moves), moves_per_run, p=chances)
            for line, move in enumerate(drawn.tolist(), run * moves_per_run):
                builder.add(line, str(run), moves[move])
    return builder.build()
