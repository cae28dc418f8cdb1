"""Move the work that depends on no draw out of the paths, to be done once for each scenario.

Whole statements move if they depend on the inputs alone. A value that also depends on the counters
of loops, such as `norm.ppf(chances[i] * stress)`, becomes a table.
"""

import math
from collections.abc import Sequence

from jointrank.model.builder import Builder
from jointrank.model.passes.effects import Survey
from jointrank.model.typed import (
    OPERATIONS,
    Buffer,
    Fault,
    Operand,
    Step,
    Var,
    bounds_of,
    walk,
)

_OF_ONE_PATH = {"draw", "drawn", "word", "cell", "output"}
_MOST_HELD = 24  # prepared values that a path loads once, and keeps in registers
_LARGEST_TABLE, _MOST_TABULATED = 4096, 2**16
_COSTS = {"load": 2, "div": 10, "sqrt": 10, "quotient": 1, "remainder": 1, "call": 20}
_LEAST_TABULATED_COST = 4


def hoisted(steps: Sequence[Step], given: Buffer) -> tuple[list[Step], list[Step]]:
    """Return the set-up, and what is left for each path. Ranges must have been proved."""
    movers = _Movers(given)
    while movers.scan(steps):
        pass
    setup = Builder()
    body = _separate(steps, movers, setup)
    fixed = {each.result for each in setup.steps if each.result}
    body = _Tables(setup, fixed, movers.settled).replace(body)
    for buffer in movers.settled:
        buffer.prepared |= buffer.size > 1
    body = _with_exports(body, setup, given)
    return setup.steps, body


def _is_safe(step: Step) -> bool:
    """Tell whether a step may run even where the path would not have run it."""
    for inner in walk([step]):
        if inner.op in ("check", "loop", "turn") or (inner.op == "call" and inner is not step):
            return False
        if inner.op == "for" and isinstance(inner.args[0], Var):
            return False
        low, high = bounds_of(inner.args[0]) if inner.buffer else (0, 0)
        if inner.buffer and not 0 <= low <= high < inner.buffer.size:
            return False
    return True


def _turns_for_sure(step: Step) -> bool:
    return step.op in ("block", "loop") or (step.op == "for" and bounds_of(step.args[0])[0] > 0)


class _Movers:
    """Finds the steps that can move. A buffer moves whole or not at all."""

    def __init__(self, given: Buffer) -> None:
        self._given, self._survey = given, Survey()
        self._of_paths: set[Buffer] = set()

    def scan(self, steps: Sequence[Step]) -> bool:
        """Make one attempt, and tell whether it found a buffer that cannot move after all."""
        self.moved: dict[Step, bool] = {}  # and whether every path is sure to run it
        self._fixed: set[Var] = set()
        self._written_in: dict[Buffer, object] = {}
        self._read_by_paths: set[Buffer] = set()
        count = len(self._of_paths)
        self._scan(steps, True, False)
        self.settled = {self._given, *self._written_in}
        return len(self._of_paths) > count

    def _scan(self, steps: Sequence[Step], is_sure: bool, in_loop: bool) -> None:
        run = object()  # steps that always run together
        for step in steps:
            effects = self._survey[step]
            if self._can_move(step, is_sure, in_loop):
                self.moved[step] = is_sure
                self._fixed.update([step.result] if step.result and step.op != "for" else ())
                for buffer in effects.writes:
                    stretch = None if is_sure and not in_loop else run
                    is_apart = self._written_in.setdefault(buffer, stretch) is not stretch
                    if is_apart or buffer in self._read_by_paths:
                        self._of_paths.add(buffer)
                continue
            if step.buffer:
                (self._read_by_paths if step.op == "load" else self._of_paths).add(step.buffer)
            is_loop = in_loop or step.op in ("for", "loop")
            self._scan(step.body, is_sure and _turns_for_sure(step), is_loop)
            self._scan(step.otherwise, False, is_loop)
            if effects.leaves:
                is_sure, run = False, object()

    def _can_move(self, step: Step, is_sure: bool, in_loop: bool) -> bool:
        effects = self._survey[step]
        if effects.leaves or effects.ops & _OF_ONE_PATH or not effects.uses <= self._fixed:
            return False
        if step.op == "turn" or (in_loop and "turn" in effects.ops):
            return False
        if not self._of_paths.isdisjoint(effects.reads | effects.writes):
            return False
        for buffer in effects.reads - effects.writes:
            if buffer.data is None and buffer is not self._given and buffer not in self._written_in:
                return False
        return is_sure or _is_safe(step)


