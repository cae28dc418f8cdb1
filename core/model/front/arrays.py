"""NumPy arrays of constant shape. Each operation is a loop of its own, which a pass later fuses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jointrank.model.builder import ZEROS
from jointrank.model.front import choices, control, lists, operators, scalars, series
from jointrank.model.front.context import Context
from jointrank.model.front.values import (
    Array,
    Choice,
    Frozen,
    List,
    Mask,
    Memory,
    Mistake,
    Refusal,
    Series,
    Value,
    describe,
    is_number,
)
from jointrank.model.typed import Buffer, Kind, Operand, Var, kind_of, widest

Shape = tuple[int, ...]
Reader = Callable[[Operand], Operand]

MOST_UNROLLED = 8
SELECTION = Frozen(
    "this array has as many elements as a path selects, so it can be reduced and computed with, "
    "but not indexed or changed; use np.where(...), or make it a list",
    is_copy=False,
)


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


def place_of(c: Context, array: Array, shape: Shape, index: Operand) -> Operand:
    """Return the cell that holds an element of the array, once it is broadcast to `shape`."""
    sizes = (1,) * (len(shape) - len(array.shape)) + array.shape
    strides = (0,) * (len(shape) - len(array.shape)) + array.strides
    strides = tuple(0 if size == 1 else stride for size, stride in zip(sizes, strides, strict=True))
    if len(shape) == 1 or strides[0] == strides[1] * shape[1]:
        return c.emit("add", array.offset, c.emit("mul", index, strides[-1]))
    row = c.emit("mul", c.emit("quotient", index, shape[1]), strides[0])
    column = c.emit("mul", c.emit("remainder", index, shape[1]), strides[1])
    return c.emit("add", array.offset, c.emit("add", row, column))


def reader(c: Context, value: Array | Operand, shape: Shape) -> Reader:
    """Return a function that reads a value's elements in C order, broadcast to `shape`."""
    if not isinstance(value, Array):
        return lambda _: value
    return lambda index: c.load(value.memory.buffer, place_of(c, value, shape, index), True)


def at(c: Context, array: Array, place: Operand) -> Value:
    """Return the element or the row at a place that is known to be in range."""
    offset = c.emit("add", array.offset, c.emit("mul", place, array.strides[0]))
    if len(array.shape) == 1:
        return c.load(array.memory.buffer, offset, True)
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


def convert(c: Context, value: Value) -> Array | Operand:
    """Return a number or an array as it is, and make an array of any other sequence."""
    if is_number(value) or isinstance(value, Array):
        return value  # type: ignore[no-any-return]
    options = value.options if isinstance(value, Choice) else (value,)
    if not any(type(each) in (List, Array, Series, tuple) for each in options):
        if isinstance(value, Choice):
            return choices.number(c, value)
        raise Mistake(f"an array holds numbers, and cannot be made of {describe(value)}")
    followed = value.items if isinstance(value, List) else value
    if isinstance(followed, list) or type(followed) is tuple:
        return _of_items(c, followed)
    source = series.of(c, value)
    if source.is_iterator or any(isinstance(each, Array) and each.mask for each in options):
        raise Mistake(f"an array cannot be made of {describe(value)} here; use list(...) first")
    count = source.length()
    if isinstance(value, List) and value.is_regular and not c.loop_since(value.born):
        count = lists.expected_length(c, value)
    if isinstance(count, Var):
        c.check_elements(source.most)
        mask = Mask(lambda index: c.emit("lt", index, count), count)
        return _selection(c, int(source.most), mask, lambda i: choices.number(c, source.item(i)))
    with c.into([]):
        first = convert(c, source.item(Var("int"))) if count else 0
    if not isinstance(first, Array):
        return build(c, (int(count),), lambda index: choices.number(c, source.item(index)))
    return _of_rows(c, [convert(c, source.item(index)) for index in range(int(count))])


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
    operands = [convert(c, each) for each in values]
    found = [each for each in operands if isinstance(each, Array)]
    if not found:
        return function(*operands)
    shape = broadcast([each.shape for each in found])
    readers = [reader(c, each, shape) for each in operands]

    def element(index: Operand) -> Operand:
        return function(*(read(index) for read in readers))

    if mask := common_mask(found):
        return _selection(c, shape[0], mask, element)
    return build(c, shape, element)


def common_mask(found: Sequence[Array]) -> Mask | None:
    if len({each.mask and each.mask.key for each in found}) > 1:
        raise Refusal(
            "these arrays may differ in length from path to path; select from each with the same "
            "named mask, or use np.where(...)"
        )
    return found[0].mask


def _selection(c: Context, size: int, mask: Mask, element: Reader) -> Array:
    """Make an array of which only the elements under a mask exist. The others are not computed."""

    def guarded(index: Operand) -> Operand:
        return control.branch(c, mask.holds(index), lambda: element(index), lambda: ZEROS["bool"])  # type: ignore[no-any-return]

    made = build(c, (size,), guarded)
    made.mask, made.memory.frozen = mask, SELECTION
    return made


def mask_of(c: Context, booleans: Array) -> Mask:
    """Return a mask that keeps the values that the booleans have now."""
    key = (booleans.site, booleans.memory.changed, booleans.memory.changed and tuple(c.regions))
    return Mask(reader(c, copy(c, booleans), booleans.shape), key)


def select(c: Context, array: Array, mask: Mask, *, is_view: bool = False) -> Array:
    """Return the elements under a mask. NumPy copies them, unless a slice selects them."""
    made = array if is_view else build(c, (math.prod(array.shape),), reader(c, array, array.shape))
    made.mask = mask
    if not is_view:
        made.memory.frozen = SELECTION
    return made


def selected(c: Context, array: Array) -> List:
    """Return the list of the elements that a selection has."""
    made, read, mask = lists.new(c, []), reader(c, array, array.shape), array.mask
    assert mask

    def keep(index: Operand) -> None:
        holds = mask.holds(index)
        control.branch(c, holds, lambda: lists.append(c, made, read(index)), lambda: None)

    control.count_to(c, array.shape[0], keep)
    return made


def fill(
    c: Context, target: Array, value: Value, mask: Mask | None = None, *, may_truncate: bool = True
) -> None:
    """Do `target[...] = value`, or assign only to the elements under a mask."""
    source, mask = convert(c, value), mask or target.mask
    if isinstance(source, Array):
        if (source.mask and source.mask.key) != (mask and mask.key):
            raise Refusal(
                "a selection can be given one number, or a selection by the same named mask; "
                "use np.where(...)"
            )
        if not mask and broadcast([source.shape, target.shape]) != target.shape:
            raise Mistake(f"an array of shape {source.shape} does not fit one of {target.shape}")
        if source.memory is target.memory:  # the two may overlap
            source = copy(c, source)
    buffer, size = writable(c, target), math.prod(target.shape)
    read = reader(c, source, (size,) if mask else target.shape)

    def store(index: Operand) -> None:
        element = read(index)
        if not may_truncate and widest(kind_of(element), buffer.kind) != buffer.kind:
            raise Mistake(
                f"NumPy cannot update this array in place with {describe(element)}; "
                "make it of floats at the start"
            )
        c.store(buffer, place_of(c, target, target.shape, index), cast(c, element, buffer.kind))

    def guarded(index: Operand) -> None:
        holds = operators.truth(c, mask.holds(index)) if mask else True
        control.branch(c, holds, lambda: store(index), lambda: None)

    control.count_to(c, size, guarded, MOST_UNROLLED)
