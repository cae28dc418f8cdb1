"""Order steps so that a processor can overlap them.

A function such as `exp` has a short common case and a branch to a rare one. The branch ends the
run of steps that an engine's compiler can interleave, so three calls in a row would wait for each
other. This pass works the common cases out first, and leaves the branches until they are needed.
"""

from collections.abc import Iterator, Sequence

from jointrank.model.passes.effects import Survey
from jointrank.model.typed import OPERATIONS, Buffer, Step, Var, walk

_MOST_AHEAD = 100  # steps, whose results all need registers meanwhile


def overlapped(steps: Sequence[Step]) -> list[Step]:
    """Return the steps in a better order."""
    return _reordered(steps, _harmless_among(steps))


def _harmless_among(steps: Sequence[Step]) -> set[Step]:
    """Find the steps that may run earlier than they would have, or when they would not have at all.

    Such a step may meet a cell that was never set, which no proved range covers. So a table is read
    early only by an index that has just been masked to its size.
    """
    harmless, masks = set[Step](), dict[object, int]()
    for step in walk(steps):
        if step.op == "and":
            masks[step.result] = next((each for each in step.args if type(each) is int), -1)
        table = step.buffer if step.op == "load" else None
        if table and table.data is not None:
            if 0 <= masks.get(step.args[0], -1) < table.size:
                harmless.add(step)
        elif step.op in OPERATIONS:
            harmless.add(step)
    return harmless


def _reordered(steps: Sequence[Step], harmless: set[Step]) -> list[Step]:
    survey, made = Survey(), list[Step]()
    waiting: list[Step] = []
    pending: set[Var | Buffer | None] = set()  # what the waiting steps define or write
    ahead = 0
    for step in _with_common_cases_first(steps, harmless):
        is_variable = step.buffer is not None and step.buffer.size == 1
        is_free = step in harmless or (step.op == "load" and is_variable)
        used = [step.buffer, *step.args]
        if is_free and not any(each in pending for each in used if isinstance(each, Var | Buffer)):
            made.append(step)
            ahead += bool(waiting)
        else:
            waiting.append(step)
            pending |= {step.result, *survey[step].writes}
            step.body = _reordered(step.body, harmless)
            step.otherwise = _reordered(step.otherwise, harmless)
        can_wait = is_free or is_variable or step.op == "check" or _has_rare_case(step)
        if not can_wait or ahead > _MOST_AHEAD:
            made += waiting
            waiting, pending, ahead = [], set(), 0
    return made + waiting


def _has_rare_case(step: Step) -> bool:
    """Tell whether this is an inlined function that ends by calling its rare case."""
    calls = (each.routine for each in step.body) if step.op == "block" else ()
    has_call = any(routine and routine.is_rare for routine in calls)
    return has_call and not any(each.op in ("for", "loop") for each in walk(step.body))


def _with_common_cases_first(steps: Sequence[Step], harmless: set[Step]) -> Iterator[Step]:
    for step in steps:
        if _has_rare_case(step):
            yield from _take_leading(step, harmless)
            if step.body[0].op == "if":
                yield from _take_leading(step.body[0], harmless)
        yield step


def _take_leading(step: Step, harmless: set[Step]) -> Sequence[Step]:
    count = next((at for at, each in enumerate(step.body) if each not in harmless), 0)
    taken, step.body = step.body[:count], step.body[count:]
    return taken
