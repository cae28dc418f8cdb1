"""Print the steps of the typed core as CUDA.

Every name in the code is made here from a number, so nothing of a model's text can reach it.
"""

import math
from collections.abc import Sequence

from jointrank.model.library.primitives import float_bits
from jointrank.model.typed import (
    OPERATIONS,
    Buffer,
    Operand,
    Program,
    Routine,
    Step,
    Var,
    bounds_of,
    cell_type,
    kind_of,
    walk,
    working_type,
)

_MOST_UNROLLED = 1000  # steps
_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^",
    "lt": "<", "le": "<=", "eq": "==", "ne": "!=",
}  # fmt: skip
_FUNCTIONS = {
    "abs": "fabs", "truncate": "(i64)", "float": "(f64)", "not": "!",
    "float_bits": "__double_as_longlong", "bits_float": "__longlong_as_double",
}  # fmt: skip


def literal(value: float, kind: str) -> str:
    if kind == "f64":
        return (
            float(value).hex()
            if math.isfinite(value)
            else f"__longlong_as_double({float_bits(value)}ll)"
        )
    return (
        ("true" if value else "false") if kind == "bool" else f"({kind}){int(value) % 2**64:#x}ull"
    )


def _is_word(value: Operand) -> bool:
    return 0 <= bounds_of(value)[0] <= bounds_of(value)[1] < 2**32


def _is_high_shift(places: Operand) -> bool:
    return type(places) is int and 32 <= places < 64


