"""A plain numba-cuda kernel: a thread per path, with tables and counters in shared memory."""

from typing import Any

import numpy as np
from numba import cuda, int32, uint32, uint64

from jointrank.board.compiled import CLOCK, LEVEL
from jointrank.loadtest.bench.peers.model import (
    CREDITS,
    KEY_STEPS,
    LAST_WORD,
    MULTIPLIERS,
    WIDTH,
    PeerBoard,
    in_32_bits,
)

# numba-cuda 0.30 looks up this alias, which NumPy 2.5 removed, when it first compiles.
vars(np).setdefault("row_stack", np.vstack)

_THREADS = 128
_SHIFT, _TIME, _NEXT_ROW, _CREDITED = range(4)
_AMOUNT = _CREDITED + CREDITS
_FIELDS = _AMOUNT + CREDITS


def kernel_for(model: PeerBoard) -> Any:
    """The board's sizes are constants of the kernel."""
    paths, blocks, level_limit = model.paths, model.steps // 4, model.level_limit
    measures, conditions, moves = model.measures, len(model.least), model.phases * WIDTH
    entries, (first_key, second_key) = 2 * moves, model.key

    def philox(path: Any, block: Any) -> Any:
        a, b, c, d = uint32(path), uint32(block), uint32(0), uint32(0)
        for turn in range(10):
            p, q = uint64(a) * uint64(MULTIPLIERS[0]), uint64(c) * uint64(MULTIPLIERS[1])
            a = uint32(
                uint32(q >> uint64(32)) ^ b ^ uint32((first_key + turn * KEY_STEPS[0]) % 2**32)
            )
            c = uint32(
                uint32(p >> uint64(32)) ^ d ^ uint32((second_key + turn * KEY_STEPS[1]) % 2**32)
            )
            b, d = uint32(q), uint32(p)
        return a, b, c, d

    words = cuda.jit(device=True)(philox)

    def simulate(all_edges: Any, all_fields: Any, tests: Any, truths: Any) -> None:
        edges = cuda.shared.array(entries, uint32)
        fields = cuda.shared.array((_FIELDS, moves), int32)
        totals = cuda.shared.array((measures, _THREADS), int32)
        thread, path = cuda.threadIdx.x, cuda.grid(1)
        for entry in range(thread, entries, _THREADS):
            edges[entry] = all_edges[entry]
        for move in range(thread, moves, _THREADS):
            for field in range(_FIELDS):
                fields[field, move] = all_fields[field, move]
        for measure in range(measures):
            totals[measure, thread] = 0
        cuda.syncthreads()
        if path >= paths:
            return

        row, level, clock = uint32(0), int32(0), int32(0)
        for block in range(blocks):
            for word in words(path, block):
                late = uint32(moves if level >= level_limit else 0)
                place = uint32(row + late)
                pick = min(word, uint32(LAST_WORD))
                for half in (32, 16, 8, 4, 2, 1):
                    if edges[uint32(place + half - 1)] <= pick:
                        place = uint32(place + half)
                made = uint32(place - late)
                row = uint32(fields[_NEXT_ROW, made])
                level = int32(level + fields[_SHIFT, made])
                clock = int32(clock + fields[_TIME, made])
                for credit in range(CREDITS):
                    counter = uint32(fields[_CREDITED + credit, made])
                    totals[counter, thread] += fields[_AMOUNT + credit, made]

        totals[LEVEL, thread], totals[CLOCK, thread] = level, clock
        for condition in range(conditions):
            truths[condition, path] = totals[tests[0, condition], thread] >= tests[1, condition]

    return cuda.jit(simulate)


class NumbaPeer:
    def __init__(self, model: PeerBoard, on_gpu: bool) -> None:
        fields = [model.shift, model.time, model.next_phase * WIDTH]
        fields += [*model.credited.T, *model.amount.T]
        self._model, self._stream = model, cuda.stream()
        self._staged = cuda.pinned_array(2 * model.phases * WIDTH, np.uint32)
        self._edges = cuda.device_array(len(self._staged), np.uint32)
        self._fields = cuda.to_device(np.array(fields, np.int32))
        self._tests = cuda.to_device(np.array([model.subject, model.least], np.int32))
        self._truths = cuda.device_array((len(model.least), model.paths), np.bool_)
        self._launch = kernel_for(model)[-(-model.paths // _THREADS), _THREADS, self._stream]
        cuda.synchronize()

    def truths(self, event: bytes) -> Any:
        self._staged[:] = in_32_bits(self._model.edges(event)).ravel()
        self._edges.copy_to_device(self._staged, stream=self._stream)
        self._launch(self._edges, self._fields, self._tests, self._truths)
        self._stream.synchronize()
        return self._truths
