"""Spell out a query or a cascade as the numbers that an engine takes."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, CompiledBoard, State
from jointrank.board.models import MAX_COMBINATION, MAX_RESULTS, Event
from jointrank.board.state import look_up
from jointrank.engine.protocol import OPPOSITE, Questions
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
    ends: list[int]
    subsets: bool


def resolve_query(
    board: CompiledBoard, state: State, combinations: Sequence[Sequence[str]], subsets: bool = False
) -> ResolvedQuery:
    """Resolve the names in a query, and list the subsets if they are wanted."""
    ends = _row_ends(combinations, subsets)
    written, ordered = [], []
    for place, names in enumerate(combinations):
        members = _literals(board, names, f"combinations[{place}]")
        padding = [NONE] * (MAX_COMBINATION - len(members))
        written += members + padding
        ordered += sorted(members, key=lambda literal: literal % OPPOSITE) + padding
    both = np.array(written + ordered, np.int16).reshape(-1, MAX_COMBINATION)
    as_written, literals = both[: len(ends)], both[len(ends) :]
    if subsets and combinations:
        sizes = enumerate(map(len, combinations))
        parts = [literals[place].take(_subset_places(size)) for place, size in sizes]
        literals = np.concatenate(parts) if len(parts) > 1 else parts[0]
    quoted = np.zeros(len(literals), dtype=np.int32)
    if state.quotes:
        lengths = (literals != NONE).sum(axis=1).tolist()
        rows = zip(literals.tolist(), lengths, strict=True)
        quoted[:] = [state.quotes.get(tuple(row[:size]), 0) for row, size in rows]
    return ResolvedQuery(Questions(literals, quoted), as_written, ends, subsets)


def other_inputs(board: CompiledBoard, state: State, event: Event) -> list[int]:
    """The inputs that a cascade puts out: those not set by `event` and not out already."""
    return [
        number
        for number, name in enumerate(board.inputs.names)
        if name not in (event.inputs or ())
        and any(value != OUT for value, _ in state.options[number])
    ]


def followups(others: Sequence[int]) -> list[tuple[int, ...]]:
    """Nothing, then each of `others`, then each pair."""
    return [out for size in range(3) for out in itertools.combinations(others, size)]


def _row_ends(combinations: Sequence[Sequence[str]], subsets: bool) -> list[int]:
    most = MAX_SUBSETS_OF if subsets else MAX_COMBINATION
    for place, names in enumerate(combinations):
        if not 1 <= len(names) <= most:
            raise BadInput(
                f"combinations[{place}]: has {len(names)} conditions; give 1 to {most}"
                + (", or turn `subsets` off" if subsets else "")
            )
    ends = list(itertools.accumulate(2 ** len(c) - 1 if subsets else 1 for c in combinations))
    results = (ends[-1] if ends else 0) + (len(ends) if subsets else 0)
    if results > MAX_RESULTS:
        raise BadInput(
            f"combinations: these make {results:,} results and the limit is {MAX_RESULTS:,}; "
            "split the query"
        )
    return ends


def _literals(board: CompiledBoard, names: Sequence[str], field: str) -> list[int]:
    literals: dict[int, int] = {}
    for name in names:
        opposite = name.startswith("!")
        number = look_up(board.conditions, name[opposite:], field, "condition")
        if number in literals:
            raise BadInput(
                f"{field}: {show(name[opposite:])} appears twice, as itself or its opposite; "
                "remove one"
            )
        literals[number] = number + OPPOSITE * opposite
    return list(literals.values())


@functools.cache
def _subset_places(size: int) -> NDArray[np.intp]:
    """Each subset's places in a row of literals, padded with the last place, which is NONE."""
    places = [
        subset + (MAX_COMBINATION - 1,) * (MAX_COMBINATION - count)
        for count in range(1, size + 1)
        for subset in itertools.combinations(range(size), count)
    ]
    return np.array(places, dtype=np.intp)
