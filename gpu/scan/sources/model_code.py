"""Print a model's typed core as the CUDA functions that simulate/model.cuh declares.

Every name in the code is made here from a number, so nothing of a model's text can reach it.
"""

import math
import weakref
from collections.abc import Sequence
from typing import NamedTuple

from jointrank.model.library.primitives import float_bits
from jointrank.model.passes.effects import Survey
from jointrank.model.typed import (
    CELL_BYTES,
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
    stored_type,
    walk,
    working_type,
)

_MOST_LOCAL_BYTES = 2048  # the driver reserves local memory for every thread that the GPU can hold
_MOST_STOCKED = 12  # words, which leaves a block's room in the stock
_MOST_INLINE_STOCKS = 6

_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^",
    "lt": "<", "le": "<=", "eq": "==", "ne": "!=",
}  # fmt: skip
_FUNCTIONS = {
    "abs": "fabs", "truncate": "(i64)", "float": "(f64)", "leading_zeros": "__clz", "not": "!",
    "float_bits": "__double_as_longlong", "bits_float": "__longlong_as_double",
}  # fmt: skip


class ModelCode(NamedTuple):
    text: str
    scratch_bytes: int  # for each thread's large arrays


_printed = weakref.WeakKeyDictionary[Program, ModelCode]()


def code_of(program: Program) -> ModelCode:
    """Return a program's CUDA code, which is printed once and then remembered."""
    if program not in _printed:
        names = {routine: f"routine{number}" for number, routine in enumerate(program.routines)}
        parts = [_Function(program, names).of_routine(each) for each in program.routines]
        setup, path = _SetupFunction(program, names), _PathFunction(program, names)
        parts += [setup.text(), path.text()]
        _printed[program] = ModelCode('#line 1 "model"\n' + "\n".join(parts), path.scratch_bytes)
    return _printed[program]


def _literal(value: float, kind: str) -> str:
    if kind == "f64":
        return (
            float(value).hex()
            if math.isfinite(value)
            else f"__longlong_as_double({float_bits(value)}ll)"
        )
    return (
        ("true" if value else "false") if kind == "bool" else f"({kind}){int(value) % 2**64:#x}ull"
    )


class _Function:
    """Prints the steps that mean the same in a routine, in the set-up and on a path."""

    def __init__(self, program: Program, routines: dict[Routine, str]) -> None:
        self.program, self._routines = program, routines
        self.declarations: list[str] = []
        self.lines: list[str] = []
        self._names: dict[object, str] = {}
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
            return _literal(value, kind)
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

    def nested(self, head: str, steps: Sequence[Step]) -> None:
        self.lines.append(head + " {")
        self.run(steps)
        self.lines.append("}")

    def _operation(self, step: Step) -> str:
        op, kind = step.op, working_type(step)
        unsigned = {"i32": "u32", "i64": "u64"}.get(kind, kind)
        # Unsigned arithmetic wraps, where the signed kind would be undefined.
        kind = unsigned if op in ("add", "sub", "mul", "neg", "shl", "within") else kind
        args = [self.get(arg, "bool" if kind_of(arg) == "bool" else kind) for arg in step.args]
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

    def place(self, step: Step) -> str:
        """Return the expression for the cell that a step loads or stores."""
        buffer = step.buffer
        assert buffer
        kind, index = cell_type(buffer), self.get(step.args[0], "u32")
        if buffer.data is not None or buffer.prepared:
            base = "prepared" if buffer.prepared else "context.constants"
            return f"(({kind}*)({base} + {buffer.start}))[{index}]"
        if buffer not in self._names:
            self.declare(buffer, self.name(buffer))
        return self.name(buffer) if buffer.size == 1 else self.element(buffer, index)

    def declare(self, buffer: Buffer, name: str) -> None:
        end = " = 0" if buffer.size == 1 else f"[{buffer.size}]"
        self.declarations.append(f"{cell_type(buffer)} {name}{end};")

    def element(self, buffer: Buffer, index: str) -> str:
        return f"{self.name(buffer)}[{index}]"

    def is_read_only(self, buffer: Buffer) -> bool:
        return buffer.data is not None

    def _load(self, step: Step) -> str:
        assert step.buffer
        if not self.is_read_only(step.buffer):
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

    def counting(self, step: Step, first: str = "0", stride: str = "1") -> str:
        index = self.name(step.result)
        count = self.get(
            step.args[0], "i32" if max(map(abs, bounds_of(step.args[0]))) < 2**31 else "i64"
        )
        return f"for (i32 {index} = {first}; {index} < {count}; {index} += {stride})"

    def _for(self, step: Step) -> None:
        self.nested(self.counting(step), step.body)

    def _loop(self, step: Step) -> None:
        self.nested("for (;;)", step.body)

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


