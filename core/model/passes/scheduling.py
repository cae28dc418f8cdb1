"""Order steps so that a processor can overlap them.

A function such as `exp` has a short common case and a branch to a rare one. The branch ends the
run of steps that an engine's compiler can interleave, so three calls in a row would wait for each
other. This pass works the common cases out first, and leaves the branches until they are needed.
"""

from collections.abc import Iterator, Sequence

from jointrank.model.passes.effects import Survey
from jointrank.model.typed import OPERATIONS, Buffer, Step, Var, bounds_of, walk

_MOST_AHEAD = 100  # steps, whose results all need registers meanwhile


def overlapped(steps: Sequence[Step]) -> list[Step]:
    """Return the steps in a better order. Their ranges must have been proved."""
    survey, made = Survey(), list[Step]()
    waiting: list[Step] = []
    pending: set[Var | Buffer | None] = set()  # what the waiting steps define or write
    ahead = 0
    for step in _with_common_cases_first(steps):
        is_variable = step.buffer is not None and step.buffer.size == 1
        is_free = _is_harmless(step) or (step.op == "load" and is_variable)
        used = [step.buffer, *step.args]
        if is_free and not any(each in pending for each in used if isinstance(each, Var | Buffer)):
            made.append(step)
            ahead += bool(waiting)
        else:
            waiting.append(step)
            pending |= {step.result, *survey[step].writes}
            step.body, step.otherwise = overlapped(step.body), overlapped(step.otherwise)
        can_wait = is_free or is_variable or step.op == "check" or _has_rare_case(step)
        if not can_wait or ahead > _MOST_AHEAD:
            made += waiting
            waiting, pending, ahead = [], set(), 0
    return made + waiting


def _is_harmless(step: Step) -> bool:
    """Tell whether a step may run earlier than it would have, or when it would not have at all."""
    if step.op == "load" and step.buffer and step.buffer.data is not None:
        low, high = bounds_of(step.args[0])
        return 0 <= low <= high < step.buffer.size
    return step.op in OPERATIONS


def _has_rare_case(step: Step) -> bool:
    """Tell whether this is an inlined function that ends by calling its rare case."""
    calls = (each.routine for each in step.body) if step.op == "block" else ()
    has_call = any(routine and routine.is_rare for routine in calls)
    return has_call and not any(each.op in ("for", "loop") for each in walk(step.body))


def _with_common_cases_first(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        if _has_rare_case(step):
            yield from _take_leading(step)
            if step.body[0].op == "if":
                yield from _take_leading(step.body[0])
        yield step


def _take_leading(step: Step) -> Sequence[Step]:
    count = next((at for at, each in enumerate(step.body) if not _is_harmless(each)), 0)
    taken, step.body = step.body[:count], step.body[count:]
    return taken
