"""NumPy's functions that run along an array: sums, extremes, running totals and sorts."""

from __future__ import annotations

import math
from collections.abc import Callable

from jointrank.model.front import (
    arrays,
    calls,
    choices,
    control,
    matrices,
    natives,
    numeric,
    scalars,
    selections,
    sorting,
)
from jointrank.model.front.context import Context
from jointrank.model.front.values import Array, Mistake, Value, is_number
from jointrank.model.typed import GREATEST, LEAST, Buffer, Kind, Operand, widest

Reduction = Callable[[Context, Array], Operand]


def _fold(
    c: Context, array: Array, start: Operand, kind: Kind, combine: Callable[..., Operand]
) -> Operand:
    """Combine the elements from the left, with `combine(so_far, element, place)`."""
    result, read = Buffer(kind), arrays.reader(c, array, array.shape)
    c.store(result, 0, start)

    def step(index: Operand) -> None:
        c.store(result, 0, combine(c.load(result), read(index), index))

    selections.visit(c, math.prod(array.shape), array.mask, step)
    return c.load(result, 0, True)


def _kind_of_sum(array: Array) -> Kind:
    return widest("int", array.memory.buffer.kind)


def total(c: Context, array: Array, op: str = "+") -> Operand:
    def combine(a: Operand, b: Operand, _: Operand) -> Operand:
        return scalars.arithmetic(c, op, a, b)

    return _fold(c, array, int(op == "*"), _kind_of_sum(array), combine)


def _count(c: Context, array: Array, name: str) -> Operand:
    count: Operand = selections.length_of(c, array)
    c.require(c.emit("ne", count, 0), f"{name}() is given no elements")
    return count


def _mean(c: Context, array: Array) -> Operand:
    count = scalars.real(c, _count(c, array, "mean"))
    return c.emit("div", scalars.real(c, total(c, array)), count)


def _variance(c: Context, array: Array, ddof: Operand = 0) -> Operand:
    mean = _mean(c, array)

    def add_square(so_far: Operand, x: Operand, _: Operand) -> Operand:
        distance = c.emit("sub", scalars.real(c, x), mean)
        return c.emit("add", so_far, c.emit("mul", distance, distance))

    freedom = scalars.arithmetic(c, "-", selections.length_of(c, array), ddof)
    return scalars.arithmetic(c, "/", _fold(c, array, 0.0, "float", add_square), freedom)


def _worst(kind: Kind, greatest: bool) -> Operand:
    ends = {"bool": (True, False), "int": (GREATEST, LEAST), "float": (math.inf, -math.inf)}
    return ends[kind][greatest]


def _extreme(greatest: bool, initial: Operand | None) -> Reduction:
    def find(c: Context, array: Array) -> Operand:
        kind = array.memory.buffer.kind
        if initial is not None:
            start = arrays.cast(c, initial, kind)
        else:
            _count(c, array, "max" if greatest else "min")
            start = _worst(kind, greatest) if array.mask else arrays.reader(c, array)(0)

        def combine(a: Operand, b: Operand, _: Operand) -> Operand:
            return scalars.extreme(c, a, b, greatest=greatest, keeps_nan=True)

        return _fold(c, array, start, kind, combine)

    return find


def _place_of_extreme(greatest: bool) -> Reduction:
    def find(c: Context, array: Array) -> Operand:
        array = selections.packed(c, array)
        _count(c, array, "argmax" if greatest else "argmin")
        best = Buffer(array.memory.buffer.kind)
        c.store(best, 0, arrays.reader(c, array, array.shape)(0))

        def combine(place: Operand, x: Operand, index: Operand) -> Operand:
            c.require(scalars.compare(c, "==", x, x), "an element is not a number")
            old = c.load(best)
            is_better = scalars.compare(c, ">" if greatest else "<", x, old)
            c.store(best, 0, c.emit("select", is_better, x, old))
            return c.emit("select", is_better, index, place)

        return _fold(c, array, 0, "int", combine)

    return find


def _logical(op: str) -> Reduction:
    return lambda c, array: _fold(
        c, array, op == "and", "bool", lambda a, b, _: c.emit(op, a, scalars.is_true(c, b))
    )


def _count_nonzero(c: Context, array: Array) -> Operand:
    return total(c, arrays.elementwise(c, lambda x: scalars.is_true(c, x), array))


def _median(c: Context, array: Array) -> Operand:
    _count(c, array, "median")
    return calls.prelude(c, "middle", sorting.sorted_list(c, _flat(c, array)))  # type: ignore[no-any-return]


def _flat(c: Context, array: Array) -> Array:
    if len(array.shape) == 1:
        return array
    return arrays.build(c, (math.prod(array.shape),), arrays.reader(c, array, array.shape))


def _axis(c: Context, array: Array, axis: Value) -> int:
    known = natives.constant(c, choices.whole(c, axis, "axis"), "axis")
    if not -len(array.shape) <= known < len(array.shape):
        raise Mistake(f"an array of shape {array.shape} has no axis {known}")
    return int(known) % len(array.shape)


