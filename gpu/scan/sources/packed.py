"""Pack a board's moves, tests and terms as the simulation kernels read them (see walk.cuh)."""

import weakref
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import (
    CLOCK,
    FIRST_COUNTER,
    LEVEL,
    NONE,
    CompiledBoard,
    Ints,
    Lines,
    Numbering,
)
from jointrank.board.sources.moves import Moves
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.units import MAX

RETIRE, STOP, STUCK = 1 << 7, 1 << 19, 1 << 20

_WORD_BITS = 32
_COUNTER_BITS = 31  # enough for MAX; a counter that could pass it is capped in a word of its own
_FIRST_COUNTER_ROW = 2


class Field(NamedTuple):
    """Where a measure lives in a path's column."""

    row: int
    shift: int
    bits: int


_Layout = tuple[bool, dict[int, Field], Ints]
_LAYOUTS_KEPT = 3
_layouts = weakref.WeakKeyDictionary[Numbering, dict[frozenset[int], _Layout]]()
"""Recent layouts, by a board's counters (which outlast its conditions) and the tracked ones."""


def padded(array: NDArray[Any]) -> bytes:
    """Return an array's bytes, padded to a multiple of 16."""
    return array.tobytes() + bytes(-array.nbytes % 16)


def blank_tests(board: CompiledBoard, *, refunds: bool) -> NDArray[np.void]:
    """Return the board's tests without their bounds. With `refunds` each condition has two."""
    tests = np.zeros(len(board.conditions), struct_dtype("common/plan.cuh", "Test"))
    tests["first_term"], tests["end_term"] = board.term_start[:-1], board.term_start[1:]
    tests["kind"] = board.sum_kinds
    return np.tile(tests, 1 + refunds)


class PackedMoves:
    """A board's moves, tests and terms as one block of bytes.

    With `finals` it tracks every counter; otherwise only those that a condition reads.
    """

    def __init__(
        self, board: CompiledBoard, source: Moves, *, finals: bool, refunds: bool = False
    ) -> None:
        self.finals = finals
        has_factors = not finals and bool((board.term_factors != 1).any() or board.sum_kinds.any())
        self.sums = 2 if has_factors else int(len(board.terms) > len(board.conditions))
        # Without sums, a test reads the term with its own number.
        terms = np.tile(board.terms, 1 if self.sums else 1 + refunds)
        self._measures = np.arange(len(board.measures)) if finals else terms
        tracked = frozenset(int(measure) - FIRST_COUNTER for measure in self._measures)
        known = _layouts.get(source.counters, {})
        if tracked not in known:
            known = dict(list(known.items())[1 - _LAYOUTS_KEPT :]) | {
                tracked: _layout(source, tracked)
            }
            _layouts[source.counters] = known
        self.wide, fields, additions = known[tracked]
        self.tally_rows = 1 + max((field.row for field in fields.values()), default=CLOCK)
        self.credits = int((additions[:, :, 1] > 0).sum(axis=1).max())
        self._terms = _terms(self._measures, fields)
        self._moves = _moves(source, additions[:, 0])
        self._tests = blank_tests(board, refunds=refunds)
        parts = [
            padded(self._moves),
            padded(additions[:, 1 : self.credits].astype(np.uint32)),
            padded(self._tests),
            padded(self._terms),
            padded(board.term_factors) if has_factors else b"",
        ]
        self.data = b"".join(parts)
        starts = np.cumsum([*map(len, parts[:-1])]).tolist()
        self.credits_at, self.tests_at, self.terms_at, self.factors_at = starts

    def cells(self, *, light: bool) -> NDArray[np.uint32]:
        """Return each move as the one word that the relay kernel reads."""
        link, info = self._moves[:, 0], self._moves[:, 1]
        number = np.arange(len(link), dtype=np.uint32) & 2047
        top = link >> 16 if light else info & 127
        return np.array(top << 21 | info & (STOP | STUCK) | number << 8 | link & 255, np.uint32)

    def tests(self, lines: Lines) -> NDArray[np.void]:
        """Return the tests with these lines' bounds, cut to 32 bits on a board without sums."""
        low, high = lines.low, lines.high
        if not self.sums:
            never = (low > MAX) | (high < -MAX)
            low = np.where(never, 1, np.maximum(low, -MAX))
            high = np.where(never, 0, np.minimum(high, MAX))
        self._tests["low"], self._tests["high"] = low, high
        return self._tests

    def terms(self, counters: tuple[int, ...]) -> NDArray[np.void]:
        """Return the terms for paths whose counters start with these amounts."""
        self._terms["start"] = np.array((0, 0, *counters))[self._measures]
        return self._terms


