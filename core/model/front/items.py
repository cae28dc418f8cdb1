"""Subscripts and unpacking."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jointrank.errors import show, suggest
from jointrank.model.front import arrays, calls, choices, control, dicts, lists, series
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
)
from jointrank.model.typed import Operand, Var


def get(c: Context, container: Value, index: Value) -> Value:
    if isinstance(container, Choice):
        return choices.dispatch(c, container, lambda option: get(c, option, index))
    if isinstance(container, Dict):
        return dicts.get(c, container, index)
    if isinstance(container, Array):
        return _of_array(c, container, index)
    if container is ROW:
        return choices.dispatch(c, index, lambda name: _cell(c, name))
    if isinstance(container, List) and not isinstance(index, slice):
        return lists.read(c, container, lists.position(c, index, lists.length_of(c, container)))
    is_range = isinstance(container, Series) and container.name == "range"
    if not (is_range or type(container) in (List, tuple, str)):
        raise Mistake(f"{describe(container)} cannot be indexed")
    if not isinstance(index, slice):
        if is_range:
            return container.item(lists.position(c, index, container.length()))
        return choices.pick(c, lists.position(c, index, len(container)), container)
    if isinstance(container, List):
        return lists.sliced(c, container, index)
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
        dicts.put(c, container, index, value)
    elif isinstance(container, Array):
        _put_in_array(c, container, index, value)
    elif not isinstance(container, List):
        raise Mistake(f"{describe(container)} cannot be changed; use a list")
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
    elif not isinstance(container, List):
        raise Refusal("only a list's items can be deleted; give a dict's entry a value such as 0")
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


def _is_array_like(index: Value) -> bool:
    options = index.options if isinstance(index, Choice) else (index,)
    return any(isinstance(each, Array | List) for each in options)


def _view(c: Context, array: Array, index: Value) -> tuple[Array, Mask | None]:
    """Apply numbers, slices and `None`. A slice whose length varies gives a mask as well."""
    if array.mask:
        raise Refusal(arrays.SELECTION.reason)
    parts = list(index) if type(index) is tuple else [index]
    if (spare := len(array.shape) - sum(part is not None for part in parts)) < 0:
        raise Mistake(f"an array of shape {array.shape} has too few dimensions for this index")
    axes, offset, mask = iter(zip(array.shape, array.strides, strict=True)), array.offset, None
    kept: list[tuple[int, int]] = []
    for part in parts + [slice(None)] * spare:
        size, stride = (1, 0) if part is None else next(axes)
        if part is None:
            kept.append((size, stride))
        elif _is_array_like(part):
            raise Refusal("an array of indices must stand alone in the brackets; write a loop")
        elif not isinstance(part, slice):
            offset = c.emit("add", offset, c.emit("mul", lists.position(c, part, size), stride))
        else:
            start, count, step = lists.bounds_of_slice(c, part, size)
            if isinstance(count, Var):
                if step != 1 or mask:
                    c.needs_constant("this slice of an array must have a constant length")
                mask, start, count = _between(c, start, count), 0, size
            offset = c.emit("add", offset, c.emit("mul", start if count else 0, stride))
            kept.append((int(count), stride * step))
    if mask and len(kept) > 1:
        c.needs_constant("a slice of two dimensions must have a constant shape")
    shape, strides = zip(*kept, strict=True) if kept else ((), ())
    return arrays.view(c, array, shape, strides, offset), mask


def _between(c: Context, start: Operand, count: Operand) -> Mask:
    return Mask(lambda index: c.emit("within", c.emit("sub", index, start), count), count)


def _indices(c: Context, array: Array, index: Value) -> Array:
    indices = arrays.convert(c, index)
    if array.mask or not isinstance(indices, Array):
        raise Refusal(arrays.SELECTION.reason)
    if indices.memory.buffer.kind == "bool" and (indices.shape != array.shape or indices.mask):
        raise Mistake(f"a mask of shape {indices.shape} does not fit an array of {array.shape}")
    if indices.memory.buffer.kind != "bool" and len(array.shape) + len(indices.shape) > 2:
        raise Refusal("an array of indices works in one dimension only; write a loop")
    return indices


def _of_array(c: Context, array: Array, index: Value) -> Value:
    if _is_array_like(index):
        indices = _indices(c, array, index)
        if indices.memory.buffer.kind == "bool":
            return arrays.select(c, array, arrays.mask_of(c, indices))
        return arrays.elementwise(c, lambda place: _of_array(c, array, place), indices)
    found, mask = _view(c, array, index)
    if mask:
        return arrays.select(c, found, mask, is_view=True)
    return found if found.shape else c.load(array.memory.buffer, found.offset, True)


def _put_in_array(c: Context, array: Array, index: Value, value: Value) -> None:
    if not _is_array_like(index):
        found, mask = _view(c, array, index)
        if not found.shape:
            buffer = arrays.writable(c, array)
            c.store(buffer, found.offset, arrays.cast(c, choices.number(c, value), buffer.kind))
        else:
            arrays.fill(c, found, value, mask)
        return
    indices = _indices(c, array, index)
    if indices.memory.buffer.kind == "bool":
        arrays.fill(c, array, value, arrays.mask_of(c, indices))
        return
    source = arrays.elementwise(c, lambda _, element: element, indices, value)
    if source.shape != indices.shape:
        raise Mistake(f"an array of shape {source.shape} does not fit {indices.shape} indices")
    places = arrays.reader(c, arrays.copy(c, indices), indices.shape)
    read = arrays.reader(c, source, indices.shape)

    def store(at: Operand) -> None:
        holds = indices.mask.holds(at) if indices.mask else True
        control.branch(c, holds, lambda: put(c, array, places(at), read(at)), lambda: None)

    control.count_to(c, math.prod(indices.shape), store)
