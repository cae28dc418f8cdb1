"""The functions of `math`, NumPy and `scipy.stats.norm`."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jointrank.model.front import (
    arrays,
    calls,
    choices,
    control,
    items,
    matrices,
    natives,
    objects,
    operators,
    reductions,
    scalars,
    selections,
)
from jointrank.model.front.context import Context
from jointrank.model.front.values import (
    Array,
    Generator,
    Mistake,
    Named,
    Refusal,
    Value,
    describe,
    is_number,
    with_type,
)
from jointrank.model.library import composed, elementary, gaussian, trigonometry
from jointrank.model.typed import Kind, Operand, Var, kind_of, widest

Scalar = Callable[..., Operand]

_DTYPES: dict[str, Kind] = {
    **dict.fromkeys(("bool", "bool_"), "bool"),
    **dict.fromkeys(("int", "int64", "int_"), "int"),
    **dict.fromkeys(("float", "float64"), "float"),
}


def _library(function: Callable[..., float], factor: float = 1.0) -> Scalar:
    def apply(c: Context, *args: Operand) -> Operand:
        return c.emit(
            "mul", calls.library(c, function, *(scalars.real(c, x) for x in args)), factor
        )

    return apply


def _logarithm(base: float, function: Callable[..., float]) -> Scalar:
    """A logarithm that is exact for whole powers of its base, on which `int(log10(x))` relies."""

    def apply(c: Context, x: Operand) -> Operand:
        rough = c.emit("div", _library(function)(c, x), math.log(base))
        whole = c.emit("rint", rough)
        is_near = c.emit("lt", c.emit("abs", c.emit("sub", rough, whole)), 1e-12)

        def exact() -> Operand:
            power = calls.library(c, elementary.power, base, c.emit("select", is_small, whole, 0.0))
            return c.emit("select", c.emit("eq", power, scalars.real(c, x)), whole, rough)

        is_small = c.emit("lt", c.emit("abs", whole), 300.0)
        return control.branch(c, is_near, exact, lambda: rough)  # type: ignore[no-any-return]

    return apply


def _is_finite(c: Context, x: Operand) -> Operand:
    return c.emit("lt", c.emit("abs", scalars.real(c, x)), math.inf)


def _sign(c: Context, x: Operand) -> Operand:
    x = c.convert(x, widest("int", kind_of(x)))
    one, minus_one = (c.convert(each, kind_of(x)) for each in (1, -1))
    unless_positive = c.emit("select", scalars.compare(c, "<", x, 0), minus_one, x)
    return c.emit("select", scalars.compare(c, ">", x, 0), one, unless_positive)


_BOTH: dict[str, Scalar] = {
    "sqrt": lambda c, x: scalars.square_root(c, x),
    "log1p": _library(elementary.log1p),
    "expm1": _library(elementary.expm1),
    "sin": _library(trigonometry.sin),
    "cos": _library(trigonometry.cos),
    "tan": _library(trigonometry.tan),
    "tanh": _library(elementary.tanh),
    "fabs": lambda c, x: c.emit("abs", scalars.real(c, x)),
    "isnan": lambda c, x: scalars.compare(c, "!=", x, x),
    "isinf": lambda c, x: c.emit("eq", c.emit("abs", scalars.real(c, x)), math.inf),
    "isfinite": _is_finite,
    "radians": lambda c, x: c.emit("mul", scalars.real(c, x), math.pi / 180),
}
_MATH: dict[str, Scalar] = {
    "exp": _library(elementary.exp),
    "log2": _logarithm(2.0, elementary.log),
    "log10": _logarithm(10.0, elementary.log),
    "erf": _library(gaussian.erf),
    "floor": lambda c, x: scalars.to_whole(c, x, "floor"),
    "ceil": lambda c, x: scalars.to_whole(c, scalars.ceiling(c, x)),
    "trunc": lambda c, x: scalars.to_whole(c, x),
}
_NUMPY: dict[str, Scalar] = {
    "exp": _library(elementary.exp_or_inf),
    "log": _library(elementary.log_or_inf),
    "log2": _logarithm(2.0, elementary.log_or_inf),
    "log10": _logarithm(10.0, elementary.log_or_inf),
    "floor": lambda c, x: c.emit("floor", x) if kind_of(x) == "float" else x,
    "ceil": lambda c, x: scalars.ceiling(c, x),
    "rint": lambda c, x: c.emit("rint", scalars.real(c, x)),
    "square": lambda c, x: scalars.arithmetic(c, "**", x, 2),
    "sign": _sign,
    "logical_not": lambda c, x: c.emit("not", scalars.is_true(c, x)),
}
_NUMPY_PAIRS: dict[str, Scalar] = {
    "minimum": lambda c, a, b: scalars.extreme(c, a, b, greatest=False, keeps_nan=True),
    "maximum": lambda c, a, b: scalars.extreme(c, a, b, greatest=True, keeps_nan=True),
    "power": lambda c, a, b: scalars.arithmetic(c, "**", a, b, in_array=True),
    "logical_and": lambda c, a, b: c.emit("and", scalars.is_true(c, a), scalars.is_true(c, b)),
    "logical_or": lambda c, a, b: c.emit("or", scalars.is_true(c, a), scalars.is_true(c, b)),
}


def _each(c: Context, function: Scalar, *values: Value) -> Value:
    """Apply a function of numbers as NumPy does, to numbers, arrays or lists."""
    return c.typed(arrays.elementwise(c, functools.partial(function, c), *values), of_numpy=True)


def _or_nan(function: Scalar) -> Callable[..., Value]:
    """Give NaN for an array's negative elements, as NumPy does, since np.where may drop them."""

    def of_element(c: Context, x: Operand) -> Operand:
        return function(c, scalars.nan_below(c, x, 0.0))

    return lambda c, x, /: _each(c, function if is_number(x) else of_element, x)


