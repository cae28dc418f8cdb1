"""Who gains and who loses: the conditions whose chance an event changes most."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jointrank.board.compiled import NONE
from jointrank.board.models import MAX_COMBINATION
from jointrank.engine.protocol import CHANCE, MASS, STANDING, STANDS, Questions
from jointrank.questions.needs import Steps
from jointrank.questions.query import priced
from jointrank.render.text import as_written
from jointrank.version import Version

Chances = Mapping[str, float]
Movers = list[dict[str, Any]]


def chances_of(version: Version[Any]) -> Steps[Chances]:
    """Return the chance of each condition that is not void."""
    names = version.board.conditions.names
    literals = np.full((len(names), MAX_COMBINATION), NONE, np.int16)
    literals[:, 0] = range(len(names))
    prices = yield from priced(version, Questions(literals, np.zeros(len(names))))
    if prices.basis and prices.basis.is_weighted:
        rows = zip(names, prices.rows.view(np.float64)[:, [CHANCE, STANDS]].tolist(), strict=True)
        return {name: chance for name, (chance, stands) in rows if stands}
    rows = zip(names, prices.rows[:, [MASS, STANDING]].tolist(), strict=True)
    return {name: mass / standing for name, (mass, standing) in rows if standing}


def movers(before: Version[Any], after: Version[Any], count: int) -> Steps[Movers]:
    """List the `count` conditions whose chance differs most between two versions."""
    return most_moved((yield from chances_of(before)), (yield from chances_of(after)), count)


def most_moved(before: Chances, after: Chances, count: int) -> Movers:
    """List the largest changes first, and equal ones in board order."""
    moved = [name for name, chance in after.items() if before.get(name, chance) != chance]
    moved.sort(key=lambda name: -round(abs(after[name] - before[name]), 14))
    return [
        {"condition": name, "before": as_written(before[name]), "after": as_written(after[name])}
        for name in moved[:count]
    ]
