"""A market's rows as legs with targets, and those legs' chances on a sample."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Floats, State
from jointrank.board.legs import PushRule, Range, SettledLeg, inside, read_leg, settle
from jointrank.board.market_models import MAX_ROWS, Anchor, MarketRow
from jointrank.board.state import has_mass
from jointrank.engine.mass import columns_of, mass_of
from jointrank.engine.sample import Values
from jointrank.engine.truths import every_path, holds, plane_of
from jointrank.errors import BadInput, OverBudget
from jointrank.questions.anchoring.margins import impossible_margin, without_margin
from jointrank.units import decimal_odds

_MAX_TARGETS = 2 * MAX_ROWS


class Target(NamedTuple):
    """One leg of a market, and the chance that it should have."""

    leg: SettledLeg
    test: Range  # the leg's, which is no group
    chance: float | None  # None holds it where it is before the search
    row: int = 0  # of the market, which the outcomes of one set share
    flaw: str | None = None  # why its row's prices cannot be believed

    @property
    def question(self) -> object:
        """Return all that a search depends on, which leaves out the leg's own odds."""
        return self.leg._replace(odds=0, condition=0), self.chance


def read_market(board: CompiledBoard, state: State, request: Anchor) -> list[Target]:
    targets: list[Target] = []
    for place, row in enumerate(request.market):
        field = ".outcomes" if row.outcomes else "" if row.leg is None else ".leg"
        try:
            odds = _odds_of(row)
            flaw = impossible_margin(odds) if odds else None
            own = _targets(board, state, row, without_margin(odds, request.devig) if odds else [])
            targets += [target._replace(row=place, flaw=flaw) for target in own]
        except BadInput as error:
            raise inside(f"market[{place}]{field}", error) from None
        if len(targets) > _MAX_TARGETS:
            raise OverBudget(f"market: it has over {_MAX_TARGETS:,} targets; leave some out")
    return targets


class Round(NamedTuple):
    """Some paths of one state, with the mass of each [scenario, path] unless they weigh alike."""

    values: Values
    masses: Floats | None
    amounts: list[float]  # [scenario] -> the mass of all its paths
    effective_paths: float
    is_ratio: bool = False  # the amounts count paths, and do not add up their masses

    @classmethod
    def of(cls, board: CompiledBoard, state: State, values: Values) -> "Round":
        paths = next(iter(values.measures.values())).shape[1]
        if not has_mass(board, state):
            return cls(values, None, (values.weights * paths).tolist(), paths)
        truths = [plane_of(values, each.leg.wins) for each in state.given.values()]
        planes = [every_path(len(values.weights), paths), *truths]
        mass = mass_of(board, state, values, planes, columns_of(values), paths, paths)
        masses, amounts = mass.dense(), mass.amounts.tolist()
        if mass.each is not None and not mass.is_ratio:
            amounts = list(map(math.fsum, masses.tolist()))  # so that a sure leg has exactly 1
        return cls(values, masses, amounts, mass.effective_paths, mass.is_ratio)

    @property
    def left(self) -> float:
        """Count the paths that have any mass, which an input can change under a `given`."""
        return self.effective_paths if self.masses is None else int(self.masses.any(axis=0).sum())

    def mass(self, scenario: int, truth: NDArray[np.bool_]) -> float:
        if self.masses is None:
            return int(self.values.weights[scenario]) * int(np.count_nonzero(truth[scenario]))
        return math.fsum(self.masses[scenario, truth[scenario]].tolist())


def chances(paths: Round, legs: Sequence[SettledLeg]) -> Floats:
    """Return each leg's own chance where it stands, or NaN if it is void or always drops out."""
    values, found = paths.values, []
    for leg in legs:
        wins, lands = holds(values, leg.wins), leg.lands and holds(values, leg.lands)
        won: float = 0
        at_stake: float = 0
        for scenario, out in enumerate(values.out.tolist()):
            if not leg.needs & out:
                landed = 0 if lands is None else paths.mass(scenario, lands)
                won += 2 * paths.mass(scenario, wins) + leg.halves_won * landed
                if lands is not None and 2 * landed > paths.amounts[scenario]:  # as tickets do
                    at_stake += 2 * paths.mass(scenario, ~lands) + (2 - leg.halves_back) * landed
                else:
                    at_stake += 2 * paths.amounts[scenario] - leg.halves_back * landed
        found.append(won / at_stake if at_stake else np.nan)
    return np.array(found)


