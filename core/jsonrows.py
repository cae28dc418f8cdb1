"""Write priced rows as JSON, straight from their integers.

Building Python dicts would take longer than the scan. A figure in parts per million is written
as its exact decimal, which reads back as the same double as dividing it by a million.
"""

from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.caches import jit
from jointrank.compiled import Ints
from jointrank.engine import (
    EDGE,
    FAIR_ODDS,
    HITS,
    INDEPENDENT,
    LIFT,
    MEMBERS,
    OPPOSITE,
    PAYOUT,
    PROBABILITY,
    REDUNDANT,
    SCORE,
    SLOT,
    STANDARD_ERROR,
    STANDS,
    STATUS,
    VOID,
)
from jointrank.units import M

Bytes = NDArray[np.uint8]

# The pieces of text: every literal's name, then these. A figure's key is at _KEYS plus its place.
_FIGURES = (PROBABILITY, STANDARD_ERROR, FAIR_ODDS, INDEPENDENT, LIFT, PAYOUT, EDGE, STANDS)
_FIGURE_NAMES = "probability standard_error fair_odds independent lift payout edge stands"
_FIXED = (
    b'{"conditions":[',
    b'],"slot":',
    b',"score":',
    b'],"void":true}',
    b'],"void":false',
    b',"hits":',
    b"null",
    b',"redundant":true}',
    b',"redundant":false}',
    *(b',"%s":' % name.encode() for name in _FIGURE_NAMES.split()),
)
_OPEN, _SLOT, _SCORE, _VOID, _NOT_VOID, _HITS, _NULL, _REDUNDANT, _NEEDED, _KEYS = range(
    2 * OPPOSITE, 2 * OPPOSITE + 10
)
_ROW_BYTES = sum(map(len, _FIXED)) + 12 * 24
_COMMA, _MINUS, _POINT, _ZERO = b",-.0"


class RowWriter:
    """Writes the results of one board. Any thread may call it."""

    def __init__(self, conditions: tuple[str, ...]) -> None:
        unused = [b""] * (OPPOSITE - len(conditions))
        pieces = [
            *(orjson.dumps(name) for name in conditions),
            *unused,
            *(orjson.dumps("!" + name) for name in conditions),
            *unused,
            *_FIXED,
        ]
        self._text = np.frombuffer(b"".join(pieces), dtype=np.uint8)
        self._starts = np.cumsum([0, *map(len, pieces)])
        self._name_bytes = max(map(len, pieces[: 2 * OPPOSITE])) + 1

    def ranked(self, rows: Ints) -> bytes:
        """Ranked results, separated by commas."""
        out = np.empty(len(rows) * (_ROW_BYTES + 4 * self._name_bytes), dtype=np.uint8)
        return out[: _write_ranked(out, self._text, self._starts, rows)].tobytes()

    def priced(self, rows: Ints, literals: NDArray[np.int16]) -> bytes:
        """Query results, separated by commas."""
        out = np.empty(len(rows) * (_ROW_BYTES + 16 * self._name_bytes), dtype=np.uint8)
        return out[: _write_priced(out, self._text, self._starts, rows, literals)].tobytes()


class ThresholdFormat(NamedTuple):
    """The text around the figures of one threshold of a distribution."""

    opening: bytes
    before_chance: bytes
    before_odds: bytes
    no_odds: bytes
    closing: bytes


def threshold_rows(
    form: ThresholdFormat, first: int, stride: int, in_milli: bool, chances: Ints
) -> bytes:
    """A row for each chance and its fair odds, at thresholds that rise from `first`."""
    text, starts = np.frombuffer(b"".join(form), dtype=np.uint8), np.cumsum([0, *map(len, form)])
    out = np.empty(len(chances) * (len(text) + 3 * 24), dtype=np.uint8)
    return out[: _write_thresholds(out, text, starts, first, stride, in_milli, chances)].tobytes()


