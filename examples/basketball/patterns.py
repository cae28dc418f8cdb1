"""Score the whole pattern of a player's overs and unders, against two models of the market."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tabulate import tabulate

from jointrank import Scorecard

Floats = NDArray[np.float64]

_Z = np.linspace(-6, 6, 4801)
_CDF = np.array([NormalDist().cdf(z) for z in _Z])
_POINTS = np.array(
    [(np.arange(233) + 0.5) / 233, (np.arange(233) * 144 + 0.5) / 233 % 1]
)  # a lattice
_GROUPS = {2: "pairs", 3: "triples"}


class Pattern(NamedTuple):
    """Two or three of one player's lines, and what happened."""

    game: str
    stats: tuple[str, ...]
    went_over: tuple[bool, ...]
    singles: tuple[float, ...]  # the bookmaker's chance of each side that won
    board: float  # the board's chance of them all


def orthant(singles: Floats, correlation: Floats) -> Floats:
    """The chance that all of [case, leg] hold under a Gaussian copula, by Genz's integration."""
    sizes, axes = np.linalg.eigh(correlation)  # pairs fitted apart may not agree as a triple
    lower = np.linalg.cholesky(axes * sizes.clip(0.01)[:, None] @ axes.mT)
    limits = np.interp(singles, _CDF, _Z)
    chance, drawn = np.ones((len(singles), _POINTS.shape[1])), []
    for leg in range(singles.shape[1]):
        shift = sum(lower[:, leg, earlier, None] * z for earlier, z in enumerate(drawn))
        step = np.interp((limits[:, leg, None] - shift) / lower[:, leg, leg, None], _Z, _CDF)
        chance *= step
        drawn.append(np.interp(step * _POINTS[leg % 2], _CDF, _Z))
    return chance.mean(axis=1)


def copula(patterns: Sequence[Pattern], correlations: dict[frozenset[str], float]) -> Floats:
    """Of patterns of one size."""
    matrices = [
        [[correlations.get(frozenset((a, b)), float(a == b)) for b in p.stats] for a in p.stats]
        for p in patterns
    ]
    signs = np.where([p.went_over for p in patterns], 1, -1)
    return orthant(
        np.array([p.singles for p in patterns]), matrices * signs[:, None] * signs[..., None]
    )


def fit_correlations(patterns: Sequence[Pattern]) -> dict[frozenset[str], float]:
    """For each two statistics, the likeliest."""
    by_stats = defaultdict(list)
    for pattern in patterns:
        if len(pattern.stats) == 2:
            by_stats[frozenset(pattern.stats)].append(pattern)
    tried = np.linspace(-0.2, 0.8, 51).tolist()
    return {
        stats: max(tried, key=lambda rho: np.log(copula(some, {stats: rho})).sum())
        for stats, some in by_stats.items()
    }


def pattern_table(patterns: Sequence[Pattern], paths: int) -> str:
    """Log losses, with 95% intervals from resampling games."""
    scores, correlations = Scorecard(paths), fit_correlations(patterns)
    for size, group in _GROUPS.items():
        sized = (pattern for pattern in patterns if len(pattern.stats) == size)
        for game, each in itertools.groupby(sized, lambda pattern: pattern.game):
            some = list(each)
            forecasts = {
                "board": [pattern.board for pattern in some],
                "singles multiplied": [np.prod(pattern.singles) for pattern in some],
                "Gaussian copula": copula(some, correlations),
            }
            scores.add(group, [game], forecasts, [True] * len(some))
    rows = [["patterns", "number", "against", "the board's log loss minus its (95% interval)"]]
    for group, part in scores.report().items():
        for name, figures in list(part["forecasters"].items())[1:]:
            text = "{value:+.4f} ({low:+.4f} to {high:+.4f})".format(
                **figures["board_minus"]["log_loss"]
            )
            rows.append([group, f"{part['forecasts']:,}", name, text])
    fitted = ", ".join(
        f"{'+'.join(sorted(stats))} {rho:.2f}" for stats, rho in correlations.items()
    )
    table = tabulate(rows, tablefmt="plain", disable_numparse=True)
    return f"{table}\nThe copula's correlations: {fitted}."
