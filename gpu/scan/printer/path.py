"""Print the function that simulates one path on one thread."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from jointrank.gpu.scan.printer.arrays import lay_out, staged_for
from jointrank.gpu.scan.printer.steps import Function, literal
from jointrank.gpu.scan.printer.straight import DRAWN, Exit, Flow, Straight, is_rare, straight_cost
from jointrank.gpu.scan.printer.strides import (
    Stride,
    draws_in_registers,
    most_draws,
    stride_of,
    turns_on_one_stock,
)
from jointrank.model.library.primitives import float_bits
from jointrank.model.passes.effects import Survey, usual_runs
from jointrank.model.typed import (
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

STOCKS, STOCKED_BYTES = (16, 32), 8
"""The numbers of draws that a thread may have room for, and the size of each."""

_MOST_STOCKED = 9  # values at a time, which leaves room for two more blocks in a stock of 16
_MOST_INLINE_OUTPUTS = 8
_MOST_STRAIGHT = 40  # operations, in a branch that is better without its jump
_HOT_SHARE = 0.1  # of a path's work, that makes a loop worth the time to compile it twice
_MOST_HOT_LOOPS = 16  # of those that draw or check, since each makes the compilation slower
_SHORT_LOOP, _MOST_HELD = 320, 32  # steps, and constants


class Launching(NamedTuple):
    """The facts about a launch on which the printed code depends.

    With few paths, no multiprocessor has more than one block. A warp's waiting then sets the time,
    and a block may take all the shared memory. With more, the number of instructions sets the time.
    """

    has_few_paths: bool
    shared_bytes: int  # that are left for each thread


class PathFunction(Function):
    """Prints `simulate_path`, with strides for its hot loops.

    Draws come from a stock, which is filled before each run of steps while the warp is together.
    `needed_stock` says afterwards how many values that stock must have room for.
    """

    constants = "path.constants"

    def __init__(
        self, program: Program, routines: dict[Routine, str], launching: Launching, stock: int
    ) -> None:
        super().__init__(program, routines)
        self._survey, self._runs = Survey(), dict(usual_runs(program.body))
        self._hot_work = _HOT_SHARE * sum(self._runs.values())
        self._cold_loops = self._lesser_loops()
        self._counters = [step.result for step in self._runs if step.op == "for" and step.result]
        self._has_few_paths = launching.has_few_paths
        spare = launching.shared_bytes - stock * STOCKED_BYTES
        self.staged = staged_for(program, self._runs, spare)
        spare -= self.staged.thread_bytes
        self.layout = lay_out(self._runs, spare * launching.has_few_paths)
        self.shared_bytes = launching.shared_bytes - spare + self.layout.sizes["shared"]
        self._is_stocked = self._is_hot = False
        self.needed_stock, self.fail = 0, "path.fail({});"
        self._registers: Iterator[int] | None = None  # of the draws that a stride holds, in order
        self._held: dict[str, str] = {}
        self._names[DRAWN] = "path.drawn"

    def text(self) -> str:
        held = self._hold_constants()
        self.run(self.program.body)
        has_few_outputs = sum(step.op == "output" for step in self._runs) <= _MOST_INLINE_OUTPUTS
        self.declarations += [
            f"[[maybe_unused]] constexpr bool FEW_OUTPUTS = {literal(has_few_outputs, 'bool')};",
            "[[maybe_unused]] constexpr bool WRITES = true;",
            "[[maybe_unused]] const Context context = path.context;",
            "[[maybe_unused]] const u8* prepared = path.prepared;",
        ]
        return held + self.defined("__device__ __forceinline__ void simulate_path(Path& path)", "")

    def _work_of(self, loop: Step) -> float:
        return sum(self._runs[each] for each in walk(loop.body))

    def _lesser_loops(self) -> set[Step]:
        """Return the loops that stay plain even within a hot one, since busier ones come first."""
        loops = (step for step in self._runs if step.op in ("for", "loop"))
        costly = [loop for loop in loops if self._survey[loop].ops & {"draw", "check"}]
        return set(sorted(costly, key=self._work_of, reverse=True)[_MOST_HOT_LOOPS:])

    def _hold_constants(self) -> str:
        """Put the long constants that short loops use most in constant memory, and declare it.

        The compiler would otherwise spend two instructions on making a literal anew at each use.
        Only a few go there, since that memory's cache is small.
        """
        loops = (list(walk(step.body)) for step in self._runs if step.op in ("for", "loop"))
        short = [step for body in loops if len(body) <= _SHORT_LOOP for step in body]
        uses = Counter(arg for step in short for arg in step.args if type(arg) is float)
        long = [
            value
            for value, _ in uses.most_common()
            if math.isfinite(value) and float_bits(value) % 2**32
        ]
        values = [literal(value, "f64") for value in long[:_MOST_HELD]]
        self._held = {value: f"held[{place}]" for place, value in enumerate(values)}
        return f"__constant__ f64 held[] = {{{', '.join(values)}}};\n" if values else ""

    def get(self, value: Operand, kind: str) -> str:
        text = super().get(value, kind)
        return self._held.get(text, text)

    def is_cacheable(self, buffer: Buffer) -> bool:
        staged = self.staged.prepared if buffer.prepared else self.staged.constants
        return not (buffer.is_own or staged)

    def declare(self, buffer: Buffer, name: str) -> None:
        if buffer not in self.layout.places:
            return super().declare(buffer, name)
        kind, (memory, start) = cell_type(buffer), self.layout.places[buffer]
        return self.declarations.append(f"{kind}* {name} = path.in_{memory}<{kind}>({start});")

    def element(self, buffer: Buffer, index: str) -> str:
        is_local = buffer not in self.layout.places
        return super().element(buffer, index if is_local else f"{index} * PATH_THREADS")

    def run(self, steps: Sequence[Step]) -> None:
        if self._is_stocked:
            return super().run(steps)
        counts, start = [most_draws([step], self._survey) for step in steps], 0
        while start < len(steps):
            end, total = start, 0.0
            while counts[start] and end < len(steps) and total + counts[end] <= _MOST_STOCKED:
                end, total = end + 1, total + counts[end]
            if total:
                self._take_stock(int(total))
                with self._stocked():
                    self.run(steps[start:end])
            else:
                self.step(steps[start])
            start = max(end, start + 1)
        return None

    @contextlib.contextmanager
    def _stocked(self) -> Iterator[None]:
        before, self._is_stocked = self._is_stocked, True
        yield
        self._is_stocked = before

    def _take_stock(self, count: int) -> None:
        self._need_stock(count + (7 if self._is_hot else 3))
        self.lines.append(f"path.take_stock<{literal(self._is_hot, 'bool')}>({count});")

    def _need_stock(self, values: int) -> None:
        self.needed_stock = max(self.needed_stock, values)

    def _if(self, step: Step) -> None:
        """Print a short branch of a hot loop without its jump, if it changes only variables."""
        effects = self._survey[step] if step in self._runs else None
        if (
            effects is None
            or not (self._is_hot and self._has_few_paths)
            or effects.leaves
            or effects.ops & {"check", "output"}
            or ("draw" in effects.ops and not self._is_stocked)
            or any(each.size > 1 for each in effects.writes)
            or any(map(is_rare, walk([step])))
            or straight_cost([step]) > _MOST_STRAIGHT
        ):
            return super()._if(step) if step.op == "if" else super()._block(step)
        straight = Straight(self._counters)
        flow = straight.run([step], Flow(True, {}))
        assert flow
        return self.nested("", [*straight.steps, *straight.stores(flow)])

    _block = _if

    def _for(self, step: Step) -> None:
        was_hot, is_outermost = self._is_hot, self._runs[step] == 1
        self._is_hot |= self._work_of(step) >= self._hot_work
        self._is_hot &= step not in self._cold_loops
        may_unroll = self._is_hot and not self._is_stocked
        # Lanes that have left a loop still cost instructions in a stride.
        may_stride = may_unroll and (self._has_few_paths or not self._survey[step].leaves)
        if may_stride and (stride := stride_of(step, self._survey, is_outermost=is_outermost)):
            self._strides(step, stride)
        elif may_unroll and (turns := turns_on_one_stock(step, self._survey)) > 1:
            self._unrolled(step, turns)
        elif step.op == "for":
            super()._for(step)
        else:
            super()._loop(step)
        self._is_hot = was_hot

    _loop = _for

    def _unrolled(self, loop: Step, turns: int) -> None:
        """Print a loop that keeps its branches, but takes stock only once for several turns."""
        name = self.name(loop.result or loop)
        first, turn = f"{name}_first", f"{name}_turn"
        rest = f"{first} < {self.count_of(loop)}; {first} += {turns}" if loop.args else ";"
        self.lines.append(f"ROLLED for (i32 {first} = 0; {rest}) {{")
        self._take_stock(turns * int(most_draws(loop.body, self._survey)))
        head = f'_Pragma("unroll") for (i32 {turn} = 0; {turn} < {turns}; ++{turn})'
        with self._stocked():
            self.nested(head, loop.body, f"[[maybe_unused]] const i32 {name} = {first} + {turn};")
        self.lines.append("}")

    def _strides(self, loop: Step, stride: Stride) -> None:
        """Print a loop as strides without a branch, and then plainly, for the turns that are left.

        When a stride meets a failure or a rare case, the plain loop runs its turns in its place.
        The plain loop is left out if neither can happen and no turns are left.
        """
        first, effects = Var("int"), self._survey[loop]
        first.low, first.high = bounds_of(loop.result or 0)
        name, turns = self.name(first), stride.turns
        count = self.count_of(loop) if loop.args else "MAX"
        written = (step.buffer for step in walk(loop.body) if step.op == "store")
        saved = {each: replace(each) for each in (DRAWN, *written) if each and each.size == 1}
        way_out = next((Exit(label, Buffer("bool"), saved) for label in effects.leaves), None)
        self.lines.append(f"ROLLED for (i32 {name} = 0; {name} < {count};) {{")
        self._is_hot = not stride.makes_ahead
        if stride.makes_ahead:
            self._take_stock(stride.draws)
        if in_registers := draws_in_registers(stride, loop, self.program.body, self._survey):
            self.lines.append(f"f64 units[{in_registers}]; path.hold(units);")
            self._registers = iter(range(in_registers))
        goes_on = f"{name} + {turns} <= {count}" if loop.args else "true"
        if way_out:
            self.step(Step("store", (0, False), None, way_out.is_taken))
            goes_on += f" && __any_sync(__activemask(), !{self.name(way_out.is_taken)})"
        self.lines.append(f"ROLLED for (; {goes_on}; {name} += {turns}) {{")
        may_break_off = self._stride(loop, stride, first, way_out)
        self.lines.append("} path.empty_stock();" if in_registers else "}")
        self._registers = None
        if way_out:
            self.lines.append(f"if ({self.name(way_out.is_taken)}) {{")
            self.lines += [f"{self.declared(v)} = {self.declared(saved[v])};" for v in saved]
            self.lines.append(f"path.empty_stock(); goto end{way_out.label}; }}")
        self._is_hot = False
        all_turns = loop.args[0] if loop.args else None
        if type(all_turns) is int and all_turns % turns == 0 and not may_break_off:
            return self.lines.append("break; }")
        self.lines.append(f"const i32 end = {name} + {turns};")
        self.lines.append(f"ROLLED for (; {name} < end && {name} < {count}; ++{name}) {{")
        self.lines.append(f"[[maybe_unused]] const i32 {self.name(loop.result or loop)} = {name};")
        self.run(loop.body)
        return self.lines.append("}}")

    def _stride(self, loop: Step, stride: Stride, first: Var, way_out: Exit | None) -> bool:
        """Print one stride from the turn `first`, and say whether it may break off unfinished."""
        straight, flow = Straight([first, *self._counters], way_out), Flow(True, {})
        for turn in range(stride.turns):
            if loop.result:
                straight.values[loop.result] = straight.like(first, "add", first, turn)
            flow = straight.run(loop.body, flow) or Flow(False, {})

        if stride.makes_ahead:
            self._need_stock(stride.draws * (1 if stride.is_even else 3))
            self.lines.append(f"uint4 words[{stride.draws // 4}];")
            self.lines.append(f"path.{'make<true>' if stride.is_even else 'make_anyway'}(words);")
        elif stride.draws:
            self._take_stock(stride.draws)
        self.run(straight.steps)
        if stride.makes_ahead:
            self.lines.append(f"path.keep(words{', units' if self._registers else ''});")
        if straight.is_usual is not True:
            usual = f"__all_sync(__activemask(), {self.get(straight.is_usual, 'bool')})"
            self.lines.append(f"if (!{usual}) {{ path.empty_stock(); break; }}")
        if "output" in self._survey[loop].ops:
            self.nested("if (!path.columns)", straight.effects, "constexpr bool WRITES = false;")
            self.lines.append("else")
        self.nested("", straight.effects)
        self.run(straight.stores(flow) + straight.stores(straight.at_exit))
        return straight.is_usual is not True

    def _drawn(self, _: Step) -> str:
        return "path.drawn / ROW"

    def _draw(self, _: Step) -> str:
        return "path.draw()"

    def _peek(self, step: Step) -> str:
        if self._registers:
            return f"units[{next(self._registers)}]"
        return f"*path.place({self.get(step.args[0], 'u32')})"

    def _clamp(self, step: Step) -> str:
        return f"min({', '.join(self.get(arg, 'u32') for arg in step.args)})"

    def _cell(self, step: Step) -> str:
        assert step.result
        kind = "f64" if step.result.kind == "float" else "i64"
        return f"path.cell<{kind}>({self.get(step.args[0], 'u32')})"

    def _output(self, step: Step) -> None:
        measure = self.program.measures[bounds_of(step.args[0])[0]]
        cell = stored_type(measure)
        value = self.get(step.args[1], "bool" if measure.kind == "bool" else cell)
        self.lines.append(
            f"path.output<{cell}, FEW_OUTPUTS, WRITES>({self.get(step.args[0], 'u32')}, {value});"
        )

    def _report(self, step: Step) -> None:
        self.lines.append(f"path.report({self.get(step.args[0], 'u32')});")
