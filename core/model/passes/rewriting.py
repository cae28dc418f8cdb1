"""Copy a program, and simplify it on the way.

A copy folds constants and whatever the proved ranges settle, computes no value twice, replaces a
load by the value that was stored, turns small buffers into variables, and inlines chosen calls.
"""

import contextlib
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from jointrank.model.builder import ZEROS, Builder
from jointrank.model.passes.effects import Survey
from jointrank.model.typed import (
    OPERATIONS,
    Buffer,
    Fault,
    Operand,
    Routine,
    Step,
    Var,
    bounds_of,
    walk,
)

_MOST_SELECTED = 4  # a buffer this small is variables, even if it is indexed as the model runs
_MOST_REMEMBERED = 128

Stored = dict[Buffer, dict[Operand, Operand]]


@dataclass
class Copy:
    """What stands for the originals in one copy of some steps."""

    values: dict[Var, Operand] = field(default_factory=dict)
    buffers: dict[Buffer, Buffer] = field(default_factory=dict)
    labels: dict[object, int] = field(default_factory=dict)
    line: int | None = None  # of the call, if the steps are a routine's


def splittable(steps: Sequence[Step]) -> set[Buffer]:
    """Return the buffers that are better as a variable for each cell."""
    every, indexed = set(), set()
    for step in walk(steps):
        if step.buffer and step.buffer.is_own:
            buffer = step.buffer.outermost()[0]
            every.add(buffer)
            if isinstance(step.args[0], Var) and buffer.size > _MOST_SELECTED:
                indexed.add(buffer)
    return {buffer for buffer in every - indexed if buffer.size > 1}


