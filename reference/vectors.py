"""Vectors of unsigned integers for Numba code, in LLVM IR that suits any processor.

Operators work lane by lane and wrap round. An integer stands for a vector full of it. Comparing
gives a mask, which is a vector of single bits. Arrays are read as flat, and no index is checked.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_HAS_AVX512 = "+avx512f" in _FEATURES.split(",")

WIDTH = 64 if _HAS_AVX512 else 16
"""A vector takes a few registers, so the processor works on one while another waits for memory."""

Vector = Any
"""A value of a `_VectorType`, which only compiled code can hold."""

_CACHE_LINE = 64
_PERMUTED = 32  # the words among which one of AVX-512's permutations chooses
_MOST_PERMUTED = 4 * _PERMUTED * _HAS_AVX512  # in a longer table, a gather is as quick
_ARITHMETIC = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.xor: "xor",
    operator.lshift: "shl",
    operator.rshift: "lshr",
}
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.ne: "!=",
    operator.ge: ">=",
    operator.gt: ">",
}


class _VectorType(types.Type):
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"Vector{WIDTH}x{bits}")


def _ir_type(bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), WIDTH)


register_model(_VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _ir_type(kind.bits))
)

_MASK, _NARROW, _WIDE = _VectorType(1), _VectorType(32), _VectorType(64)
_INT32 = ir.IntType(32)


def _as_vector(builder: Any, value: Any, bits: int) -> Any:
    """An integer or a vector, cut or extended with zeros to `bits` in each lane."""
    if not isinstance(value.type, ir.VectorType):
        first = builder.insert_element(_ir_type(value.type.width)(None), value, _INT32(0))
        value = builder.shuffle_vector(first, first, _ir_type(32)(None))
    resize = builder.trunc if value.type.element.width > bits else builder.zext
    return resize(value, _ir_type(bits))


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _VectorType)), None)


def _define(function: Callable[[Any, Any], Any]) -> None:
    def result(left: Any, right: Any) -> Any:
        kind = _vector_among(left, right)
        return _MASK if kind and function in _COMPARISONS else kind

    def build(_context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = _vector_among(*signature.args).bits
        left, right = (_as_vector(builder, value, bits) for value in values)
        if function in _COMPARISONS:
            return builder.icmp_unsigned(_COMPARISONS[function], left, right)
        return getattr(builder, _ARITHMETIC[function])(left, right)

    type_callable(function)(lambda _context: result)
    for other in (_VectorType, types.Integer):
        lower_builtin(function, _VectorType, other)(build)
    lower_builtin(function, types.Integer, _VectorType)(build)


for _function in (*_ARITHMETIC, *_COMPARISONS):
    _define(_function)


def fused(function: F) -> F:
    """Make a function part of its compiled callers. It counts no references, so makes no arrays."""
    return cast(F, register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function))


@intrinsic  # type: ignore[untyped-decorator]
def local_record(_context: Any, layout: Any) -> Any:
    """A record of zeros that begins a cache line, and lasts until its caller returns."""

    def build(context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        with builder.goto_entry_block():  # LLVM takes seconds over the store of `alloca_once`
            record = builder.alloca(context.get_data_type(layout.dtype))
        record.align = _CACHE_LINE
        cgutils.memset(builder, record, _INT32(layout.dtype.size), 0)
        return record

    return layout.dtype(layout), build


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(data, [index], source_etype=ir.IntType(kind.dtype.bitwidth))


def _converter(kind: _VectorType) -> Any:
    def convert(_context: Any, value: Any) -> Any:
        return kind(value), lambda _c, builder, _s, args: _as_vector(builder, args[0], kind.bits)

    return intrinsic(convert)


narrow, wide = _converter(_NARROW), _converter(_WIDE)
"""An integer or a vector, as a vector with 32 or 64 bits in each lane."""


@intrinsic  # type: ignore[untyped-decorator]
def load(_context: Any, array: Any, first: Any) -> Any:
    """`array[first : first + WIDTH]`."""
    kind = _VectorType(array.dtype.bitwidth)

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values)
        return builder.load(builder.bitcast(address, _ir_type(kind.bits).as_pointer()), align=1)

    return kind(array, first), build


@intrinsic  # type: ignore[untyped-decorator]
def store(_context: Any, array: Any, first: Any, value: Any) -> Any:
    """`array[first : first + WIDTH] = value`."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        vector = _as_vector(builder, values[2], array.dtype.bitwidth)
        address = _address(context, builder, array, *values[:2])
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)

    return types.void(array, first, value), build