def _log1p_or_nan(c: Context, x: Operand) -> Operand:
    is_pole = scalars.compare(c, "==", x, -1)
    found = _BOTH["log1p"](c, c.emit("select", is_pole, 0.0, scalars.nan_below(c, x, -1.0)))
    return c.emit("select", is_pole, -math.inf, found)


def absolute(c: Context, value: Value, /) -> Value:
    return _each(c, lambda c, x: x if kind_of(x) == "bool" else scalars.absolute(c, x), value)


def _log(c: Context, x: Operand, base: Operand | None = None, /) -> Operand:
    log = _library(elementary.log)
    return log(c, x) if base is None else scalars.arithmetic(c, "/", log(c, x), log(c, base))


def _hypot(c: Context, /, *values: Operand) -> Operand:
    sizes = [c.emit("abs", scalars.real(c, each)) for each in values]
    scale: Operand = 2.0**-1000  # dividing by the greatest keeps the squares from overflowing
    for size in sizes:
        scale = scalars.extreme(c, scale, size, greatest=True, keeps_nan=True)
    total: Operand = 0.0
    for size in sizes:
        share = c.emit("div", size, scale)
        total = c.emit("add", total, c.emit("mul", share, share))
    length = c.emit("mul", c.emit("sqrt", total), scale)
    return c.emit("select", c.emit("eq", scale, math.inf), scale, length)


def _norm_cdf(c: Context, /, x: Value, loc: Value = 0.0, scale: Value = 1.0) -> Value:
    def cdf(c: Context, x: Operand, loc: Operand, scale: Operand) -> Operand:
        c.require(scalars.compare(c, ">", scale, 0), "norm.cdf() needs a scale above 0")
        z = c.emit(
            "div", c.emit("sub", scalars.real(c, x), scalars.real(c, loc)), scalars.real(c, scale)
        )
        return _library(gaussian.norm_cdf)(c, z)

    return _each(c, cdf, x, loc, scale)


def _norm_ppf(c: Context, /, q: Value, loc: Value = 0.0, scale: Value = 1.0) -> Value:
    def ppf(c: Context, q: Operand, loc: Operand, scale: Operand) -> Operand:
        c.require(scalars.compare(c, ">", scale, 0), "norm.ppf() needs a scale above 0")
        z = _library(gaussian.norm_ppf)(c, q)
        return c.emit("add", c.emit("mul", z, scalars.real(c, scale)), scalars.real(c, loc))

    return _each(c, ppf, q, loc, scale)