class Rewriter(Builder):
    """`inlines(call, is_nested)` chooses the calls to inline."""

    def __init__(
        self,
        split: Collection[Buffer] = (),
        inlines: Callable[[Step, bool], bool] = lambda *_: False,
    ) -> None:
        super().__init__()
        self._split, self._inlines, self._survey = split, inlines, Survey()
        self._cells: dict[tuple[Buffer, int], Buffer] = {}
        self._known: dict[Hashable, Operand] = {}  # by operation, or by a condition that holds
        self._stored: Stored = {}
        self._leaves: list[int] = []  # to each label so far
        self._top = Copy()

    def rewrite(self, steps: Sequence[Step]) -> list[Step]:
        with self.into([]) as made, self._scope():
            self._stored = {}
            self._run(steps, self._top)
        return made

    def routine(self, routine: Routine) -> Routine:
        """Return a copy of a routine of the library, which a program may then change."""
        parameters = [Var(each.kind) for each in routine.parameters]
        for new, old in zip(parameters, routine.parameters, strict=True):
            new.low, new.high = old.low, old.high
        copy = Copy(dict(zip(routine.parameters, parameters, strict=True)), line=0)
        with self.into([]) as made, self._scope():
            self._stored = {}
            self._run(routine.body, copy)
            result = self._value(routine.result, copy)
        return Routine(routine.name, parameters, made, result, False, routine.faults)

    def operate(self, op: str, args: tuple[Operand, ...], result: Var) -> Operand:
        key = (op, *(arg if isinstance(arg, Var) else repr(arg) for arg in args))
        if key not in self._known:
            self._known[key] = super().operate(op, args, result)
        return self._current(self._known[key])

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        """Forget afterwards what is learned meanwhile. A dict drops its newest entries first."""
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()

    def _current(self, value: Operand) -> Operand:
        return self._known.get(value, value) if isinstance(value, Var) else value

    def _value(self, arg: Operand, copy: Copy) -> Operand:
        if not isinstance(arg, Var):
            return arg
        if arg.low == arg.high:
            return bool(arg.low) if arg.kind == "bool" else arg.low
        # Only code that follows a certain failure uses a value that has no definition.
        return self._current(copy.values.get(arg, ZEROS[arg.kind]))

    def _run(self, steps: Sequence[Step], copy: Copy) -> bool:
        """Copy steps, and tell whether their end can be reached."""
        for step in steps:
            args = tuple([self._value(arg, copy) for arg in step.args])
            if step.op in OPERATIONS:
                assert step.result
                copy.values[step.result] = self._operation(step, args)
            elif step.buffer:
                self._access(step, args, copy)
            elif not _HANDLERS.get(step.op, Rewriter._other)(self, step, args, copy):
                return False
        return True

    def _operation(self, step: Step, args: tuple[Operand, ...]) -> Operand:
        if step.op in ("min", "max"):
            (a_low, a_high), (b_low, b_high) = map(bounds_of, step.args)
            if a_high <= b_low or b_high <= a_low:
                return args[(a_high <= b_low) == (step.op == "max")]
        return self.emit(step.op, *args)

    def _buffer(self, original: Buffer, copy: Copy) -> Buffer:
        if original not in copy.buffers:
            if original.data is not None:
                copy.buffers[original] = self.table(original.kind, original.data)
            else:
                is_own = copy.line is None
                copy.buffers[original] = (
                    original if is_own else Buffer(original.kind, original.size)
                )
        return copy.buffers[original]

    def _cell(self, buffer: Buffer, index: int) -> Buffer:
        return self._cells.setdefault((buffer, index), Buffer(buffer.kind))

    def _access(self, step: Step, args: tuple[Operand, ...], copy: Copy) -> None:
        assert step.buffer
        original, start = step.buffer.outermost()
        buffer, index = self._buffer(original, copy), self.emit("add", args[0], start)
        if not buffer.size or not (isinstance(index, Var) or 0 <= index < buffer.size):
            places: list[tuple[Operand, Buffer, Operand]] = []  # a check has already failed
        elif original not in self._split:
            places = [(True, buffer, 0 if buffer.size == 1 else index)]
        elif isinstance(index, Var):
            every = range(buffer.size)
            places = [(self.emit("eq", index, at), self._cell(buffer, at), 0) for at in every]
        else:
            places = [(True, self._cell(buffer, int(index)), 0)]
        found = ZEROS[buffer.kind]
        for count, (is_here, holder, at) in enumerate(places):
            if step.result:
                value = self._load(holder, at)
                found = self.emit("select", is_here, value, found) if count else value
            else:
                old = args[1] if is_here is True else self._load(holder, at)
                self._store(holder, at, self.emit("select", is_here, args[1], old))
        if step.result:
            copy.values[step.result] = found

    def _load(self, buffer: Buffer, index: Operand) -> Operand:
        known = self._stored.get(buffer, {})
        if index not in known:
            known = self._remember(buffer, known, index, self.load(buffer, index))
        return self._current(known[index])

    def _store(self, buffer: Buffer, index: Operand, value: Operand) -> None:
        self.store(buffer, index, value)
        known = {} if isinstance(index, Var) else self._stored.get(buffer, {})
        apart: dict[Operand, Operand] = {
            at: old for at, old in known.items() if not isinstance(at, Var)
        }
        self._remember(buffer, apart, index, value)

    def _remember(
        self, buffer: Buffer, known: dict[Operand, Operand], index: Operand, value: Operand
    ) -> dict[Operand, Operand]:
        """Replace what is known of a buffer. An outer scope may share the old dict."""
        self._stored[buffer] = (known if len(known) < _MOST_REMEMBERED else {}) | {index: value}
        return self._stored[buffer]

    def _forget(self, step: Step, copy: Copy) -> None:
        for original in self._survey[step].writes:
            buffer = self._buffer(original, copy)
            self._stored.pop(buffer, None)
            for at in range(buffer.size) if original in self._split else ():
                self._stored.pop(self._cells.get((buffer, at), buffer), None)

    def _nested(
        self, steps: Sequence[Step], copy: Copy, assumed: tuple[Var, bool] | None = None
    ) -> tuple[list[Step], bool]:
        stored, self._stored = self._stored, dict(self._stored)
        with self.into([]) as made, self._scope():
            if assumed:
                self._known[assumed[0]] = assumed[1]
            goes_on = self._run(steps, copy)
        self._stored = stored
        return made, goes_on

    def _if(self, step: Step, args: tuple[Operand, ...], copy: Copy) -> bool:
        if not isinstance(condition := args[0], Var):
            return self._run(step.body if condition else step.otherwise, copy)
        body, after_body = self._nested(step.body, copy, (condition, True))
        otherwise, after_otherwise = self._nested(step.otherwise, copy, (condition, False))
        self.add(Step("if", args, body=body, otherwise=otherwise))
        if (after_body and body) or (after_otherwise and otherwise):
            self._forget(step, copy)
        if after_body != after_otherwise:
            self._known[condition] = after_body
        return after_body or after_otherwise

    def _loop(self, step: Step, args: tuple[Operand, ...], copy: Copy) -> bool:
        if args and not isinstance(args[0], Var) and args[0] <= 0:
            return True
        index = step.result and Var("int")
        if step.result and index:
            copy.values[step.result] = index
        self._forget(step, copy)
        body, place = self._nested(step.body, copy)[0], step.fault and _placed(step, copy)
        self.add(Step(step.op, args, index, body=body, label=step.label, fault=place))
        return step.op != "loop"

    def _block(self, step: Step, args: tuple[Operand, ...], copy: Copy) -> bool:
        if step.label is None:
            return self._run(step.body, copy)
        label = copy.labels[step.label] = len(self._leaves)
        self._leaves.append(0)
        stored, self._stored = self._stored, dict(self._stored)
        with self.into([]) as body, self._scope():
            goes_on = self._run(step.body, copy)
        if body and body[-1].op == "leave" and body[-1].label == label:
            self._leaves[label], goes_on = self._leaves[label] - 1, True
            body.pop()
        if not self._leaves[label]:
            self.steps.extend(body)
            return goes_on
        self._stored = stored
        self._forget(step, copy)
        self.add(Step("block", body=body, label=label))
        return True

    def _leave(self, step: Step, args: tuple[Operand, ...], copy: Copy) -> bool:
        self._leaves[copy.labels[step.label]] += 1
        self.add(Step("leave", label=copy.labels[step.label]))
        return False

    def _check(self, step: Step, args: tuple[Operand, ...], copy: Copy) -> bool:
        self.check(args[0], _placed(step, copy))
        if isinstance(args[0], Var):
            self._known[args[0]] = True
        return args[0] is not False

    def _call(self, step: Step, args: tuple[Operand, ...], copy: Copy) -> bool:
        routine = step.routine
        assert routine and step.result
        if not self._inlines(step, copy.line is not None):
            return self._other(step, args, copy)
        inner = Copy(
            dict(zip(routine.parameters, args, strict=True)), line=_placed(step, copy).line
        )
        goes_on = self._run(routine.body, inner)
        copy.values[step.result] = self._value(routine.result, inner)
        return goes_on

    def _other(self, step: Step, args: tuple[Operand, ...], copy: Copy) -> bool:
        result = step.result and Var(step.result.kind)
        if step.result and result:
            copy.values[step.result] = result
        fault = step.fault and _placed(step, copy)
        self.add(Step(step.op, args, result, fault=fault, routine=step.routine))
        return True


