"""Append steps to a program, and work out at once those whose arguments are constants."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jointrank.model.typed import (
    OPERATIONS,
    Buffer,
    Fault,
    Kind,
    Operand,
    Step,
    Var,
    is_same,
    kind_of,
)

DTYPES = {"bool": np.bool_, "int": np.int64, "float": np.float64}
ZEROS: dict[Kind, Operand] = {"bool": False, "int": 0, "float": 0.0}


class Builder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._tables: dict[tuple[Kind, bytes], Buffer] = {}

    @contextlib.contextmanager
    def into(self, steps: list[Step]) -> Iterator[list[Step]]:
        """Append to `steps` for a while."""
        outer, self.steps = self.steps, steps
        try:
            yield steps
        finally:
            self.steps = outer

    def add(self, step: Step) -> None:
        self.steps.append(step)

    def emit(self, op: str, *args: Operand) -> Operand:
        """Apply one of `OPERATIONS`. The arguments must already have the kinds that it takes."""
        kind, meaning = OPERATIONS[op]
        variables = [arg for arg in args if isinstance(arg, Var)]
        if not variables and meaning:
            return meaning(*args)  # type: ignore[no-any-return]
        if len(variables) < len(args) or op == "select":
            simpler = self._simplified(op, args)
            if simpler is not None:
                return simpler
        result = Var(kind or kind_of(args[-1]), any(each.from_numpy for each in variables))
        return self.operate(op, args, result)

    def operate(self, op: str, args: tuple[Operand, ...], result: Var) -> Operand:
        self.add(Step(op, args, result))
        return result

    def produce(self, op: str, kind: Kind, *args: Operand) -> Var:
        """Append a step that reads the state of the path, such as a draw."""
        result = Var(kind)
        self.add(Step(op, args, result))
        return result

    def convert(self, value: Operand, kind: Kind) -> Operand:
        """Convert to a kind that is at least as wide."""
        own = kind_of(value)
        if own == kind:
            return value
        if own == "bool":
            one, zero = (1, 0) if kind == "int" else (1.0, 0.0)
            return self.emit("select", value, one, zero)
        return self.emit("float", value)

    def load(self, buffer: Buffer, index: Operand = 0, from_numpy: bool = False) -> Operand:
        if buffer.data is not None and isinstance(index, int) and 0 <= index < buffer.size:
            return buffer.data[index].item()  # type: ignore[no-any-return]
        result = Var(buffer.kind, from_numpy)
        self.add(Step("load", (index,), result, buffer))
        return result

    def store(self, buffer: Buffer, index: Operand, value: Operand) -> None:
        self.add(Step("store", (index, self.convert(value, buffer.kind)), None, buffer))

    def check(self, condition: Operand, fault: Fault) -> None:
        if condition is not True:
            self.add(Step("check", (condition,), fault=fault))

    def table(self, kind: Kind, cells: Sequence[object] | np.ndarray) -> Buffer:
        """Return the constant buffer that holds these cells."""
        data: np.ndarray = np.asarray(cells, DTYPES[kind]).ravel()
        key = (kind, data.tobytes())
        if key not in self._tables:
            self._tables[key] = Buffer(kind, len(data), data)
        return self._tables[key]

    def _simplified(self, op: str, args: tuple[Operand, ...]) -> Operand | None:
        """Apply the identities that change no bit of any result."""
        if op == "select":
            condition, a, b = args
            if not isinstance(condition, Var) or is_same(a, b):
                return a if condition else b
            if isinstance(b, bool):
                negated = self.emit("not", condition) if b else condition
                return self.emit("or" if b else "and", negated, a)
            if isinstance(a, bool):
                negated = condition if a else self.emit("not", condition)
                return self.emit("or" if a else "and", negated, b)
            return None
        if len(args) != 2:
            return None
        a, b = args
        if op in ("add", "mul", "and", "or", "xor", "add_fits", "mul_fits") and isinstance(b, Var):
            a, b = b, a
        if isinstance(b, Var):
            return None
        if isinstance(b, bool):
            if op in ("and", "or"):
                return a if b == (op == "and") else b
        elif isinstance(b, int):
            if (op, b) in _WHOLE_IDENTITIES:
                return a
            if (op, b) in _ALWAYS:
                return _ALWAYS[op, b]
            if op in ("quotient", "remainder") and b > 0 and b & (b - 1) == 0:
                if op == "quotient":
                    return self.emit("shr", a, b.bit_length() - 1)
                return self.emit("and", a, b - 1)
        elif op in ("mul", "div") and b == 1:
            return a
        elif op == "div" and abs(math.frexp(b)[0]) == 0.5 and 1e-300 < abs(b) < 1e300:
            return self.emit("mul", a, 1 / b)
        return None


_WHOLE_IDENTITIES = {(op, 0) for op in ("add", "sub", "or", "xor", "shl", "shr")} | {("mul", 1)}
_ALWAYS: dict[tuple[str, int], Operand] = {
    ("mul", 0): 0,
    ("and", 0): 0,
    ("add_fits", 0): True,
    ("sub_fits", 0): True,
    ("mul_fits", 0): True,
    ("mul_fits", 1): True,
}
