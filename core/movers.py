"""Who gains and who loses: the conditions whose chance an event changes most."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jointrank.board.compiled import NONE
from jointrank.board.models import MAX_COMBINATION
from jointrank.engine.protocol import PROBABILITY, STATUS, VOID, Prices, Questions
from jointrank.operations import PricingOperation, Version
from jointrank.units import M

Chances = Mapping[str, int]
"""Of each standing condition, in parts per million."""


class ChancesOperation(PricingOperation[Chances]):
    def __init__(self, version: Version[Any]) -> None:
        count = len(version.named.board.conditions)
        literals = np.full((count, MAX_COMBINATION), NONE, np.int16)
        literals[:, 0] = range(count)
        super().__init__(version, Questions(literals, np.zeros(count, np.int32)))

    def describe(self, result: Prices, engine: str) -> Chances:
        names = self.version.named.board.conditions.names
        rows = zip(names, result.rows[:, [STATUS, PROBABILITY]].tolist(), strict=True)
        return {name: chance for name, (status, chance) in rows if status != VOID}


def movers(before: Chances, after: Chances, count: int) -> list[dict[str, Any]]:
    """The largest changes first, and then in board order."""
    moved = [name for name, chance in after.items() if before.get(name, chance) != chance]
    moved.sort(key=lambda name: -abs(after[name] - before[name]))
    return [
        {"condition": name, "before": before[name] / M, "after": after[name] / M}
        for name in moved[:count]
    ]