@intrinsic  # type: ignore[untyped-decorator]
def gather(_context: Any, array: Any, indices: Any) -> Any:
    """`array[indices]`, for indices below 2^31."""
    kind = _VectorType(array.dtype.bitwidth)

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        addresses, result = _address(context, builder, array, *values), _ir_type(kind.bits)
        addresses.type = ir.VectorType(addresses.type, WIDTH)  # llvmlite takes it for one address
        arguments = addresses, _INT32(kind.bits // 8), _ir_type(1)([1] * WIDTH), result(None)
        shape = ir.FunctionType(result, [argument.type for argument in arguments])
        name = f"llvm.masked.gather.v{WIDTH}i{kind.bits}.v{WIDTH}p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)

    return kind(array, indices), build


@intrinsic  # type: ignore[untyped-decorator]
def _permute(_context: Any, array: Any, first: Any, indices: Any) -> Any:
    """`array[first + indices % _PERMUTED]`, which needs AVX-512."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        def lanes(a: Any, b: Any, places: range) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(places))(list(places)))

        if not _HAS_AVX512:  # nothing calls it, but it must compile
            return values[2]
        register, name = ir.VectorType(_INT32, 16), "llvm.x86.avx512.vpermi2var.d.512"
        shape = ir.FunctionType(register, [register] * 3)
        permute = cgutils.get_or_insert_function(builder.module, shape, name)
        at = builder.bitcast(_address(context, builder, array, *values[:2]), register.as_pointer())
        low, high = (builder.load(builder.gep(at, [_INT32(half)]), align=1) for half in (0, 1))
        a, b, c, d = (
            builder.call(permute, [low, lanes(values[2], values[2], range(n, n + 16)), high])
            for n in range(0, WIDTH, 16)
        )
        return lanes(lanes(a, b, range(32)), lanes(c, d, range(32)), range(WIDTH))

    return _NARROW(array, first, indices), build


def word_table(words: NDArray[np.integer]) -> NDArray[np.uint32]:
    """Copy some words for `look_up`, which reads a little past their end."""
    return np.pad(words.astype(np.uint32), (0, _PERMUTED))[: len(words)]


@fused
def look_up(table: NDArray[np.uint32], indices: Vector) -> Vector:
    """`table[indices]`, for a `word_table`. With AVX-512, a short one is permuted, not gathered."""
    if len(table) > _MOST_PERMUTED:
        return gather(table, indices)
    found = _permute(table, 0, indices)
    for first in range(_PERMUTED, len(table), _PERMUTED):
        found = where(indices >= first, _permute(table, first, indices), found)
    return found


@intrinsic  # type: ignore[untyped-decorator]
def where(_context: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where `mask` holds, and `other` in the rest."""
    kind = _vector_among(chosen, other)

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.select(values[0], *(_as_vector(builder, v, kind.bits) for v in values[1:]))

    return kind(mask, chosen, other), build


@intrinsic  # type: ignore[untyped-decorator]
def as_bits(_context: Any, mask: Any) -> Any:
    """A word whose bit `n` says whether `mask` holds in lane `n`."""

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.uint64(mask), build


@fused
def some(mask: Vector) -> bool:
    """Whether `mask` holds in any lane."""
    return bool(as_bits(mask))
