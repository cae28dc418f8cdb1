"""Give lanes new paths as they become free, so that they do not all wait for the longest path."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from jointrank.model.passes.effects import usual_runs
from jointrank.model.typed import Step, walk
from jointrank.reference.model.assembly import Value
from jointrank.reference.model.draws import Stock
from jointrank.reference.model.liveness import Mask

if TYPE_CHECKING:
    from jointrank.reference.model.printer import Function

_MOST_AROUND = 128  # steps before and after the loop, which run again for every few paths
_MOST_IN_A_BRANCH = 24  # operations on doubles
_NEVER_AROUND = ("draw", "drawn", "leave", "call", "try")
_FEW_BUSY = 7 / 8  # of the lanes; the loop stops for new paths when no more are busy


class OneLoop(NamedTuple):
    """A path that is little more than one loop, whose length differs from path to path."""

    before: list[Step]
    block: Step  # which holds only the loop, and which the loop leaves
    after: list[Step]


def _is_better_together(step: Step) -> bool:
    """Say whether a step may cost much less if all the lanes are on the same turn."""
    floats = sum(each.result.kind == "float" for each in walk([step]) if each.result)
    return step.op in ("for", "loop") or (step.op == "if" and floats > _MOST_IN_A_BRANCH)


def as_one_loop(steps: Sequence[Step]) -> OneLoop | None:
    """Split a path at its loop, if all draws are inside the loop and its turns cost alike."""
    for place, step in enumerate(steps):
        if step.op == "block" and step.body and (loop := step.body[-1]).op == "loop":
            before, after = [*steps[:place], *step.body[:-1]], list(steps[place + 1 :])
            if (
                sum(runs for _, runs in usual_runs(before + after)) <= _MOST_AROUND
                and all(each.op not in _NEVER_AROUND for each in walk(before + after))
                and not any(map(_is_better_together, walk(loop.body)))
            ):
                return OneLoop(before, dataclasses.replace(step, body=[loop]), after)
    return None


def run_refilling(
    code: "Function", path: OneLoop, stock: type[Stock], count: Value, done: Value, end: str
) -> None:
    """Begin paths in the free lanes, run the loop until some more are free, and end their paths.

    The other lanes wait between two turns meanwhile. When no path is left, go to `end`.
    """
    (loop,), count, zero = path.block.body, code.resized(count, "i32"), Value("0", "i32")
    begun, staying = code.variable("i32", False), code.variable("bool")
    free, so_far = code.negated(code.read(staying)), code.read(begun)
    bit = code.binary("shl", Value("1", "i32"), code.lane_numbers("i32"))
    bits = code.reduced("or", code.select(free, bit, zero))
    ahead = code.intrinsic("ctpop", code.binary("and", bits, code.binary("sub", bit, 1)))
    code.place = _kept(code, free, code.binary("add", so_far, ahead))
    code.write(begun, code.binary("add", so_far, code.intrinsic("ctpop", bits)))
    code.write(done, code.resized(code.reduced("smin", code.place), "i64"))
    busy = code.binary("icmp slt", code.place, count)
    code.branch(code.reduced("or", busy), end)

    code.path = code.binary("add", code.first, code.place)
    code.stock = drawing = stock(code, code.path, free)
    fresh, waiting = code.binary("and", free, busy), code.liveness.before[loop]
    code.run(path.before, Mask(fresh, fresh, waiting))
    for made in (step.result for step in path.before):
        if made in code.values and code.values[made].varies:
            code.values[made] = _kept(code, fresh, code.values[made])

    def goes_on(on: Value) -> Value:
        has_more = code.binary("icmp slt", code.read(begun), count)
        may_stop = code.binary("and", has_more, drawing.is_between_blocks())
        few = code.select(may_stop, code.constant(_FEW_BUSY * code.lanes, "i32"), zero)
        return code.binary("icmp sgt", code.reduced("add", code.resized(on, "i32")), few)

    code.goes_on[loop] = goes_on
    code.run([path.block], Mask(busy, busy))
    code.write(staying, code.binary("and", busy, code.read(code.staying[path.block.label])))
    ended = code.binary("xor", busy, code.read(staying))
    code.run(path.after, Mask(ended, ended, waiting))


def _kept(code: "Function", fresh: Value, value: Value) -> Value:
    """Return a value in the fresh lanes, and in the others what it was when they were fresh."""
    at = code.variable(value.type)
    code.write(at, code.select(fresh, value, code.read(at)))
    return code.read(at)
