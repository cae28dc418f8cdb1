"""The models as numba-cuda kernels, with a thread for each path and `fastmath`.

A thread copies its generator's state to registers, so a draw touches no memory.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import cuda, float32, float64, int32
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_dtype
from numba.cuda.random import xoroshiro128p_normal_float32 as normal
from numba.cuda.random import xoroshiro128p_uniform_float32 as uniform

from jointrank.loadtest.bench.models.plain import (
    ANN_HOLDS,
    ARRIVAL,
    BOB_HOLDS,
    BX,
    BY,
    CUTOFFS,
    CX,
    CY,
    CZ,
    DAYS,
    EXPOSURES,
    FACTOR,
    LEANS,
    LOANS,
    MINUTES,
    MODELS,
    SERVICE,
    STATES,
    VOLATILITIES,
    VOTES,
)
from jointrank.loadtest.bench.peers import with_numba  # noqa: F401  # mends numba-cuda's import

_FEW_PATHS = 20_000  # with smaller blocks, these reach more multiprocessors


def basket(state: Any, stress: float, lines: Any, truths: Any, path: int) -> None:
    u, v, w = stress * VOLATILITIES[0], stress * VOLATILITIES[1], stress * VOLATILITIES[2]
    a = b = c = lowest = 100.0
    for _ in range(DAYS):
        x, y, z = float64(normal(state, 0)), float64(normal(state, 0)), float64(normal(state, 0))
        a *= math.exp(u * x - u * u / 2)
        b *= math.exp(v * (BX * x + BY * y) - v * v / 2)
        c *= math.exp(w * (CX * x + CY * y + CZ * z) - w * w / 2)
        lowest = min(lowest, a, b, c)
    for row, value in enumerate((a, b, c, lowest)):
        truths[row, path] = value > lines[row]


def loans(state: Any, stress: float, lines: Any, truths: Any, path: int) -> None:
    common, own = math.sqrt(0.3 * stress) * normal(state, 0), math.sqrt(1 - 0.3 * stress)
    loss = 0.0
    for loan in range(LOANS):
        down = common + own * normal(state, 0) < CUTOFFS[loan]
        truths[loan, path] = down
        loss += EXPOSURES[loan] if down else 0.0
    truths[LOANS, path] = loss > lines[LOANS]


def election(state: Any, stress: float, lines: Any, truths: Any, path: int) -> None:
    draws, votes = cuda.local.array(STATES, float64), 0
    for row in range(STATES):
        draws[row], error = normal(state, 0), 0.0
        for column in range(row + 1):  # the factor is triangular
            error += FACTOR[row, column] * draws[column]
        margin = LEANS[row] + stress * error
        truths[row, path] = margin > lines[row]
        votes += VOTES[row] if margin > 0 else 0
    truths[STATES, path] = votes > lines[STATES]


def queue(state: Any, stress: float, lines: Any, truths: Any, path: int) -> None:
    arrival, waiting, longest, waited = float32(ARRIVAL * stress), int32(0), int32(0), int32(0)
    for _ in range(MINUTES):
        waiting = int32(waiting + (uniform(state, 0) < arrival))
        served = uniform(state, 0) < float32(SERVICE)  # drawing anyway keeps a warp together
        waiting = int32(waiting - (served and waiting > 0))
        longest, waited = max(longest, waiting), int32(waited + waiting)
    for row, value in enumerate((waiting, longest, waited)):
        truths[row, path] = value > lines[row]


def tennis(state: Any, stress: float, lines: Any, truths: Any, path: int) -> None:
    serving, receiving = float32(ANN_HOLDS + 0.04 * stress), float32(1 - BOB_HOLDS)
    ann_sets = bob_sets = ann_games = bob_games = ann = bob = games = int32(0)
    while ann_sets < 2 and bob_sets < 2:
        tiebreak = ann_games == 6 and bob_games == 6
        changes = games + ((ann + bob + 1) >> 1) if tiebreak else games
        won = uniform(state, 0) < (serving if changes & 1 == 0 else receiving)
        ann, bob = int32(ann + won), int32(bob + (not won))
        if max(ann, bob) >= (7 if tiebreak else 4) and abs(int32(ann - bob)) >= 2:
            ann_games, bob_games = int32(ann_games + won), int32(bob_games + (not won))
            ann, bob, games = int32(0), int32(0), int32(games + 1)
            lead = int32(ann_games - bob_games)
            if tiebreak or (max(ann_games, bob_games) >= 6 and abs(lead) >= 2):
                ann_sets, bob_sets = int32(ann_sets + won), int32(bob_sets + (not won))
                ann_games = bob_games = int32(0)
    for row, value in enumerate((ann_sets, bob_sets, games)):
        truths[row, path] = value > lines[row]


def kernel_for(name: str) -> Any:
    """Return the function of a model's kernel, not yet compiled."""
    simulate = cuda.jit(device=True, fastmath=True)(globals()[name])
    lines = np.array([*MODELS[name].lines.values()], np.float64)

    def kernel(states: Any, stress: float, truths: Any) -> None:
        path = cuda.grid(1)
        if path < len(states):
            state = cuda.local.array(1, xoroshiro128p_dtype)
            state[0]["s0"], state[0]["s1"] = states[path]["s0"], states[path]["s1"]
            simulate(state, stress, lines, truths, path)

    return kernel


@functools.cache
def _states(paths: int) -> Any:
    return create_xoroshiro128p_states(paths, seed=0)


@functools.cache
def _compiled(name: str) -> Any:
    return cuda.jit(fastmath=True)(kernel_for(name))


class NumbaPeer:
    def __init__(self, name: str, paths: int, on_gpu: bool) -> None:
        self._states, self._stream = _states(paths), cuda.stream()
        self._truths = cuda.device_array((len(MODELS[name].lines), paths), np.bool_)
        kernel, threads = _compiled(name), 96 if paths <= _FEW_PATHS else 128
        if on_gpu:  # which spares each launch from typing its arguments
            kernel = kernel.specialize(self._states, 1.0, self._truths)
        self._launch = kernel[-(-paths // threads), threads, self._stream]
        cuda.synchronize()

    def truths(self, stress: float) -> Any:
        self._launch(self._states, stress, self._truths)
        self._stream.synchronize()
        return self._truths
