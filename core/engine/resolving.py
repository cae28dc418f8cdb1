"""Spell out a query, a cascade or a choice of measures as the numbers that an engine takes."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, OPPOSITE, CompiledBoard, State
from jointrank.board.models import MAX_COMBINATION, MAX_RESULTS, MAX_THRESHOLDS, Event
from jointrank.board.names import look_up, look_up_literal
from jointrank.caches import jit
from jointrank.engine.protocol import Questions
from jointrank.errors import BadInput, show
from jointrank.units import OUT

MAX_SUBSETS_OF = 8


class ResolvedQuery(NamedTuple):
    """A query's questions, and how to read the prices back.

    Combination `i` owns the rows from `ends[i - 1]` to `ends[i]`. The last is the combination
    itself, and with `subsets` all of them are its subsets.
    """

    questions: Questions
    as_written: NDArray[np.int16]  # [combination, 16]: its literals in the order given
    ends: Sequence[int]
    subsets: bool


def resolve_query(
    board: CompiledBoard, state: State, combinations: Sequence[Sequence[str]], subsets: bool = False
) -> ResolvedQuery:
    """Resolve the names in a query, and list the subsets if they are wanted."""
    sizes = list(map(len, combinations))
    ends = _row_ends(sizes, subsets)
    names = itertools.chain.from_iterable(combinations)
    given = np.fromiter(map(board.literals.get, names, itertools.repeat(NONE)), np.int16)
    as_written, literals = np.empty((2, len(sizes), MAX_COMBINATION), np.int16)
    if (wrong := _arrange(given, bytes(sizes), as_written, literals)) != NONE:
        _refuse(board, combinations[wrong], f"combinations[{wrong}]")
    if subsets and combinations:
        parts = [literals[n].take(_subset_places(size)) for n, size in enumerate(sizes)]
        literals = np.concatenate(parts) if len(parts) > 1 else parts[0]
    quoted = np.zeros(len(literals))
    if quotes := state.prices.quotes:
        lengths = (literals != NONE).sum(axis=1).tolist()
        rows = zip(literals.tolist(), lengths, strict=True)
        quoted[:] = [quotes.get(tuple(row[:size]), 0) for row, size in rows]
    return ResolvedQuery(Questions(literals, quoted), as_written, ends, subsets)


def check_thresholds(thresholds: object) -> int:
    if not isinstance(thresholds, int | np.integer) or not 2 <= thresholds <= MAX_THRESHOLDS:
        raise BadInput(
            f"thresholds: must be a whole number from 2 to {MAX_THRESHOLDS:,} "
            f"(got {show(thresholds)})"
        )
    return int(thresholds)


def choose_measures(
    board: CompiledBoard, inputs: Sequence[str], measures: Sequence[str]
) -> list[int]:
    """List the counters of `inputs` and the named `measures` in board order, or else all."""
    known = board.source.measures
    if not (inputs or measures):
        return list(range(len(known)))
    for name in measures:
        board.source.check_not_left_out(name, "measure")
    owners = [look_up(board.inputs, name, "input", "input") for name in inputs]
    owned = np.flatnonzero(np.isin(board.source.owners, owners))
    named = (look_up(known, name, "measure", "measure") for name in measures)
    return sorted({*owned.tolist(), *named})


def other_inputs(board: CompiledBoard, state: State, event: Event) -> list[int]:
    """List the inputs that a cascade puts out: those not set by `event` and not out already."""
    return [
        number
        for number, name in enumerate(board.inputs.names[: board.source.voidable])
        if name not in (event.inputs or ())
        and any(value != OUT for value, _ in state.process.options[number])
    ]


def _row_ends(sizes: list[int], subsets: bool) -> Sequence[int]:
    """Return where each combination's rows end, and refuse a query that makes too many."""
    most = MAX_SUBSETS_OF if subsets else MAX_COMBINATION
    if sizes and not 1 <= min(sizes) <= max(sizes) <= most:
        place = next(place for place, size in enumerate(sizes) if not 1 <= size <= most)
        raise BadInput(
            f"combinations[{place}]: has {sizes[place]} conditions; give 1 to {most}"
            + (", or turn `subsets` off" if subsets else "")
        )
    ends: Sequence[int] = range(1, len(sizes) + 1)
    if subsets:
        ends = list(itertools.accumulate(2**size - 1 for size in sizes))
    results = (ends[-1] if ends else 0) + (len(ends) if subsets else 0)
    if results > MAX_RESULTS:
        raise BadInput(
            f"combinations: these make {results:,} results and the limit is {MAX_RESULTS:,}; "
            "split the query"
        )
    return ends


@jit
def _arrange(
    given: NDArray[np.int16],
    sizes: bytes,
    as_written: NDArray[np.int16],
    ordered: NDArray[np.int16],
) -> int:
    """Lay out the literals in rows. Return the first row with an unknown or a repeat, or NONE."""
    as_written[:], ordered[:], taken = NONE, NONE, 0
    for row in range(len(sizes)):
        for column in range(np.int64(sizes[row])):
            literal = as_written[row, column] = given[taken]
            taken, place = taken + 1, column
            while place and ordered[row, place - 1] % OPPOSITE > literal % OPPOSITE:
                ordered[row, place], place = ordered[row, place - 1], place - 1
            if literal == NONE or (place and (ordered[row, place - 1] - literal) % OPPOSITE == 0):
                return row
            ordered[row, place] = literal
    return NONE


def _refuse(board: CompiledBoard, names: Sequence[str], field: str) -> None:
    seen = set()
    for name in names:
        number = look_up_literal(board, name, field) % OPPOSITE
        if number in seen:
            twice = show(board.conditions.names[number])
            raise BadInput(f"{field}: {twice} appears twice, as itself or its opposite; remove one")
        seen.add(number)


@functools.cache
def _subset_places(size: int) -> NDArray[np.intp]:
    """Return each subset's places in a row of literals, padded with a place that holds NONE."""
    places = [
        subset + (MAX_COMBINATION - 1,) * (MAX_COMBINATION - count)
        for count in range(1, size + 1)
        for subset in itertools.combinations(range(size), count)
    ]
    return np.array(places, dtype=np.intp)
