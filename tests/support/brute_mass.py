"""What a board's figures should be under a `given` and weights, worked out naively in NumPy."""

import itertools
import operator
from typing import NamedTuple

import numpy as np

from jointrank import Scanner

_BOUNDS = {"min": operator.ge, "over": operator.gt, "max": operator.le, "under": operator.lt}


class Brute(NamedTuple):
    """Every array is [scenario, path]."""

    board: dict
    cells: dict
    out: dict  # input -> where it is out
    mass: np.ndarray
    base: np.ndarray  # what chances are shares of

    @classmethod
    def of(cls, board, cpu):
        plain = Scanner(board | {"given": {}, "weight": None}, engine=cpu)
        table = plain.samples().to_pydict()
        scenarios = max(table.pop("scenario", [0])) + 1
        cells = {name: np.reshape(cells, (scenarios, -1)) for name, cells in table.items()}
        base = cells["weight"] if scenarios > 1 else np.ones_like(next(iter(cells.values())), float)
        inputs = plain.board()["inputs"]
        values = (each.get("value", 1) for each in inputs)
        options = [[o["value"] for o in v] if isinstance(v, list) else [v] for v in values]
        chosen = np.array([[v == "out" for v in each] for each in itertools.product(*options)])
        out = {each["id"]: chosen[:, [n]] for n, each in enumerate(inputs)}
        ((kind, measure),) = (board.get("weight") or {"none": None}).items()
        weights = cells.get(measure, 1)
        mass = base * (np.exp(weights - weights.max()) if kind == "log" else weights)
        whole = cls(board, cells, out, mass, base if kind == "ratio" else mass)
        return whole.given(board.get("given", {}).values())

    def given(self, legs):
        _, _, _, mass, base = self
        for leg in sorted(legs, key=lambda leg: "beyond" in leg):
            mass, base = mass * self.stands([leg]), base * self.stands([leg])
            if "beyond" in leg:
                mass = _tail(self.value(leg["of"]), mass, base.sum(), leg["beyond"])
            else:
                mass = mass * self.holds(leg)
            base = mass
        return self._replace(mass=mass, base=base)

    def written(self, leg):
        if not isinstance(leg, str):
            return leg
        return next(each for each in self.board["conditions"] if each["id"] == leg.lstrip("!"))

    def value(self, of):
        return np.round(sum(self.cells[name] for name in ([of] if isinstance(of, str) else of)), 11)

    def holds(self, leg):
        written = self.written(leg)
        if "legs" in written:
            return sum(map(self.holds, written["legs"])) >= written["at_least"]
        value = self.value(written["of"])
        truth = np.all([_BOUNDS[k](value, written[k]) for k in written.keys() & _BOUNDS], axis=0)
        return truth ^ (isinstance(leg, str) and leg.startswith("!"))

    def stands(self, legs):
        stands = np.ones(self.mass.shape, bool)
        for written in map(self.written, legs):
            if "legs" in written:
                stands &= self.stands(written["legs"])
                continue
            for name in [written["of"]] if isinstance(written["of"], str) else written["of"]:
                stands &= ~self.out.get(name.rpartition(".")[0], np.False_)
        return stands

    def mean(self, values, stands):
        return (self.mass * values * stands).sum() / (self.base * stands).sum()

    def price(self, legs):
        stands = self.stands(legs)
        held = np.all([self.holds(leg) for leg in legs], axis=0)
        return {
            "probability": self.mean(held, stands),
            "independent": np.prod([self.mean(self.holds(leg), stands) for leg in legs]),
            "stands": (self.base * stands).sum() / self.base.sum(),
            "hits": np.count_nonzero(self.mass * held * stands),
        }

    @property
    def effective_paths(self):
        each = self.mass.sum(axis=0) / self.mass.max()
        return each.sum() ** 2 / (each**2).sum()


def _tail(values, mass, whole, share):
    wanted, tail = whole * min(share, 1 - share), np.zeros_like(mass)
    for value in np.unique(values)[:: -1 if share >= 0.5 else 1]:
        here = mass * (values == value)
        if here.sum() and wanted > 1e-12 * whole:
            tail += here * min(wanted / here.sum(), 1)
            wanted -= here.sum()
    return tail
