"""Choose the calls to inline, and give a program's buffers their places and its faults codes."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from jointrank.model.passes.effects import usual_runs
from jointrank.model.passes.ranges import prove
from jointrank.model.passes.rewriting import Rewriter, pruned
from jointrank.model.typed import (
    CELL_BYTES,
    Buffer,
    Fault,
    Program,
    Routine,
    Step,
    bounds_of,
    cell_type,
    messages_of,
    walk,
)

_MOST_INLINED = 2500
"""Inlining may add this many steps. The engines' compilers take about a second for so many."""
_TINY, _SMALL = 12, 64  # steps: always worth inlining, and worth it within a routine
_WORTH = 4000
"""A call may be inlined for up to this many steps, times its share of all the calls that run."""
_DTYPES = {"bool": "u1", "i32": "<i4", "u32": "<u4", "i64": "<i8", "f64": "<f8"}


@functools.cache
def _size(routine: Routine) -> int:
    inner = [step.routine for step in walk(routine.body)]
    return len(inner) + sum(_size(each) for each in inner if each and not each.is_rare)


def inlining(
    steps: Sequence[Step], is_wanted: Callable[[Routine], bool]
) -> Callable[[Step, bool], bool]:
    """Choose calls for a `Rewriter`: those that run most often, and of them the shortest."""
    calls = [
        (runs, _size(step.routine), step)
        for step, runs in usual_runs(steps)
        if step.op == "call" and step.routine
    ]
    chosen, room, total = set(), _MOST_INLINED, sum(runs for runs, _, _ in calls)
    for runs, size, step in sorted(calls, key=lambda call: (-call[0], call[1])):
        is_worthwhile = size <= _TINY or size * total <= runs * _WORTH
        if step.routine and is_wanted(step.routine) and is_worthwhile and size <= room:
            chosen.add(step)
            room -= size

    def inlines(call: Step, is_nested: bool) -> bool:
        assert call.routine
        return not call.routine.is_rare and (
            is_wanted(call.routine) if is_nested else call in chosen
        )

    return inlines


def finish(program: Program, given: Buffer) -> Program:
    """Complete a program whose steps are final."""
    routines: dict[Routine, Routine] = {}
    everything = [*program.setup, *program.body]
    _own_routines(everything, routines)
    program.routines = list(routines.values())
    prove(program.setup, program.body)

    faults: list[Fault] = []
    for step in walk(everything):
        if step.fault and messages_of(step):
            step.label = len(faults) + 1
            faults += [Fault(step.fault.line, message) for message in messages_of(step)]
    program.faults = faults
    program.reports_work = any(step.op == "report" for step in walk(program.body))

    measures = list(program.measures)
    for step in walk(program.body):
        if step.op == "output" and measures[(places := bounds_of(step.args[0]))[0]].kind != "float":
            low, high = bounds_of(step.args[1])
            for place in range(places[0], places[1] + 1):
                measures[place] = measures[place]._replace(low=low, high=high)
    program.measures = tuple(measures)
    _lay_out(program, given)
    return program


def _own_routines(steps: Sequence[Step], routines: dict[Routine, Routine]) -> None:
    """Point each call at the program's own copy of its routine, which is simplified and proved."""
    for step in walk(steps):
        if (shared := step.routine) is None:
            continue
        if shared not in routines:
            own = Rewriter(inlines=lambda call, _: _is_small(call)).routine(shared)
            prove(own.body)
            own = Rewriter().routine(own)
            (own.body,) = pruned(own.body, keep=own.result)
            prove(own.body)
            _own_routines(own.body, routines)
            for inner in walk(own.body):
                if messages := messages_of(inner):
                    inner.label = 1 + next(
                        at
                        for at in range(len(shared.faults))
                        if list(shared.faults[at : at + len(messages)]) == list(messages)
                    )
            routines[shared] = own
        step.routine = routines[shared]


def _is_small(call: Step) -> bool:
    return bool(call.routine and not call.routine.is_rare and _size(call.routine) <= _SMALL)


def _lay_out(program: Program, given: Buffer) -> None:
    steps = [*program.setup, *program.body, *(s for each in program.routines for s in each.body)]
    buffers = dict.fromkeys([given, *(step.buffer for step in walk(steps) if step.buffer)])
    constants, starts = bytearray(), dict[bytes, int]()
    for buffer in buffers:
        if buffer.data is not None:
            data = buffer.data.astype(np.dtype(_DTYPES[cell_type(buffer)])).tobytes()
            if data not in starts:
                starts[data] = len(constants)
                constants += data + bytes(-len(data) % 8)
            buffer.start = starts[data]
        elif buffer.prepared:
            buffer.start = program.prepared_bytes
            program.prepared_bytes += -(-buffer.size * CELL_BYTES[cell_type(buffer)] // 8) * 8
    program.constants = bytes(constants)
