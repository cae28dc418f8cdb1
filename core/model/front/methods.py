"""Attributes, and the methods of lists, dicts, arrays and strings."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jointrank.errors import suggest
from jointrank.model.front import (
    arrays,
    calls,
    choices,
    dicts,
    draws,
    items,
    lists,
    matrices,
    natives,
    numeric,
    operators,
    reductions,
    selections,
    series,
    sorting,
)
from jointrank.model.front.context import Context
from jointrank.model.front.values import (
    RANDOM,
    UNBOUND,
    Array,
    Choice,
    Dict,
    List,
    Method,
    Mistake,
    Named,
    Refusal,
    Series,
    Value,
    describe,
    is_constant,
    is_number,
)

Methods = Mapping[str, Callable[..., Value]]

CHANGING = (
    *("append", "clear", "extend", "fill", "insert", "pop", "remove", "reverse", "setdefault"),
    *("sort", "update"),
)
"""The methods that change their owner."""

_SCATTERED = "this is a part or a transpose of another array; reshape or ravel .copy() of it"


def attribute(c: Context, owner: Value, name: str) -> Value:
    if isinstance(owner, Named):
        if (owner.name, name) == ("builtins.dict", "fromkeys"):
            return c.new(Method, owner, name)
        return natives.look_up(f"{owner.name}.{name}")
    if name in _OF_ARRAYS:
        return choices.dispatch(c, owner, lambda option: _property(c, option, name))
    if not isinstance(owner, Choice):
        _method(owner, name)
    return c.new(Method, owner, name)


def _property(c: Context, owner: Value, name: str) -> Value:
    if not isinstance(owner, Array):
        raise Mistake(f"{describe(owner)} has no attribute {name}; only an array has")
    return _OF_ARRAYS[name](c, owner)


_OF_ARRAYS: Methods = {
    "shape": lambda c, array: (selections.length_of(c, array),) if array.mask else array.shape,
    "size": lambda c, array: selections.length_of(c, array),
    "ndim": lambda c, array: len(array.shape),
    "dtype": lambda c, array: Named(f"builtins.{array.memory.buffer.kind}"),
    "T": lambda c, array: matrices.transposed(c, array),
}


def call(
    c: Context, owner: Value, name: str, args: Sequence[Value], named: Mapping[str, Value]
) -> Value:
    def on(option: Value) -> Value:
        return natives.invoke(
            c, name, _method(option, name), [option, *args], named, is_method=True
        )

    if name == "copy" and not (args or named) and isinstance(owner, Choice):
        return natives.copied(c, owner)
    return choices.dispatch(c, owner, on)


def _method(owner: Value, name: str) -> Callable[..., Value]:
    if owner is RANDOM:
        return draws.method(name)
    if owner is None and name in draws.methods():
        raise Mistake("this is None; the parameter of path() that draws must have no default")
    known = _NUMBER if is_number(owner) else _BY_TYPE.get(type(owner), {})
    known = reductions.METHODS | dict(known) if isinstance(owner, Array) else known
    if name not in known:
        is_record = not known or type(owner) is tuple
        advice = "keep fields in a dict, and write x['name']" if is_record else suggest(name, known)
        raise Mistake(f"{describe(owner)} has no supported attribute {name}; {advice}")
    return known[name]


def _sort_list(c: Context, own: List, /, *, key: Value = None, reverse: Value = False) -> None:
    lists.replace_all(c, own, sorting.sorted_list(c, own, key, reverse))


def _of_dict(name: str) -> Callable[..., Series]:
    return lambda c, own, /: dicts.view(c, own, name)


def _setdefault(c: Context, own: Dict, key: Value, default: Value = None, /) -> Value:
    value = dicts.get(c, own, key, default)
    dicts.put(c, own, key, value)
    return value


def _update(c: Context, own: Dict, source: Value = (), /, **more: Value) -> None:
    dicts.update(c, own, source)
    for key, value in more.items():
        dicts.put(c, own, key, value)


def _fromkeys(c: Context, _: Named, keys: Value, value: Value = None, /) -> Dict:
    known = [natives.constant(c, each, "a dict's key") for each in items.unpacked(c, keys)]
    return dicts.new(c, dict.fromkeys(known, value))


def _astype(c: Context, own: Value, /, dtype: Value) -> Value:
    kind = numeric.kind_named(dtype) or "float"
    return arrays.copy(c, own, kind) if isinstance(own, Array) else arrays.cast(c, own, kind)


def _reshape(c: Context, own: Array, /, *sizes: Value) -> Array:
    if own.mask:
        c.needs_constant("only an array of constant length can be reshaped; index it in a loop")
    given = items.unpacked(c, sizes[0]) if len(sizes) == 1 and not is_number(sizes[0]) else sizes
    known = [natives.constant(c, choices.whole(c, each, "a size"), "a size") for each in given]
    size, rest = math.prod(own.shape), math.prod(each for each in known if each != -1)
    shape = numeric.shape_of(c, tuple(size // max(rest, 1) if e == -1 else e for e in known))
    if math.prod(shape) != size:
        raise Mistake(f"an array of shape {own.shape} cannot take the shape {tuple(known)}")
    strides = tuple(_spacing(own) * each for each in arrays.strides_of(shape))
    return arrays.view(c, own, shape, strides, own.offset)


def _spacing(own: Array) -> int:
    """Return the distance from each element of an array to the next, which must not vary."""
    axes = [axis for axis in zip(own.shape, own.strides, strict=True) if axis[0] > 1]
    if len(axes) == 2 and axes[0][1] != math.prod(axes[1]):
        raise Refusal(_SCATTERED)
    return axes[-1][1] if axes else 1


def _ravel(c: Context, own: Array, /) -> Array:
    if _spacing(own) != 1:  # NumPy would make a copy or not, depending on how the array was made
        raise Refusal(_SCATTERED)
    return _reshape(c, own, -1)


def _tolist(c: Context, own: Array, /) -> List:
    if len(own.shape) == 1:
        source = series.of(c, own)
        return lists.build(
            c, source.length(), source.most, lambda i: natives.plain(c, source.item(i))
        )
    return lists.build(c, own.shape[0], own.shape[0], lambda i: _tolist(c, arrays.at(c, own, i)))


def _of_text(name: str) -> Callable[..., Value]:
    def apply(c: Context, own: str, /, *args: Value) -> Value:
        if not all(map(is_constant, args)):
            c.needs_constant(f"the arguments of {name}() must be constants")
        try:
            found = getattr(operators.short_text(own), name)(*args)
        except (TypeError, ValueError) as error:
            raise Mistake(str(error)) from None
        return lists.new(c, found) if isinstance(found, list) else found

    return apply


_NUMBER: Methods = {"item": lambda c, own, /: natives.plain(c, own), "astype": _astype}
_SEQUENCE: Methods = {
    "count": lambda c, own, item, /: calls.prelude(c, "count_of", own, item),
    "index": lambda c, own, item, /: calls.prelude(c, "index_of", own, item),
}
_BY_TYPE: dict[type, Mapping[str, Any]] = {
    tuple: _SEQUENCE,
    str: {name: _of_text(name) for name in ("startswith", "endswith", "lower", "upper", "split")},
    Named: {"fromkeys": _fromkeys},
    List: {
        **_SEQUENCE,
        "append": lambda c, own, item, /: lists.append(c, own, item),
        "clear": lambda c, own, /: lists.shorten(c, own, 0),
        "copy": lambda c, own, /: natives.copied(c, own),
        "extend": lambda c, own, more, /: calls.prelude(c, "extend", own, lists.collect(c, more)),
        "insert": lambda c, own, index, item, /: calls.prelude(c, "insert", own, index, item),
        "pop": lambda c, own, index=-1, /: calls.prelude(c, "pop", own, index),
        "remove": lambda c, own, item, /: calls.prelude(c, "remove", own, item),
        "reverse": lambda c, own, /: lists.replace_all(c, own, series.backwards(c, own)),
        "sort": _sort_list,
        "tolist": lambda c, own, /: lists.collect(c, own),
    },
    Dict: {
        **{name: _of_dict(name) for name in ("keys", "values", "items")},
        "copy": lambda c, own, /: natives.copied(c, own),
        "get": lambda c, own, key, default=None, /: dicts.get(c, own, key, default),
        "pop": lambda c, own, key, default=UNBOUND, /: dicts.pop(c, own, key, default),
        "setdefault": _setdefault,
        "update": _update,
    },
    Array: {
        "astype": _astype,
        "clip": lambda c, own, /, min=None, max=None: numeric.clip(c, own, min, max),
        "copy": lambda c, own, /: arrays.copy(c, own),
        "dot": lambda c, own, other, /: matrices.product(c, own, other),
        "fill": lambda c, own, value, /: arrays.fill(c, own, choices.number(c, value)),
        "flatten": lambda c, own, /: _reshape(c, arrays.copy(c, own), -1),
        "ravel": _ravel,
        "reshape": _reshape,
        "round": lambda c, own, /, decimals=0: numeric.round_each(c, own, decimals),
        "sort": lambda c, own, /: arrays.fill(c, own, reductions.FUNCTIONS["sort"](c, own)),
        "tolist": _tolist,
    },
}
