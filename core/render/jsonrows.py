"""Make the figures of priced rows from their counts, and write them as JSON.

This is compiled, because building Python dicts would take longer than the scan.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.board.compiled import OPPOSITE, Ints, Rank
from jointrank.caches import borrowing, inlined
from jointrank.engine.protocol import (
    HITS,
    INDEPENDENT,
    MEMBERS,
    PAYOUT,
    REDUNDANT,
    REFUND,
    SLOT,
    STANDING,
    STANDS,
    STATUS,
    VOID,
    WHOLE,
    Basis,
)
from jointrank.pricing.scores import (
    BY,
    BY_EDGE,
    chance_of,
    double_at,
    figure_of,
    reduced,
    standard_error,
)
from jointrank.render.text import NUMBER_BYTES, Bytes, pack_pieces, put, put_figure, put_whole

# The pieces of text: every literal's name, then these. A figure's key is at _KEYS plus its place.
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
_LEAST_CHANCE = 1e-308  # whose fair odds a double holds


class RowWriter:
    """Writes the results of one board. Any thread may call it."""

    def __init__(self, conditions: tuple[str, ...], paths: int) -> None:
        unused = [b""] * (OPPOSITE - len(conditions))
        pieces = [
            *(orjson.dumps(name) for name in conditions),
            *unused,
            *(orjson.dumps("!" + name) for name in conditions),
            *unused,
            *_FIXED,
        ]
        self._text, self._plain = pack_pieces(pieces), Basis(float(paths), False, False)
        self._name_bytes = max(map(len, pieces[: 2 * OPPOSITE])) + 1

    def ranked(self, rows: Ints, rank: Rank, basis: Basis | None = None) -> bytes:
        """Write a ranking's results, separated by commas."""
        out = np.empty(len(rows) * (_ROW_BYTES + 4 * self._name_bytes), dtype=np.uint8)
        paths, is_weighted, _ = basis or self._plain
        end = _write_ranked(
            out, self._text, rows, paths, is_weighted, BY[rank.by], rank.caution_milli
        )
        return out[:end].tobytes()

    def priced(self, rows: Ints, literals: NDArray[np.int16], basis: Basis | None = None) -> bytes:
        """Write a query's results, separated by commas."""
        out = np.empty(len(rows) * (_ROW_BYTES + 16 * self._name_bytes), dtype=np.uint8)
        paths, is_weighted, _ = basis or self._plain
        return out[: _write_priced(out, self._text, rows, paths, is_weighted, literals)].tobytes()


class ThresholdFormat(NamedTuple):
    """The text around the figures of one threshold of a distribution."""

    opening: bytes
    before_chance: bytes
    before_odds: bytes
    no_odds: bytes
    closing: bytes


def threshold_rows(
    form: ThresholdFormat, cuts: NDArray[Any], reaching: NDArray[Any], mass: float
) -> bytes:
    """Write each threshold, with the share that `reaching` is of `mass`, and its fair odds."""
    listed = np.frombuffer(orjson.dumps(cuts, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)
    out = np.empty(len(cuts) * (sum(map(len, form)) + 3 * NUMBER_BYTES), dtype=np.uint8)
    return out[: _write_thresholds(out, pack_pieces(form), listed, reaching, mass)].tobytes()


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
def _gain(returned: float) -> float:
    """Take the stake off a return. Rounding drops the noise that would hide an even bet's 0."""
    return float(np.rint((returned - 1) * 1e14) / 1e14)


@inlined
def _put_figures(
    out: Bytes, at: int, text: Ints, row: Ints, paths: float, is_weighted: bool
) -> int:
    chance, independent = chance_of(row, is_weighted), double_at(row, INDEPENDENT)
    payout = double_at(row, PAYOUT) or math.nan
    figures = (
        chance,
        standard_error(row, chance, paths, is_weighted),
        1 / chance if chance > _LEAST_CHANCE else math.nan,
        independent,
        chance / independent if chance else 0.0,
        payout,
        _gain((chance + double_at(row, REFUND)) * payout),
        double_at(row, STANDS) if is_weighted else row[STANDING] / row[WHOLE],
    )
    at = put_whole(out, put(out, at, text, _HITS), row[HITS])
    for place, figure in enumerate(figures):
        at = put(out, at, text, _KEYS + place)
        at = put(out, at, text, _NULL) if math.isnan(figure) else put_figure(out, at, figure)
    return put(out, at, text, _REDUNDANT if row[STATUS] == REDUNDANT else _NEEDED)


@borrowing
def _write_ranked(
    out: Bytes, text: Ints, rows: Ints, paths: float, is_weighted: bool, by: int, caution_milli: int
) -> int:
    at, score = 0, math.inf
    for row in rows:
        chance = chance_of(row, is_weighted) + (double_at(row, REFUND) if by == BY_EDGE else 0.0)
        sure = reduced(
            chance, standard_error(row, chance, paths, is_weighted), caution_milli / 1000
        )
        # Scores that agree to ten digits tie, and the later one must not read as the higher.
        score = min(score, figure_of(by, sure, double_at(row, INDEPENDENT), double_at(row, PAYOUT)))
        at = _put_conditions(out, at, text, row[MEMBERS:])
        at = put_whole(out, put(out, at, text, _SLOT), row[SLOT])
        at = put_figure(out, put(out, at, text, _SCORE), _gain(score) if by == BY_EDGE else score)
        at = _put_figures(out, at, text, row, paths, is_weighted)
    return at


@borrowing
def _write_priced(
    out: Bytes, text: Ints, rows: Ints, paths: float, is_weighted: bool, literals: NDArray[np.int16]
) -> int:
    at = 0
    for place, row in enumerate(rows):
        at = _put_conditions(out, at, text, literals[place])
        if row[STATUS] == VOID:
            at = put(out, at, text, _VOID)
        else:
            at = _put_figures(out, put(out, at, text, _NOT_VOID), text, row, paths, is_weighted)
    return at


@borrowing
def _write_thresholds(
    out: Bytes, text: Ints, listed: Bytes, reaching: NDArray[Any], mass: float
) -> int:
    """Write a row for each threshold, copying its text from the JSON array `listed`."""
    opening, before_chance, before_odds, no_odds, closing = 0, 1, 2, 3, 4
    at, read = 0, 1
    for part in reaching:
        at = put(out, at, text, opening)
        while read < len(listed) - 1 and listed[read] != _COMMA:
            out[at], at, read = listed[read], at + 1, read + 1
        chance, read = part / mass, read + 1
        at = put_figure(out, put(out, at, text, before_chance), chance)
        at = put(out, at, text, before_odds)
        at = (
            put_figure(out, at, 1 / chance)
            if chance > _LEAST_CHANCE
            else put(out, at, text, no_odds)
        )
        at = put(out, at, text, closing)
    return at
