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
from jointrank.caches import inlined, jit

Bytes = NDArray[np.uint8]

NUMBER_BYTES = 40
"""Room for any number, and for what is spoilt after it."""

_MINUS, _POINT, _E = b"-.e"
_NOUGHT_POINT = int.from_bytes(b"0.000000", "little")
_DIGITS, _LEAST_PLAIN_POWER, _POWER_OF_ONE = 12, -6, 308
_POWERS = np.array([float(f"1e{power}") for power in range(-_POWER_OF_ONE, _POWER_OF_ONE + 1)])
_WHOLE_POWERS = np.array([10**power for power in range(_DIGITS + 1)], np.uint64)
_TRIPLES = np.array([int.from_bytes(b"%03d" % number, "little") for number in range(1000)])
_TRIMMED = np.array([len((b"%03d" % number).rstrip(b"0")) for number in range(1000)], np.uint8)


def pack_pieces(pieces: Sequence[bytes]) -> Ints:
    """Pack pieces of text for `put`: each one's first word and length, and then their words."""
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
def _digits(size: float) -> tuple[np.uint64, int]:
    """Return the twelve leading digits of a number above 0, and the power of ten of the first."""
    power = ((np.float64(size).view(np.int64) >> 52) - 1023) * 78913 >> 18  # times log10(2)
    power += size >= _POWERS[_POWER_OF_ONE + power + 1]
    digits = np.uint64(np.rint(size * _POWERS[_POWER_OF_ONE + _DIGITS - 1 - power]))
    if digits == _WHOLE_POWERS[_DIGITS]:
        return _WHOLE_POWERS[_DIGITS - 1], int(power + 1)
    return digits, int(power)


@inlined
def put_figure(out: Bytes, at: int, figure: float) -> int:
    """Write twelve significant digits, without trailing zeros but for one after the point."""
    _store(out, at, _MINUS)
    at += figure < 0
    digits, power = _digits(abs(figure)) if figure else (np.uint64(0), 0)
    exponent = 0 if _LEAST_PLAIN_POWER <= power < _DIGITS else power
    power -= exponent
    if power < 0:
        _store(out, at, _NOUGHT_POINT)
        at += 1 - power
    else:
        unit = _WHOLE_POWERS[_DIGITS - 1 - power]
        whole = digits // unit
        at = put_whole(out, at, np.int64(whole))  # type: ignore[arg-type]
        _store(out, at, _POINT)
        at, digits = at + 1, (digits - whole * unit) * _WHOLE_POWERS[power + 1]
    end = at + 1
    for unit in (np.uint64(10**9), np.uint64(10**6), np.uint64(1000), np.uint64(1)):
        triple = digits // unit % np.uint64(1000)
        _store(out, at, _TRIPLES[triple])
        end, at = at + _TRIMMED[triple] if triple else end, at + 3
    if not exponent:
        return int(end)
    _store(out, end, _E)
    return put_whole(out, end + 1, exponent)


@jit
def _figure_text(out: Bytes, figure: float) -> int:
    return put_figure(out, 0, figure)


def as_written(figure: float) -> float:
    """Round a figure as `put_figure` does, for a reply that is written in another way."""
    out = np.empty(NUMBER_BYTES, np.uint8)
    return float(out[: _figure_text(out, figure)].tobytes())