def digits_of(c: Context, value: Value) -> int:
    digits = natives.constant(c, choices.whole(c, value, "the digits"), "the number of digits")
    if abs(digits) > 22:
        raise Refusal("rounding is supported to at most 22 digits")
    return int(digits)


def round_each(c: Context, /, a: Value, decimals: Value = 0) -> Value:
    digits = digits_of(c, decimals)
    return _each(c, lambda c, x: scalars.rounded(c, x, digits, as_numpy=True), a)


def kind_named(dtype: Value, default: Kind | None = None) -> Kind | None:
    name = dtype.name.rpartition(".")[2] if isinstance(dtype, Named) else dtype
    if dtype is not None and not (isinstance(name, str) and name in _DTYPES):
        raise Refusal("a dtype must be float, int or bool, which have 64 bits")
    return default if dtype is None else _DTYPES[name]


def shape_of(c: Context, value: Value) -> arrays.Shape:
    """Return the shape that a number or a tuple of numbers describes."""
    sizes = [value] if is_number(value) else items.unpacked(c, value)
    if not 1 <= len(sizes) <= 2:
        raise Refusal("an array may have one or two dimensions; use a list of arrays")
    shape: tuple[Any, ...] = tuple(choices.whole(c, each, "an array's size") for each in sizes)
    if any(isinstance(each, Var) for each in shape):
        c.needs_constant(
            "this size must be a constant, and cannot depend on an input or a draw; "
            "use a list or a loop, or make the size a constant outside the function"
        )
    if min(shape) < 0:
        raise Mistake("an array's size cannot be negative")
    return shape


def as_array(c: Context, value: Value) -> Array:
    if isinstance(value, Generator):
        raise Mistake("NumPy does not read a generator; write it as a list, in square brackets")
    found = arrays.convert(c, value)
    if not isinstance(found, Array):
        raise Refusal(f"a list or an array is needed here, and this is {describe(value)}")
    return found


def _array(c: Context, /, object: Value, dtype: Value = None) -> Value:
    if dtype in (None, "object"):
        if made := objects.array_of(c, object, may_mix=dtype is not None):
            return made
        dtype = None
    found, kind = as_array(c, object), kind_named(dtype)
    is_new = found is not object and kind in (None, found.memory.buffer.kind)
    return found if is_new else arrays.copy(c, found, kind)


def _asarray(c: Context, /, a: Value, dtype: Value = None) -> Value:
    is_as_wanted = isinstance(a, Array) and kind_named(dtype) in (None, a.memory.buffer.kind)
    return a if is_as_wanted else _array(c, a, dtype)


def _full(c: Context, /, shape: Value, fill_value: Value, dtype: Value = None) -> Array:
    value = arrays.convert(c, fill_value)
    if isinstance(value, Array):
        made = _full(c, shape, False, dtype or value.memory.buffer.kind)
        arrays.fill(c, made, value)
        return made
    number = arrays.cast(c, value, kind_named(dtype) or kind_of(value))
    return of_size(c, shape, lambda _: number)


def of_size(c: Context, size: Value, element: arrays.Reader) -> Array:
    """Make an array of the shape that `size` describes. One dimension may vary in length."""
    sizes = [size] if is_number(size) else items.unpacked(c, size)
    if len(sizes) == 1 and isinstance(length := choices.whole(c, sizes[0], "a size"), Var):
        return selections.of_length(c, length, control.most_of(c, length), element)
    return arrays.build(c, shape_of(c, tuple(sizes)), element)


def _filled(number: float) -> Callable[..., Array]:
    return lambda c, /, shape, dtype=None: _full(c, shape, number, dtype)


def _filled_like(number: int) -> Callable[..., Value]:
    def make(c: Context, /, a: Value, dtype: Value = None) -> Value:
        return _each(c, lambda c, x: arrays.cast(c, number, kind_named(dtype) or kind_of(x)), a)

    return make


