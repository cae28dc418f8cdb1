"""Arrays of one dimension whose length differs from path to path, such as `x[x > 0]` or `x[:n]`.

Such an array has room for the most elements that it can have, and a `Mask` says which of them
exist. Booleans leave the elements that they select where they are, since a sum or a product of
those then needs no memory. If the model needs them side by side, the next walk packs them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from jointrank.model.front import arrays, control, lists
from jointrank.model.front.context import Context
from jointrank.model.front.values import Array, Mask, Mistake, Value
from jointrank.model.typed import Buffer, Operand, Var, kind_of

ONE_DIMENSION = (
    "an array of two dimensions must have a constant shape; keep every row, and clear those that "
    "do not count with np.where(...)"
)


def visit(c: Context, size: int, mask: Mask | None, turn: Callable[[Operand], None]) -> None:
    """Visit the place of each element, in an array that has room for `size`."""

    def guarded(index: Operand) -> None:
        holds = mask.holds(index) if mask and mask.holds else True
        control.branch(c, holds, lambda: turn(index), lambda: None)

    control.count_to(c, mask.length if mask else size, guarded, arrays.MOST_UNROLLED)


def build(c: Context, room: int, mask: Mask, element: arrays.Reader) -> Array:
    """Make an array of which only the elements under a mask exist. The others are not computed."""
    if isinstance(mask.length, Var):
        made = arrays.blank(c, "bool", (room,))
        visit(c, room, mask, lambda index: _store(c, made, index, element(index)))
    else:

        def guarded(index: Operand) -> Operand:
            holds = mask.holds(index) if mask.holds else True
            return control.branch(c, holds, lambda: element(index), lambda: False)  # type: ignore[no-any-return]

        made = arrays.build(c, (room,), guarded)
    made.mask = mask
    return made


def _store(c: Context, made: Array, index: Operand, value: Operand) -> None:
    made.memory.buffer.kind = kind_of(value)
    c.store(made.memory.buffer, index, value)


def of_length(c: Context, length: Operand, most: float, element: arrays.Reader) -> Array:
    """Make an array of `element(i)` for each `i` below `length`, which is at most `most`."""
    if not isinstance(length, Var):
        return arrays.build(c, (int(length),), element)
    room = lists.room_for(c, most)
    c.require(c.emit("le", 0, length), "an array's size cannot be negative")
    c.require(c.emit("le", length, room), lists.past_its_room(room))
    return build(c, room, Mask(length), element)


def length_of(c: Context, array: Array) -> Operand:
    """Return the number of an array's elements."""
    if not array.mask:
        return math.prod(array.shape)
    return _count(c, array, lambda *_: None) if array.mask.holds else array.mask.length


def _count(c: Context, array: Array, turn: Callable[[Operand, Operand], None]) -> Operand:
    """Count the elements, and call `turn` with the place of each and the count of those before."""
    count = Buffer("int")
    c.store(count, 0, 0)

    def step(index: Operand) -> None:
        turn(index, before := c.load(count))
        c.store(count, 0, c.emit("add", before, 1))

    visit(c, array.shape[0], array.mask, step)
    return c.load(count)


def packed(c: Context, array: Array) -> Array:
    """Return an array with its elements side by side, as they must be to be found by place."""
    if not (array.mask and array.mask.holds):
        return array
    c.learn("packed", array.mask.site)
    made, read = arrays.blank(c, array.memory.buffer.kind, array.shape), arrays.reader(c, array)
    made.mask = Mask(_count(c, array, lambda index, place: _store(c, made, place, read(index))))
    return made


def mask_of(c: Context, booleans: Array) -> Mask:
    """Return a mask that keeps the values that the booleans have now."""
    loops = tuple(each for each in c.regions if each.loop)  # a later turn may have changed them
    key = (booleans.site, booleans.memory.changed, loops)
    holds = arrays.reader(c, arrays.copy(c, booleans))
    return Mask(length_of(c, booleans), holds, key, c.site())


def select(c: Context, booleans: Array, element: arrays.Reader) -> Array:
    """Make an array of `element(i)` for each place `i` at which the booleans are true."""
    if (known := arrays.constants_of(booleans)) is not None:
        places = c.table("int", np.flatnonzero(known))
        return arrays.build(c, (places.size,), lambda index: element(c.load(places, index)))
    mask = mask_of(c, booleans)
    made = build(c, math.prod(booleans.shape), Mask(mask.length), element)
    made.mask = mask
    return packed(c, made) if c.fact("packed", mask.site) else made


def require_length(c: Context, array: Array, length: Operand) -> None:
    own = length_of(c, array)
    if not (isinstance(own, Var) or isinstance(length, Var)) and own != length:
        raise Mistake(f"an array of {own} elements does not fit one of {length}")
    c.require(c.emit("eq", own, length), "the lengths of the arrays differ")


def fixed(c: Context, array: Array, size: int) -> Array:
    """Return an array of constant shape as it is, and else a copy, which must have this size."""
    if not array.mask:
        return array
    array = packed(c, array)
    require_length(c, array, size)
    return arrays.build(c, (size,), arrays.reader(c, array))


def is_alike(a: Mask | None, b: Mask | None) -> bool:
    """Tell whether two masks are sure to keep the same places."""
    return bool(a and b and a.key == b.key and (a.key or a.length is b.length))


def aligned(c: Context, operands: Sequence[Value]) -> tuple[Sequence[Value], Mask | None]:
    """Return operands whose elements correspond place by place, and the mask that they share."""
    found = [each for each in operands if isinstance(each, Array) and each.shape != (1,)]
    varying = [each for each in operands if isinstance(each, Array) and each.mask]
    if not varying:
        return operands, None
    if shapes := [each.shape for each in found if not each.mask]:
        if (size := arrays.broadcast(shapes)[-1]) == 1:
            c.needs_constant(ONE_DIMENSION)
        return [fixed(c, each, size) if each in varying else each for each in operands], None
    if all(is_alike(each.mask, varying[0].mask) for each in varying):
        return operands, varying[0].mask
    packs = {each: packed(c, each) for each in varying}
    first, *others = packs.values()
    for other in others:
        require_length(c, other, length_of(c, first))
    return [packs[each] if each in varying else each for each in operands], first.mask
