"""Arrays over paths and a Python loop over steps: CuPy on the GPU, and NumPy on the CPU."""

import importlib
from typing import Any

import numpy as np

from jointrank.loadtest.bench.peers.model import WIDTH, PeerBoard, philox

# Words are drawn for many steps at once: enough to hide launches, or few enough to stay in cache.
_GPU_BATCH, _CPU_BATCH = 2**22, 2**14


class ArrayPeer:
    def __init__(self, model: PeerBoard, on_gpu: bool) -> None:
        self._model, self._on_gpu = model, on_gpu
        self._xp = xp = importlib.import_module("cupy" if on_gpu else "numpy")
        self._blocks = max((_GPU_BATCH if on_gpu else _CPU_BATCH) // model.paths, 1)
        # All tables make one sorted list: the table's number is above the word's 32 bits.
        self._offsets = np.arange(2 * model.phases)[:, None] << 32
        self._shift = xp.asarray(np.tile(model.shift, 2))
        self._next_offset = xp.asarray(np.tile(model.next_phase, 2) << 32)
        self._row = xp.asarray(np.tile(np.arange(model.phases * WIDTH), 2) * model.paths)
        self._gains, self._least = xp.asarray(model.gains()), xp.asarray(model.least[:, None])

    def truths(self, event: bytes) -> Any:
        model, xp = self._model, self._xp
        edges = xp.asarray((model.edges(event) + self._offsets).ravel())
        path = xp.arange(model.paths)
        level, offset = xp.zeros_like(path), xp.zeros_like(path)
        counts = xp.zeros(model.phases * WIDTH * model.paths, np.int32)
        for first in range(0, model.steps // 4, self._blocks):
            blocks = xp.arange(first, min(first + self._blocks, model.steps // 4), dtype=np.uint64)
            words = xp.stack(philox(path.view(np.uint64), blocks[:, None], model.key), axis=1)
            picks = []
            for word in words.view(np.int64).reshape(-1, model.paths):
                late = (level >= model.level_limit) * np.int64(model.phases << 32)
                pick = xp.searchsorted(edges, word + offset + late, side="right")
                level += self._shift.take(pick)
                offset = self._next_offset.take(pick)
                picks.append(pick)
            xp.add.at(counts, (self._row.take(xp.stack(picks)) + path).ravel(), np.int32(1))
        truths = self._gains @ counts.reshape(-1, model.paths).astype(np.float64) >= self._least
        if self._on_gpu:
            xp.cuda.get_current_stream().synchronize()
        return truths