def _operand(c: Context, value: Value) -> Array:
    return numeric.as_array(c, (value,) if is_number(value) else value)


def _along(reduction: Reduction) -> Callable[..., Value]:
    def reduce(c: Context, /, a: Value, axis: Value = None, *, keepdims: Value = False) -> Value:
        array = _operand(c, a)
        if axis is None or (_axis(c, array, axis), len(array.shape)) == (0, 1):
            found: Value = reduction(c, array)
            shape = [1] * len(array.shape)
        else:
            lanes = array if _axis(c, array, axis) else matrices.transposed(c, array)
            found = arrays.build(c, lanes.shape[:1], lambda i: reduction(c, arrays.at(c, lanes, i)))
            shape = [found.shape[0], 1] if _axis(c, array, axis) else [1, found.shape[0]]
        if not natives.constant(c, keepdims, "keepdims"):
            return found
        return arrays.build(c, tuple(shape), arrays.reader(c, found))

    return reduce


def _from_initial(greatest: bool) -> Callable[..., Value]:
    def reduce(
        c: Context,
        /,
        a: Value,
        axis: Value = None,
        *,
        keepdims: Value = False,
        initial: Value = None,
    ) -> Value:
        start = None if initial is None else choices.number(c, initial)
        return _along(_extreme(greatest, start))(c, a, axis, keepdims=keepdims)

    return reduce


def _spread(is_root: bool) -> Callable[..., Value]:
    def reduce(c: Context, /, a: Value, axis: Value = None, *, ddof: Value = 0) -> Value:
        def find(c: Context, array: Array) -> Operand:
            variance = _variance(c, array, choices.number(c, ddof))
            return scalars.square_root(c, variance) if is_root else variance

        return _along(find)(c, a, axis)

    return reduce


def _lane_by_lane(
    c: Context, array: Array, axis: Value, kind: Kind, write: Callable[[Array, Array], None]
) -> Array:
    """Make an array of the same shape, with `write(source, target)` for each row or column."""
    source = selections.packed(c, _flat(c, array) if axis is None else array)
    made = arrays.blank(c, kind, source.shape)
    made.mask = source.mask
    if _axis(c, source, 0 if axis is None else axis) == 0:
        source, target = matrices.transposed(c, source), matrices.transposed(c, made)
    else:
        target = made
    if len(source.shape) == 1:
        write(source, target)
    else:
        control.count_to(
            c,
            source.shape[0],
            lambda i: write(*(arrays.at(c, each, i) for each in (source, target))),
            2,
        )
    return made


def _set(c: Context, target: Array, index: Operand, value: Operand) -> Operand:
    c.store(target.memory.buffer, arrays.place_of(c, target, target.shape, index), value)
    return value


def _running(op: str) -> Callable[..., Array]:
    def accumulate(c: Context, /, a: Value, axis: Value = None) -> Array:
        array = _operand(c, a)
        kind = array.memory.buffer.kind if op in ("min", "max") else _kind_of_sum(array)

        def combine(so_far: Operand, x: Operand) -> Operand:
            if op in ("min", "max"):
                return scalars.extreme(c, so_far, x, greatest=op == "max", keeps_nan=True)
            return scalars.arithmetic(c, op, so_far, x)

        def write(source: Array, target: Array) -> None:
            start = _worst(kind, op == "max") if op in ("min", "max") else int(op == "*")
            _fold(c, source, start, kind, lambda s, x, i: _set(c, target, i, combine(s, x)))

        return _lane_by_lane(c, array, axis, kind, write)

    return accumulate


def _sorting(gives_places: bool) -> Callable[..., Array]:
    def sort(c: Context, /, a: Value, axis: Value = -1, kind: Value = None) -> Array:
        def write(source: Array, target: Array) -> None:
            order = sorting.order_of(c, source)
            arrays.fill(
                c, target, order if gives_places else calls.prelude(c, "taken", source, order)
            )

        array = _operand(c, a)
        return _lane_by_lane(
            c, array, axis, "int" if gives_places else array.memory.buffer.kind, write
        )

    return sort


METHODS: dict[str, Callable[..., Value]] = {
    "sum": _along(total),
    "prod": _along(lambda c, array: total(c, array, "*")),
    "mean": _along(_mean),
    "var": _spread(False),
    "std": _spread(True),
    "min": _from_initial(False),
    "max": _from_initial(True),
    "argmin": _along(_place_of_extreme(False)),
    "argmax": _along(_place_of_extreme(True)),
    "any": _along(_logical("or")),
    "all": _along(_logical("and")),
    "cumsum": _running("+"),
    "cumprod": _running("*"),
    "argsort": _sorting(True),
}
FUNCTIONS = METHODS | {
    "sort": _sorting(False),
    "median": _along(_median),
    "count_nonzero": _along(_count_nonzero),
    "minimum.accumulate": lambda c, a, /, axis=0: _running("min")(c, a, axis),
    "maximum.accumulate": lambda c, a, /, axis=0: _running("max")(c, a, axis),
}