def worths(paths: Round, legs: Sequence[SettledLeg], found: Floats) -> Floats:
    """Return how many equal paths would give each leg's chance, as `found`, the error that it has.

    Under weights that can be far more than the effective paths, for the legs that they aim at.
    """
    values, worth = paths.values, np.full(len(legs), max(paths.effective_paths, 1.0))
    for place, (leg, chance) in enumerate(zip(legs, found.tolist(), strict=True)):
        if paths.masses is None or not 0 < chance < 1:
            continue
        stands = np.array([not leg.needs & out for out in values.out.tolist()])
        if not (whole := math.fsum(np.array(paths.amounts)[stands].tolist())):
            continue  # no path is left where the leg stands
        shares = paths.masses * stands[:, None] / whole
        landed = 0 if leg.lands is None else (shares * holds(values, leg.lands)).sum(axis=0) / 2
        won = (shares * holds(values, leg.wins)).sum(axis=0) + leg.halves_won * landed
        mostly_lands = 4 * np.sum(landed) > 1
        each = 1 / len(won) if paths.is_ratio and not mostly_lands else shares.sum(axis=0)
        at_stake = np.broadcast_to(each - leg.halves_back * landed, won.shape)
        if variance := float(np.square(won - chance * at_stake).sum() / at_stake.sum() ** 2):
            worth[place] = chance * (1 - chance) / variance
    return worth


def overlaps(paths: Round, targets: Sequence[Target]) -> dict[int, float]:
    """Return, for each row of several outcomes, the chance that more than one of them holds."""
    values, found = paths.values, {}
    for row, members in itertools.groupby(targets, lambda target: target.row):
        if len(legs := [target.leg for target in members]) > 1:
            stands = ([[not leg.needs & out] for out in values.out.tolist()] for leg in legs)
            held = sum(
                (holds(values, leg.wins) & there).astype(np.int16)
                for leg, there in zip(legs, stands, strict=True)
            )
            several = sum(paths.mass(n, np.greater(held, 1)) for n in range(len(values.out)))
            found[row] = several and several / sum(paths.amounts)
    return found


def _odds_of(row: MarketRow) -> list[float]:
    """List the decimal odds of a row's outcomes. A row of one leg has none."""
    written = row.outcomes.values() if row.outcomes else (row.over, row.under)
    return [decimal_odds(each) for each in written if each is not None]


def _targets(board: CompiledBoard, state: State, row: MarketRow, fair: list[float]) -> list[Target]:
    if row.outcomes:
        outcomes = list(zip(row.outcomes, fair, strict=True))
        refunded = [_target(board, state, *outcome, None) for outcome in outcomes]
        # Only two sides of one line leave a push to be refunded. Any other set has it as a loss.
        if len({target.leg.lands for target in refunded}) == 1:
            return refunded
        return [_target(board, state, *outcome, "lose") for outcome in outcomes]
    if row.leg is not None:
        return [_target(board, state, row.leg, row.probability, None)]
    over = {"of": row.of, "over": row.line}
    return [_target(board, state, over, fair[0], "drop")]


def _target(
    board: CompiledBoard, state: State, written: object, chance: float | None, push: PushRule
) -> Target:
    leg = read_leg(written)
    if leg.board is not None:
        raise BadInput("board: a market is of one board; remove it")
    settled = settle(board, state, leg, push)
    if not isinstance(settled.wins, Range) or settled.wins.total.reads_clock:
        raise BadInput("the leg: a group, or a leg of the clock, cannot be anchored; leave it out")
    return Target(settled, settled.wins, chance)
