"""NumPy arrays of constant shape. Each operation is a loop of its own, which a pass later fuses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jointrank.model.front import choices, control, lists, scalars, selections, series
from jointrank.model.front.context import Context
from jointrank.model.front.values import (
    Array,
    Choice,
    List,
    Mask,
    Memory,
    Mistake,
    Refusal,
    Series,
    Value,
    describe,
    is_number,
    options_of,
)
from jointrank.model.typed import Buffer, Kind, Operand, Var, kind_of, widest

Shape = tuple[int, ...]
Reader = Callable[[Operand], Operand]

MOST_UNROLLED = 8


def strides_of(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _over(c: Context, buffer: Buffer, shape: Shape) -> Array:
    if len(shape) > 2:
        raise Refusal("an array may have one or two dimensions; use a list of arrays")
    return c.new(Array, c.new(Memory, buffer), shape, strides_of(shape))


def blank(c: Context, kind: Kind, shape: Shape) -> Array:
    """Make an array whose elements the caller writes next."""
    c.check_elements(math.prod(shape))
    return _over(c, Buffer(kind, math.prod(shape)), shape)


def view(c: Context, array: Array, shape: Shape, strides: Shape, offset: Operand) -> Array:
    if len(shape) > 2:
        raise Refusal("an array may have one or two dimensions; use a list of arrays")
    return c.new(Array, array.memory, shape, strides, offset)


def build(c: Context, shape: Shape, element: Reader) -> Array:
    """Make an array of `element(i)` for each `i`, counting in C order."""
    size = math.prod(shape)
    c.check_elements(max(size, *shape))
    buffer, found = Buffer("float", size), []

    def store(index: Operand) -> None:
        value = element(index)
        if size > MOST_UNROLLED:
            buffer.kind = kind_of(value)
            c.store(buffer, index, value)
        else:
            found.append(value)

    control.count_to(c, size, store, MOST_UNROLLED)
    return _of_numbers(c, found, shape) if found else _over(c, buffer, shape)


def _of_numbers(c: Context, numbers: Sequence[Operand], shape: Shape) -> Array:
    c.exert(len(numbers) // 16)
    kind = widest(*{kind_of(each) for each in numbers}) if numbers else "float"
    if not any(isinstance(each, Var) for each in numbers):
        return of_table(c, c.table(kind, numbers), shape)
    made = blank(c, kind, shape)
    for index, number in enumerate(numbers):
        c.store(made.memory.buffer, index, number)
    return made


def of_table(c: Context, table: Buffer, shape: Shape) -> Array:
    """Make an array of constants. Each path gets a copy only if the array is ever changed."""
    made = _over(c, table, shape)
    if c.fact("stored", made.memory.site):
        c.check_elements(table.size)
        own = made.memory.buffer = Buffer(table.kind, table.size)
        control.count_to(c, table.size, lambda i: c.store(own, i, c.load(table, i)))
    return made


def constants_of(array: Array) -> np.ndarray[Any, Any] | None:
    """Return the elements of an array, if they are known now."""
    data = array.memory.buffer.data
    if data is None or array.mask or isinstance(array.offset, Var):
        return None
    places = np.indices(array.shape).T @ np.array(array.strides) + array.offset
    return data[places.T]  # type: ignore[no-any-return]


def writable(c: Context, array: Array) -> Buffer:
    memory = array.memory
    c.change(memory)
    if memory.buffer.data is not None:
        c.learn("stored", memory.site)
        memory.buffer = Buffer(memory.buffer.kind, memory.buffer.size)
    return memory.buffer


def inside(c: Context, array: Array, cell: Operand) -> Operand:
    """Keep a cell within memory, as the set-up may read it ahead of a path's check of a length."""
    return c.emit("max", c.emit("min", cell, array.memory.buffer.size - 1), 0)


def place_of(c: Context, array: Array, shape: Shape, index: Operand) -> Operand:
    """Return the cell that holds an element of the array, once it is broadcast to `shape`."""
    if array.mask and not array.mask.holds:
        place = c.emit("add", array.offset, c.emit("mul", index, array.strides[0]))
        return inside(c, array, place)
    sizes = (1,) * (len(shape) - len(array.shape)) + array.shape
    strides = (0,) * (len(shape) - len(array.shape)) + array.strides
    strides = tuple(0 if size == 1 else stride for size, stride in zip(sizes, strides, strict=True))
    if len(shape) == 1 or strides[0] == strides[1] * shape[1]:
        return c.emit("add", array.offset, c.emit("mul", index, strides[-1]))
    row = c.emit("mul", c.emit("quotient", index, shape[1]), strides[0])
    column = c.emit("mul", c.emit("remainder", index, shape[1]), strides[1])
    return c.emit("add", array.offset, c.emit("add", row, column))


def reader(c: Context, value: Array | Operand, shape: Shape = ()) -> Reader:
    """Return a function that reads a value's elements in C order, broadcast to `shape`."""
    if not isinstance(value, Array):
        return lambda _: value
    shape = shape or value.shape
    return lambda index: c.load(value.memory.buffer, place_of(c, value, shape, index), True)


def at(c: Context, array: Array, place: Operand) -> Value:
    """Return the element or the row at a place that is known to be in range."""
    if len(array.shape) == 1:
        return reader(c, array)(place)
    offset = c.emit("add", array.offset, c.emit("mul", place, array.strides[0]))
    return view(c, array, array.shape[1:], array.strides[1:], offset)


def copy(c: Context, array: Array, kind: Kind | None = None) -> Array:
    known = constants_of(array)
    if known is not None and kind in (None, array.memory.buffer.kind):
        return of_table(c, c.table(array.memory.buffer.kind, known), array.shape)
    return elementwise(c, lambda x: cast(c, x, kind or kind_of(x)), array)  # type: ignore[no-any-return]