def _placed(step: Step, copy: Copy) -> Fault:
    assert step.fault
    return step.fault if copy.line is None else Fault(copy.line, step.fault.message)


_HANDLERS = {
    "if": Rewriter._if,
    "for": Rewriter._loop,
    "each": Rewriter._loop,
    "loop": Rewriter._loop,
    "block": Rewriter._block,
    "leave": Rewriter._leave,
    "check": Rewriter._check,
    "call": Rewriter._call,
}


def pruned(*bodies: Sequence[Step], keep: Operand = 0) -> list[list[Step]]:
    """Return each list of steps without those on which no measure and no failure depends."""
    around: dict[Step, Step] = {}
    makers: dict[Var | Buffer, list[Step]] = {}
    waiting: list[Step] = []
    for step in walk([step for body in bodies for step in body]):
        around |= dict.fromkeys((*step.body, *step.otherwise), step)
        if made := step.buffer if step.op == "store" else step.result:
            makers.setdefault(made, []).append(step)
        if step.op in _EFFECTS or (step.op == "call" and step.routine and step.routine.faults):
            waiting.append(step)
    waiting += makers.pop(keep, []) if isinstance(keep, Var) else []
    needed: set[Step] = set()
    while waiting:
        step = waiting.pop()
        if step not in needed:
            needed.add(step)
            waiting += [around[step]] if step in around else []
            for used in (*step.args, step.buffer if step.op == "load" else None):
                waiting += makers.pop(used, ()) if isinstance(used, Var | Buffer) else ()

    def kept(steps: Sequence[Step]) -> list[Step]:
        left = [step for step in steps if step in needed]
        for step in left:
            if step.body or step.otherwise:
                step.body, step.otherwise = kept(step.body), kept(step.otherwise)
        return left

    return [kept(body) for body in bodies]


_EFFECTS = {"check", "output", "draw", "turn", "report", "leave", "loop"}
