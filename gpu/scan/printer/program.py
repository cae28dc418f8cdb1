"""Print a model's set-up and its path as the two functions that simulate/model.cuh declares."""

import math
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from jointrank.gpu.scan.printer.steps import Function, literal
from jointrank.model.library.primitives import float_bits
from jointrank.model.passes.effects import Survey
from jointrank.model.typed import (
    CELL_BYTES,
    Buffer,
    Operand,
    Program,
    Routine,
    Step,
    Var,
    bounds_of,
    cell_type,
    stored_type,
    walk,
)

_MOST_LOCAL_BYTES = 2048  # the driver reserves local memory for every thread that the GPU can hold
_MOST_STOCKED = 12  # values, which leaves a block's room in the stock
_MOST_INLINE_STOCKS, _MOST_INLINE_OUTPUTS = 4, 8
_BLOCKS = 2  # are made at a time, so that their rounds overlap
_UNROLLED_STEPS = 320
_MOST_PIPED = 8  # values, as the stock must hold twice as many
_MOST_HELD = 12


class ModelCode(NamedTuple):
    text: str
    scratch_bytes: int  # for each thread's large arrays


_printed = weakref.WeakKeyDictionary[Program, ModelCode]()


def code_of(program: Program) -> ModelCode:
    """Return a program's CUDA code, which is printed once and then remembered."""
    if program not in _printed:
        names = {routine: f"routine{number}" for number, routine in enumerate(program.routines)}
        parts = [Function(program, names).of_routine(each) for each in program.routines]
        setup, path = _Setup(program, names), _Path(program, names)
        parts += [setup.text(), path.text()]
        _printed[program] = ModelCode('#line 1 "model"\n' + "\n".join(parts), path.scratch_bytes)
    return _printed[program]


