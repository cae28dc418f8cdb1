"""The boards of a book as things to join, and the limits on the outcomes that are made of them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jointrank.board.budgets import Budgets
from jointrank.board.compiled import Floats
from jointrank.engine.sample import Bits
from jointrank.engine.truths import unpacked
from jointrank.errors import OverBudget
from jointrank.pricing.exposure.joining import Part, balanced
from jointrank.questions.needs import MassOf, Steps, Work
from jointrank.render.describe import FEW_PATHS
from jointrank.version import Version

_MEASURE_BYTES = 4  # as the budget of measures counts them
_PATH_BYTES, _OUTCOME_BYTES, _PICK_BYTES = 32, 128, 8
_TICKETS_PER_JOIN = 256  # making and sorting outcomes takes about as long as paying this many
_THIN = "%s: Only %.3g effective paths are left, so every figure is rough; give it more paths."


class Weighed(NamedTuple):
    """One board's paths. A path's place is that of its bit in a plane of all the scenarios."""

    part: Part  # to join with other boards
    masses: Floats  # of the same paths, for a book on this board alone
    outs: Bits  # the inputs that are out, in each scenario that has any mass
    warnings: list[str]


def weighed(name: str, version: Version[Any], work: Work) -> Steps[Weighed]:
    """List the paths of a board that have any mass. `work` is yielded before that is done."""
    mass = (yield from MassOf(version)).check_some_left()
    yield work
    if mass.each is None:  # each scenario's paths weigh alike
        places = np.flatnonzero(unpacked(mass.mask, 64 * mass.mask.shape[1]))
        masses = joined = (mass.weights / math.fsum(mass.amounts.tolist())).repeat(mass.left)
        outs = mass.out[mass.left > 0]
    else:
        shares = mass.shares()
        listed, outs = np.flatnonzero(shares > 0), mass.out[shares.any(axis=1)]
        places = listed + listed // shares.shape[1] * (-shares.shape[1] % 64)
        masses = joined = shares.ravel()[listed]
        if mass.is_ratio:
            joined = balanced(shares, mass.amounts / mass.amounts.sum()).ravel()[listed]
    is_thin = version.has_mass and not mass.is_ratio and mass.effective_paths < FEW_PATHS
    warnings = [_THIN % (name, mass.effective_paths)] if is_thin else []
    return Weighed(Part.of(name, places, joined), masses, outs, warnings)


class Allowance:
    """Refuses a request whose paths and outcomes are over the budgets, before they are made."""

    def __init__(self, versions: Mapping[str, Version[Any]]) -> None:
        self._budgets: Budgets = next((v.named.budgets for v in versions.values()), Budgets())
        self._paths = sum(v.state.choices * v.board.paths for v in versions.values())
        self._payouts = 0
        self.memory_bytes(0, 0)

    def memory_bytes(self, outcomes: int, boards: int) -> int:
        """Return the memory that the paths take with these outcomes, unless that is too much."""
        size = _PATH_BYTES * self._paths + (_OUTCOME_BYTES + _PICK_BYTES * boards) * outcomes
        if size > (most := _MEASURE_BYTES * self._budgets.measures):
            raise OverBudget(
                f"positions: joining their boards' {self._paths:,} paths over all scenarios takes "
                f"{size:,} bytes and the budget is {most:,}; use fewer paths, scenarios or boards"
            )
        return size

    def spend(self, joins: Iterable[tuple[int, int]]) -> None:
        """Count the work of some joins, each given as its outcomes and the tickets paid on them."""
        self._payouts += sum(count * (tickets + _TICKETS_PER_JOIN) for count, tickets in joins)
        if self._payouts > self._budgets.conditions:
            raise OverBudget(
                f"positions: paying the bets on every outcome takes {self._payouts:,} steps and "
                f"the budget is {self._budgets.conditions:,}; use fewer bets, paths or scenarios"
            )