def cast(c: Context, value: Operand, kind: Kind) -> Operand:
    if kind == "bool":
        return scalars.is_true(c, value)
    return scalars.to_whole(c, value) if kind == "int" else scalars.real(c, value)


def assigned(c: Context, value: Operand, kind: Kind) -> Operand:
    """Convert a value that is assigned to an element of an array."""
    if (kind, kind_of(value)) == ("int", "float") and "int" in map(c.table_kinds.get, c.columns):
        # The user's own column may be of floats, and then so is an array that is made from it.
        raise Refusal(
            "this would drop a fraction, as the array holds whole numbers, like a column that has "
            "no fractions; make the array with dtype=float, or write int(...)"
        )
    return cast(c, value, kind)


def convert(c: Context, value: Value) -> Array | Operand:
    """Return a number or an array as it is, and make an array of any other sequence."""
    if is_number(value) or isinstance(value, Array):
        return value  # type: ignore[no-any-return]
    options = options_of(value)
    if not any(type(each) in (List, Array, Series, tuple) for each in options):
        if isinstance(value, Choice):
            return choices.number(c, value)
        raise Mistake(f"an array holds numbers, and cannot be made of {describe(value)}")
    followed = value.items if isinstance(value, List) else value
    if isinstance(followed, list) or type(followed) is tuple:
        return _of_items(c, followed)
    source = series.of(c, value)
    if source.is_iterator:
        raise Mistake(f"an array cannot be made of {describe(value)} here; use list(...) first")
    count = source.length()
    if isinstance(value, List) and value.is_regular and not c.loop_since(value.born):
        count = lists.expected_length(c, value)
    with c.into([]):
        first = convert(c, source.item(Var("int"))) if count and source.most else 0
    if not isinstance(first, Array):
        return selections.of_length(
            c, count, source.most, lambda index: choices.number(c, source.item(index))
        )
    if isinstance(count, Var):
        c.needs_constant(selections.ONE_DIMENSION)
    if first.mask or count <= MOST_UNROLLED or source.is_written_out:
        return _of_rows(c, [convert(c, source.item(index)) for index in range(int(count))])
    made = blank(c, first.memory.buffer.kind, (int(count), *first.shape))
    control.count_to(c, count, lambda index: fill(c, at(c, made, index), source.item(index)))
    return made


def _of_items(c: Context, items: Sequence[Value]) -> Array:
    if all(map(is_number, items)):
        return _of_numbers(c, items, (len(items),))
    c.exert(len(items))
    rows = [convert(c, each) for each in items]
    if all(map(is_number, rows)):
        return _of_items(c, rows)
    return _of_rows(c, rows)


def _of_rows(c: Context, found: Sequence[Value]) -> Array:
    if not all(isinstance(r, Array) and not r.mask and r.shape == found[0].shape for r in found):
        raise Mistake("the rows of an array must all have the same constant length")
    shape = (len(found), *found[0].shape)
    kind = widest(*(row.memory.buffer.kind for row in found))
    known = [constants_of(row) for row in found]
    if all(each is not None for each in known):
        return of_table(c, c.table(kind, np.array(known)), shape)
    made = blank(c, kind, shape)
    for index, row in enumerate(found):
        fill(c, at(c, made, index), row)
    return made


def broadcast(shapes: Sequence[Shape]) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise Mistake(f"arrays of the shapes {listed} cannot be combined") from None


def elementwise(c: Context, function: Callable[..., Operand], *values: Value) -> Value:
    """Apply a function of numbers to each element, broadcasting as NumPy does."""
    operands, mask = selections.aligned(c, [convert(c, each) for each in values])
    found = [each for each in operands if isinstance(each, Array)]
    if not found:
        return function(*operands)
    rooms = [each.shape for each in found if each.mask]
    shape = min(rooms) if mask else broadcast([each.shape for each in found])
    readers = [reader(c, each, shape) for each in operands]

    def element(index: Operand) -> Operand:
        return function(*(read(index) for read in readers))

    return selections.build(c, shape[0], mask, element) if mask else build(c, shape, element)


def fill(
    c: Context, target: Array, value: Value, mask: Mask | None = None, *, may_truncate: bool = True
) -> None:
    """Do `target[...] = value`, or assign only under a mask, which the values must share."""
    source = convert(c, value)
    if isinstance(source, Array):
        if not target.mask and not mask:
            source = selections.fixed(c, source, target.shape[-1])
            if broadcast([source.shape, target.shape]) != target.shape:
                raise Mistake(f"an array of shape {source.shape} does not fit {target.shape}")
        elif not selections.is_alike(source.mask, mask or target.mask):
            target, source = selections.packed(c, target), selections.packed(c, source)
            if len(source.shape) > 1:
                raise Mistake(f"an array of shape {source.shape} does not fit one dimension")
            if source.mask or source.shape != (1,):
                selections.require_length(c, source, selections.length_of(c, target))
        if source.memory is target.memory:  # the two may overlap
            source = copy(c, source)
    mask, buffer, size = mask or target.mask, writable(c, target), math.prod(target.shape)
    read = reader(c, source, () if mask else target.shape)

    def store(index: Operand) -> None:
        element = read(index)
        if not may_truncate and widest(kind_of(element), buffer.kind) != buffer.kind:
            raise Mistake(
                f"NumPy cannot update this array in place with {describe(element)}; "
                "make it of floats at the start"
            )
        c.store(buffer, place_of(c, target, target.shape, index), assigned(c, element, buffer.kind))

    selections.visit(c, size, mask, store)
