"""A hawk kernel for one path, which eagle deploys over all of them.

Every path of `servers` has the same length, so one launch does the whole walk. hawk's integers
are 32 bits wide, so the high half of a product comes from four smaller ones.
"""

import importlib
from typing import Any

import eagle
import hawk
import numpy as np
from hawk import Index, Mutable, Scalar, Table, UInt32, Vector
from hawk import math as hm

from jointrank.board.compiled import FIRST_COUNTER
from jointrank.loadtest.bench.peers.model import KEY_STEPS, LOW, MULTIPLIERS, WIDTH, PeerBoard

# A store at a traced index costs a select per component, so an input's counters share a double.
_PACKED, _FIELD = 3, 2**17


def _high(word: Any, multiplier: int) -> Any:
    low, high = word & 0xFFFF, word >> 16
    middle = high * (multiplier & 0xFFFF) + ((low * (multiplier & 0xFFFF)) >> 16)
    crossed = low * (multiplier >> 16) + (middle & 0xFFFF)
    return high * (multiplier >> 16) + (middle >> 16) + (crossed >> 16)


def _words(path: Any, block: Any, key: tuple[int, int]) -> Any:
    a, b, c, d = path, block, path * 0, path * 0
    for turn in range(10):
        first, second = ((key[half] + turn * KEY_STEPS[half]) & LOW for half in range(2))
        a, b, c, d = (
            _high(c, MULTIPLIERS[1]) ^ b ^ first,
            c * MULTIPLIERS[1],
            _high(a, MULTIPLIERS[0]) ^ d ^ second,
            a * MULTIPLIERS[0],
        )
    return hm.vec(*map(hm.real, (a, b, c, d)))


def _packing(model: PeerBoard) -> tuple[Any, Any]:
    """Each counter's word, and the value of its lowest bit there."""
    word, place = np.divmod(np.arange(model.measures) - FIRST_COUNTER, _PACKED)
    return word, _FIELD**place


def kernel_for(model: PeerBoard) -> Any:
    """hawk traces the function's source, so the board's sizes are constants of the kernel."""
    key, blocks, level_limit = model.key, model.steps // 4, model.level_limit
    moves, conditions = model.phases * WIDTH, len(model.least)
    word_of, unit_of = (part.tolist() for part in _packing(model))
    cleared = [0.0] * (max(word_of) + 1)

    def draw(word: Any, row: Any, level: Any, edges: Any) -> Any:
        late = hm.select(level >= level_limit, row * 0 + moves, row * 0)
        place = row + late
        for half in (32, 16, 8, 4, 2, 1):
            place = hm.select(edges[place + (half - 1)] <= word, place + half, place)
        return place - late

    def judge(level: Any, clock: Any, packed: Any) -> Any:
        ends = [level, clock]
        for word, unit in list(zip(word_of, unit_of, strict=True))[FIRST_COUNTER:]:
            above = hm.floor(packed[word] / unit)
            ends.append(above - _FIELD * hm.floor(above / _FIELD))
        tests = zip(model.subject.tolist(), model.least.tolist(), strict=True)
        return hm.vec(*(hm.select(ends[subject] >= least, 1.0, 0.0) for subject, least in tests))

    def zeros() -> Any:
        return hm.vec(*cleared)

    @hawk.kernel
    def walk(
        path: UInt32,
        edges: Table[Scalar],
        shift: Table[Scalar],
        time: Table[Scalar],
        next_row: Table[Index],
        credited: Table[Index],
        amount: Table[Scalar],
        truths: Mutable[Vector[conditions]],
    ) -> None:
        packed = zeros()
        row = hm.index(0.0 * hm.real(path), moves)
        level = 0.0
        clock = 0.0
        for block in range(blocks):
            words = _words(path, hm.uint32(block), key)
            for turn in range(4):
                move = draw(words[turn], row, level, edges)
                row = next_row[move]
                level = level + shift[move]
                clock = clock + time[move]
                word = credited[move]
                packed[word] = packed[word] + amount[move]
        truths = judge(level, clock, packed)  # noqa: F841  (assigning to a Mutable stores it)

    return walk


class EaglePeer:
    def __init__(self, model: PeerBoard, on_gpu: bool) -> None:
        self._model, self._on_gpu = model, on_gpu
        self._xp = xp = importlib.import_module("cupy" if on_gpu else "numpy")
        self._edges = xp.zeros(2 * model.phases * WIDTH)
        self._truths = xp.zeros((len(model.least), model.paths))
        word_of, unit_of = _packing(model)
        plan = eagle.deploy(kernel_for(model), targets=("cuda" if on_gpu else "host",))
        self._bound = plan.bind(
            path=xp.arange(model.paths, dtype=np.uint32),
            edges=self._edges,
            shift=xp.asarray(model.shift, np.float64),
            time=xp.asarray(model.time, np.float64),
            next_row=xp.asarray(model.next_phase * WIDTH),
            credited=xp.asarray(word_of[model.credited[:, 0]]),
            amount=xp.asarray((model.amount * unit_of[model.credited]).sum(axis=1), np.float64),
            truths=self._truths,
        )

    def truths(self, event: bytes) -> Any:
        edges = self._model.edges(event).ravel().astype(np.float64)
        if self._on_gpu:
            self._edges.set(edges)
            self._bound.launch()
            self._xp.cuda.runtime.deviceSynchronize()
        else:
            self._edges[:] = edges
            self._bound.launch()
        return self._truths
