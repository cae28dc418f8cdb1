"""Who gains and who loses: the conditions whose chance an event changes most."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jointrank.board.compiled import NONE
from jointrank.board.models import MAX_COMBINATION
from jointrank.engine.protocol import MASS, STANDING, Prices, Questions
from jointrank.render.text import as_written
from jointrank.version import PricingOperation, Version

Chances = Mapping[str, float]
"""Of each standing condition."""


class ChancesOperation(PricingOperation[Chances]):
    def __init__(self, version: Version[Any]) -> None:
        count = len(version.named.board.conditions)
        literals = np.full((count, MAX_COMBINATION), NONE, np.int16)
        literals[:, 0] = range(count)
        super().__init__(version, Questions(literals, np.zeros(count)))

    def describe(self, result: Prices, engine: str) -> Chances:
        names = self.version.named.board.conditions.names
        rows = zip(names, result.rows[:, [MASS, STANDING]].tolist(), strict=True)
        return {name: mass / standing for name, (mass, standing) in rows if standing}


def movers(before: Chances, after: Chances, count: int) -> list[dict[str, Any]]:
    """The largest changes first, and then in board order."""
    moved = [name for name, chance in after.items() if before.get(name, chance) != chance]
    moved.sort(key=lambda name: -round(abs(after[name] - before[name]), 14))
    return [
        {"condition": name, "before": as_written(before[name]), "after": as_written(after[name])}
        for name in moved[:count]
    ]
