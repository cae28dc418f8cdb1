"""The `@` operator. Floats are added up from the left, each product fused with its addition."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jointrank.model.front import arrays, control, operators, reductions, scalars, selections
from jointrank.model.front.context import Context
from jointrank.model.front.values import Array, Mistake, Refusal, Value, describe
from jointrank.model.typed import Buffer, Kind, Operand, widest

_MOST_HELD = 64  # elements of a vector that are loaded once, and then stay in registers
_MOST_WRITTEN_OUT = 2048  # entries of a constant matrix, not counting its zeros


def product(c: Context, left: Value, right: Value) -> Value:
    a, b = arrays.convert(c, left), arrays.convert(c, right)
    if not (isinstance(a, Array) and isinstance(b, Array)):
        raise Mistake(f"@ cannot be applied to {describe(left)} and {describe(right)}")
    kind = widest(a.memory.buffer.kind, b.memory.buffer.kind)
    if kind == "bool":
        raise Refusal("@ does not count with two arrays of booleans; use .astype(int) on one")
    if a.mask and b.mask:
        return reductions.total(c, operators.binary(c, "*", a, b))
    a, b = selections.fixed(c, a, b.shape[0]), selections.fixed(c, b, a.shape[-1])
    if a.shape[-1] != b.shape[0]:
        raise Mistake(f"arrays of the shapes {a.shape} and {b.shape} cannot be multiplied")
    inner = b.shape[0]
    if len(b.shape) == 1:
        if len(a.shape) == 2:
            return _matrix_times_vector(c, a, b, kind)
        return _dot(c, inner, kind, arrays.reader(c, a), arrays.reader(c, b))
    columns = transposed(c, b)
    if len(a.shape) == 1:
        return _matrix_times_vector(c, columns, a, kind)

    def element(index: Operand) -> Operand:
        row = arrays.at(c, a, c.emit("quotient", index, b.shape[1]))
        column = arrays.at(c, columns, c.emit("remainder", index, b.shape[1]))
        return _dot(c, inner, kind, arrays.reader(c, row), arrays.reader(c, column))

    return arrays.build(c, (a.shape[0], b.shape[1]), element)


def transposed(c: Context, array: Array) -> Array:
    if array.mask:
        return array
    return arrays.view(c, array, array.shape[::-1], array.strides[::-1], array.offset)


def _added(c: Context, total: Operand, x: Operand, y: Operand, kind: Kind) -> Operand:
    x, y = c.convert(x, kind), c.convert(y, kind)
    if kind == "float":
        return c.emit("fma", x, y, total)
    return scalars.arithmetic(c, "+", total, scalars.arithmetic(c, "*", x, y))


def _dot(
    c: Context, count: int, kind: Kind, a: arrays.Reader, b: arrays.Reader, unroll: int = 8
) -> Operand:
    total = Buffer(kind)
    c.store(total, 0, False)

    def add(index: Operand) -> None:
        c.store(total, 0, _added(c, c.load(total), a(index), b(index), kind))

    control.count_to(c, count, add, unroll)
    return c.load(total, 0, True)


def _matrix_times_vector(c: Context, matrix: Array, vector: Array, kind: Kind) -> Array:
    rows, inner = matrix.shape
    read: Callable[[Operand], Operand] = arrays.reader(c, vector)
    if inner > _MOST_HELD:
        return arrays.build(
            c,
            (rows,),
            lambda i: _dot(c, inner, kind, arrays.reader(c, arrays.at(c, matrix, i)), read),
        )
    held = [c.convert(read(index), kind) for index in range(inner)]
    known = arrays.constants_of(matrix)
    if known is None or np.count_nonzero(known) + rows > _MOST_WRITTEN_OUT:

        def element(index: Operand) -> Operand:
            row = arrays.reader(c, arrays.at(c, matrix, index))
            return _dot(c, inner, kind, row, lambda at: held[at], inner)  # type: ignore[index]

        return arrays.build(c, (rows,), element)
    totals = []
    for weights in known.tolist():  # a triangular factor is half zeros, and those cost nothing
        total = c.convert(False, kind)
        for weight, value in zip(weights, held, strict=True):
            total = _added(c, total, weight, value, kind) if weight else total
        totals.append(total)
    return arrays.convert(c, tuple(totals))  # type: ignore[return-value]
