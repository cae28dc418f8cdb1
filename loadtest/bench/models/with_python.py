"""The models' own functions, run by CPython one path at a time."""

import random
from types import SimpleNamespace
from typing import Any

import numpy as np

from jointrank.loadtest.bench.models.plain import MODELS


class PythonPeer:
    def __init__(self, name: str, paths: int, on_gpu: bool) -> None:
        self._model, self._paths = MODELS[name], paths
        # For one value at a time, Python's own generator is faster than NumPy's.
        scalars, arrays = random.Random(0), np.random.default_rng(0)
        self._random = SimpleNamespace(
            random=scalars.random, normal=scalars.gauss, standard_normal=arrays.standard_normal
        )

    def truths(self, stress: float) -> Any:
        results = [self._model.path(self._random, stress) for _ in range(self._paths)]
        columns = [np.array([result[key] for result in results]).T for key in results[0]]
        return np.vstack(columns) > np.array([*self._model.lines.values()])[:, None]
