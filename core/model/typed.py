"""The typed core: what the front end makes of a model, and what each engine's back end prints.

A program is a tree of steps over booleans, 64-bit whole numbers and doubles. A `Var` is given its
value by one step. All that changes lies in a `Buffer`, and a buffer of one cell is a variable.

A step is one of the operations in `OPERATIONS`, which have no effects and never trap, or:

    load    result = buffer[index]
    store   buffer[index] = value
    check   unless the condition holds, the path fails with `fault`
    if      run `body` if the condition holds, and else `otherwise`
    for     run `body` with `result` counting from 0 up to just below the argument
    each    a `for` in the set-up whose turns are independent, and so may run at once
    loop    run `body` for ever
    block   run `body`, up to a `leave` that has the same `label`
    call    result = routine(arguments), and the path fails if the routine does
    try     the same, but if the routine fails the path goes on, and the result is any number
    failure result = 0 if the `try` that gave the argument succeeded, or else its fault's number
    drawn   result = how many values this path has drawn
    draw    result = the library's `unit(draw, 0)` of the next value, which is then drawn
    word    result = word k of value n, for the arguments n and k, where k is at least 1
    cell    result = this path's cell of the table, in `Program.columns[argument]`
    turn    count turns of a loop against the board's `steps`; no finished program has these
    report  add this many operations to the run's work; the path stops if the run is refused
    output  give measure number `index` a value

The `label` of a loop that counts its turns as it runs is the board's `steps`.
In a finished program, the `label` of a check is the code with which the path ends. That of a call
is the code for its routine's fault number 1, and the routine's other faults follow.
"""

import math
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from jointrank.model.library import primitives

Kind = Literal["bool", "int", "float"]
KINDS: tuple[Kind, ...] = ("bool", "int", "float")
"""Each kind can stand for those before it."""

LEAST, GREATEST = -(2**63), 2**63 - 1
GREATEST_WHOLE = 2**53
"""The greatest size of a whole input or measure, so that a double holds it exactly."""
DEFAULT_STEPS, MOST_STEPS = 100_000, 2**22
"""Of the turns of loops that a board allows each path."""
MOST_INPUTS = 4096
MOST_PATH_WORK = 2**27
"""The operations that one path may do. Any GPU finishes that many within seconds."""
WORK_PER_STEP = 16
"""This many operations count as one step of a server's budget."""
SHORT = "short"
"""The label of a loop in the library, which always ends soon and so is not metered."""


class Var:
    """A value that is known only when the model runs."""

    __slots__ = ("from_numpy", "high", "kind", "low")

    def __init__(self, kind: Kind, from_numpy: bool = False) -> None:
        self.kind = kind
        self.from_numpy = from_numpy  # NumPy's booleans add and invert otherwise than Python's
        self.low, self.high = LEAST, GREATEST  # of a whole number, as far as is proved


class NumpyBool(int):
    """One of NumPy's booleans that is a constant. No step holds one, as `bool` stands for it."""

    def __repr__(self) -> str:
        return repr(bool(self))


Operand = Var | bool | int | float


@dataclass(eq=False, slots=True)
class Buffer:
    """An array of fixed size. Each path has its own, unless it has `data` or is `prepared`."""

    kind: Kind
    size: int = 1
    data: NDArray[Any] | None = None  # the cells of a constant table
    prepared: bool = False  # each scenario has its own, which paths only read
    within: "Buffer | None" = None  # it has become a part of this one, from `start` on
    start: int = 0  # in a finished program, the byte at which a shared buffer begins
    low: int = LEAST
    high: int = GREATEST

    @property
    def is_own(self) -> bool:
        """Say whether each path has its own copy. Paths only read the other buffers."""
        return self.data is None and not self.prepared

    def outermost(self) -> "tuple[Buffer, int]":
        """Return the buffer of which this one has become a part, and where that part begins."""
        buffer, start = self, 0
        while buffer.within:
            buffer, start = buffer.within, start + buffer.start
        return buffer, start


