"""One jitted function: all the words at once, `lax.scan` over steps, then a count of moves."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jointrank.loadtest.bench.peers.model import LAST_WORD, WIDTH, PeerBoard, in_32_bits, philox
from jointrank.loadtest.bench.session import Skipped

_UNROLL = 4


class JaxPeer:
    def __init__(self, model: PeerBoard, on_gpu: bool) -> None:
        jax.config.update("jax_enable_x64", True)
        if on_gpu and jax.default_backend() == "cpu":
            raise Skipped("this JAX has no GPU support; install its cuda12 or cuda13 extra")
        self._model = model
        self._key = jnp.asarray(model.key, jnp.uint64)
        self._compiled = jax.jit(self._simulate)

    def truths(self, event: bytes) -> Any:
        edges = in_32_bits(self._model.edges(event)).astype(np.uint32).ravel()
        return self._compiled(edges, self._key).block_until_ready()

    def _simulate(self, edges: Any, key: Any) -> Any:
        model = self._model
        shift = jnp.asarray(model.shift, jnp.int32)
        next_row = jnp.asarray(model.next_phase * WIDTH, jnp.int32)

        def read(table: Any, place: Any) -> Any:
            return table.at[place].get(mode="promise_in_bounds")

        def step(carried: Any, word: Any) -> Any:
            row, level = carried
            late = jnp.where(level >= model.level_limit, jnp.int32(model.phases * WIDTH), 0)
            place = row + late
            pick = jnp.minimum(word, jnp.uint32(LAST_WORD))
            for half in (32, 16, 8, 4, 2, 1):
                place += jnp.where(read(edges, place + half - 1) <= pick, jnp.int32(half), 0)
            move = place - late
            return (read(next_row, move), level + read(shift, move)), move

        path = jnp.arange(model.paths, dtype=jnp.uint64)
        blocks = jnp.arange(model.steps // 4, dtype=jnp.uint64)[:, None]
        words = jnp.stack([word.astype(jnp.uint32) for word in philox(path, blocks, key)], axis=1)
        zeros = jnp.zeros(model.paths, jnp.int32)
        _, moves = jax.lax.scan(
            step, (zeros, zeros), words.reshape(model.steps, -1), unroll=_UNROLL
        )
        counts = jnp.zeros((model.phases * WIDTH, model.paths), jnp.int32)
        counts = counts.at[moves, path.astype(jnp.int32)].add(1, mode="promise_in_bounds")
        return jnp.asarray(model.gains()) @ counts.astype(jnp.float64) >= model.least[:, None]
