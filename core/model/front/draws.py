"""The methods of `random`. Arrays of values are drawn one by one in C order, as `trace` does."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable

from jointrank.errors import suggest
from jointrank.model.front import (
    arrays,
    calls,
    choices,
    control,
    items,
    lists,
    matrices,
    natives,
    numeric,
    objects,
    operators,
    scalars,
    series,
)
from jointrank.model.front.context import Context
from jointrank.model.front.values import (
    RANDOM,
    Array,
    Mistake,
    Refusal,
    Value,
    is_number,
    options_of,
)
from jointrank.model.library import composed, distributions
from jointrank.model.typed import Operand, Var

_SCALAR = (
    *("random", "uniform", "normal", "standard_normal", "lognormal", "standard_t", "exponential"),
    *("weibull", "pareto", "gamma", "beta", "poisson", "binomial"),
)


def _one(c: Context, function: Callable[..., Value], *parameters: Operand) -> Operand:
    """Draw one value."""
    names, types = list(inspect.signature(function).parameters)[1:], function.__annotations__
    given = []
    for name, value in zip(names, parameters, strict=True):
        if types[name] is int:
            given.append(choices.whole(c, value, f"{function.__name__}()'s {name}"))
        else:
            given.append(arrays.cast(c, value, "bool" if types[name] is bool else "float"))
    draw = calls.Draw(c.produce("drawn", "int"), c.produce("draw", "float"))
    return natives.plain(c, calls.library(c, function, draw, *given))


def _many(c: Context, function: Callable[..., Value], size: Value, *parameters: Value) -> Value:
    operands = [arrays.convert(c, each) for each in parameters]
    if size is not None and not any(isinstance(each, Array) for each in operands):
        return numeric.of_size(c, size, lambda _: _one(c, function, *operands))  # type: ignore[arg-type]
    sized = False if size is None else numeric.of_size(c, size, lambda _: False)
    drawn = arrays.elementwise(c, lambda _, *each: _one(c, function, *each), sized, *operands)
    if isinstance(sized, Array) and not (sized.mask or drawn.mask) and drawn.shape != sized.shape:
        raise Mistake(f"the parameters do not fit the size {sized.shape}")
    return drawn


def _scalar_method(function: Callable[..., Value]) -> Callable[..., Value]:
    """Give a function of the library NumPy's signature, in which `size` follows the parameters."""
    own = list(inspect.signature(function).parameters.values())[1:]
    size = inspect.Parameter("size", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
    signature = inspect.Signature([*own, size])

    def draw(c: Context, _: Value, /, *args: Value, **named: Value) -> Value:
        try:
            bound = signature.bind(*args, **named)
        except TypeError as error:
            names = ", ".join(signature.parameters)
            raise Refusal(f"random.{function.__name__}() takes {names}: {error}") from None
        bound.apply_defaults()
        return _many(c, function, bound.args[-1], *bound.args[:-1])

    return draw


def _integers(
    c: Context,
    _: Value,
    /,
    low: Value,
    high: Value = None,
    size: Value = None,
    dtype: Value = None,
    endpoint: Value = False,
) -> Value:
    if numeric.kind_named(dtype) not in (None, "int"):
        raise Refusal("integers() gives whole numbers; convert them afterwards")
    bounds = (0, low) if high is None else (low, high)
    return _many(c, distributions.integers, size, *bounds, endpoint)


def _choice(
    c: Context, _: Value, /, a: Value, size: Value = None, replace: Value = True, p: Value = None
) -> Value:
    is_count = all(map(is_number, options_of(a)))
    pool = series.counting(c, 0, choices.whole(c, a, "a"), 1) if is_count else series.of(c, a)
    if pool.is_iterator or pool.name.startswith("dict"):
        raise Mistake("choice() needs a list, an array or a count; write list(...)")
    count = pool.length()
    c.require(c.emit("lt", 0, count), "choice() is given no items")
    if p is not None:
        is_fitting = c.emit("eq", series.of(c, p).length(), count)
        c.require(is_fitting, "choice() needs one chance in p for each item")

    def place(_: Operand) -> Value:
        if p is None:
            return _one(c, distributions.integers, 0, count, False)
        return calls.composition(c, composed.pick, RANDOM, p)

    is_distinct = not natives.constant(c, replace, "replace")
    if size is None and not is_distinct:
        return pool.item(place(0))
    shape = None if size is None or isinstance(size, Var) else numeric.shape_of(c, size)
    many = math.prod(shape) if shape else 1 if size is None else choices.whole(c, size, "size")
    c.require(scalars.compare(c, ">=", many, 0), "size cannot be negative")
    if not is_distinct:
        places = lists.build(c, many, control.most_of(c, many), place)
    elif p is None:
        places = calls.composition(c, composed.pick_distinct, RANDOM, count, many)
    else:
        places = calls.composition(c, composed.pick_distinct_weighted, RANDOM, p, many)
    if size is None:
        return pool.item(items.get(c, places, 0))
    length, room = lists.length_of(c, places), lists.room_of(places)
    picked = lists.build(c, length, room, lambda i: pool.item(lists.read(c, places, i)))
    if shape and len(shape) > 1:
        return arrays.build(c, shape, lambda i: choices.number(c, lists.read(c, picked, i)))
    return objects.array_of(c, picked) or arrays.convert(c, picked)


def _multivariate_normal(
    c: Context, _: Value, /, mean: Value, cov: Value, size: Value = None, *, method: Value = None
) -> Value:
    """Draw through a Cholesky factor. Any `method` gives the same distribution."""
    centre, factor = numeric.as_array(c, mean), numeric.cholesky(c, cov)
    if centre.shape != factor.shape[:1] or centre.mask:
        raise Mistake("multivariate_normal() needs a row of cov for each mean")

    def draw() -> Value:
        normals = _many(c, distributions.standard_normal, centre.shape)
        return operators.binary(c, "+", centre, matrices.product(c, factor, normals))

    if size is None:
        return draw()
    made = arrays.blank(c, "float", (*numeric.shape_of(c, size), *centre.shape))
    control.count_to(c, made.shape[0], lambda i: arrays.fill(c, arrays.at(c, made, i), draw()), 2)
    return made


@functools.cache
def methods() -> dict[str, Callable[..., Value]]:
    composite: dict[str, Callable[..., Value]] = {
        "integers": _integers,
        "choice": _choice,
        "multivariate_normal": _multivariate_normal,
    }
    return {name: _scalar_method(getattr(distributions, name)) for name in _SCALAR} | composite


def method(name: str) -> Callable[..., Value]:
    if name not in methods():
        other = natives.draw_for(name)
        advice = f"write {other}" if other else suggest(name, methods())
        raise Refusal(f"random has no method {name}; {advice}")
    return methods()[name]