class Fault(NamedTuple):
    line: int
    message: str


@dataclass(eq=False, slots=True)
class Step:
    op: str
    args: tuple[Operand, ...] = ()
    result: Var | None = None
    buffer: Buffer | None = None
    body: Sequence["Step"] = ()
    otherwise: Sequence["Step"] = ()
    label: object = None
    fault: Fault | None = None
    routine: "Routine | None" = None


@dataclass(eq=False)
class Routine:
    """A function of the library, compiled for one set of kinds. Its faults have no line yet."""

    name: str
    parameters: list[Var]
    body: Sequence[Step]
    result: Operand
    is_distribution: bool = False  # it is inlined early, to expose the work on its parameters
    faults: Sequence[str] = ()  # numbered from 1

    @property
    def is_rare(self) -> bool:
        """Whether it handles only rare arguments, so that it is never worth inlining."""
        return self.name.startswith("_far_")


class Input(NamedTuple):
    id: str
    kind: Kind
    default: float
    is_presence: bool = False  # it is a key of `present`, so it may be out


class Measure(NamedTuple):
    id: str
    kind: Kind
    owner: str | None = None  # its key, if it comes from a dict
    low: int = LEAST  # of a whole measure, as far as is proved
    high: int = GREATEST


@dataclass(eq=False)
class Program:
    """A compiled model.

    The prepared memory of a scenario begins with its inputs, as doubles. `setup` fills the rest.
    """

    text: str
    inputs: tuple[Input, ...]
    measures: tuple[Measure, ...]
    columns: tuple[str, ...]  # those of the table that the model reads
    setup: Sequence[Step]
    body: Sequence[Step]
    routines: Sequence[Routine] = ()  # those that are still called, each before its callers
    faults: Sequence[Fault] = ()  # by their codes, from 1
    constants: bytes = b""
    prepared_bytes: int = 0
    least_work: int = 0  # the operations that every path does, which it does not report
    reports_work: bool = False  # some paths do more


STOPPED = -1
"""A path ends with 0, with the code of a fault, or with this if the run is refused anyway."""


def kind_of(value: Operand) -> Kind:
    if isinstance(value, Var):
        return value.kind
    if isinstance(value, bool | NumpyBool):
        return "bool"
    return "int" if isinstance(value, int) else "float"


def widest(*kinds: Kind) -> Kind:
    return max(kinds, key=KINDS.index)


def bounds_of(value: Operand) -> tuple[int, int]:
    return (value.low, value.high) if isinstance(value, Var) else (int(value), int(value))


def cell_type(held: Var | Buffer | Measure) -> str:
    """Name the narrowest machine type that holds every value: bool, i32, u32, i64 or f64."""
    if held.kind != "int":
        return "f64" if held.kind == "float" else "bool"
    return _whole_type(held.low, held.high)


def _whole_type(low: int, high: int) -> str:
    if low >= -(2**31) and high < 2**31:
        return "i32"
    return "u32" if low >= 0 and high < 2**32 else "i64"


def working_type(step: Step) -> str:
    """Name the narrowest machine type in which an operation gives its exact result."""
    assert step.result
    kind = kind_of(step.args[-1])
    if kind != "int":
        return "f64" if kind == "float" else "bool"
    if step.op.endswith("_fits") or step.op == "bits_float":
        return "i64"
    if (
        step.op in ("shl", "shr")
        and not 0 <= bounds_of(step.args[1])[0] <= bounds_of(step.args[1])[1] < 32
    ):
        return "i64"
    if step.op in ("add", "sub", "mul", "neg", "shl", "and", "or", "xor", "select"):
        return cell_type(step.result)  # the low bits of these depend only on their arguments' own
    lows, highs = zip(
        *map(bounds_of, (*step.args, *[step.result] * (step.result.kind == "int"))), strict=True
    )
    return _whole_type(min(lows), max(highs))


