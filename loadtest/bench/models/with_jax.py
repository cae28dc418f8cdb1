"""The array models as one jitted function each, with their loops partly unrolled."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jointrank.loadtest.bench.models.with_arrays import NumpyPeer, State, Step
from jointrank.loadtest.bench.session import Skipped

_UNROLL = 12  # divides the days and the minutes


class JaxPeer(NumpyPeer):
    """JAX's default generator, which XLA fuses with the work that uses its values."""

    xp = jnp
    generator = "threefry2x32"

    def __init__(self, name: str, paths: int, on_gpu: bool) -> None:
        super().__init__(name, paths, on_gpu)
        jax.config.update("jax_enable_x64", True)
        if on_gpu and jax.default_backend() == "cpu":
            raise Skipped("this JAX has no GPU support; install its cuda12 or cuda13 extra")
        # The key is an argument, or XLA might work out every draw while it compiles.
        self._seed = jax.random.key_data(jax.random.key(0, impl=self.generator))
        self._compiled = jax.jit(self._traced).lower(self._seed, 1.0).compile()

    def truths(self, stress: float) -> Any:
        return self._compiled(self._seed, stress).block_until_ready()

    def _traced(self, seed: Any, stress: Any) -> Any:
        self._key = jax.random.wrap_key_data(seed, impl=self.generator)
        return super().truths(stress)

    def _draw(self, kind: str, count: int, turn: Any = None) -> Any:
        key = self._key if turn is None else jax.random.fold_in(self._key, turn)
        return getattr(jax.random, kind)(key, (count, self._paths), jnp.float32)

    def _repeat(
        self, step: Step, state: State, kind: str, count: int, turns: int | Callable[[State], Any]
    ) -> State:
        def several(turn: Any, state: State) -> State:
            for draws in self._draw(kind, _UNROLL * count, turn).reshape(_UNROLL, count, -1):
                state = step(state, draws)
            return state

        if not callable(turns):
            return tuple(jax.lax.fori_loop(0, turns // _UNROLL, several, state))
        _, state = jax.lax.while_loop(
            lambda carried: turns(carried[1]).any(),
            lambda carried: (carried[0] + 1, several(*carried)),
            (0, state),
        )
        return state

    def _total(self, amounts: Any, truths: Any) -> Any:
        return jnp.where(truths, amounts[:, None], 0).sum(axis=0)  # fuses, unlike a product


class RbgPeer(JaxPeer):
    """XLA's own generator, which is often the faster on a GPU."""

    generator = "rbg"