@jit
def _put(out: Bytes, at: int, text: Bytes, starts: Ints, piece: int) -> int:
    first = np.uint64(starts[piece])
    count = starts[piece + 1] - starts[piece]
    for place in range(count):
        out[np.uint64(at + place)] = text[first + np.uint64(place)]
    return int(at + count)


@jit
def _put_digits(out: Bytes, at: int, number: int, digits: int) -> int:
    """Write `number` in at least `digits` digits."""
    while number >= 10**digits:
        digits += 1
    rest = np.uint64(number)
    for place in range(at + digits - 1, at - 1, -1):
        out[place] = np.uint64(_ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return at + digits


@jit
def _put_ppm(out: Bytes, at: int, figure: int) -> int:
    if figure < 0:
        out[at] = _MINUS
        at += 1
    at = _put_digits(out, at, abs(figure) // M, 1)
    out[at] = _POINT
    end = _put_digits(out, at + 1, abs(figure) % M, 6)
    while end > at + 2 and out[end - 1] == _ZERO:
        end -= 1
    return end


@jit
def _put_conditions(out: Bytes, at: int, text: Bytes, starts: Ints, literals: Ints) -> int:
    if at:
        out[at] = _COMMA
        at += 1
    at = _put(out, at, text, starts, _OPEN)
    for literal in literals:
        if literal >= 0:
            at = _put(out, at, text, starts, literal)
            out[at] = _COMMA
            at += 1
    return at - 1


@jit
def _put_figures(out: Bytes, at: int, text: Bytes, starts: Ints, row: Ints) -> int:
    at = _put_digits(out, _put(out, at, text, starts, _HITS), row[HITS], 1)
    for place, column in enumerate(_FIGURES):
        at = _put(out, at, text, starts, _KEYS + place)
        no_odds = column == FAIR_ODDS and row[PROBABILITY] == 0
        no_payout = column in (PAYOUT, EDGE) and row[PAYOUT] == 0
        if no_odds or no_payout:
            at = _put(out, at, text, starts, _NULL)
        else:
            at = _put_ppm(out, at, row[column])
    return _put(out, at, text, starts, _REDUNDANT if row[STATUS] == REDUNDANT else _NEEDED)


@jit
def _write_ranked(out: Bytes, text: Bytes, starts: Ints, rows: Ints) -> int:
    at = 0
    for row in rows:
        at = _put_conditions(out, at, text, starts, row[MEMBERS:])
        at = _put_digits(out, _put(out, at, text, starts, _SLOT), row[SLOT], 1)
        at = _put_ppm(out, _put(out, at, text, starts, _SCORE), row[SCORE])
        at = _put_figures(out, at, text, starts, row)
    return at


@jit
def _write_priced(
    out: Bytes, text: Bytes, starts: Ints, rows: Ints, literals: NDArray[np.int16]
) -> int:
    at = 0
    for place, row in enumerate(rows):
        at = _put_conditions(out, at, text, starts, literals[place])
        if row[STATUS] == VOID:
            at = _put(out, at, text, starts, _VOID)
        else:
            at = _put_figures(out, _put(out, at, text, starts, _NOT_VOID), text, starts, row)
    return at


@jit
def _write_thresholds(
    out: Bytes, text: Bytes, starts: Ints, first: int, stride: int, in_milli: bool, chances: Ints
) -> int:
    opening, before_chance, before_odds, no_odds, closing = 0, 1, 2, 3, 4
    at = 0
    for place in range(len(chances)):
        threshold, chance, odds = first + place * stride, chances[place, 0], chances[place, 1]
        at = _put(out, at, text, starts, opening)
        if in_milli:
            at = _put_ppm(out, at, threshold * 1000)
        else:
            out[at] = _MINUS
            at = _put_digits(out, at + (threshold < 0), abs(threshold), 1)
        at = _put_ppm(out, _put(out, at, text, starts, before_chance), chance)
        at = _put(out, at, text, starts, before_odds)
        at = _put_ppm(out, at, odds) if chance else _put(out, at, text, starts, no_odds)
        at = _put(out, at, text, starts, closing)
    return at
