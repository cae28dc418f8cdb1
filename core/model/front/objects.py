"""NumPy arrays of strings or other objects: lists that compare and are indexed as arrays are."""

from __future__ import annotations

from jointrank.model.front import arrays, calls, items, lists, series
from jointrank.model.front.context import Context
from jointrank.model.front.values import (
    Array,
    Frozen,
    List,
    Refusal,
    Series,
    Value,
    is_number,
    options_of,
)

_SLICE = Frozen(
    "a slice of an array of strings cannot be changed; change the array itself", is_copy=False
)


def may_be(value: Value) -> bool:
    return any(isinstance(each, List) and each.is_array for each in options_of(value))


def _leaves(c: Context, value: Value) -> set[bool]:
    """Tell, for each kind of thing that nested sequences hold, whether it is a number."""
    found: set[bool] = set()
    for each in options_of(value):
        if isinstance(each, List) or type(each) is tuple:
            inner = lists.samples_of(c, each) if isinstance(each, List) else each
            c.exert(len(inner) // 16)
            found.update(*([True] if is_number(item) else _leaves(c, item) for item in inner))
        else:
            found.add(is_number(each) or isinstance(each, Array | Series))
    return found


def array_of(c: Context, value: Value, *, may_mix: bool = False) -> List | None:
    """Return `np.array(value)`, or `None` if that is an array of numbers."""
    if not any(type(each) in (List, tuple) for each in options_of(value)):
        return None
    with c.into([]):
        kinds = _leaves(c, value)
    if False not in kinds:
        return None
    if True in kinds and not may_mix:
        raise Refusal(
            "NumPy turns the numbers among these into strings; keep a list, and pick places in it"
        )
    made = lists.collect(c, value)
    if made.items is not None:
        made = lists.new(c, [array_of(c, each, may_mix=may_mix) or each for each in made.items])
    made.is_array = True
    return made


def are_equal(c: Context, a: Value, b: Value) -> Value:
    """Return `a == b`, element by element."""
    a, b = (a, b) if may_be(a) else (b, a)
    name = "equal_pairs" if any(type(e) in (List, tuple) for e in options_of(b)) else "equal_each"
    return arrays.convert(c, calls.prelude(c, name, a, b))


def get(c: Context, own: List, index: Value) -> Value:
    """Apply a slice, a tuple, or an array of indices or of booleans."""
    if type(index) is tuple:
        if not (index and is_number(index[0])):
            raise Refusal("an array of strings takes one axis at a time; write a loop")
        first = items.get(c, own, index[0])
        return items.get(c, first, index[1:]) if index[1:] else first
    if isinstance(index, slice):
        made = lists.sliced(c, own, index)
        made.frozen = _SLICE
    else:
        every = arrays.convert(c, series.counting(c, 0, lists.length_of(c, own), 1))
        made = calls.prelude(c, "taken", own, items.get(c, every, index))
    made.is_array = True
    return made
