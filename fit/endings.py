"""See that every path can end: choose `steps`, and leave no phase without a move."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointrank.fit.tally import numbered

MAX_STEPS = 65_536
_RISK = 1e-9
_TILTS = (4, 16, 32, 64, 128, 256, 512)
_LAST_RESORT_WEIGHT = 0.000001

Moves = Sequence[Mapping[str, Any]]


def enough_steps(moves: Moves, start: str, horizon: float | None) -> int | None:
    """Steps that fewer than one path in a billion outlasts, with room for events; None if none.

    The phases are a Markov chain, and for any t >= 0 (Chernoff's bound)

        chance(n moves are made within the horizon) <= e^t * mean(e^(-t * their time / horizon))

    The right side is a matrix power, and the least n at which it is small is found by halving.
    """
    phases, phase = numbered(move["phase"] for move in moves)
    place = {name: number for number, name in enumerate([*phases, None])}
    after = np.array([place[move["next"]] for move in moves])
    weight = np.array([move["weight"] for move in moves])
    time = np.array([move.get("time", 0) for move in moves])
    chance = weight / np.bincount(phase, weight)[phase]

    def steps_at(tilt: int) -> int:
        matrix = np.zeros((len(phases), len(place)))
        np.add.at(matrix, (phase, after), chance * np.exp(-tilt * time / (horizon or 1)))
        powers = [matrix[:, :-1]]
        for _ in range(16):
            powers.append(powers[-1] @ powers[-1])
        steps, alive = 1, np.eye(len(phases))[place[start]]
        for doublings, power in reversed(list(enumerate(powers))):
            if (later := alive @ power).sum() > _RISK * math.exp(-tilt):
                steps, alive = steps + 2**doublings, later
        return steps

    steps = min(map(steps_at, (0,) if horizon is None else (0, *_TILTS)))
    room = 2 if horizon is None else 1.25
    return min(math.ceil(steps * room), MAX_STEPS) if steps <= MAX_STEPS else None


def last_resorts(moves: Moves, ticks: int) -> list[dict[str, Any]]:
    """For each phase whose moves all need an input, one of next to no weight that needs none.

    Without it, paths would be stuck there once those inputs were out. It heads for the nearest
    end of the path, or else where most of the phase's moves go.
    """
    exits: dict[str, dict[str | None, list[float]]] = defaultdict(dict)
    for move in moves:
        totals = exits[move["phase"]].setdefault(move["next"], [0, 0])
        totals[0] += move["weight"]
        totals[1] += move["weight"] * move.get("time", 0)
    distance: dict[str | None, int] = {None: 0}
    for far in range(1, len(exits) + 1):
        near = [p for p in exits if p not in distance and not distance.keys().isdisjoint(exits[p])]
        if not near:
            break
        distance.update(dict.fromkeys(near, far))

    def resort(phase: str) -> dict[str, Any]:
        ways = exits[phase]
        after = min(ways, key=lambda p: (distance.get(p, math.inf), p == phase, -ways[p][0]))
        time = round(ways[after][1] / ways[after][0] * ticks) / ticks
        timed = {"time": time} if time else {}
        return {"phase": phase, "weight": _LAST_RESORT_WEIGHT, **timed, "next": after}

    safe = {move["phase"] for move in moves if "by" not in move}
    return [resort(phase) for phase in exits if phase not in safe]
