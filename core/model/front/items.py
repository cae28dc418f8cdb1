"""Subscripts and unpacking."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jointrank.errors import show, suggest
from jointrank.model.front import (
    arrays,
    calls,
    choices,
    dicts,
    lists,
    numeric,
    objects,
    selections,
    series,
)
from jointrank.model.front.context import Context
from jointrank.model.front.values import (
    ROW,
    Array,
    Choice,
    Dict,
    Generator,
    List,
    Mask,
    Mistake,
    Refusal,
    Series,
    Value,
    describe,
    options_of,
)
from jointrank.model.typed import Operand, Var, kind_of


def get(c: Context, container: Value, index: Value) -> Value:
    if isinstance(index, slice) and lists.is_plain(container):
        return lists.sliced(c, container, index)
    if isinstance(container, Choice):
        return choices.dispatch(c, container, lambda option: get(c, option, index))
    if isinstance(container, Dict):
        return dicts.get(c, container, index)
    if isinstance(container, Array):
        return _of_array(c, container, index)
    if container is ROW:
        return choices.dispatch(c, index, lambda name: _cell(c, name))
    if objects.may_be(container) and (isinstance(index, slice) or is_array_like(index)):
        return objects.get(c, container, index)
    if isinstance(container, List) and not isinstance(index, slice):
        return lists.read(c, container, lists.position(c, index, lists.length_of(c, container)))
    is_range = isinstance(container, Series) and container.name == "range"
    if not (is_range or type(container) in (List, tuple, str)):
        raise Mistake(f"{describe(container)} cannot be indexed")
    if not isinstance(index, slice):
        if is_range:
            return container.item(lists.position(c, index, container.length()))
        return choices.pick(c, lists.position(c, index, len(container)), container)
    if is_range or any(isinstance(each, Var) for each in (index.start, index.stop)):
        return lists.sliced(c, lists.collect(c, container), index)
    start, count, stride = lists.bounds_of_slice(c, index, len(container))
    assert isinstance(start, int) and isinstance(count, int)
    return container[start::stride][:count]


def _cell(c: Context, name: Value) -> Operand:
    if not isinstance(name, str):
        raise Mistake(f"a column is named by a string, and this is {describe(name)}")
    if name not in c.table_kinds:
        raise Refusal(f"the table has no column {show(name)}; {suggest(name, c.table_kinds)}")
    return c.produce("cell", c.table_kinds[name], c.columns.setdefault(name, len(c.columns)))


def put(c: Context, container: Value, index: Value, value: Value) -> None:
    if isinstance(container, Choice):
        choices.dispatch(c, container, lambda option: put(c, option, index, value))
    elif isinstance(container, Dict):
        dicts.put(c, container, index, value, is_assigned=True)
    elif isinstance(container, Array):
        _put_in_array(c, container, index, value)
    elif not isinstance(container, List):
        raise Mistake(f"{describe(container)} cannot be changed; use a list")
    elif container.is_array and (isinstance(index, slice) or is_array_like(index)):
        raise Refusal("an array of strings is changed one element at a time; write a loop")
    elif not isinstance(index, slice):
        lists.write(c, container, lists.position(c, index, lists.length_of(c, container)), value)
    elif index.step is not None:
        raise Refusal("a slice with a step cannot be assigned to; write a loop")
    elif index.start is None and index.stop is None:
        lists.replace_all(c, container, value)
    else:
        start, count, _ = lists.bounds_of_slice(c, index, lists.length_of(c, container))
        new, stop = lists.collect(c, value), c.emit("add", start, count)
        parts = (lists.sliced(c, container, slice(None, start)), new)
        after = lists.sliced(c, container, slice(stop, None))
        lists.replace_all(c, container, lists.concatenated(c, lists.concatenated(c, *parts), after))


def delete(c: Context, container: Value, index: Value) -> None:
    if isinstance(container, Choice):
        choices.dispatch(c, container, lambda option: delete(c, option, index))
    elif isinstance(container, Dict):
        dicts.pop(c, container, index)
    elif not isinstance(container, List):
        raise Mistake(f"the items of {describe(container)} cannot be deleted; use a list")
    elif not isinstance(index, slice):
        calls.prelude(c, "pop", container, index)
    elif index.stop is None and index.step is None:
        lists.shorten(
            c, container, lists.bounds_of_slice(c, index, lists.length_of(c, container))[0]
        )
    else:
        put(c, container, index, ())


def unpacked(c: Context, value: Value, count: int | None = None) -> Sequence[Value]:
    """Return the items of a value, of which there must be `count`, or else a constant number."""
    if isinstance(value, Generator):
        value = lists.collect(c, value)
    if type(value) is tuple and count in (None, len(value)):
        return value
    source = series.consume(c, value)
    length = source.length()
    if count is None and isinstance(length, Var):
        if not isinstance(value, List):
            c.needs_constant(f"{describe(value)} must have a constant length here")
        length = lists.expected_length(c, value)
    if count is not None:
        message = f"there are not exactly {count} values to unpack"
        if not isinstance(length, Var) and length != count:
            raise Mistake(f"there are {length} values to unpack into {count} names")
        c.require(c.emit("eq", length, count), message)
        length = count
    assert not isinstance(length, Var)
    c.check_elements(length)
    c.exert(int(length))
    return [source.item(place) for place in range(int(length))]


def is_array_like(index: Value) -> bool:
    options = options_of(index)
    return any(type(each) in (Array, List, Series, tuple) for each in options)


def parts_of(index: Value) -> list[Value]:
    return list(index) if type(index) is tuple else [index]


def _view(c: Context, array: Array, parts: Sequence[Value]) -> Array:
    """Apply numbers, slices and `None`."""
    if (spare := len(array.shape) - sum(part is not None for part in parts)) < 0:
        raise Mistake(f"an array of shape {array.shape} has too few dimensions for this index")
    axes, offset, mask = iter(zip(array.shape, array.strides, strict=True)), array.offset, None
    kept: list[tuple[int, int]] = []
    for part in [*parts, *[slice(None)] * spare]:
        size, stride = (1, 0) if part is None else next(axes)
        length = array.mask.length if array.mask else size
        if part is None:
            kept.append((size, stride))
        elif isinstance(part, slice):
            start, count, step = lists.bounds_of_slice(c, part, length)
            offset = c.emit("add", offset, c.emit("mul", start if count else 0, stride))
            if isinstance(count, Var):
                mask, count = Mask(count), math.ceil(size / abs(step))
            kept.append((int(count), stride * step))
        elif kind_of(choices.number(c, part)) == "bool":
            raise Refusal("NumPy does not take a single boolean for 0 or 1; write int(...)")
        else:
            offset = c.emit("add", offset, c.emit("mul", lists.position(c, part, length), stride))
    if mask and len(kept) > 1:
        c.needs_constant(selections.ONE_DIMENSION)
    shape, strides = zip(*kept, strict=True) if kept else ((), ())
    if array.mask and not shape:
        offset = arrays.inside(c, array, offset)
    made = arrays.view(c, array, shape, strides, offset)
    made.mask = mask
    return made


def _with_arrays(c: Context, array: Array, parts: Sequence[Value]) -> tuple[Array, list[Array]]:
    """Apply what is not an array in an index. Return the view, and what is left to apply to it.

    That is an array of booleans of the view's shape, or else an array of indices for each axis.
    """
    if None in parts:
        raise Refusal("None cannot stand beside an array of indices; index in two steps")
    view = _view(c, array, [slice(None) if is_array_like(e) else e for e in parts])
    view = array if len(parts) == 1 else view  # which keeps the very same mask
    given: list[Value] = [e for e in parts if is_array_like(e) or isinstance(e, slice)]
    given = [None if isinstance(e, slice) else numeric.as_array(c, e) for e in given]
    if len(given) == 1 and _is_boolean(given[0]) and len(given[0].shape) == len(view.shape):
        return view, [_fitted(c, given[0], view)]
    given += [None] * (len(view.shape) - len(given))
    for axis, each in enumerate(given):
        if each and _is_boolean(each):
            lane = _view(c, view, [0] * axis + [slice(None)] + [0] * (len(given) - axis - 1))
            given[axis] = selections.select(c, _fitted(c, each, lane), lambda place: place)
    if None in given:  # every row or column goes with every index
        axis = given.index(None)
        given[axis] = arrays.convert(c, series.counting(c, 0, view.shape[axis], 1))
        if given[1 - axis].mask or len(given[1 - axis].shape) > 1:
            c.needs_constant(selections.ONE_DIMENSION)
        given[0] = _view(c, given[0], [slice(None), None])
    return view, given


def _is_boolean(array: Array) -> bool:
    return array.memory.buffer.kind == "bool"


def _fitted(c: Context, booleans: Array, array: Array) -> Array:
    booleans = selections.packed(c, booleans)
    if (booleans.mask or array.mask) and len(booleans.shape) == 1:
        selections.require_length(c, booleans, selections.length_of(c, array))
    elif booleans.shape != array.shape:
        raise Mistake(f"a mask of shape {booleans.shape} does not fit an array of {array.shape}")
    return booleans


def _of_array(c: Context, array: Array, index: Value) -> Value:
    array, parts = selections.packed(c, array), parts_of(index)
    if not any(map(is_array_like, parts)):
        found = _view(c, array, parts)
        return found if found.shape else c.load(array.memory.buffer, found.offset, True)
    view, indices = _with_arrays(c, array, parts)
    if _is_boolean(indices[0]):
        return selections.select(c, indices[0], arrays.reader(c, view))
    return arrays.elementwise(c, lambda *at: _of_array(c, view, at), *indices)


def _put_in_array(c: Context, array: Array, index: Value, value: Value) -> None:
    array, parts = selections.packed(c, array), parts_of(index)
    if not any(map(is_array_like, parts)):
        found = _view(c, array, parts)
        if found.shape:
            arrays.fill(c, found, value)
        else:
            buffer = arrays.writable(c, array)
            c.store(buffer, found.offset, arrays.assigned(c, choices.number(c, value), buffer.kind))
        return
    (view, indices), source = _with_arrays(c, array, parts), arrays.convert(c, value)
    if _is_boolean(indices[0]):
        mask = selections.mask_of(c, indices[0])
        if not isinstance(source, Array) or selections.is_alike(source.mask, mask):
            arrays.fill(c, view, source, mask)
            return
        cells = selections.select(c, indices[0], lambda i: arrays.place_of(c, view, view.shape, i))
    else:
        cells = arrays.elementwise(c, lambda *at: _view(c, view, at).offset, *indices)
    cells = selections.packed(c, cells)
    values = arrays.blank(c, view.memory.buffer.kind, cells.shape)
    values.mask = cells.mask
    arrays.fill(c, values, source)
    buffer, cell, read = arrays.writable(c, view), arrays.reader(c, cells), arrays.reader(c, values)
    selections.visit(
        c, math.prod(cells.shape), cells.mask, lambda i: c.store(buffer, cell(i), read(i))
    )