class _SetupFunction(_Function):
    """Prints the set-up. All threads of a block run it alike, but share out the turns of `each`."""

    _is_spread = False

    def text(self) -> str:
        self._read = {step.buffer for step in walk(self.program.setup) if step.op == "load"}
        self.declarations += [
            "const Context context = setup.context;",
            "u8* prepared = setup.prepared;",
        ]
        self.run(self.program.setup)
        return self.defined("__device__ __forceinline__ i32 set_up(const Setup& setup)", "0")

    def _store(self, step: Step) -> None:
        assert step.buffer
        is_contested = step.buffer.prepared and step.buffer in self._read and not self._is_spread
        self.lines += ["__syncthreads();"] * is_contested
        super()._store(step)
        self.lines += ["__syncthreads();"] * is_contested

    def _each(self, step: Step) -> None:
        self.lines += ["{", "__syncthreads();", "u32 turn = 0;", "const i32 own = [&]() -> i32 {"]
        self._is_spread = True
        head = self.counting(step, "threadIdx.x", "SETUP_THREADS")
        self.nested(f"{head} if (turn = {self.name(step.result)}, true)", step.body)
        self._is_spread = False
        self.lines += [
            "return 0;",
            "}();",
            "if (const i32 code = first_failure(setup, turn, own)) return code;",
            "}",
        ]


class _PathFunction(_Function):
    """Prints the function that simulates one path on one thread."""

    def text(self) -> str:
        self.scratch_bytes, self._survey, self._stocks = 0, Survey(), 0
        own = {
            s.buffer
            for s in walk(self.program.body)
            if s.buffer and not self.is_read_only(s.buffer)
        }
        self._far, local = set[Buffer](), 0
        for buffer in sorted(own, key=lambda each: each.size):
            local += buffer.size * CELL_BYTES[cell_type(buffer)] * (buffer.size > 1)
            self._far |= {buffer} if local > _MOST_LOCAL_BYTES else set()
        self._is_stocked = False
        self.run(self.program.body)
        self.declarations += [
            f"constexpr bool IS_INLINE = {_literal(self._stocks <= _MOST_INLINE_STOCKS, 'bool')};",
            "const Context context = path.context;",
            "const u8* prepared = path.prepared;",
        ]
        return self.defined("__device__ __forceinline__ i32 simulate_path(Path& path)", "0")

    def is_read_only(self, buffer: Buffer) -> bool:
        return buffer.data is not None or buffer.prepared

    def declare(self, buffer: Buffer, name: str) -> None:
        if buffer not in self._far:
            return super().declare(buffer, name)
        kind = cell_type(buffer)
        self.declarations.append(
            f"{kind}* const {name} = path.array<{kind}>({self.scratch_bytes});"
        )
        self.scratch_bytes += buffer.size * CELL_BYTES[kind]
        return None

    def element(self, buffer: Buffer, index: str) -> str:
        return super().element(buffer, f"{index} * PATH_THREADS" if buffer in self._far else index)

    def _draws(self, step: Step) -> float:
        """Return the most values that a step draws, or infinity if it draws in a loop."""
        if "draw" not in self._survey[step].ops:
            return 0
        if step.op in ("for", "loop"):
            return math.inf
        return max(sum(map(self._draws, arm)) for arm in (step.body, step.otherwise)) or 1

    def run(self, steps: Sequence[Step]) -> None:
        """Print steps, making their random words ahead, where the warp is still together."""
        if self._is_stocked:
            return super().run(steps)
        counts, stocked = list(map(self._draws, steps)), 0.0
        for place, step in enumerate(steps):
            if not stocked and 0 < counts[place] <= _MOST_STOCKED:
                for count in counts[place:]:
                    if stocked + count > _MOST_STOCKED:
                        break
                    stocked += count
                self.lines.append(f"path.stock<IS_INLINE>({int(stocked)});")
                self._stocks += 1
            self._is_stocked = stocked > 0
            self.step(step)
            self._is_stocked, stocked = False, max(stocked - counts[place], 0)
        return None

    def _drawn(self, _: Step) -> str:
        return "path.drawn"

    def _draw(self, _: Step) -> str:
        return "path.draw()"

    def _cell(self, step: Step) -> str:
        assert step.result
        kind = "f64" if step.result.kind == "float" else "i64"
        return f"path.cell<{kind}>({self.get(step.args[0], 'u32')})"

    def _output(self, step: Step) -> None:
        kind = stored_type(self.program.measures[bounds_of(step.args[0])[0]])
        self.lines.append(
            f"path.output<{kind}>({self.get(step.args[0], 'u32')}, {self.get(step.args[1], kind)});"
        )

    def _report(self, step: Step) -> None:
        self.lines.append(f"if (!path.report({self.get(step.args[0], 'u32')})) return STOPPED;")
