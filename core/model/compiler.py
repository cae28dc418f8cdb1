"""Compile a model's text to the typed core."""

from collections.abc import Mapping, Sequence

from jointrank.model.builder import Builder
from jointrank.model.errors import ModelError
from jointrank.model.front import entry, syntax
from jointrank.model.front.context import MOST_ELEMENTS, NO_ROOM, ROOMS, Refused
from jointrank.model.passes.finishing import finish, inlining
from jointrank.model.passes.hoisting import hoisted
from jointrank.model.passes.loops import fused, mark_independent, rerolled
from jointrank.model.passes.metering import Meter, gather_turns
from jointrank.model.passes.ranges import prove
from jointrank.model.passes.rewriting import Rewriter, pruned, splittable
from jointrank.model.passes.scheduling import overlapped
from jointrank.model.passes.scopes import scoped
from jointrank.model.passes.unset import with_indexes_clamped
from jointrank.model.typed import (
    DEFAULT_STEPS,
    Buffer,
    Fault,
    Kind,
    Operand,
    Program,
    Step,
    Var,
    walk,
)

_MOST_OPERATIONS = 20_000
_MOST_DEPTH = 120
_MOST_PREPARED = 2**20
_NO_ROOM_IN_ALL = (
    f"the model's lists and arrays need room for more than {2 * MOST_ELEMENTS:,} elements between "
    "them; keep running totals in place of every value"
)


def compile_model(
    text: str, steps: int = DEFAULT_STEPS, table: Mapping[str, Kind] | None = None
) -> Program:
    """Compile a text that defines `path`, or raise a `ModelError`. The text is never executed.

    `steps` limits the turns of loops on a path. `table` has the kind of each column that `row` has.
    """
    module = syntax.parse(text)
    for room in ROOMS:
        try:
            return _compiled(text, entry.walk(module, table, room), steps)
        except Refused as refused:
            if refused.fault.message not in (NO_ROOM, _NO_ROOM_IN_ALL) or room == ROOMS[-1]:
                raise ModelError(refused.fault.message, refused.fault.line, text) from None
        except RecursionError:
            break
    raise ModelError(
        "the model is nested too deeply; replace a long chain of `elif` by a list or a dict"
    )


def _compiled(text: str, walked: entry.Walked, steps: int) -> Program:
    if _depth(walked.steps) > _MOST_DEPTH:
        raise RecursionError
    setup, body, least_work = _optimised(scoped(walked.steps), walked.given, steps)
    program = Program(text, walked.inputs, walked.measures, walked.columns, setup, body)
    program.least_work = least_work
    _check_size(program)
    return finish(program, walked.given)


def _depth(steps: Sequence[Step]) -> int:
    return max(
        (1 + _depth([*s.body, *s.otherwise]) for s in steps if s.body or s.otherwise), default=0
    )


def _simplified(rewriter: Rewriter, *bodies: Sequence[Step]) -> list[list[Step]]:
    """Rewrite the steps, drop those that are not needed, and prove the ranges of the rest."""
    made = pruned(*map(rewriter.rewrite, bodies))
    prove(*made)
    return made


def _optimised(
    body: Sequence[Step], given: Buffer, steps: int
) -> tuple[list[Step], list[Step], int]:
    """Return the set-up, the steps of a path, and the work that every path does."""
    (body,) = _simplified(Rewriter(splittable(body)), body)
    distributions = inlining(body, lambda routine: routine.is_distribution)
    (body,) = _simplified(Rewriter(splittable(body), distributions), gather_turns(body))
    (body,) = _simplified(Rewriter(), body)
    setup, body = hoisted(body, given)
    setup, body = pruned(rerolled(setup), rerolled(body))
    setup, body = _simplified(Rewriter(), fused(setup), fused(body))

    setup, turns = Meter(steps, reports=False).metered(setup, 0)
    meter = Meter(steps, reports=True)
    body, _ = meter.metered(body, _handed_over(turns, setup, meter))
    setup, body = _simplified(Rewriter(inlines=inlining(body, lambda _: True)), setup, body)
    setup, body = _simplified(Rewriter(), setup, body)
    mark_independent(setup, body)
    return with_indexes_clamped(setup), overlapped(body), meter.certain_work


def _handed_over(turns: Operand, setup: list[Step], paths: Builder) -> Operand:
    """Let a path's count of turns begin where the set-up's ends."""
    assert isinstance(turns, Var)
    cell = Buffer("int", prepared=True)
    setup.append(Step("store", (0, turns), None, cell))
    return paths.load(cell)


def _check_size(program: Program) -> None:
    steps = list(walk([*program.setup, *program.body]))
    if len(steps) > _MOST_OPERATIONS:
        raise ModelError(
            f"the model has {len(steps):,} operations once its helpers are inlined, and the limit "
            f"is {_MOST_OPERATIONS:,}; call a long helper from one loop, and keep values in lists"
        )
    buffers = {step.buffer for step in steps if step.buffer and step.buffer.data is None}
    for is_prepared, most in ((False, 2 * MOST_ELEMENTS), (True, _MOST_PREPARED)):
        if sum(each.size for each in buffers if each.prepared == is_prepared) > most:
            raise Refused(Fault(0, _NO_ROOM_IN_ALL))
