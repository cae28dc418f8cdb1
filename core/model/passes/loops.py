"""Make loops of long runs of copies, fuse loops, and find those whose turns are independent."""

import collections
from collections.abc import Sequence

from jointrank.model.builder import Builder
from jointrank.model.passes.effects import Effects, Survey
from jointrank.model.typed import Buffer, Operand, Step, Var, walk

_LEAST_REROLLED = 16
_FARTHEST = 64  # steps between two loops


def rerolled(steps: Sequence[Step]) -> list[Step]:
    """Make a loop of each long run of stores that copies one array's cells to another's in order.

    A dict with many entries leaves such runs, which are slow to compile.
    """
    made, survey = list[Step](), Survey()
    loads: dict[Buffer | None, dict[Operand, int]] = {}  # from cells that are still as they were
    run: list[Step] = []
    source: tuple[Buffer | None, int] = None, 0  # of the run, and how far on its cells lie

    def end_run() -> None:
        if len(run) < _LEAST_REROLLED:
            made.extend(run)
        else:
            body, index = Builder(), Var("int")
            target = body.emit("add", index, run[0].args[0])
            value = body.load(source[0], body.emit("add", index, run[0].args[0] + source[1]))  # type: ignore[arg-type,operator]
            body.add(Step("store", (target, value), None, run[0].buffer))
            made.append(Step("for", (len(run),), index, body=body.steps))
        run.clear()

    homes: dict[Operand, Buffer | None] = {}
    for step in steps:
        for buffer in survey[step].writes:
            loads.pop(buffer, None)
        step.body, step.otherwise = rerolled(step.body), rerolled(step.otherwise)
        place = step.args[0] if step.buffer else None
        if step.op == "load" and step.result and isinstance(place, int):
            loads.setdefault(step.buffer, {})[step.result], homes[step.result] = place, step.buffer
            if not run or step.buffer is not run[0].buffer:
                made.append(step)  # it may pass the run
                continue
        home = homes.get(step.args[1]) if step.op == "store" else None
        if home and isinstance(place, int) and step.args[1] in loads.get(home, ()):
            own = home, loads[home][step.args[1]] - place
            if run and (own, step.buffer, place - 1) != (source, run[-1].buffer, run[-1].args[0]):
                end_run()
            source = own
            run.append(step)
        else:
            end_run()
            made.append(step)
    end_run()
    return made


def fused(steps: Sequence[Step]) -> list[Step]:
    """Merge loops of one length that share arrays only element by element.

    The arrays between the operations of a NumPy expression then need no memory at all.
    """
    return _fuse(steps, Survey())


def _fuse(steps: Sequence[Step], survey: Survey) -> list[Step]:
    made: list[Step] = []
    for step in steps:
        step.body, step.otherwise = _fuse(step.body, survey), _fuse(step.otherwise, survey)
        if not (_is_plain(step, survey) and _join_an_earlier(made, step, survey)):
            made.append(step)
    return made


def _is_plain(step: Step, survey: Survey) -> bool:
    return step.op == "for" and not isinstance(step.args[0], Var) and not survey[step].leaves


def _conflicts(a: Effects, b: Effects) -> set[Buffer]:
    return a.writes & (b.reads | b.writes) | b.writes & a.reads


def _both_draw(a: Effects, b: Effects) -> bool:
    return all(each.ops & {"draw", "drawn"} for each in (a, b))


def _commute(first: Step, second: Step, survey: Survey) -> bool:
    """Tell whether the second step may run before the first."""
    a, b = survey[first], survey[second]
    if a.leaves or b.leaves or first.result in b.uses or _both_draw(a, b):
        return False
    is_guarded = first.op != "for" and "check" in a.ops  # a loop's checks guard only its own work
    return not is_guarded and not _conflicts(a, b)


def _join_an_earlier(made: list[Step], loop: Step, survey: Survey) -> bool:
    for place in range(len(made) - 1, max(len(made) - _FARTHEST, 0) - 1, -1):
        first = made[place]
        if _is_plain(first, survey) and first.args == loop.args:
            break
    else:
        return False
    a, b = survey[first], survey[loop]
    shared = _conflicts(a, b)
    if not shared or _both_draw(a, b):
        return False
    for each in (first, loop):
        if any(step.buffer in shared and step.args[0] is not each.result for step in walk([each])):
            return False
    before: list[Step] = []
    after: list[Step] = []
    for step in made[place + 1 :]:
        is_free = all(_commute(other, step, survey) for other in (first, *after))
        (before if is_free else after).append(step)
    if not all(_commute(step, loop, survey) for step in after):
        return False
    for step in walk(loop.body):
        step.args = tuple(first.result if arg is loop.result else arg for arg in step.args)  # type: ignore[misc]
        survey.pop(step, None)
    first.body = [*first.body, *loop.body]
    del survey[first]
    made[place:] = [*before, first, *after]
    return True


def mark_independent(setup: Sequence[Step], body: Sequence[Step]) -> None:
    """Turn `for` into `each` where that is safe. The arrays of one turn are then its own."""
    uses = collections.Counter(step.buffer for step in walk([*setup, *body]) if step.buffer)
    survey, waiting = Survey(), list(setup)
    while waiting:
        step = waiting.pop()
        if step.op == "for" and not survey[step].leaves:
            inside = collections.Counter(each.buffer for each in walk(step.body) if each.buffer)
            own = {buffer for buffer in survey[step].writes if inside[buffer] == uses[buffer]}
            if all(_has_own_cells(step, buffer) for buffer in survey[step].writes - own):
                step.op = "each"
                for buffer in own:
                    buffer.prepared = False
                continue
        waiting += [*step.body, *step.otherwise]


def _has_own_cells(loop: Step, buffer: Buffer) -> bool:
    """Tell whether each turn touches one cell of the buffer, and no other turn's."""
    makers = {step.result: step for step in walk(loop.body) if step.result}
    indices = {step.args[0] for step in walk(loop.body) if step.buffer is buffer}

    def is_fixed(value: Operand) -> bool:
        return value is not loop.result and value not in makers

    def is_distinct(value: Operand) -> bool:
        step = makers.get(value) if isinstance(value, Var) else None
        if step is None or step.op not in ("add", "mul"):
            return value is loop.result
        a, b = step.args[::-1] if is_fixed(step.args[0]) else step.args
        is_one_to_one = is_fixed(b) if step.op == "add" else not isinstance(b, Var) and b != 0
        return is_one_to_one and is_distinct(a)

    return len(indices) == 1 and is_distinct(indices.pop())
