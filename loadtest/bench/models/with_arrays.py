"""The models as operations on arrays of paths, which NumPy and JAX both run."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jointrank.loadtest.bench.models import plain
from jointrank.loadtest.bench.models.plain import BX, BY, CX, CY, CZ

State = tuple[Any, ...]
Step = Callable[[State, Any], State]


class NumpyPeer:
    """Each model returns a list of its measures, as arrays whose last axis is the path."""

    xp: Any = np

    def __init__(self, name: str, paths: int, on_gpu: bool) -> None:
        self._name, self._paths = name, paths
        self._generator = np.random.Generator(np.random.SFC64(0))  # the fastest that NumPy has

    def truths(self, stress: float) -> Any:
        measures = map(self.xp.atleast_2d, getattr(self, f"_{self._name}")(stress))
        lines, truths = np.array([*plain.MODELS[self._name].lines.values()])[:, None], []
        for rows in measures:
            truths.append(rows > lines[: len(rows)])
            lines = lines[len(rows) :]
        return self.xp.concatenate(truths)

    def _draw(self, kind: str, count: int) -> Any:
        """Draw `count` "normal" or "uniform" values for each path."""
        method = self._generator.standard_normal if kind == "normal" else self._generator.random
        return method((count, self._paths), np.float32)

    def _repeat(
        self, step: Step, state: State, kind: str, count: int, turns: int | Callable[[State], Any]
    ) -> State:
        """Step with fresh draws, for a number of turns or while a test holds on some path."""
        turn = 0
        while turns(state).any() if callable(turns) else turn < turns:
            state, turn = step(state, self._draw(kind, count)), turn + 1
        return state

    def _basket(self, stress: Any) -> list[Any]:
        xp, (u, v, w) = self.xp, (stress * each for each in plain.VOLATILITIES)

        def day(state: State, draws: Any) -> State:
            a, b, c, lowest = state
            x, y, z = draws.astype(np.float64)
            a = a * xp.exp(u * x - u * u / 2)
            b = b * xp.exp(v * BX * x + v * BY * y - v * v / 2)
            c = c * xp.exp(w * CX * x + w * CY * y + w * CZ * z - w * w / 2)
            return a, b, c, xp.minimum(xp.minimum(lowest, a), xp.minimum(b, c))

        start = (xp.full(self._paths, 100.0, np.float64),) * 4
        return list(self._repeat(day, start, "normal", 3, plain.DAYS))

    def _loans(self, stress: Any) -> list[Any]:
        xp, draws = self.xp, self._draw("normal", 1 + plain.LOANS).astype(np.float64)
        worth = xp.sqrt(0.3 * stress) * draws[0] + xp.sqrt(1 - 0.3 * stress) * draws[1:]
        down = worth < plain.CUTOFFS[:, None]
        return [down, self._total(plain.EXPOSURES, down)]

    def _election(self, stress: Any) -> list[Any]:
        draws = self._draw("normal", plain.STATES).astype(np.float64)
        margins = plain.LEANS[:, None] + self.xp.matmul(stress * plain.FACTOR, draws)
        return [margins, self._total(plain.VOTES, margins > 0)]

    def _total(self, amounts: Any, truths: Any) -> Any:
        return amounts.astype(np.float64) @ truths.astype(np.float64)

    def _queue(self, stress: Any) -> list[Any]:
        xp, arrival = self.xp, self.xp.float32(plain.ARRIVAL * stress)

        def minute(state: State, draws: Any) -> State:
            waiting, longest, waited = state
            waiting = waiting + (draws[0] < arrival)
            waiting = waiting - ((waiting > 0) & (draws[1] < plain.SERVICE))
            return waiting, xp.maximum(longest, waiting), waited + waiting

        start = (xp.zeros(self._paths, np.int32),) * 3
        return list(self._repeat(minute, start, "uniform", 2, plain.MINUTES))

    def _tennis(self, stress: Any) -> list[Any]:
        xp, ann_holds = self.xp, self.xp.float32(plain.ANN_HOLDS + 0.04 * stress)

        def playing(state: State) -> Any:
            return (state[0] < 2) & (state[1] < 2)

        def point(state: State, draws: Any) -> State:
            ann_sets, bob_sets, games, ann_games, bob_games, ann, bob = state
            tiebreak = (ann_games == 6) & (bob_games == 6)
            ann_serves = (games + tiebreak * ((ann + bob + 1) >> 1)) & 1 == 0
            breaks = draws[0] < 1 - plain.BOB_HOLDS
            won = (ann_serves & (draws[0] < ann_holds)) | (~ann_serves & breaks)
            ann, bob = ann + won, bob + ~won
            most = xp.maximum(ann, bob)
            game = playing(state) & (abs(ann - bob) >= 2) & ((most >= 7) | (most >= 4) & ~tiebreak)
            ann_games, bob_games = ann_games + (game & won), bob_games + (game & ~won)
            clear = (xp.maximum(ann_games, bob_games) >= 6) & (abs(ann_games - bob_games) >= 2)
            done = game & (tiebreak | clear)
            sets = ann_sets + (done & won), bob_sets + (done & ~won)
            in_set = ann_games * ~done, bob_games * ~done
            return *sets, games + game, *in_set, ann * ~game, bob * ~game

        start = (xp.zeros(self._paths, np.int16),) * 7
        return list(self._repeat(point, start, "uniform", 1, playing)[:3])