def _attempted(into: Builder, call: Step, args: tuple[Operand, ...], result: Var) -> Var | None:
    """Add a call that a path may never reach. Return the number of its fault, if it can fail."""
    assert call.routine
    into.add(Step("try", args, result, routine=call.routine))
    return into.produce("failure", "int", result) if call.routine.faults else None


def _checks_of(call: Step, failure: Operand) -> list[Step]:
    """Return the steps that make a path fail where a call that was made beforehand failed."""
    assert call.routine and call.fault
    checks = Builder()
    for number, message in enumerate(call.routine.faults, 1):
        checks.check(checks.emit("ne", failure, number), Fault(call.fault.line, message))
    return checks.steps


def _separate(steps: Sequence[Step], movers: _Movers, setup: Builder) -> list[Step]:
    left = []
    for step in steps:
        if step not in movers.moved:
            step.body = _separate(step.body, movers, setup)
            step.otherwise = _separate(step.otherwise, movers, setup)
            left.append(step)
        elif step.op != "call" or movers.moved[step] or not step.result:
            setup.add(step)
        elif failure := _attempted(setup, step, step.args, step.result):
            left += _checks_of(step, failure)
    return left


class _Tables:
    """Tabulates the costly values that depend only on fixed values and the counters of loops."""

    def __init__(self, setup: Builder, fixed: set[Var], settled: set[Buffer]) -> None:
        self._setup, self._settled, self._survey = setup, settled, Survey()
        self._counts: dict[Var, int] = {}
        self._counters: dict[Var, frozenset[Var]] = dict.fromkeys(fixed, frozenset())
        self._makers: dict[Var, Step] = {}
        self._costs: dict[Var, int] = {}
        self._sure: set[Step] = set()
        self._wanted: set[Var] = set()
        self._room = _MOST_TABULATED
        self._loops: dict[frozenset[Var], tuple[Step, dict[Var, Operand]]] = {}

    def replace(self, steps: Sequence[Step]) -> list[Step]:
        self._scan(steps, True)
        for step in reversed(list(walk(steps))):
            if step.result in self._makers and step.result not in self._wanted:
                if not (step.routine and step.routine.faults):
                    continue
                self._wanted.add(step.result)
            if not self._is_tabulated(step):
                self._wanted.update(arg for arg in step.args if isinstance(arg, Var))
        made = self._replaced(steps)
        self._setup.steps += [loop for loop, _ in self._loops.values()]
        return made

    def _scan(self, steps: Sequence[Step], is_sure: bool) -> None:
        for step in steps:
            uses = [arg for arg in step.args if isinstance(arg, Var)]
            is_shared = step.buffer and (
                step.buffer.data is not None or step.buffer in self._settled
            )
            is_pure = (
                step.op in OPERATIONS or step.op == "call" or (step.op == "load" and is_shared)
            )
            if step.op == "for" and not uses and step.result:
                self._counts[step.result] = int(step.args[0])  # type: ignore[arg-type]
                self._counters[step.result] = frozenset([step.result])
            elif is_pure and step.result and all(each in self._counters for each in uses):
                counters = frozenset[Var]().union(*(self._counters[each] for each in uses))
                if (
                    counters
                    and math.prod(map(self._counts.__getitem__, counters)) <= _LARGEST_TABLE
                ):
                    own = _COSTS.get(step.op, int(step.result.kind == "float"))
                    self._costs[step.result] = own + sum(self._costs.get(each, 0) for each in uses)
                    self._counters[step.result], self._makers[step.result] = counters, step
            self._sure.update([step] if is_sure else ())
            leaves = self._survey[step].leaves
            # A loop that can be left may never reach some values of its counter.
            self._scan(
                step.body, is_sure and _turns_for_sure(step) and not (leaves and step.result)
            )
            self._scan(step.otherwise, False)
            is_sure &= not leaves

    def _is_tabulated(self, step: Step) -> bool:
        if step.op == "check":
            return step in self._sure and step.args[0] in self._makers
        return step.result in self._makers and self._costs[step.result] >= _LEAST_TABULATED_COST

    def _replaced(self, steps: Sequence[Step]) -> list[Step]:
        with self._setup.into([]) as made:
            for step in steps:
                step.body, step.otherwise = (
                    self._replaced(step.body),
                    self._replaced(step.otherwise),
                )
                if not (self._is_tabulated(step) and self._tabulate(step)):
                    made.append(step)
        return made

    def _tabulate(self, step: Step) -> bool:
        """Do a step for every value of its counters in the set-up, and load its result here."""
        setup, var = self._setup, step.result or step.args[0]
        assert isinstance(var, Var)
        counters = sorted(self._counters[var], key=list(self._counts).index)
        size = math.prod(self._counts[each] for each in counters)
        if step.result and (var not in self._wanted or size > self._room):
            return False
        self._room -= size if step.result else 0
        loop, copies = self._loop_over(counters, size)
        index, place = loop.result, 0
        assert index and isinstance(loop.body, list)
        for counter in counters:
            place = setup.emit("add", setup.emit("mul", place, self._counts[counter]), counter)  # type: ignore[assignment]

        def keep(value: Operand, result: Var) -> None:
            table = Buffer(result.kind, size, prepared=True)
            loop.body.append(Step("store", (index, value), None, table))  # type: ignore[attr-defined]
            setup.add(Step("load", (place,), result, table))

        with setup.into(loop.body):
            value = self._computed(var, copies)
            can_fail = step.routine and step.routine.faults
            failure = setup.produce("failure", "int", value) if can_fail else None
            if step.op == "check":
                setup.add(Step("check", (value,), fault=step.fault))
            elif failure and step in self._sure:
                setup.steps += _checks_of(step, failure)
        if failure and step not in self._sure:
            keep(failure, kept := Var("int"))
            setup.steps += _checks_of(step, kept)
        if step.result:
            keep(value, var)
        return True

    def _loop_over(self, counters: Sequence[Var], size: int) -> tuple[Step, dict[Var, Operand]]:
        key = frozenset(counters)
        if key not in self._loops:
            copies: dict[Var, Operand] = {}
            with self._setup.into([]) as body:
                rest: Operand = (index := Var("int"))
                for counter in reversed(counters[1:]):
                    copies[counter] = self._setup.emit("remainder", rest, self._counts[counter])
                    rest = self._setup.emit("quotient", rest, self._counts[counter])
            copies[counters[0]] = rest
            self._loops[key] = Step("for", (size,), index, body=body), copies
        return self._loops[key]

    def _computed(self, var: Var, copies: dict[Var, Operand]) -> Operand:
        """Repeat in the set-up the steps that lead to a value."""
        setup, waiting = self._setup, [var]
        while waiting:
            step = self._makers[waiting[-1]]
            missing = [
                a for a in step.args if isinstance(a, Var) and a in self._makers and a not in copies
            ]
            if missing:
                waiting += missing
                continue
            if (made := waiting.pop()) in copies:
                continue
            args = tuple(copies.get(a, a) if isinstance(a, Var) else a for a in step.args)
            if step.buffer:  # the check that guards this load may not have come along
                last = max(step.buffer.size - 1, 0)
                index = setup.emit("max", setup.emit("min", args[0], last), 0)
                copies[made] = setup.load(step.buffer, index)
            else:
                result = copies[made] = Var(made.kind)
                setup.add(
                    Step("try" if step.routine else step.op, args, result, routine=step.routine)
                )
        return copies[var]


