"""A market's rows as legs with targets, and those legs' chances on a sample."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jointrank.anchoring.margins import without_margin
from jointrank.board.compiled import CLOCK, CompiledBoard, State
from jointrank.board.market_models import MAX_ROWS, Anchor, Devig, MarketRow
from jointrank.engine.sample import Values
from jointrank.errors import BadInput, OverBudget
from jointrank.pricing.legs import Range, SettledLeg, inside, read_leg, settle
from jointrank.pricing.settlement import Floats
from jointrank.pricing.truths import holds
from jointrank.units import M, odds_ppm

_MAX_TARGETS = 2 * MAX_ROWS


class Target(NamedTuple):
    leg: SettledLeg
    test: Range  # the leg's, which is no group
    chance: float | None  # None holds it where it is with no scales


def read_market(board: CompiledBoard, state: State, request: Anchor) -> list[Target]:
    targets: list[Target] = []
    for place, row in enumerate(request.market):
        for field, written, chance in _legs(row, request.devig):
            try:
                targets.append(_target(board, state, written, chance))
            except BadInput as error:
                raise inside(f"market[{place}]{field}", error) from None
        if len(targets) > _MAX_TARGETS:
            raise OverBudget(f"market: it has over {_MAX_TARGETS:,} targets; leave some out")
    return targets


def chances(values: Values, legs: Sequence[SettledLeg]) -> Floats:
    """Each leg's own chance where it stands; NaN if it is void or always drops out."""
    scenarios = list(enumerate(zip(values.weights.tolist(), values.out.tolist(), strict=True)))
    found = []
    for leg in legs:
        wins, half, back = (test and holds(values, test) for test in (leg.wins, leg.half, leg.back))
        won, at_stake, paths = 0, 0, values.measures[min(leg.measures)].shape[1]
        for scenario, (weight, out) in scenarios:
            if not leg.needs & out:
                full, halves, backs = (
                    0 if truth is None else np.count_nonzero(truth[scenario])
                    for truth in (wins, half, back)
                )
                won += weight * (2 * full + halves)
                at_stake += weight * (2 * paths - leg.halves_back * backs)
        found.append(won / at_stake if at_stake else np.nan)
    return np.array(found)


def _legs(row: MarketRow, devig: Devig) -> Iterator[tuple[str, object, float | None]]:
    def fair(odds: Sequence[object]) -> list[float]:
        return without_margin([odds_ppm(each) / M for each in odds], devig)

    if row.outcomes:
        for name, chance in zip(row.outcomes, fair(list(row.outcomes.values())), strict=True):
            yield ".outcomes", name, chance
    elif row.leg is not None:
        yield ".leg", row.leg, row.probability
    else:
        yield "", {"of": row.of, "over": row.line, "push": "drop"}, fair([row.over, row.under])[0]


def _target(board: CompiledBoard, state: State, written: object, chance: float | None) -> Target:
    leg = read_leg(written)
    if leg.board is not None:
        raise BadInput("board: a market is of one board; remove it")
    settled = settle(board, state, leg, drops=leg.push == "drop")
    if not isinstance(settled.wins, Range) or CLOCK in settled.measures:
        raise BadInput("the leg: a group, or a leg of the clock, cannot be anchored; leave it out")
    return Target(settled, settled.wins, chance)
