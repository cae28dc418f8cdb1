"""Branches and loops: walk each way through them, and join what the ways leave behind."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from jointrank.model.front import choices, series, slots
from jointrank.model.front.context import Arrival, Context, Label, Region, Unroll
from jointrank.model.front.syntax import NO_NAMES, Names
from jointrank.model.front.values import (
    UNBOUND,
    Generator,
    List,
    Mistake,
    Refusal,
    Series,
    Unreachable,
    Value,
    is_identical,
)
from jointrank.model.typed import OPERATIONS, SHORT, Fault, Operand, Step, Var

Work = Callable[[], Value]

_CHEAP = (OPERATIONS.keys() - {"div", "sqrt", "quotient", "remainder"}) | {"load"}
_MOST_SPECULATED = 10
"""A branch whose arms have this few cheap steps runs both, and selects between the results."""


class Loop(NamedTuple):
    """What a loop needs to know about its body."""

    live: Names = NO_NAMES  # at its head
    assigned: Names = NO_NAMES
    unroll: int = 4  # the most turns for which a copy of the body each is better than a loop
    is_short: bool = False  # so short that items which were computed one by one get a copy each


def arrival(c: Context, value: Value) -> Arrival:
    return Arrival(c.steps, c.frame.variables, value, c.appended, c.now())


def attempt(c: Context, work: Work, *, may_fail: bool = False) -> Arrival | None:
    """Walk some code, and return its end if that can be reached.

    A refusal only ends this way through the code, since the rest may teach the fact that lifts it.
    With `may_fail`, a `Mistake` is no refusal at all, but a failure of any path that gets here.
    """
    line, node = c.line, c.node
    try:
        return arrival(c, work())
    except Unreachable:
        return None
    except Refusal as refusal:
        c.last_failure = Fault(c.line, str(refusal))
        if not (may_fail and isinstance(refusal, Mistake)):
            c.refusals.append(c.last_failure)
        c.add(Step("check", (False,), label=type(refusal), fault=c.last_failure))
        return None
    finally:
        c.line, c.node = line, node


def arms(
    c: Context, works: Sequence[Work], *, may_fail: bool = False
) -> list[tuple[list[Step], Arrival | None]]:
    """Walk each of several alternatives from the same state, into steps of its own."""
    frame, variables, appended = c.frame, c.frame.variables, c.appended
    walked = []
    for work in works:
        c.exert(4 + len(variables) // 16)
        frame.variables, c.appended = dict(variables), dict(appended)
        c.regions.append(Region(c.now()))
        try:
            with c.into([]) as steps:
                walked.append((steps, attempt(c, work, may_fail=may_fail)))
        finally:
            c.regions.pop()
    return walked


def branch(
    c: Context, condition: Operand, then: Work, otherwise: Work, live: Names | None = None
) -> Value:
    if not isinstance(condition, Var):
        return then() if condition else otherwise()
    (yes_steps, yes), (no_steps, no) = arms(c, (then, otherwise))
    if yes and no:
        both = [*yes_steps, *no_steps]
        if len(both) <= _MOST_SPECULATED and all(map(_is_cheap, both)):
            c.steps.extend(both)
            return join(c, [yes, no], live, lambda values: choices.either(c, condition, *values))
        c.add(Step("if", (condition,), body=yes_steps, otherwise=no_steps))
        return join(c, [yes, no], live)
    # One arm never comes back, so the other need not be nested.
    left, stayed = (no_steps, yes_steps) if yes else (yes_steps, no_steps)
    if yes or no:
        c.add(Step("if", (c.emit("not", condition) if yes else condition,), body=left))
        c.steps.extend(stayed)
    else:
        c.add(Step("if", (condition,), body=yes_steps, otherwise=no_steps))
    return join(c, [each for each in (yes, no) if each], live)


def _is_cheap(step: Step) -> bool:
    return step.op in _CHEAP and (step.op != "load" or not isinstance(step.args[0], Var))


def join(
    c: Context,
    arrivals: Sequence[Arrival],
    live: Names | None = None,
    merge: Callable[[list[Value]], Value] | None = None,
) -> Value:
    """Continue from all the arrivals at once, and return what stands for their values."""
    if not arrivals:
        raise Unreachable

    def joined(values: list[Value]) -> Value:
        if all(is_identical(values[0], value) for value in values[1:]):
            return values[0]
        if merge:
            return merge(values)
        return slots.merged(c, [(each.tail, v) for each, v in zip(arrivals, values, strict=True)])

    c.frame.variables, c.appended = arrivals[0].variables, arrivals[0].appended
    if len(arrivals) > 1:
        names = dict.fromkeys(name for each in arrivals for name in each.variables)
        c.exert(len(names) * len(arrivals) // 8)
        c.frame.variables = {
            name: joined([each.variables.get(name, UNBOUND) for each in arrivals])
            for name in names
            if live is None or name in live
        }
        c.appended = _greatest([each.appended for each in arrivals])
    return joined([each.value for each in arrivals])


def _greatest(counts: Sequence[dict[Hashable, float]]) -> dict[Hashable, float]:
    sites = {site for each in counts for site in each}
    return {site: max(each.get(site, 0) for each in counts) for site in sites}


def block(c: Context, work: Callable[[Label], Value], live: Names | None = None) -> Value:
    """Walk code that may `leave` for its end from anywhere inside."""
    label = Label()
    c.labels.append(label)
    try:
        with c.into([]) as steps:
            end = attempt(c, lambda: work(label))
    finally:
        c.labels.pop()
    jumps = [each for each in label.arrivals if each.tail is not steps[-1].body]
    if jumps:
        c.add(Step("block", body=steps, label=label))
    else:
        c.steps.extend(steps)
    for site in {site for each in label.arrivals for site in each.cut_short}:
        if isinstance(filled := c.things.get(site), List):
            filled.is_regular = False
    value = join(c, [*label.arrivals, *([end] if end else [])], live)
    for each in jumps:
        each.tail.append(Step("leave", label=label))
    return value


def leave(c: Context, label: Label, value: Value = None) -> None:
    with c.into([]) as tail:  # the label's join adds the stores and the jump
        label.arrivals.append(arrival(c, value))
    c.add(Step("block", body=tail))
    raise Unreachable


def repeat(
    c: Context, count: Operand | None, most: float, turn: Callable[[Var], None], loop: Loop
) -> None:
    """Make a loop of `count` turns, or an endless one. `most` is a bound on its turns."""
    _repeat(c, count, turn, loop, Region(c.now(), c.site(), most=most))


def _repeat(
    c: Context, count: Operand | None, turn: Callable[[Var], None], loop: Loop, region: Region
) -> None:
    frame, index, line = c.frame, Var("int"), c.line
    c.most[index], c.facts.turns[region.loop] = region.most - 1, region.most
    carried = slots.Carried(c, region, sorted(loop.assigned & loop.live - _shared(c)), loop.live)
    carried.write()
    kept = {name: value for name, value in frame.variables.items() if name not in loop.assigned}

    def body() -> None:
        frame.variables = kept | carried.read()
        turn(index)
        carried.write()

    before = c.appended
    c.appended = dict(before)
    c.regions.append(region)
    try:
        with c.into([]) as steps:
            end = attempt(c, body)
    finally:
        c.regions.pop()
    c.appended = end.appended if end else before
    for label in c.labels:  # a jump out of the loop may follow any number of whole turns
        for jump in label.arrivals:
            if jump.time > region.start:
                jump.appended = _greatest([jump.appended, c.appended])
                jump.cut_short |= {s for s, n in c.appended.items() if n != before.get(s)}
    mark, place = SHORT if c.is_trusted else None, Fault(line, "")
    if count is None:
        c.add(Step("loop", body=steps, label=mark, fault=place))
        raise Unreachable
    c.add(Step("for", (count,), index, body=steps, label=mark, fault=place))
    frame.variables = kept | carried.read()


def _shared(c: Context) -> Names:
    return frozenset(map(str, c.frame.shared.entries)) if c.frame.shared else NO_NAMES


def count_to(c: Context, count: Operand, turn: Callable[[Operand], None], unroll: int = 8) -> None:
    """Make a loop of the compiler's own, which changes no name of the model."""
    if isinstance(count, Var) or count > unroll:
        repeat(c, count, most_of(c, count), turn, Loop())
        return
    site = c.site()
    for index in range(int(count)):
        with c.inside((site, index)):
            turn(index)