def _with_exports(body: Sequence[Step], setup: Builder, given: Buffer) -> list[Step]:
    """Have the paths load each value of the set-up that they use."""
    makers = {step.result: step for step in setup.steps if step.result}
    sources: dict[Var, tuple[Buffer, Operand]] = {}
    depths: dict[Var, int] = {}

    def note(steps: Sequence[Step], depth: int) -> None:
        for step in steps:
            for arg in step.args:
                if isinstance(arg, Var) and arg in makers:
                    depths[arg] = max(depths.get(arg, 0), depth)
            note([*step.body, *step.otherwise], depth + (step.op in ("for", "loop")))

    note(body, 0)
    for var in depths:
        if makers[var].buffer is given:
            sources[var] = given, makers[var].args[0]
        else:
            sources[var] = Buffer(var.kind, prepared=True), 0
            setup.store(sources[var][0], 0, var)
    in_loops = sorted((var for var in depths if depths[var]), key=lambda var: -depths[var])
    paths = Builder()
    held = {var: paths.load(*sources[var]) for var in in_loops[:_MOST_HELD]}

    def loaded(arg: Operand) -> Operand:
        if not isinstance(arg, Var) or arg not in sources:
            return arg
        return held[arg] if arg in held else paths.load(*sources[arg])

    def replace(steps: Sequence[Step], into: list[Step]) -> list[Step]:
        with paths.into(into):
            for step in steps:
                step.args = tuple(map(loaded, step.args))
                step.body, step.otherwise = replace(step.body, []), replace(step.otherwise, [])
                paths.add(step)
        return into

    return replace(body, paths.steps)
