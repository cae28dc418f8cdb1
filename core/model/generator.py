"""The `random` that `trace` gives a model: NumPy's methods, with the engines' draws."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jointrank.errors import BadInput, suggest
from jointrank.model.library import composed, distributions
from jointrank.model.library.primitives import Draw

Size = int | tuple[int, ...] | None


class PathGenerator:
    """Makes the random values of one path, in order.

    With `size` or arrays of parameters, a method makes one value for each element, in C order.
    """

    def __init__(self, seed: int, path: int) -> None:
        self._next = Draw(seed, path, 0)

    def __getattr__(self, name: str) -> Any:
        methods = [method for method in vars(PathGenerator) if not method.startswith("_")]
        raise AttributeError(f"a model's random has no method {name!r}; {suggest(name, methods)}")

    def random(self, size: Size = None) -> Any:
        return self._draw(distributions.random, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        return self._draw(distributions.uniform, size, low, high)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Size = None,
        dtype: Any = int,
        endpoint: bool = False,
    ) -> Any:
        if np.dtype(dtype).kind != "i":
            raise BadInput("integers() gives whole numbers; convert them afterwards")
        low, high = (0, low) if high is None else (low, high)
        return self._draw(distributions.integers, size, low, high, endpoint, whole=3)

    def standard_normal(self, size: Size = None) -> Any:
        return self._draw(distributions.standard_normal, size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        return self._draw(distributions.normal, size, loc, scale)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Size = None) -> Any:
        return self._draw(distributions.lognormal, size, mean, sigma)

    def standard_t(self, df: Any, size: Size = None) -> Any:
        return self._draw(distributions.standard_t, size, df)

    def exponential(self, scale: Any = 1.0, size: Size = None) -> Any:
        return self._draw(distributions.exponential, size, scale)

    def weibull(self, a: Any, size: Size = None) -> Any:
        return self._draw(distributions.weibull, size, a)

    def pareto(self, a: Any, size: Size = None) -> Any:
        return self._draw(distributions.pareto, size, a)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Size = None) -> Any:
        return self._draw(distributions.gamma, size, shape, scale)

    def beta(self, a: Any, b: Any, size: Size = None) -> Any:
        return self._draw(distributions.beta, size, a, b)

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any:
        return self._draw(distributions.poisson, size, lam)

    def binomial(self, n: Any, p: Any, size: Size = None) -> Any:
        return self._draw(distributions.binomial, size, n, p, whole=1)

    def choice(self, a: Any, size: Size = None, replace: bool = True, p: Any = None) -> Any:
        items = range(a) if isinstance(a, int | np.integer) else a
        if p is not None and len(p) != len(items):
            raise BadInput("choice() needs one chance in p for each item")
        count = _count(size)
        if p is not None and not replace:
            picked = _checked(composed.pick_distinct_weighted, self, p, count)
        elif not replace:
            picked = _checked(composed.pick_distinct, self, len(items), count)
        elif p is not None:
            picked = [_checked(composed.pick, self, p) for _ in range(count)]
        else:
            picked = [self.integers(len(items)) for _ in range(count)]
        kind = None if picked else np.asarray(items).dtype
        return _shaped([items[index] for index in picked], size, kind)

    def multivariate_normal(
        self, mean: Any, cov: Any, size: Size = None, *, method: str = "svd"
    ) -> Any:
        factor = _checked(composed.cholesky, np.asarray(cov, float).tolist())
        factor = np.reshape(factor, np.shape(cov))
        if np.shape(mean) != (len(factor),):
            raise BadInput("multivariate_normal() needs a row of cov for each mean")
        rows = [mean + factor @ self.standard_normal(len(factor)) for _ in range(_count(size))]
        return _shaped(rows, size)

    def _draw(self, method: Callable[..., Any], size: Size, *given: Any, whole: int = 0) -> Any:
        """Apply a scalar method to each element. The first `whole` parameters are whole numbers."""
        if size is None and all(isinstance(each, int | float) for each in given):
            rows: Any = [given]
        else:
            if size is None:
                size = np.broadcast_shapes(*map(np.shape, given)) or None
            columns = [np.broadcast_to(each, () if size is None else size).flat for each in given]
            rows = [[column[i].item() for column in columns] for i in range(_count(size))]
        values = []
        for row in rows:
            draw = self._next
            self._next = Draw(draw.seed, draw.path, draw.number + 1)
            parameters = *map(operator.index, row[:whole]), *map(float, row[whole:])
            values.append(_checked(method, draw, *parameters))
        return _shaped(values, size, method.__annotations__["return"])


def _count(size: Size) -> int:
    return 1 if size is None else int(np.prod(size))


def _shaped(values: list[Any], size: Size, dtype: Any = None) -> Any:
    if size is None:
        return values[0]
    array = np.array(values, dtype)
    return array.reshape(*np.atleast_1d(size).astype(int), *array.shape[1:])


def _checked(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the library, and report a bad parameter as a `ValueError`, as NumPy does."""
    try:
        return function(*arguments)
    except AssertionError as error:
        raise BadInput(str(error)) from None