def _constants(c: Context, name: str, *args: Value) -> list[Any]:
    known = [choices.number(c, each) for each in args]
    if any(isinstance(each, Var) for each in known):
        c.needs_constant(
            f"these arguments of {name}() cannot depend on an input or a draw; scale a constant "
            "array, as in end * np.linspace(0, 1, 11)"
        )
    numbers: list[Any] = [with_type(each, of_numpy=False) for each in known]
    if not all(map(math.isfinite, numbers)):
        raise Mistake(f"the arguments of {name}() must be finite")
    return [each + 0 for each in numbers]


def _worked_out(c: Context, found: np.ndarray, dtype: Value) -> Array:
    """Keep an array that NumPy works out exactly, the same on any machine."""
    kind: Kind = "float" if found.dtype.kind == "f" else "int"
    made = arrays.of_table(c, c.table(kind, found), found.shape)
    return made if kind_named(dtype, kind) == kind else arrays.copy(c, made, kind_named(dtype))


def _arange(
    c: Context, /, start: Value = None, stop: Value = None, step: Value = 1, dtype: Value = None
) -> Array:
    args = (0, start, step) if stop is None else (0 if start is None else start, stop, step)
    are_whole = all(is_number(each) and kind_of(each) == "int" for each in args)
    if kind_named(dtype) == "bool" or (kind_named(dtype) == "int" and not are_whole):
        raise Refusal("arange() cannot make that dtype of these arguments; use .astype(...)")
    if are_whole and any(isinstance(each, Var) for each in args):
        made = as_array(c, calls.call(c, Named("builtins.range"), args, {}))
        return arrays.copy(c, made, "float") if kind_named(dtype) == "float" else made
    first, end, stride = _constants(c, "arange", *args)
    if not stride:
        raise Mistake("arange()'s step cannot be zero")
    c.check_elements(abs((end - first) / stride))
    return _worked_out(c, np.arange(first, end, stride), dtype)


def _linspace(
    c: Context, /, start: Value, stop: Value, num: Value = 50, endpoint: Value = True
) -> Array:
    first, last, has_end = _constants(c, "linspace", start, stop, endpoint)
    c.check_elements(count := shape_of(c, choices.number(c, num))[0])
    return _worked_out(c, np.linspace(first, last, count, bool(has_end)), None)


def _eye(c: Context, n: Value, /, *, dtype: Value = None) -> Array:
    c.check_elements((size := shape_of(c, choices.number(c, n))[0]) ** 2)
    return _worked_out(c, np.eye(size), dtype)


def _where(c: Context, condition: Value, x: Value = None, y: Value = None, /) -> Value:
    if x is None and y is None:
        found = as_array(c, condition)
        if found.memory.buffer.kind != "bool":
            found = arrays.copy(c, found, "bool")
        places = selections.select(c, selections.packed(c, found), lambda place: place)
        if len(found.shape) == 1:
            return (places,)
        return tuple(operators.binary(c, op, places, found.shape[1]) for op in ("//", "%"))
    return _each(
        c, lambda c, at, a, b: choices.either(c, scalars.is_true(c, at), a, b), condition, x, y
    )


def clip(
    c: Context,
    /,
    a: Value,
    a_min: Value = None,
    a_max: Value = None,
    *,
    min: Value = None,
    max: Value = None,
) -> Value:
    for name, bound in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        a = a if bound is None else _each(c, _NUMPY_PAIRS[name], a, bound)
    return a


def _outer(c: Context, a: Value, b: Value, /) -> Value:
    return operators.binary(
        c, "*", items.get(c, as_array(c, a), (slice(None), None)), as_array(c, b)
    )


def _diff(c: Context, a: Value, /) -> Value:
    array = as_array(c, a)
    if len(array.shape) > 1:
        raise Refusal("diff() is supported in one dimension; subtract two slices")
    later, earlier = (items.get(c, array, each) for each in (slice(1, None), slice(None, -1)))
    return operators.binary(c, "-", later, earlier)


def _concatenate(c: Context, parts: Value, /) -> Array:
    found = [as_array(c, each) for each in items.unpacked(c, parts)]
    if not found or any(len(each.shape) > 1 for each in found):
        raise Refusal("concatenate() is supported in one dimension; fill slices of a new array")
    zero = c.convert(False, widest(*(each.memory.buffer.kind for each in found)))
    lengths = (selections.length_of(c, each) for each in found)
    ends = [0, *itertools.accumulate(lengths, functools.partial(c.emit, "add"))]
    made = selections.of_length(c, ends[-1], sum(each.shape[0] for each in found), lambda _: zero)
    for each, bounds in zip(found, itertools.pairwise(ends), strict=True):
        items.put(c, made, slice(*bounds), each)
    return made


