"""Two expected-goals figures become a football board: `python board.py 1.5 1.0 > match.json`."""

import json
import sys
from typing import Any

MINUTES = 90
STEPS = 12 * MINUTES  # chances of a goal; with this many, goals are Poisson to within 0.001
SCORERS = {"home": {"kane": 0.4, "saka": 0.2}, "away": {"mbappe": 0.45}}  # shares of a side's goals


def football(home: float, away: float) -> dict[str, Any]:
    """The level is the home side's lead, and the clock counts minutes.

    A scorer who is out takes his goals with him.
    """
    moves: list[dict[str, Any]] = [{"weight": STEPS - home - away}]
    for side, goals, shift in (("home", home, 1), ("away", away, -1)):
        others = 1 - sum(SCORERS[side].values())
        for name, share in {**SCORERS[side], side: others}.items():
            credit = {f"{side}.goals": 1, f"{name}.goals": 1}
            moves.append({"by": name, "weight": goals * share, "shift": shift, "credit": credit})
    players, total = [*SCORERS["home"], *SCORERS["away"]], ["home.goals", "away.goals"]
    return {
        "steps": 2 * STEPS,  # leaves room for a later horizon, as in stoppage time
        "horizon": MINUTES,
        "start": {"phase": "play"},
        "inputs": [{"id": name} for name in ("home", "away", *players)],
        "moves": [
            {"phase": "play", "next": "play", "time": MINUTES / STEPS, **move} for move in moves
        ],
        "conditions": [
            {"id": "home_win", "of": "level", "min": 1},
            {"id": "draw", "of": "level", "min": 0, "max": 0},
            {"id": "away_win", "of": "level", "max": -1},
            {"id": "home_minus_1.5", "of": "level", "over": 1.5},
            *({"id": f"over_{line}", "of": total, "over": line} for line in (1.5, 2.5, 3.5)),
            *(
                {"id": f"{n}_scores", "of": f"{n}.goals", "min": 1}
                for n in ("home", "away", *players)
            ),
        ],
        "combinations": [{"size": 2}, {"size": 3}],
    }


if __name__ == "__main__":
    print(json.dumps(football(*map(float, sys.argv[1:])), indent=1))