class _Setup(Function):
    """Prints the set-up. All threads of a block run it alike, but share out the turns of `each`."""

    _is_spread = False

    def text(self) -> str:
        self._read = {step.buffer for step in walk(self.program.setup) if step.op == "load"}
        self.declarations += [
            "[[maybe_unused]] const Context context = setup.context;",
            "[[maybe_unused]] u8* prepared = setup.prepared;",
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


class _Path(Function):
    """Prints the function that simulates one path on one thread.

    Draws come from a stock, which is filled before a run of steps, while the warp is together.
    """

    def __init__(self, program: Program, routines: dict[Routine, str]) -> None:
        super().__init__(program, routines)
        self.scratch_bytes, self._survey, self._stocks = 0, Survey(), 0
        self._is_stocked = False
        self._held: dict[str, str] = {}
        self._loaded: dict[Step, str] = {}  # the draws whose values are in registers already
        arrays = [
            step.buffer for step in walk(program.body) if step.buffer and step.buffer.size > 1
        ]
        self._far, local = set[Buffer](), 0
        for buffer in sorted(dict.fromkeys(arrays), key=lambda each: each.size):
            local += buffer.size * CELL_BYTES[cell_type(buffer)] * (not self.is_read_only(buffer))
            self._far |= {buffer} if local > _MOST_LOCAL_BYTES else set()

    def text(self) -> str:
        held = self._hold_constants()
        self.run(self.program.body)
        outputs = sum(step.op == "output" for step in walk(self.program.body))
        is_inline = self._stocks <= _MOST_INLINE_STOCKS
        choices = {
            "IS_INLINE": is_inline,
            "IS_EVEN": self._is_even(self.program.body),
            "FEW_OUTPUTS": outputs <= _MOST_INLINE_OUTPUTS,
            "BLOCKS": _BLOCKS if is_inline else 1,
        }
        self.declarations += [
            *(f"[[maybe_unused]] constexpr u32 {n} = {int(each)};" for n, each in choices.items()),
            "[[maybe_unused]] const Context context = path.context;",
            "[[maybe_unused]] const u8* prepared = path.prepared;",
        ]
        return held + self.defined("__device__ __forceinline__ i32 simulate_path(Path& path)", "0")

    def _hold_constants(self) -> str:
        """Keep the long constants of a short loop in registers, where each use is free.

        They are loaded from a variable, since the compiler would make a literal anew at each use.
        """
        loops = (
            list(walk(step.body)) for step in walk(self.program.body) if step.op in ("for", "loop")
        )
        short = [step for body in loops if len(body) <= _UNROLLED_STEPS for step in body]
        uses = Counter(arg for step in short for arg in step.args if type(arg) is float)
        long = [
            value
            for value, _ in uses.most_common()
            if math.isfinite(value) and float_bits(value) % 2**32
        ]
        values = [literal(value, "f64") for value in long[:_MOST_HELD]]
        for place, value in enumerate(values):
            self.declarations.append(f"const f64 held{place} = held[{place}];")
            self._held[value] = f"held{place}"
        return f"__device__ f64 held[] = {{{', '.join(values)}}};\n" if values else ""

    def get(self, value: Operand, kind: str) -> str:
        text = super().get(value, kind)
        return self._held.get(text, text)

    def is_read_only(self, buffer: Buffer) -> bool:
        return buffer.data is not None or buffer.prepared

    def declare(self, buffer: Buffer, name: str) -> None:
        if buffer in self._far:
            kind = cell_type(buffer)
            self.declarations.append(f"{kind}* {name} = path.array<{kind}>({self.scratch_bytes});")
            self.scratch_bytes += buffer.size * CELL_BYTES[kind]
        else:
            super().declare(buffer, name)

    def element(self, buffer: Buffer, index: str) -> str:
        return super().element(buffer, f"{index} * PATH_THREADS" if buffer in self._far else index)

    def _is_even(self, steps: Sequence[Step]) -> bool:
        """Tell whether all the paths that reach a draw have drawn equally often before it."""
        drawing = [step for step in steps if "draw" in self._survey[step].ops]
        for step in drawing:
            is_fixed = step.op == "draw" or (step.op == "for" and not isinstance(step.args[0], Var))
            is_last = step is drawing[-1] and step.op != "if"
            inner = [each.op for each in step.body if "draw" in self._survey[each].ops]
            is_simple = step.op == "block" or set(inner) <= {"draw", "for"}
            if not ((is_fixed or is_last) and is_simple and self._is_even(step.body)):
                return False
        return True

    def _draws(self, step: Step) -> float:
        """Return the most values that a step draws, or infinity if it draws in a loop."""
        if "draw" not in self._survey[step].ops:
            return 0
        if step.op in ("for", "loop"):
            return math.inf
        return max(sum(map(self._draws, arm)) for arm in (step.body, step.otherwise)) or 1

    def _take_stock(self, count: int, blocks: object = "BLOCKS") -> None:
        blocks = blocks if count <= 9 else 1
        self.lines.append(f"path.take_stock<{blocks}, IS_INLINE, IS_EVEN>({count});")
        self._stocks += 1

    def _look_ahead(self, steps: Sequence[Step], turns: int = 1, turn: str = "0") -> None:
        """Load the values of some steps all at once, unless any of their draws is conditional."""
        draws, units = [step for step in steps if step.op == "draw"], f"units{len(self._loaded)}"
        if len(draws) == sum(map(self._draws, steps)):
            self.lines.append(f"f64 {units}[{turns * len(draws)}]; path.look_ahead({units});")
            for place, step in enumerate(draws):
                self._loaded[step] = f"{units}[{turn} * {len(draws)} + {place}]"

    def run(self, steps: Sequence[Step]) -> None:
        counts, start = list(map(self._draws, steps)), 0
        while not self._is_stocked and start < len(steps):
            end, total = start, 0.0
            while counts[start] and end < len(steps) and total + counts[end] <= _MOST_STOCKED:
                end, total = end + 1, total + counts[end]
            if total:
                self._take_stock(int(total))
                self._look_ahead(steps[start:end])
                self._run_stocked(steps[start:end])
            else:
                self.step(steps[start])
            start = max(end, start + 1)
        super().run(steps[start:])

    def _run_stocked(self, steps: Sequence[Step]) -> None:
        self._is_stocked = True
        super().run(steps)
        self._is_stocked = False

    def _for(self, step: Step) -> None:
        """Unroll a short loop that draws, so that its turns overlap and share one stocktaking."""
        count = step.args[0] if step.args else 0
        draws, size = sum(map(self._draws, step.body)), len(list(walk(step.body)))
        limit = _MOST_STOCKED if self._is_even(self.program.body) else 8
        most = int(min(limit // draws, _UNROLLED_STEPS // size)) if draws else 0
        choices = [n for n in range(2, most + 1) if isinstance(count, int) and count % n == 0]
        has_long_call = any(each.routine and not each.routine.is_rare for each in walk(step.body))
        if not choices or has_long_call:
            return super()._for(step) if step.args else super()._loop(step)
        # Where the turns use whole blocks, the next ones' are made while these turns run.
        is_steady = 2 * sum(each.op == "draw" for each in step.body) >= draws
        whole = [
            n for n in choices if n * draws % 4 == 0 and is_steady and n * draws <= _MOST_PIPED
        ]
        turns, name = (whole or choices)[-1], self.name(step.result or step)
        stocked, first, turn = int(turns * draws), f"{name}_first", f"{name}_turn"
        rest = f"{first} < {count}; {first} += {turns}" if count else ";"
        if whole:
            self._take_stock(stocked, 1)
        self.lines.append(f"ROLLED for (i32 {first} = 0; {rest}) {{")
        if whole:
            self.lines.append(f"uint4 words[{stocked // 4}]; path.make<true>(words);")
        else:
            self._take_stock(stocked)
        self._look_ahead(step.body, turns, turn)
        self.lines.append(f'_Pragma("unroll") for (i32 {turn} = 0; {turn} < {turns}; ++{turn}) {{')
        self.lines.append(f"[[maybe_unused]] const i32 {name} = {first} + {turn};")
        self._run_stocked(step.body)
        self.lines += ["}", "if (path.has_room(words)) path.keep(words);" if whole else "", "}"]
        return None

    _loop = _for

    def _drawn(self, _: Step) -> str:
        return "path.drawn / ROW"

    def _draw(self, step: Step) -> str:
        return (
            f"(path.drawn += ROW, {self._loaded[step]})" if step in self._loaded else "path.draw()"
        )

    def _cell(self, step: Step) -> str:
        assert step.result
        kind = "f64" if step.result.kind == "float" else "i64"
        return f"path.cell<{kind}>({self.get(step.args[0], 'u32')})"

    def _output(self, step: Step) -> None:
        measure = self.program.measures[bounds_of(step.args[0])[0]]
        cell = stored_type(measure)
        value = self.get(step.args[1], "bool" if measure.kind == "bool" else cell)
        self.lines.append(
            f"path.output<{cell}, FEW_OUTPUTS>({self.get(step.args[0], 'u32')}, {value});"
        )

    def _report(self, step: Step) -> None:
        self.lines.append(f"if (!path.report({self.get(step.args[0], 'u32')})) return STOPPED;")
