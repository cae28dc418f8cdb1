"""Write text and decimals into a buffer from compiled code, eight bytes at a time.

Each `put` takes the place to write at and returns the next. It may spoil the seven bytes after it.
"""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from jointrank.board.compiled import Ints
from jointrank.caches import inlined
from jointrank.units import M

Bytes = NDArray[np.uint8]

NUMBER_BYTES = 32
"""Room for any number, and for what is spoilt after it."""

_MINUS, _POINT = b"-."
_ZEROS = int.from_bytes(b"000000")
_TRIPLES = np.array([int.from_bytes(b"%03d" % number, "little") for number in range(1000)])
_TRIMMED = np.array([len((b"%03d" % number).rstrip(b"0")) for number in range(1000)], np.uint8)


def pack_pieces(pieces: Sequence[bytes]) -> Ints:
    """Pieces of text for `put`: each one's first word and length, and then their words."""
    lengths = np.fromiter(map(len, pieces), np.int64)
    words = (lengths + 7) // 8
    index = np.stack([2 * len(pieces) + words.cumsum() - words, lengths], axis=1)
    padded = map(bytes.ljust, pieces, (8 * words).tolist(), repeat(b"\0"))
    return np.concatenate([index.ravel(), np.frombuffer(b"".join(padded), np.int64)])


@intrinsic  # type: ignore[untyped-decorator]
def _store(_context: Any, out: Any, at: Any, word: Any) -> Any:
    """Store a word at any byte of `out`."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        address = builder.gep(
            context.make_array(out)(context, builder, values[0]).data, values[1:2]
        )
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)

    return types.void(out, types.int64, types.int64), generate


@inlined
def put(out: Bytes, at: int, text: Ints, piece: int) -> int:
    word, end = np.uint64(text[2 * piece]), int(at + text[2 * piece + 1])
    while at < end:
        _store(out, at, text[word])
        at, word = at + 8, word + np.uint64(1)
    return end


@inlined
def put_whole(out: Bytes, at: int, number: int) -> int:
    _store(out, at, _MINUS)
    at += number < 0
    rest, power = np.uint64(abs(number)), np.uint64(1)
    while rest >= np.uint64(1000):
        rest, power = rest // np.uint64(1000), power * np.uint64(1000)
    digits = 1 + int(rest >= np.uint64(10)) + int(rest >= np.uint64(100))
    _store(out, at, _TRIPLES[rest] >> 8 * (3 - digits))
    at += digits
    while power > np.uint64(1):
        power //= np.uint64(1000)
        _store(out, at, _TRIPLES[np.uint64(abs(number)) // power % np.uint64(1000)])
        at += 3
    return at


@inlined
def put_ppm(out: Bytes, at: int, figure: int) -> int:
    """Parts per million as a decimal, without trailing zeros but for one after the point."""
    size = np.uint64(abs(figure))
    _store(out, at, _MINUS)
    return _put_parts(out, at + (figure < 0), size // np.uint64(M), size % np.uint64(M))


@inlined
def put_scaled(out: Bytes, at: int, number: int, decimals: int) -> int:
    """`number / 10^decimals`, for `decimals` from -6 to 6."""
    if decimals <= 0:
        at = put_whole(out, at, number)
        _store(out, at, _ZEROS)
        return at - decimals * (number != 0)
    size, unit = np.uint64(abs(number)), np.uint64(10**decimals)
    _store(out, at, _MINUS)
    return _put_parts(out, at + (number < 0), size // unit, size % unit * (np.uint64(M) // unit))


@inlined
def _put_parts(out: Bytes, at: int, whole: np.uint64, millionths: np.uint64) -> int:
    at = put_whole(out, at, np.int64(whole))  # type: ignore[arg-type]
    high, low = millionths // np.uint64(1000), millionths % np.uint64(1000)
    _store(out, at, _POINT | _TRIPLES[high] << 8 | _TRIPLES[low] << 32)
    return int(at + 1 + (3 + _TRIMMED[low] if low else max(_TRIMMED[high], 1)))