def _layout(source: Moves, tracked: frozenset[int]) -> _Layout:
    """Return whether any counter could overflow, where each one lives, and what each move adds."""
    credits = [
        {
            counter: amount
            for counter, amount in zip(*pairs, strict=True)
            if amount and counter in tracked
        }
        for pairs in zip(source.credit_counter.tolist(), source.credit_amount.tolist(), strict=True)
    ]
    bits = _bits_needed(credits, source.steps)
    wide = any(count > _COUNTER_BITS for count in bits.values())
    fields = _pack_counters(credits, bits, wide)
    return wide, fields, _additions(credits, fields, len(source.phases) + 1)


def _bits_needed(credits: list[dict[int, int]], steps: int) -> dict[int, int]:
    bits: dict[int, int] = {}
    for move in credits:
        for counter, amount in move.items():
            bits[counter] = max(bits.get(counter, 0), (amount * steps).bit_length())
    return bits


def _pack_counters(
    credits: list[dict[int, int]], bits: dict[int, int], wide: bool
) -> dict[int, Field]:
    """Give counters that are credited together one word, so that a move adds to few."""
    room = _COUNTER_BITS if wide else _WORD_BITS  # the cap applies to whole words

    def size(group: list[int]) -> int:
        return sum(min(bits[counter], _COUNTER_BITS) for counter in group)

    groups = {counter: [counter] for counter in bits}
    together = Counter((a, b) for move in credits for a in move for b in move if a < b)
    for (first, second), _ in together.most_common():
        joined = groups[first] + groups[second]
        if groups[first] is not groups[second] and size(joined) <= room:
            groups.update(dict.fromkeys(joined, joined))

    fields: dict[int, Field] = {}
    used: list[int] = []
    for group in sorted({id(g): g for g in groups.values()}.values(), key=size, reverse=True):
        spare = room - size(group)
        word = next((word for word, taken in enumerate(used) if taken <= spare), len(used))
        if word == len(used):
            used.append(0)
        for counter in group:
            fields[counter] = Field(_FIRST_COUNTER_ROW + word, used[word], size([counter]))
            used[word] += size([counter])
    return fields


def _additions(credits: list[dict[int, int]], fields: dict[int, Field], padding: int) -> Ints:
    """Return, by [move, credit], a row and what to add to it. No credit adds 0 to row 0."""
    additions = np.zeros((len(credits) + padding, 8, 2), dtype=np.int64)
    for number, move in enumerate(credits):
        by_row: Counter[int] = Counter()
        for counter, amount in move.items():
            by_row[fields[counter].row] += amount << fields[counter].shift
        for place, addition in enumerate(by_row.items()):
            additions[number, place] = addition
    return additions


def _moves(source: Moves, first_credit: Ints) -> NDArray[np.uint32]:
    """Return four words for each move, for a stuck move in each phase, and for an idle one."""
    nobody, phases = len(source.inputs), np.arange(len(source.phases))
    ends = source.move_next == NONE

    def then_idle(values: Ints, stuck: Ints | int, idle: int = 0) -> Ints:
        return np.concatenate([values, np.broadcast_to(stuck, phases.shape), [idle]])

    link = then_idle(source.move_shift << 16 | np.where(ends, 0, source.move_next), phases)
    by = np.where(source.move_by == NONE, nobody, source.move_by)
    info = then_idle(by | ends * STOP | source.move_retire * RETIRE, nobody | STOP | STUCK, nobody)
    info |= first_credit[:, 0] << 21
    columns = [link, info, then_idle(source.move_time, 0), first_credit[:, 1]]
    return np.stack(columns, axis=1).astype(np.uint32)


def _terms(measures: Ints, fields: dict[int, Field]) -> NDArray[np.void]:
    known = {FIRST_COUNTER + counter: field for counter, field in fields.items()}
    known |= {LEVEL: Field(LEVEL, 0, _WORD_BITS), CLOCK: Field(CLOCK, 0, _WORD_BITS)}
    never_credited = Field(0, 0, 0)
    places = (known.get(measure, never_credited) for measure in measures.tolist())
    terms = [(row, shift, (1 << bits) - 1, 0) for row, shift, bits in places]
    return np.array(terms, dtype=struct_dtype("common/plan.cuh", "Term"))
