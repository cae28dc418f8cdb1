"""Score forecasts against what happened, with intervals from resampling whole runs."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tabulate import tabulate

from jointrank.errors import BadInput, show
from jointrank.fit.tally import Floats, sums

BOARD, INDEPENDENT, BASE_RATE = "board", "independent", "base rate"
Report = dict[str, Any]

_MEASURES = ("brier", "log_loss")
_RESAMPLES = 2000
_BINS = 10
_ROUNDING = 1e-9
_FEWEST_RUNS = 20
_CHANCE_Z, _TOLERANCE = 3, 0.05


class Scores:
    """Sums of losses by group of forecasts, forecaster and run.

    A simulation of `paths` paths cannot show a chance below one in `paths`, so for the log loss
    every forecast is kept half of that away from 0 and 1.
    """

    def __init__(self, paths: int) -> None:
        self._floor = 0.5 / paths
        self._losses: dict[str, dict[str, Floats]] = defaultdict(dict)
        self._bins: dict[str, dict[str, Floats]] = defaultdict(dict)

    def add(
        self,
        group: str,
        runs: Sequence[str],
        forecasts: Mapping[str, ArrayLike],
        happened: ArrayLike,
    ) -> None:
        """Score some questions. `happened` is [run, question], and each forecaster has one chance
        for each question. A group has the same forecasters every time, with `BOARD` first.
        """
        known = list(self._bins.get(group) or forecasts)
        if list(forecasts) != known or known[:1] != [BOARD]:
            raise BadInput(f'forecasts: give a group the same ones each time, with "{BOARD}" first')
        yes = np.asarray(happened, np.float64).reshape(len(runs), -1)
        for name, given in forecasts.items():
            chance = np.asarray(given, np.float64)
            if chance.shape != yes.shape[1:] or not (abs(chance - 0.5) <= 0.5 + _ROUNDING).all():
                raise BadInput(
                    f"forecasts: {show(name)} needs a chance from 0 to 1 for each of "
                    f"{yes.shape[1]:,} questions"
                )
        if not yes.size:
            return
        columns: list[Floats] = [np.full(len(runs), float(yes.shape[1]))]
        for name, given in forecasts.items():
            chance = np.asarray(given, np.float64)
            safe = chance.clip(self._floor, 1 - self._floor)
            columns.append(yes @ (1 - chance) ** 2 + (1 - yes) @ chance**2)
            columns.append(-(yes @ np.log(safe) + (1 - yes) @ np.log1p(-safe)))
            place = np.minimum(chance * _BINS, _BINS - 1).astype(np.int64)
            parts = np.full(len(chance), float(len(runs))), chance * len(runs), yes.sum(axis=0)
            binned = np.array([sums(place, part, _BINS) for part in parts])
            self._bins[group][name] = binned + self._bins[group].get(name, 0)
        for run, row in zip(runs, np.array(columns).T, strict=True):
            self._losses[group][run] = row + self._losses[group].get(run, 0)

    def report(self) -> Report:
        """By group. A forecaster's `board_minus` is below 0 where the board did better."""
        return {group: self._group(group) for group in self._losses}

    def _group(self, group: str) -> Report:
        rows = np.array(list(self._losses[group].values()))
        random = np.random.default_rng(0)
        draws = (random.integers(len(rows), size=len(rows)) for _ in range(_RESAMPLES))
        totals = np.array([rows.sum(axis=0), *(rows[draw].sum(axis=0) for draw in draws)])
        means = (totals[:, 1:] / totals[:, :1]).reshape(len(totals), -1, len(_MEASURES))
        forecasters = {}
        for place, (name, bins) in enumerate(self._bins[group].items()):
            figures = _estimates(means[:, place])
            if name != BOARD:
                figures["board_minus"] = _estimates(means[:, 0] - means[:, place])
            figures["reliability"] = [
                {
                    "forecasts": int(n),
                    "predicted": round(said / n, 6),
                    "observed": round(was / n, 6),
                }
                for n, said, was in bins.T.tolist()
                if n
            ]
            forecasters[name] = figures
        return {"runs": len(rows), "forecasts": int(totals[0, 0]), "forecasters": forecasters}


def _estimates(means: Floats) -> Report:
    """The first row is the sample's own, and the others are resamples."""
    low, high = np.quantile(means[1:], (0.025, 0.975), axis=0)
    return {
        measure: dict(zip(("value", "low", "high"), figures, strict=True))
        for measure, figures in zip(
            _MEASURES, np.c_[means[0], low, high].round(6).tolist(), strict=True
        )
    }


def gap(said: float, draws: float, seen: float, runs: float) -> tuple[float, bool]:
    """How many standard errors the share `seen` in `runs` is from the share `said` in `draws`, by
    the likelihood ratio; and whether that is more than chance, and more than five points."""
    safe = min(max(said, 0.5 / draws), 1 - 0.5 / draws)
    divergence = sum(p * math.log(p / q) for p, q in ((seen, safe), (1 - seen, 1 - safe)) if p > 0)
    z = math.sqrt(max(2 * divergence, 0) / (1 / runs + 1 / draws))
    return round(z, 2), z > _CHANCE_Z and abs(said - seen) > _TOLERANCE


def verdict(groups: Report) -> list[str]:
    """A sentence for each group, by whether the log loss's interval leaves out 0."""
    sentences, beaten = [], False
    for group, part in groups.items():
        if part["runs"] < _FEWEST_RUNS:
            sentences.append(f"On {group}, {part['runs']} runs are too few to judge the board by.")
            continue
        clauses = []
        for name, words in ((INDEPENDENT, "independence"), (BASE_RATE, "the base rate")):
            if name in part["forecasters"]:
                lead = part["forecasters"][name]["board_minus"]["log_loss"]
                beaten |= name == BASE_RATE and lead["low"] > 0
                result = "beats" if lead["high"] < 0 else "cannot be told from"
                clauses.append(f"{'loses to' if lead['low'] > 0 else result} {words}")
        sentences.append(f"On {group}, the board {' and '.join(clauses)}.")
    if beaten:
        sentences.append(
            "Where the base rate wins, counting past runs forecasts better than this model: "
            "`jointrank fit --as-samples` makes a board of them."
        )
    return sentences


def score_table(groups: Report) -> str:
    """`Scores.report` as text."""
    return aligned(score_rows(groups))


def score_rows(groups: Report) -> list[list[str]]:
    def cells(figures: Report, sign: str = "") -> list[str]:
        text = f"{{value:{sign}.4f}} ({{low:{sign}.4f}} to {{high:{sign}.4f}})"
        return [text.format(**figures[measure]) for measure in _MEASURES]

    rows = [["", "forecasts", "", "Brier (95% interval)", "log loss (95% interval)"]]
    for group, part in groups.items():
        label = [group, f"{part['forecasts']:,}"]
        for name, figures in part["forecasters"].items():
            rows.append([*label, name, *cells(figures)])
            label = ["", ""]
            if name != BOARD:
                rows.append([*label, "difference", *cells(figures["board_minus"], "+")])
    return rows


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Columns of text. Control characters are spelt out, so that a name cannot steer a terminal."""
    safe = [[cell if cell.isprintable() else ascii(cell) for cell in row] for row in rows]
    return tabulate(safe, tablefmt="plain", disable_numparse=True, preserve_whitespace=True)
