"""Print a program as LLVM code that runs several paths at once, one in each lane of a vector.

The lanes take every branch together, and a mask says which of them a step applies to. If any lane
fails, the whole job ends, and its caller then runs paths one by one to find the first.
"""

import ctypes
import itertools
from collections.abc import Callable, Sequence

from jointrank.model.passes.effects import Survey
from jointrank.model.typed import (
    CELL_BYTES,
    OPERATIONS,
    STOPPED,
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
from jointrank.reference.model import draws, philox
from jointrank.reference.model.assembly import Assembly, Value
from jointrank.reference.model.liveness import DRAWN, Liveness, Mask, Needed, is_variable
from jointrank.reference.model.refill import as_one_loop, run_refilling


class Job(ctypes.Structure):
    """The one argument of the functions `prepare` and `run`, which return a path's code."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("constants", "prepared", "scratch", "keys")),
        ("rows", ctypes.c_void_p),  # [column] -> the address of its cell for path 0
        ("cells", ctypes.c_void_p),  # where the measures go
        ("starts", ctypes.c_void_p),  # [measure] -> the byte of its cell for `first`, or -1
        ("budget", ctypes.c_void_p),  # the operations that the run has left, which threads share
        ("first", ctypes.c_int64),
        ("count", ctypes.c_int64),
        ("done", ctypes.c_int64),  # this many of the first paths have ended well
    )


SPARE_BYTES = 8
"""A truth is read as part of a word, so this many bytes must follow each piece of memory."""

LEAST_LANES = 4
"""The set-up switches on only the first of these. LLVM mishandles masks of a single lane."""

_POINTERS = ("constants", "prepared", "scratch", "keys", "rows", "cells", "starts", "budget")
_MOST_UNGUARDED = 24  # a shorter arm runs even if no lane takes it, which beats a wrong guess
_COSTLY = {"for", "each", "loop", "call", "try", "word", "report", "div", "sqrt", "quotient"}
_CHEAP_WHEN_WIDE = {"add", "sub", "mul", "and", "or", "xor", "shl", "shr"}
_FEW_DRAWS = 8
_SHARED_AT = 2**20  # operations, which a thread gathers before it takes them from the budget
_ATTRIBUTES = 'nounwind "prefer-vector-width"="512" "min-legal-vector-width"="1024"'


class _OutOfStep(Exception):
    """Some lanes may skip a draw, and then make a later one."""


class Printer:
    """Prints a program as the module `text`. A thread needs `scratch_bytes` for its arrays."""

    def __init__(self, program: Program, lanes: int) -> None:
        self.program, self.declarations, self.scratch_bytes = program, set[str](), 0
        self._routines: dict[tuple[Routine, int], str] = {}
        self._parts = philox.define_word(Assembly(lanes, self.declarations))
        self._add_entry("prepare", program.setup, LEAST_LANES, None)
        drawn = {step.result for step in walk(program.body) if step.op == "draw"}
        are_few = len(drawn) <= _FEW_DRAWS
        are_compared = drawn <= {step.args[0] for step in walk(program.body) if step.op == "lt"}
        in_step = draws.InStepAsWords if are_few and are_compared else draws.InStep
        try:
            self._add_entry("run", program.body, lanes, in_step)
        except _OutOfStep:
            self._add_entry(
                "run", program.body, lanes, draws.Apart if are_few else draws.ApartByCall
            )
        self.text = "\n".join(
            [
                *self._parts,
                *sorted(self.declarations),
                f"attributes #0 = {{ {_ATTRIBUTES} }}",
                f"attributes #1 = {{ noinline {_ATTRIBUTES} }}",
                '!0 = !{!"branch_weights", i32 1, i32 1000}',
            ]
        )

    def _add_entry(
        self, name: str, steps: Sequence[Step], lanes: int, stock: type[draws.Stock] | None
    ) -> None:
        looped = as_one_loop(steps) if stock else None
        steps = [*looped.before, looped.block, *looped.after] if looped else steps
        code = Function(self, lanes, "i32", steps)
        first, count, done = (
            code.address("%job", field.offset)._replace(type="i64")
            for field in (Job.first, Job.count, Job.done)
        )
        for each in _POINTERS:
            field = code.address("%job", getattr(Job, each).offset)
            code.lines.append(f"%{each} = load ptr, ptr {field.text}")
        code.write(done, Value("0", "i64"))
        code.first, count = code.resized(code.read(first), "u32"), code.read(count)
        head, end = code.name(), code.name()
        code.jump(head)
        code.begin(head)
        if looped and stock:
            run_refilling(code, looped, stock, count, done, end)
        else:
            code.place = code.read(done)
            code.branch(code.binary("icmp slt", code.place, count), end)
            places = code.binary("add", code.lane_numbers("i64"), code.place)
            code.path = code.binary("add", code.first, code.resized(places, "u32"))
            code.stock = stock(code, code.path, Value("true", "bool")) if stock else None
            wanted = code.binary("icmp slt", places, count)
            code.run(steps, Mask(wanted, wanted))
            code.write(done, code.binary("add", code.place, lanes))
        code.jump(head)
        code.begin(end)
        code.share_work()
        self._parts += [
            *(code.stock.definitions() if code.stock else ()),
            f"define i32 @{name}(ptr noalias %job) #0 {{",
            *code.entry,
            *code.lines,
            "ret i32 0\n}",
        ]
        self.scratch_bytes = max(self.scratch_bytes, code.scratch_bytes)

    def name_of(self, routine: Routine, lanes: int) -> str:
        """Return the name of a routine's function, which gives its value and its fault's number."""
        if (routine, lanes) not in self._routines:
            name = self._routines[routine, lanes] = f"@routine{len(self._routines)}"
            code = Function(self, lanes, _returned(Assembly(lanes, set()), routine), routine.body)
            code.values = {
                each: Value(code.name(), cell_type(each), True) for each in routine.parameters
            }
            mask = Value("%mask", "bool", True)
            parameters = [code.path, mask, *code.values.values()]
            code.run(routine.body, Mask(mask, mask))
            value = code.typed(code.spread(code.get(routine.result, _result_type(routine))))
            both = code.put(f"insertvalue {code.returns} zeroinitializer, {value}, 0", code.returns)
            self._parts += code.definition(name, "ptr %constants, ptr %keys", parameters, both)
        return self._routines[routine, lanes]


def _is_short(steps: Sequence[Step]) -> bool:
    """Say whether these steps cost less than asking if any lane needs them."""
    first = [step.op for step in itertools.islice(walk(steps), _MOST_UNGUARDED + 1)]
    return len(first) <= _MOST_UNGUARDED and _COSTLY.isdisjoint(first)


def _result_type(routine: Routine) -> str:
    return "f64" if kind_of(routine.result) == "float" else "i64"


def _returned(code: Assembly, routine: Routine) -> str:
    return f"{{{code.llvm_type(_result_type(routine), True)}, i32}}"


class Function(Assembly):
    def __init__(self, printer: Printer, lanes: int, returns: str, steps: Sequence[Step]) -> None:
        super().__init__(lanes, printer.declarations)
        self._printer, self.returns, self._survey = printer, returns, Survey()
        self.liveness = Liveness(steps)
        self.values: dict[Var, Value] = {}
        self.path, self.first = philox.PATH, Value("0", "u32")  # each lane's, and the job's first
        self.stock: draws.Stock | None = None
        self.place = Value("0", "i64")  # in the job: of each lane's path, or of a group's first
        self.goes_on: dict[Step, Callable[[Value], Value]] = {}  # for a loop that may stop early
        self.scratch_bytes = 0
        self._cells: dict[Buffer, Value] = {}
        self._arrays: dict[Buffer, int] = {}
        self.staying: dict[object, Value] = {}  # the lanes that have not left for each label
        self._needed_on_leaving: dict[object, Needed] = {}
        self._failures: dict[Operand, Value] = {}
        self._limits: dict[Value, philox.Limit] = {}
        self._work = self.variable("i64", False)

    def lane_numbers(self, kind: str) -> Value:
        return Value(f"<{', '.join(f'{kind} {lane}' for lane in range(self.lanes))}>", kind, True)

    def get(self, value: Operand, kind: str) -> Value:
        if not isinstance(value, Var):
            return self.constant(value, kind)
        return self.resized(self.values[value], kind)

    def run(self, steps: Sequence[Step], mask: Mask) -> None:
        end = None
        for place, step in enumerate(steps):
            if step.op in OPERATIONS:
                result = self._computed(step)
            else:
                if step in self.liveness.before and not _is_short([step]):
                    self._clear_unneeded(step, mask)
                result = getattr(self, f"_{step.op}")(step, mask)
            if step.result and result:
                stays_wide = step.op in _CHEAP_WHEN_WIDE and result.type == "i64"
                kind = "i64" if stays_wide else cell_type(step.result)
                self.values[step.result] = self.resized(result, kind)
                if self.stock and kind == "f64":
                    self._note_limit(step, result)
            if (step.body or step.otherwise) and self._survey[step].leaves:
                mask = self._still_in(step, mask)
                if not _is_short(steps[place + 1 :]):  # all the lanes may have left
                    self.branch(self.reduced("or", mask.on), end := end or self.name())
        if end:
            self.jump(end)
            self.begin(end)

    def _computed(self, step: Step) -> Value:
        """Apply an operation. A cheap one stays in 64 bits if an argument is, to save narrowing."""
        given = (self.values[arg] for arg in step.args if isinstance(arg, Var))
        is_wide = any(each.varies and each.type == "i64" for each in given)
        kind = "i64" if is_wide and step.op in _CHEAP_WHEN_WIDE else working_type(step)
        args = [self.get(arg, "bool" if kind_of(arg) == "bool" else kind) for arg in step.args]
        draw = self.stock.draws.get(args[0]) if self.stock and step.op == "lt" else None
        if draw and (limit := self._limit(args[1])):
            return philox.is_below(self, draw, args[1], limit)
        for place, arg in enumerate(step.args if (step.op, kind) == ("mul", "i64") else ()):
            low, high = bounds_of(arg)
            if low >= 0 and high < 2**32:  # LLVM then picks the processor's quicker multiplication
                args[place] = self.binary("and", args[place], 2**32 - 1)
        return self.operation(step, args, kind)

    def _limit(self, value: Value) -> philox.Limit | None:
        return self._limits.get(value) or (None if value.varies else philox.limit_of(self, value))

    def _note_limit(self, step: Step, value: Value) -> None:
        """Work out a limit where its value is made, which may be outside the loop that uses it."""
        if not value.varies:
            self._limits[value] = philox.limit_of(self, value)
        elif step.op == "select":
            a, b = (self._limit(self.get(arg, "f64")) for arg in step.args[1:])
            if a and b:
                words = self.select(self.get(step.args[0], "bool"), a.words, b.words)
                self._limits[value] = philox.Limit(words, self.binary("or", a.is_far, b.is_far))

    def _clear_unneeded(self, step: Step, mask: Mask) -> None:
        """Zero the variables that a step writes, if no lane needs their present values.

        LLVM would otherwise keep each of those values alive, in case the step is skipped.
        """
        needed = mask.needed | self.liveness.before[step]
        for buffer in sorted(filter(is_variable, self._survey[step].writes), key=self.liveness.bit):
            if not needed & self.liveness.bit(buffer):
                at = self._variable(buffer)
                self.write(at, self.constant(0, at.type))

    def _narrowed(self, mask: Mask, condition: Value, needed: Needed) -> Mask:
        """Switch off the lanes that fail a condition, which will later read what is `needed`."""
        on = self.binary("and", mask.on, condition)
        return Mask(on, condition, mask.needed | needed, mask.needed)

    def _still_in(self, step: Step, mask: Mask) -> Mask:
        for label in sorted(self._survey[step].leaves):  # type: ignore[type-var]
            stays = self.read(self.staying[label])
            mask = self._narrowed(mask, stays, self._needed_on_leaving[label])
        return mask

    def _end_if(self, condition: Value, code: Value) -> None:
        goes_on = self.name()
        self.branch(condition, goes_on, is_rare=True)
        if self.returns != "i32":
            code = self.put(
                f"insertvalue {self.returns} zeroinitializer, i32 {code.text}, 1", self.returns
            )
        self.lines.append(f"ret {self.typed(code)}")
        self.begin(goes_on)

    def _check(self, step: Step, mask: Mask) -> None:
        failing = self.binary("and", mask.on, self.negated(self.get(step.args[0], "bool")))
        self._end_if(self.reduced("or", failing), Value(str(step.label), "i32"))

    def _if(self, step: Step, mask: Mask) -> None:
        condition, needed_later = self.get(step.args[0], "bool"), self.liveness.after[step]
        for label in self._survey[step].leaves:
            needed_later |= self._needed_on_leaving[label]
        for steps, holds, needed in (
            (step.body, condition, self.liveness.otherwise[step]),
            (step.otherwise, self.negated(condition), needed_later),
        ):
            taken = self._narrowed(mask, holds, needed) if holds.varies else mask
            if holds.varies and _is_short(steps):
                self.run(steps, taken)
            elif steps:
                after = self.name()
                self.branch(self.reduced("or", taken.on) if holds.varies else holds, after)
                self.run(steps, taken)
                self.jump(after)
                self.begin(after)

    def _loop(self, step: Step, mask: Mask) -> None:
        counter, head, end = self.variable("i32", False), self.name(), self.name()
        self.write(counter, Value("0", "i32"))
        self.jump(head)
        self.begin(head)
        index, inside = self.read(counter), self._still_in(step, mask)
        if step.result:
            self.values[step.result] = index
            kind = "i32" if max(map(abs, bounds_of(step.args[0]))) < 2**31 else "i64"
            has_more = self.binary(
                "icmp slt", self.resized(index, kind), self.get(step.args[0], kind)
            )
            if has_more.varies:
                inside = self._narrowed(inside, has_more, self.liveness.after[step])
            else:
                self.branch(has_more, end)
        if inside is not mask:
            goes_on = self.goes_on.get(step, lambda on: self.reduced("or", on))
            self.branch(goes_on(inside.on), end)
        self.run(step.body, inside)
        self.write(counter, self.binary("add", index, 1))
        self.jump(head)
        self.begin(end)

    _for = _each = _loop

    def _block(self, step: Step, mask: Mask) -> None:
        self.staying[step.label] = self.variable("bool")
        self.write(self.staying[step.label], Value("true", "bool"))
        self._needed_on_leaving[step.label] = self.liveness.after[step]
        self.run(step.body, mask)

    def _leave(self, step: Step, mask: Mask) -> None:
        at = self.staying[step.label]
        self.write(at, self.binary("and", self.read(at), self.negated(mask.on)))

    def _variable(self, buffer: Buffer) -> Value:
        if buffer not in self._cells:
            self._cells[buffer] = self.variable(cell_type(buffer))
        return self._cells[buffer]

    def _place(self, step: Step) -> tuple[Value, bool]:
        """Return a cell's address, with its type, and whether each lane has its own address."""
        buffer = step.buffer
        assert buffer
        if is_variable(buffer):
            return self._variable(buffer), False
        kind, is_shared = cell_type(buffer), not buffer.is_own
        size, index = CELL_BYTES[kind], self.get(step.args[0], "i32")
        if is_shared and index.varies and isinstance(step.args[0], Var):
            index = self.values[step.args[0]]  # a gather takes either width
        kind = "u8" if kind == "bool" else kind
        if not index.varies:  # perhaps no lane is on, and the index comes from an unset cell
            index = self.intrinsic("umin", index, self.constant(buffer.size - 1, "i32"))
        if is_shared:
            base = self.address("%prepared" if buffer.prepared else "%constants", buffer.start)
            at = self.address(base.text, index, size)
            return Value(at.text, kind, at.varies), at.varies
        if buffer not in self._arrays:
            self._arrays[buffer] = self.scratch_bytes
            self.scratch_bytes += -(-buffer.size * size * self.lanes // 64) * 64
        index = self.binary("mul", index, self.lanes)
        index = self.binary("add", index, self.lane_numbers("i32")) if index.varies else index
        at = self.address(self.address("%scratch", self._arrays[buffer]).text, index, size)
        return Value(at.text, kind, True), at.varies

    def _masked(self, how: str, at: Value, mask: Value, value: Value | None = None) -> Value:
        """Gather, scatter, load or store the lanes under a mask."""
        is_spread = how in ("gather", "scatter")
        name = f"masked.{how}.{self.suffix(at)}.{f'v{self.lanes}' if is_spread else ''}p0"
        args = (Value(at.text, "ptr", is_spread), Value("1", "i32"), mask)
        if value:
            self.lines.append(self.call(name, "void", self.spread(value), *args))
            return value
        others = Value("zeroinitializer", at.type, True)
        return self.put(
            self.call(name, self.llvm_type(at.type, True), *args, others), at.type, True
        )

    def _load(self, step: Step, mask: Mask) -> Value:
        at, is_spread = self._place(step)
        if not is_spread:
            return self.read(at)
        # Processors gather no bytes, so a truth is read as the first byte of a word.
        return self._masked("gather", at._replace(type="i32") if at.type == "u8" else at, mask.on)

    def _store(self, step: Step, mask: Mask) -> None:
        assert step.buffer
        at, is_spread = self._place(step)
        value = self.resized(self.get(step.args[1], cell_type(step.buffer)), at.type)
        if is_spread:
            self._masked("scatter", at, mask.on, value)
        elif not at.varies:  # the set-up's one lane writes to prepared memory
            self._masked("store", at._replace(varies=True), mask.on, value)
        elif mask.needed & (bit := self.liveness.bit(step.buffer)):
            takes = mask.on if mask.needed_earlier & bit else mask.latest
            self.write(at, self.select(takes, value, self.read(at)))
        else:
            self.write(at, value)

    def _try(self, step: Step, mask: Mask) -> Value:
        routine = step.routine
        assert routine and step.result
        given = [
            self.spread(self.get(a, cell_type(p)))
            for a, p in zip(step.args, routine.parameters, strict=True)
        ]
        args, pair = (
            ", ".join(map(self.typed, (self.path, mask.on, *given))),
            _returned(self, routine),
        )
        name = self._printer.name_of(routine, self.lanes)
        both = self.put(f"call {pair} {name}(ptr %constants, ptr %keys, {args})", pair)
        self._failures[step.result] = self.put(f"extractvalue {self.typed(both)}, 1", "i32")
        return self.put(f"extractvalue {self.typed(both)}, 0", _result_type(routine), True)

    def _call(self, step: Step, mask: Mask) -> Value:
        value = self._try(step, mask)
        if isinstance(step.label, int) and step.result:
            fault = self._failures[step.result]
            self._end_if(
                self.binary("icmp ne", fault, 0), self.binary("add", fault, step.label - 1)
            )
        return value

    def _failure(self, step: Step, *_: object) -> Value:
        return self._failures[step.args[0]]

    def _drawn(self, *_: object) -> Value:
        assert self.stock
        return self.stock.drawn()

    def _draw(self, step: Step, mask: Mask) -> Value:
        assert self.stock
        if mask.needed & DRAWN and isinstance(self.stock, draws.InStep):
            raise _OutOfStep
        return self.stock.draw(mask.on)

    def _word(self, step: Step, *_: object) -> Value:
        return philox.word(self, self.path, *(self.get(arg, "u32") for arg in step.args))

    def _cell(self, step: Step, mask: Mask) -> Value:
        assert step.result
        kind, column = (
            "f64" if step.result.kind == "float" else "i64",
            self.get(step.args[0], "i32"),
        )
        entries = self.address("%rows", self.spread(column), 8)
        starts = self._masked("gather", Value(entries.text, "i64", True), mask.on)
        places = self.binary("add", starts, self.binary("mul", self.resized(self.path, "i64"), 8))
        return self._masked(
            "gather", Value(self.convert("inttoptr", places, "ptr").text, kind, True), mask.on
        )

    def _output(self, step: Step, mask: Mask) -> None:
        kind = stored_type(self._printer.program.measures[bounds_of(step.args[0])[0]])
        entry = self.address("%starts", self.get(step.args[0], "i32"), 8)
        start, after = self.read(entry._replace(type="i64")), self.name()
        self.branch(self.binary("icmp sge", start, 0), after)
        at = self.address(self.address("%cells", start).text, self.place, CELL_BYTES[kind])
        how = "scatter" if at.varies else "store"
        self._masked(how, Value(at.text, kind, True), mask.on, self.get(step.args[1], kind))
        self.jump(after)
        self.begin(after)

    def _report(self, step: Step, mask: Mask) -> None:
        own = self.select(mask.on, self.get(step.args[0], "i64"), Value("0", "i64"))
        work, after = (
            self.binary("add", self.read(self._work), self.reduced("add", own)),
            self.name(),
        )
        self.write(self._work, work)
        self.branch(self.binary("icmp sge", work, _SHARED_AT), after, is_rare=True)
        self.share_work()
        self.jump(after)
        self.begin(after)

    def share_work(self) -> None:
        work = self.read(self._work)
        before = self.put(f"atomicrmw sub ptr %budget, {self.typed(work)} monotonic", "i64")
        self.write(self._work, Value("0", "i64"))
        self._end_if(self.binary("icmp slt", before, work), Value(str(STOPPED), "i32"))
