"""Price combinations on a board with a `given` or weights."""

from collections.abc import Callable

import numpy as np

from jointrank.board.compiled import CompiledBoard, Floats, Ints, State
from jointrank.engine.mass import Mass
from jointrank.engine.sample import Planes, frozen
from jointrank.pricing.combinations import (
    TALLY_COLUMNS,
    Literals,
    PricingContext,
    Run,
    price,
    tally,
)
from jointrank.pricing.refunds import add_refunds
from jointrank.pricing.weighted import WeightedPaths, price_weighted

Pricer = Callable[[Literals, Floats, Ints], None]
"""Takes combinations and their quotes, and fills in their zeroed rows. Any thread may call it."""


def pricer_under(board: CompiledBoard, state: State, planes: Planes, mass: Mass) -> Pricer:
    """Return a function that prices combinations on these planes under this mass."""
    odds, weights, out, bits = np.array(state.prices.odds), planes.weights, planes.out, planes.bits
    runs = [
        Run(bits[n], 0, board.paths, weights[n], out[n], mass.mask[n]) for n in range(len(bits))
    ]

    def tallied(literals: Literals) -> Ints:
        tallies = np.zeros((len(literals), TALLY_COLUMNS), np.int64)
        for run in runs:
            tally(run, board.needs, literals, tallies)
        return tallies

    if mass.each is not None and mass.totals is not None:
        halves = state.lines.halves()[: len(odds) if state.lines.refunded else 0]
        singles = np.full((*bits.shape[:2], 2), np.nan)
        weighed = (bits, mass.mask, mass.each, mass.totals, out, singles, mass.paths)
        priced = (board.needs, odds, halves, board.product_payout)
        on = WeightedPaths(*weighed, mass.effective_paths, mass.is_ratio, *priced)
        return lambda some, quoted, rows: price_weighted(on, some, quoted, tallied(some), rows)

    masked = frozen(bits & mass.mask[:, None])
    held = frozen(np.bitwise_count(masked).sum(axis=2, dtype=np.int64))
    rules = (board.paths, board.product_payout, board.needs, odds)
    context = PricingContext(*rules, weights, out, held, frozen(mass.left))

    def price_masked(literals: Literals, quoted: Floats, rows: Ints) -> None:
        price(context, literals, quoted, tallied(literals), rows)
        if state.lines.refunded:
            add_refunds(board, state, planes._replace(bits=masked, held=held), literals, rows)

    return price_masked