class Function:
    """Prints the steps that mean the same in a routine, in the set-up and on a path."""

    constants = "context.constants"

    def __init__(self, program: Program, routines: dict[Routine, str]) -> None:
        self.program, self._routines = program, routines
        self.declarations: list[str] = []
        self.lines: list[str] = []
        self._names: dict[object, str] = {}
        self._makers: dict[object, Step] = {}  # the operation that gave each result
        self.fail = "return {};"

    def of_routine(self, routine: Routine) -> str:
        kind = "f64" if kind_of(routine.result) == "float" else "i64"
        given = "".join(f", {cell_type(each)} {self.name(each)}" for each in routine.parameters)
        self.fail = "return {{0, {}}};"
        self.run(routine.body)
        name = self._routines[routine]
        head = f"__device__ __noinline__ Outcome<{kind}> {name}(Context context{given})"
        return self.defined(head, f"{{{self.get(routine.result, kind)}, 0}}")

    def defined(self, head: str, result: str) -> str:
        return "\n".join([head + " {", *self.declarations, *self.lines, f"return {result};", "}"])

    def name(self, thing: object) -> str:
        return self._names.setdefault(thing, f"v{len(self._names)}")

    def get(self, value: Operand, kind: str) -> str:
        """Return the expression for an operand, cast to `kind` if it has another type."""
        if not isinstance(value, Var):
            return literal(value, kind)
        return self.name(value) if cell_type(value) == kind else f"({kind}){self.name(value)}"

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self.step(step)

    def step(self, step: Step) -> None:
        """Print one step. An `op` that is no plain operation has a method named after it."""
        is_operation = step.op in OPERATIONS
        value = self._operation(step) if is_operation else getattr(self, f"_{step.op}")(step)
        if value and step.result:
            self.lines.append(f"const {cell_type(step.result)} {self.name(step.result)} = {value};")

    def nested(self, head: str, steps: Sequence[Step], opening: str = "") -> None:
        self.lines.append(f"{head} {{{opening}")
        self.run(steps)
        self.lines.append("}")

    def _operation(self, step: Step) -> str:
        op, kind = step.op, working_type(step)
        unsigned = {"i32": "u32", "i64": "u64"}.get(kind, kind)
        # Unsigned arithmetic wraps, where the signed kind would be undefined.
        kind = unsigned if op in ("add", "sub", "mul", "neg", "shl", "within") else kind
        args = [self.get(arg, "bool" if kind_of(arg) == "bool" else kind) for arg in step.args]
        self._makers[step.result] = step
        if shorter := self._shorter(step, kind):
            return shorter
        if op in _INFIX:
            return f" {_INFIX[op]} ".join(args)
        if op == "select":
            return "{} ? {} : {}".format(*args)
        if op == "neg":
            return f"-({args[0]})"
        if op == "within":
            return " < ".join(args)
        if op in ("shl", "shr"):
            return f"{args[0]} {'<<' if op == 'shl' else '>>'} ({args[1]} & {int(kind[1:]) - 1})"
        if op in ("quotient", "remainder"):
            if min(bounds_of(arg)[0] for arg in step.args) < 0:
                return f"floor_{op}<{kind}>({', '.join(args)})"
            sign = "/" if op == "quotient" else "%"
            return f"({unsigned}){args[0]} {sign} max(({unsigned}){args[1]}, ({unsigned})1)"
        return f"{_FUNCTIONS.get(op, op)}({', '.join(args)})"

    def _shorter(self, step: Step, kind: str) -> str | None:
        """Return one expression for a step and the one that feeds it, if they have a short form.

        The compiler finds none of these forms by itself.
        """
        first, last = step.args[0], step.args[-1]
        inner = self._makers.get(first if step.op == "shr" else last)
        if inner is None or kind == "f64":
            return None
        pair, a, b = (step.op, inner.op), inner.args[0], inner.args[-1]
        if pair == ("max", "sub") and kind == "i32" and a == 0 and b is first:
            return f"abs({self.get(first, kind)})"
        if pair == ("shr", "mul") and _is_high_shift(last) and _is_word(a) and _is_word(b):
            return f"__umulhi({self.get(a, 'u32')}, {self.get(b, 'u32')}) >> ({last} - 32)"
        if pair == ("add", "shl") and kind == "u64" and _is_high_shift(b):
            return f"add_to_high_half({self.get(first, kind)}, {self.get(a, 'u32')} << ({b} - 32))"
        return None

    def place(self, step: Step) -> str:
        """Return the expression for the cell that a step loads or stores."""
        buffer = step.buffer
        assert buffer
        kind, index = cell_type(buffer), self.get(step.args[0], "i32")
        if not buffer.is_own:
            base = "prepared" if buffer.prepared else self.constants
            return f"(({kind}*)({base} + {buffer.start}))[{index}]"
        name = self.declared(buffer)
        return name if buffer.size == 1 else self.element(buffer, index)

    def declared(self, buffer: Buffer) -> str:
        if buffer not in self._names:
            self.declare(buffer, self.name(buffer))
        return self.name(buffer)

    def declare(self, buffer: Buffer, name: str) -> None:
        end = " = 0" if buffer.size == 1 else f"[{buffer.size}]"
        kind = "u32" if buffer.size == 1 and buffer.kind == "bool" else cell_type(buffer)
        self.declarations.append(f"{kind} {name}{end};")

    def element(self, buffer: Buffer, index: str) -> str:
        return f"{self.name(buffer)}[{index}]"

    def is_cacheable(self, buffer: Buffer) -> bool:
        """Say whether a buffer lies in device memory and stays as it is while the kernel runs."""
        return buffer.data is not None

    def _load(self, step: Step) -> str:
        assert step.buffer
        if not self.is_cacheable(step.buffer):
            return self.place(step)
        return f"__ldg({'(const u8*)' * (step.buffer.kind == 'bool')}&{self.place(step)})"

    def _store(self, step: Step) -> None:
        assert step.buffer
        self.lines.append(f"{self.place(step)} = {self.get(step.args[1], cell_type(step.buffer))};")

    def _check(self, step: Step) -> None:
        self.lines.append(f"if (!{self.get(step.args[0], 'bool')}) {self.fail.format(step.label)}")

    def _if(self, step: Step) -> None:
        self.nested(f"if ({self.get(step.args[0], 'bool')})", step.body)
        if step.otherwise:
            self.nested("else", step.otherwise)

    def count_of(self, loop: Step) -> str:
        is_short = max(map(abs, bounds_of(loop.args[0]))) < 2**31
        return self.get(loop.args[0], "i32" if is_short else "i64")

    def counting(self, step: Step, first: str = "0", stride: str = "1") -> str:
        index = self.name(step.result)
        return f"for (i32 {index} = {first}; {index} < {self.count_of(step)}; {index} += {stride})"

    def _for(self, step: Step) -> None:
        inside, count = list(walk(step.body)), bounds_of(step.args[0])[1]
        # Left to itself, the compiler unrolls whole nests of loops, and takes seconds over them.
        may_unroll = len(inside) * min(count, 64) <= _MOST_UNROLLED
        may_unroll &= not any(each.op in ("for", "loop", "call") for each in inside)
        self.nested("ROLLED " * (not may_unroll) + self.counting(step), step.body)

    def _loop(self, step: Step) -> None:
        self.nested("ROLLED for (;;)", step.body)

    def _block(self, step: Step) -> None:
        self.nested("", step.body)
        self.lines.append(f"end{step.label}:;")

    def _leave(self, step: Step) -> None:
        self.lines.append(f"goto end{step.label};")

    def _try(self, step: Step) -> str:
        assert step.routine
        pairs = zip(step.args, step.routine.parameters, strict=True)
        given = "".join(f", {self.get(arg, cell_type(parameter))}" for arg, parameter in pairs)
        outcome = f"{self.name(step.result)}_outcome"
        self.lines.append(f"const auto {outcome} = {self._routines[step.routine]}(context{given});")
        return f"{outcome}.value"

    def _call(self, step: Step) -> str:
        value, fault = self._try(step), f"{self.name(step.result)}_outcome.fault"
        if isinstance(step.label, int):
            self.lines.append(f"if ({fault}) {self.fail.format(f'{fault} + {step.label - 1}')}")
        return value

    def _failure(self, step: Step) -> str:
        return f"{self.name(step.args[0])}_outcome.fault"

    def _word(self, step: Step) -> str:
        return f"later_word(context, {', '.join(self.get(arg, 'u32') for arg in step.args)})"
