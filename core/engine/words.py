"""Instructions on 64-bit words that Numba lacks."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def popcount(_context: Any, word: Any) -> Any:
    return word(word), lambda _context, builder, _signature, values: builder.ctpop(values[0])


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_context: Any, word: Any) -> Any:
    """Return the place of the lowest bit that is set, or 64 if none is."""

    def code(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(types.boolean, False))

    return types.int64(word), code


@intrinsic  # type: ignore[untyped-decorator]
def recast(_context: Any, array: Any, number: Any) -> Any:
    """Return `array.view(number)` of a contiguous array, which Numba is slow to compile."""
    result = array.copy(dtype=number.dtype)

    def code(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        old, new = (
            context.make_array(array)(context, builder, values[0]),
            context.make_array(result)(context, builder),
        )
        size = old.itemsize.type(number.dtype.bitwidth // 8)
        *rows, last = cgutils.unpack_tuple(builder, old.shape)
        context.populate_array(
            new,
            data=builder.bitcast(old.data, new.data.type),
            shape=[*rows, builder.udiv(builder.mul(last, old.itemsize), size)],
            strides=[*cgutils.unpack_tuple(builder, old.strides)[:-1], size],
            itemsize=size,
            meminfo=None,  # so it must not outlive `array`
        )
        return new._getvalue()

    return (result(array, number), code) if array.layout == "C" else None
