"""What a condition, a leg or a distribution reads: a sum of measures, as whole numbers."""

from collections.abc import Iterable

from jointrank.board.compiled import CLOCK, LEVEL, NONE, OPEN, CompiledBoard, Sum
from jointrank.errors import BadInput, unknown

Of = str | list[str] | dict[str, int]

BUILT_IN = {"level": LEVEL, "clock": CLOCK}


def sum_of(board: CompiledBoard, of: Of, field: str) -> Sum:
    """In the unit of its finest measure."""
    if board.table is None and isinstance(of, str) and of in BUILT_IN:
        return measure_alone(board, BUILT_IN[of])
    named = of if isinstance(of, dict) else dict.fromkeys([of] if isinstance(of, str) else of, 1)
    known = board.scalable if isinstance(of, dict) else board.counter_measures
    for name in named:
        if name not in known:
            near = board.measures if isinstance(of, str) else known
            raise unknown(field, "column" if board.table else "counter", name, near)
    terms = sorted((known[name], factor) for name, factor in named.items())
    if board.table is None:
        return Sum(tuple(terms))
    decimals, largest = board.table.decimals, board.table.largest
    finest = max(decimals[measure] for measure, _ in terms)
    terms = [(measure, factor * 10 ** (finest - decimals[measure])) for measure, factor in terms]
    if sum(abs(factor) * max(largest[measure], 1) for measure, factor in terms) >= OPEN:
        raise BadInput(
            f"{field}: with the {finest} decimals of its finest column, this sum could overflow "
            "64 bits; round that column, or put the others in larger units"
        )
    return Sum(tuple(terms), finest)


def measure_alone(board: CompiledBoard, measure: int) -> Sum:
    if board.table:
        return Sum(((measure, 1),), board.table.decimals[measure])
    return Sum(((measure, 1),), 3 * (measure == CLOCK), measure == CLOCK)


def needs_of(
    board: CompiledBoard, measures: Iterable[int], names: list[str] | None, field: str
) -> int:
    """A bit for each named input, or else for the owner of each measure."""
    if names is None:
        return sum({1 << board.owners[m] for m in measures if board.owners[m] != NONE})
    for name in names:
        if name not in board.inputs.numbers:
            raise unknown(field, "input", name, board.inputs.names)
    return sum(1 << board.inputs.numbers[name] for name in names)


def sum_in_words(of: Of) -> str:
    """Such as `a + b - 2 c`."""
    if not isinstance(of, dict):
        return of if isinstance(of, str) else " + ".join(of)
    terms = (
        f"{'-' if factor < 0 else '+'} {f'{abs(factor)} ' if abs(factor) != 1 else ''}{name}"
        for name, factor in of.items()
    )
    return " ".join(terms).removeprefix("+ ")