def most_of(c: Context, count: Operand) -> float:
    """Return a bound on a count. It decides only how much room lists get."""
    return c.most.get(count, math.inf) if isinstance(count, Var) else count


def each(
    c: Context, iterable: Value, visit: Callable[[Value], None], loop: Loop, site: Hashable = None
) -> None:
    """Visit every item, in a loop or in a copy of the code for each."""
    if isinstance(iterable, Generator):
        series.generate(c, iterable, visit, loop)
        return
    items, site = series.consume(c, iterable), site or c.site()
    count = items.length()
    if not is_unrolled(c, items, loop, site):
        variables = dict(c.frame.variables)
        is_fixed = not (isinstance(count, Var) or items.may_resize)
        try:
            _each_in_a_loop(c, items, count, visit, loop, Region(c.now(), site, is_fixed))
            return
        except Unroll as request:
            if request.region.loop != site:
                raise
        c.facts.unrolled.add(site)
        c.frame.variables, c.is_stale = variables, True
    index = 0
    while not isinstance(count := items.length(), Var) and index < count:
        c.exert()
        with c.inside((site, index)):
            visit(items.item(index))
        index += 1


def is_unrolled(c: Context, items: Series, loop: Loop, site: Hashable) -> bool:
    count = items.length()
    if isinstance(count, Var) or items.may_resize:
        return False
    if site in c.facts.unrolled or count <= max(loop.unroll, 1):
        return True
    # A loop over a few containers or names would have to choose among them at each use.
    return items.is_written_out and (loop.is_short or count <= min(2 + 4 * loop.unroll, 8))


def _each_in_a_loop(
    c: Context,
    items: Series,
    count: Operand,
    visit: Callable[[Value], None],
    loop: Loop,
    region: Region,
) -> None:
    region.most = items.most
    if not items.may_resize:
        _repeat(c, count, lambda index: visit(items.item(index)), loop, region)
        return

    def until_the_end(end: Label) -> None:
        def turn(index: Var) -> None:
            is_over = c.emit("le", items.length(), index)
            branch(c, is_over, lambda: leave(c, end), lambda: None)
            visit(items.item(index))

        _repeat(c, int(min(items.most, 2**31)), turn, loop, region)

    block(c, until_the_end, loop.live if loop.assigned else None)