def stored_type(measure: Measure) -> str:
    """Name the type of the cells in which an engine writes a measure: i32, i64 or f64."""
    return {"bool": "i32", "u32": "i64"}.get(cell_type(measure), cell_type(measure))


CELL_BYTES = {"bool": 1, "i32": 4, "u32": 4, "i64": 8, "f64": 8}


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Yield every step in order, each before those inside it."""
    waiting = list(reversed(steps))
    while waiting:
        step = waiting.pop()
        yield step
        if step.otherwise:
            waiting.extend(reversed(step.otherwise))
        if step.body:
            waiting.extend(reversed(step.body))


def messages_of(step: Step) -> Sequence[str]:
    """Return the ways in which this step itself can make a path fail."""
    if step.op == "call" and step.routine:
        return step.routine.faults
    return [step.fault.message] if step.op == "check" and step.fault else []


def _wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapping(*args: Any) -> Any:
        value = function(*args)
        return (value - LEAST) % 2**64 + LEAST if type(value) is int else value

    return wrapping


def _fits(function: Callable[[int, int], int]) -> Callable[[int, int], bool]:
    return lambda a, b: LEAST <= function(a, b) <= GREATEST


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _same_bits(a: float, b: float) -> bool:
    return struct.pack("d", a) == struct.pack("d", b)


def is_same(a: object, b: object) -> bool:
    """Tell whether two operands are one variable or one constant. 1 is not 1.0, nor 0.0 -0.0."""
    if a is b:
        return True
    if type(a) is float and type(b) is float:
        return _same_bits(a, b)
    return type(a) is type(b) and type(a) in (int, str) and a == b


OPERATIONS: dict[str, tuple[Kind | None, Callable[..., Any] | None]] = {
    # The kind of the result, or None for that of the last argument; and what the operation means.
    "add": (None, _wrapped(operator.add)),
    "sub": (None, _wrapped(operator.sub)),
    "mul": (None, _wrapped(operator.mul)),
    "neg": (None, _wrapped(operator.neg)),
    "lt": ("bool", operator.lt),
    "le": ("bool", operator.le),
    "eq": ("bool", operator.eq),
    "ne": ("bool", operator.ne),
    "select": (None, lambda condition, a, b: a if condition else b),
    "not": ("bool", operator.not_),
    # Of booleans or of whole numbers.
    "and": (None, operator.and_),
    "or": (None, operator.or_),
    "xor": (None, operator.xor),
    # Of whole numbers.
    "min": ("int", min),
    "max": ("int", max),
    "quotient": ("int", _wrapped(lambda a, b: a // b if b else 0)),
    "remainder": ("int", lambda a, b: a % b if b else 0),
    "shl": ("int", _wrapped(lambda a, b: a << (b & 63))),
    "shr": ("int", lambda a, b: a >> (b & 63)),
    "within": ("bool", lambda index, length: 0 <= index < length),  # no length is negative
    "add_fits": ("bool", _fits(operator.add)),
    "sub_fits": ("bool", _fits(operator.sub)),
    "mul_fits": ("bool", _fits(operator.mul)),
    # Of doubles.
    "div": ("float", _divide),
    "abs": ("float", abs),
    "sqrt": ("float", lambda x: math.sqrt(x) if x >= 0 else math.nan),
    "floor": ("float", primitives.floor),
    "rint": ("float", lambda x: math.copysign(round(x), x) if math.isfinite(x) else x),
    "fma": ("float", None),  # a * b + c, rounded once
    # Conversions. A double that no whole number holds gives any whole number.
    "truncate": ("int", lambda x: int(x) if abs(x) < 2**63 else 0),
    "float": ("float", float),  # of a whole number
    "float_bits": ("int", primitives.float_bits),
    "bits_float": ("float", primitives.bits_float),
}