def cholesky(c: Context, matrix: Value, /) -> Array:
    """Factor a covariance matrix, now if it is constant, and else when the model runs."""
    array = as_array(c, matrix)
    if len(array.shape) != 2 or not 0 < array.shape[0] == array.shape[1]:
        raise Mistake(f"a covariance matrix must be square, and this has the shape {array.shape}")
    known = arrays.constants_of(array)
    if known is None:
        flat = as_array(c, calls.composition(c, composed.cholesky, array))
        return arrays.view(c, flat, array.shape, arrays.strides_of(array.shape), flat.offset)
    key = ("factor", known.astype(float).tobytes())
    if key not in c.facts.outlines:
        c.exert(len(known) ** 3 // 64)
        try:
            c.facts.outlines[key] = composed.cholesky(known.astype(float).tolist())
        except AssertionError as error:
            c.fail(str(error))
    return arrays.of_table(c, c.table("float", c.facts.outlines[key]), array.shape)


def functions() -> dict[str, Any]:
    def of_numbers(function: Scalar) -> Callable[..., Value]:
        @functools.wraps(function)
        def apply(c: Context, /, *values: Value) -> Operand:
            return natives.plain(c, function(c, *(choices.number(c, each) for each in values)))

        return apply

    def of_number(function: Scalar) -> Callable[..., Value]:
        return of_numbers(lambda c, x, /: function(c, x))

    def of_array(function: Scalar) -> Callable[..., Value]:
        return lambda c, x, /: _each(c, function, x)

    def of_pair(function: Scalar) -> Callable[..., Value]:
        return lambda c, a, b, /: _each(c, function, a, b)

    def of_type(kind: Kind) -> Callable[..., Value]:
        return of_array(lambda c, x: arrays.cast(c, x, kind))

    from_math = {name: of_number(each) for name, each in (_BOTH | _MATH).items()} | {
        "log": of_numbers(_log),
        "pow": of_numbers(lambda c, x, y, /: _library(elementary.power)(c, x, y)),
        "hypot": of_numbers(_hypot),
        "prod": lambda c, value, /, *, start=1: calls.prelude(c, "product", value, start),
    }
    from_numpy = {
        **{name: of_array(each) for name, each in (_BOTH | _NUMPY).items()},
        **{name: of_pair(each) for name, each in (_NUMPY_PAIRS | {"hypot": _hypot}).items()},
        **{name: of_type(kind) for name, kind in _DTYPES.items() if name not in ("int", "float")},
        "arange": _arange,
        "linspace": _linspace,
        "eye": _eye,
        **{name: _or_nan((_BOTH | _NUMPY)[name]) for name in ("sqrt", "log", "log2", "log10")},
        **reductions.FUNCTIONS,
        "log1p": lambda c, x, /: _each(c, _BOTH["log1p"] if is_number(x) else _log1p_or_nan, x),
        "abs": absolute,
        "absolute": absolute,
        "round": round_each,
        "clip": clip,
        "array": _array,
        "asarray": _asarray,
        "full": _full,
        "where": _where,
        "zeros": _filled(0.0),
        "empty": _filled(0.0),
        "ones": _filled(1.0),
        "zeros_like": _filled_like(0),
        "ones_like": _filled_like(1),
        "outer": _outer,
        "diff": _diff,
        "concatenate": _concatenate,
        "copy": lambda c, a, /: _array(c, a),
        "dot": lambda c, a, b, /: matrices.product(c, a, b),
        "linalg.cholesky": cholesky,
    }
    return {
        **{f"math.{name}": each for name, each in from_math.items()},
        **{f"numpy.{name}": each for name, each in from_numpy.items()},
        "scipy.stats.norm.cdf": _norm_cdf,
        "scipy.stats.norm.ppf": _norm_ppf,
    }
