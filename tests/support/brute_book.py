"""A book settled the slow way, in NumPy, on every combination of its boards' paths."""

import itertools
from typing import NamedTuple

import numpy as np


class Paths(NamedTuple):
    """A board's paths in all its scenarios. A measure is NaN where its input is out."""

    columns: dict
    masses: np.ndarray


def paths_of(scanner):
    """Read a board that has no weights and nobody out from its download."""
    table = {name: np.array(cells, float) for name, cells in scanner.samples().to_pydict().items()}
    masses = table.pop("weight", np.ones(len(next(iter(table.values())))))
    return Paths(table, masses / masses.sum())


def combined(boards):
    """Return each board's columns on every combination of paths, and the combinations' masses."""
    picks = np.array(list(itertools.product(*(range(len(b.masses)) for b in boards.values())))).T
    pairs = list(zip(boards.items(), picks, strict=True))
    columns = {name: {k: v[at] for k, v in b.columns.items()} for (name, b), at in pairs}
    return columns, np.prod([b.masses[at] for (_, b), at in pairs], axis=0)


def _shares(leg, columns, count):
    """Return the shares of a leg's stake that are won and back, and where its input is out."""
    if "result" in leg:
        won, back = (np.full(count, float(leg["result"] == word)) for word in ("won", "void"))
        return won, back, np.zeros(count, bool)
    side, line = (1, leg["over"]) if "over" in leg else (-1, leg["under"])
    values = columns[leg.get("board", "a")][leg["of"]]
    lines = [line - 0.25, line + 0.25] if line % 0.5 == 0.25 else [line]
    won = np.mean([side * values > side * each for each in lines], axis=0)
    back = np.mean([values == each for each in lines], axis=0) * (line != 0)
    return won, np.where(np.isnan(values), 1, back), np.isnan(values)


def profit(bet, columns, masses, scratch="void"):
    shares = [_shares(leg, columns, len(masses)) for leg in bet["legs"]]
    void = np.any([out for _, _, out in shares], axis=0) & (scratch == "void")
    kept = masses * ~void
    offer, stake, has_won = bet["odds"], 1, False
    for leg, (won, back, _) in zip(bet["legs"], shares, strict=True):
        odds = bet["odds"] if len(shares) == 1 else leg.get("odds")
        rate = 1 / odds if odds else (kept * won).sum() / (kept * (1 - back)).sum()
        offer, stake, has_won = (
            offer * (won + back * rate),
            stake * (won + back),
            has_won | (won > 0),
        )
    payout = np.where(void, 1, np.where(has_won, np.maximum(offer, stake), stake))
    return bet["stake"] * (payout - 1)


def tail(losses, masses, share):
    """Return the value at risk, and each outcome's share of the tail."""
    values, which = np.unique(losses.round(8), return_inverse=True)
    each = np.bincount(which, masses)
    above = each[::-1].cumsum()[::-1] - each
    edge = np.flatnonzero(above <= (1 - share) * (1 + 1e-9))[0]
    taken = np.where(which == edge, (1 - share - above[edge]) / each[edge], which > edge)
    return values[edge], masses * taken / (1 - share)


def shortfall(losses, masses, share):
    return (losses * tail(losses, masses, share)[1]).sum()
