"""What a condition, a leg or a distribution reads: a sum of measures, and how it is kept."""

import functools
import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.board.clock import bound_in_ticks
from jointrank.board.compiled import (
    AS_UPLOADED,
    EXACT,
    NONE,
    ROUNDED,
    CompiledBoard,
    Floats,
    Ints,
    Sum,
)
from jointrank.board.fields import Of
from jointrank.board.table import MAX_DECIMALS, MAX_WHOLE
from jointrank.errors import BadInput, show, unknown

_MOST_ROUNDED = 1e300
_SIZE_BITS = 2**63 - 1


def coefficients_of(of: Of) -> Mapping[str, float]:
    return of if isinstance(of, dict) else dict.fromkeys([of] if isinstance(of, str) else of, 1)


def sum_of(board: CompiledBoard, of: Of, field: str) -> Sum:
    """Resolve an `of`. The sum is exact if 64 bits can hold every decimal of it."""
    if type(of) is str and (total := board.lone_sums.get(of)):
        return total
    known = board.source.summable if isinstance(of, list) else board.source.measures.numbers
    named = coefficients_of(of)
    for name in named:
        if name not in known:
            board.source.check_not_left_out(name, field)
            raise unknown(field, board.source.measure_noun, name, known)
    total = _sum(board, sorted((known[name], times) for name, times in named.items()), field)
    return board.lone_sums.setdefault(of, total) if type(of) is str else total


def measure_alone(board: CompiledBoard, measure: int) -> Sum:
    return _sum(board, [(measure, 1)], "of")


def _sum(board: CompiledBoard, terms: list[tuple[int, float]], field: str) -> Sum:
    reads_clock = any(measure == board.source.clock for measure, _ in terms)
    units, sizes = zip(*(board.source.cells(measure) for measure, _ in terms), strict=True)
    if None not in units:
        exact = [_exact_factor(times, unit) for (_, times), unit in zip(terms, units, strict=True)]
        unit = math.lcm(*(per for _, per in exact))
        factors = [factor * (unit // per) for factor, per in exact]
        most = sum(abs(factor) * max(size, 1) for factor, size in zip(factors, sizes, strict=True))
        if most < MAX_WHOLE and unit <= 10**MAX_DECIMALS:
            measures = (measure for measure, _ in terms)
            return Sum(tuple(zip(measures, factors, strict=True)), unit, EXACT, reads_clock)
    elif len(terms) == 1 and terms[0][1] == 1:
        return Sum(((terms[0][0], 1.0),), 1, AS_UPLOADED)
    scaled = [
        (measure, float(times) / float(unit or 1))
        for (measure, times), unit in zip(terms, units, strict=True)
    ]
    if sum(abs(by) * size for (_, by), size in zip(scaled, sizes, strict=True)) > _MOST_ROUNDED:
        raise BadInput(f"{field}: this sum could pass 10^300; use smaller coefficients")
    return Sum(tuple(scaled), 1, ROUNDED, reads_clock)


@functools.lru_cache(2**12, typed=True)
def _exact_factor(coefficient: float, unit: Fraction | int) -> tuple[int, int]:
    """Return `coefficient / unit` as two whole numbers. A decimal unit stays a power of ten."""
    written = Fraction(str(coefficient))
    shift = next(10**n for n in range(400) if 10**n % written.denominator == 0)
    return int(written * shift) * unit.denominator, shift * unit.numerator


def kept_bound(bound: float, total: Sum) -> float | Fraction:
    """Convert a bound to the scale on which the sum is kept. It may lie between two values."""
    if total.kind != EXACT:
        return int(ordinal(np.array(bound, np.float64)))
    if total.reads_clock:
        return bound_in_ticks(bound, total.unit)
    if total.unit == 1:
        return bound
    # Decimal parses the text more quickly than Fraction does.
    numerator, denominator = Decimal(str(bound)).as_integer_ratio()
    return Fraction(numerator * total.unit, denominator)


def ordinal(values: Floats) -> Ints:
    """Give each double its rank among all doubles, counted from 0 for either zero."""
    bits = values.view(np.int64)
    return np.asarray((bits & _SIZE_BITS) * (bits >> 63 | 1))  # `where` is slow on mixed signs


def shown(kept: NDArray[Any], total: Sum) -> NDArray[Any]:
    """Convert a sum's kept values to the user's. They stay integers if the sum is whole."""
    if total.kind != EXACT:
        return np.asarray(np.copysign(np.abs(kept).view(np.float64), kept))
    return kept if total.unit == 1 else kept / float(total.unit)


def needs_of(
    board: CompiledBoard, measures: Iterable[int], names: list[str] | None, field: str
) -> int:
    """Return a bit for each named input, or else for the owner of each measure."""
    if names is None:
        owners = board.source.owners
        return sum({1 << owners[measure] for measure in measures if owners[measure] != NONE})
    for name in names:
        if name not in board.inputs.numbers:
            raise unknown(field, "input", name, board.inputs.names)
        if board.inputs.numbers[name] >= board.source.voidable:
            raise BadInput(f"{field}: {show(name)} can never be out; name a key of `present`")
    return sum(1 << board.inputs.numbers[name] for name in names)


def sum_in_words(of: Of) -> str:
    """Write an `of` as people do, such as `a + b - 2 c`."""
    if not isinstance(of, dict):
        return of if isinstance(of, str) else " + ".join(of)
    terms = (
        f"{'-' if factor < 0 else '+'} {f'{abs(factor)} ' if abs(factor) != 1 else ''}{name}"
        for name, factor in of.items()
    )
    return " ".join(terms).removeprefix("+ ")
