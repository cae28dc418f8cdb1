"""Write priced rows as JSON, straight from their integers.

Building Python dicts would take longer than the scan. A figure in parts per million is written
as its exact decimal, which reads back as the same double as dividing it by a million.
"""

from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.board.compiled import OPPOSITE, Ints
from jointrank.caches import inlined, jit
from jointrank.engine.protocol import (
    EDGE,
    FAIR_ODDS,
    HITS,
    INDEPENDENT,
    LIFT,
    MEMBERS,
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
from jointrank.render.text import (
    NUMBER_BYTES,
    Bytes,
    pack_pieces,
    put,
    put_ppm,
    put_scaled,
    put_whole,
)
from jointrank.units import M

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
_ROW_BYTES = sum(map(len, _FIXED)) + 12 * NUMBER_BYTES
_COMMA = ord(",")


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
        self._text = pack_pieces(pieces)
        self._name_bytes = max(map(len, pieces[: 2 * OPPOSITE])) + 1

    def ranked(self, rows: Ints) -> bytes:
        """Ranked results, separated by commas."""
        out = np.empty(len(rows) * (_ROW_BYTES + 4 * self._name_bytes), dtype=np.uint8)
        return out[: _write_ranked(out, self._text, rows)].tobytes()

    def priced(self, rows: Ints, literals: NDArray[np.int16]) -> bytes:
        """Query results, separated by commas."""
        out = np.empty(len(rows) * (_ROW_BYTES + 16 * self._name_bytes), dtype=np.uint8)
        return out[: _write_priced(out, self._text, rows, literals)].tobytes()


class ThresholdFormat(NamedTuple):
    """The text around the figures of one threshold of a distribution."""

    opening: bytes
    before_chance: bytes
    before_odds: bytes
    no_odds: bytes
    closing: bytes


def threshold_rows(
    form: ThresholdFormat, first: int, stride: int, decimals: int, chances: Ints
) -> bytes:
    """A row for each chance and its fair odds, at thresholds that rise from `first` strides."""
    text = pack_pieces(form)
    out = np.empty(len(chances) * (sum(map(len, form)) + 3 * NUMBER_BYTES), dtype=np.uint8)
    return out[: _write_thresholds(out, text, first, stride, decimals, chances)].tobytes()


@inlined
def _put_conditions(out: Bytes, at: int, text: Ints, literals: Ints) -> int:
    if at:
        out[at] = _COMMA
        at += 1
    at = put(out, at, text, _OPEN)
    for literal in literals:
        if literal >= 0:
            at = put(out, at, text, literal)
            out[at] = _COMMA
            at += 1
    return at - 1


@inlined
def _put_figures(out: Bytes, at: int, text: Ints, row: Ints) -> int:
    at = put_whole(out, put(out, at, text, _HITS), row[HITS])
    for place, column in enumerate(_FIGURES):
        at = put(out, at, text, _KEYS + place)
        no_odds = column == FAIR_ODDS and row[PROBABILITY] == 0
        no_payout = column in (PAYOUT, EDGE) and row[PAYOUT] == 0
        at = put(out, at, text, _NULL) if no_odds or no_payout else put_ppm(out, at, row[column])
    return put(out, at, text, _REDUNDANT if row[STATUS] == REDUNDANT else _NEEDED)


@jit
def _write_ranked(out: Bytes, text: Ints, rows: Ints) -> int:
    at = 0
    for row in rows:
        at = _put_conditions(out, at, text, row[MEMBERS:])
        at = put_whole(out, put(out, at, text, _SLOT), row[SLOT])
        at = put_ppm(out, put(out, at, text, _SCORE), row[SCORE])
        at = _put_figures(out, at, text, row)
    return at


@jit
def _write_priced(out: Bytes, text: Ints, rows: Ints, literals: NDArray[np.int16]) -> int:
    at = 0
    for place, row in enumerate(rows):
        at = _put_conditions(out, at, text, literals[place])
        if row[STATUS] == VOID:
            at = put(out, at, text, _VOID)
        else:
            at = _put_figures(out, put(out, at, text, _NOT_VOID), text, row)
    return at


@jit
def _write_thresholds(
    out: Bytes, text: Ints, first: int, stride: int, decimals: int, chances: Ints
) -> int:
    opening, before_chance, before_odds, no_odds, closing = 0, 1, 2, 3, 4
    at = 0
    for place in range(len(chances)):
        chance = chances[place, 0]
        at = put_scaled(out, put(out, at, text, opening), (first + place) * stride, decimals)
        at = put_ppm(out, put(out, at, text, before_chance), chance)
        at = put(out, at, text, before_odds)
        at = put_ppm(out, at, M * M // chance) if chance else put(out, at, text, no_odds)
        at = put(out, at, text, closing)
    return at
