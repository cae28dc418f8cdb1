"""Work on a value that is one of several, such as the name or the list of the side that serves."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from jointrank.model.front import control
from jointrank.model.front.context import Arrival, Context
from jointrank.model.front.values import (
    Choice,
    Mistake,
    Unreachable,
    Value,
    describe,
    is_identical,
    is_number,
    is_numpy,
    options_of,
)
from jointrank.model.typed import Buffer, Operand, Step, Var, is_same, kind_of, widest

_MOST_SELECTS = 4


def either(c: Context, condition: Operand, yes: Value, no: Value) -> Value:
    """Return `yes` if the condition holds and else `no`, without a branch."""
    if is_number(yes) and is_number(no):
        kind = widest(kind_of(yes), kind_of(no))
        found = c.emit("select", condition, c.convert(yes, kind), c.convert(no, kind))
        if isinstance(found, Var) and found not in (condition, yes, no):
            found.from_numpy = is_numpy(yes, no)  # whatever the condition is
        return c.typed(found, of_numpy=is_numpy(yes, no)) if isinstance(condition, Var) else found
    if type(yes) is tuple and type(no) is tuple and len(yes) == len(no):
        return tuple(either(c, condition, a, b) for a, b in zip(yes, no, strict=True))
    return pick(c, c.convert(condition, "int"), (no, yes))


def pick(c: Context, index: Operand, options: Sequence[Value]) -> Value:
    """Return `options[index]`, for an index that is known to be in range."""
    if not isinstance(index, Var):
        return options[int(index)]
    if not options:
        raise Unreachable
    c.exert(len(options) // 4)
    first = options[0]
    if all(is_identical(first, each) for each in options):
        return first
    if all(map(is_number, options)):
        return c.typed(_pick_number(c, index, options), of_numpy=is_numpy(*options))
    if all(type(each) is tuple and len(each) == len(first) for each in options):
        return tuple(pick(c, index, column) for column in zip(*options, strict=True))
    if not any(isinstance(each, Choice) for each in options):
        return Choice(index, tuple(options))
    flat: list[Value] = []
    places = []
    for option in options:
        inner = option.index if isinstance(option, Choice) else 0
        places.append(c.emit("add", inner, len(flat)))
        flat += options_of(option)
    place = pick(c, index, places)
    keys = [each if isinstance(each, str) else id(each) for each in flat]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    distinct = tuple(dict(zip(keys, flat, strict=True)).values())
    return pick(c, pick(c, place, [numbers[key] for key in keys]), distinct)


def _pick_number(c: Context, index: Var, options: Sequence[Operand]) -> Operand:
    kind = widest(*{kind_of(each) for each in options})
    if not any(isinstance(each, Var) for each in options):
        known: list[Value] = list(options)
        if kind == "int":
            strides = {b - a for a, b in pairwise(known)}
            if len(strides) == 1 and abs(stride := strides.pop()) < 2**31:
                return c.emit("add", c.emit("mul", index, stride), int(known[0]))
        if kind == "bool" and sum(known) in (1, len(known) - 1):
            is_lone = sum(known) == 1
            return c.emit("eq" if is_lone else "ne", index, known.index(is_lone))
        if len(options) > _MOST_SELECTS:
            return c.load(c.table(kind, known), index)
    found = c.convert(options[0], kind)
    for place in range(1, len(options)):
        found = c.emit("select", c.emit("eq", index, place), c.convert(options[place], kind), found)
    return found


def dispatch(c: Context, value: Value, work: Callable[[Value], Value]) -> Value:
    """Do `work` on whichever option a value has. An option that Python would refuse fails."""
    if not isinstance(value, Choice):
        return work(value)
    site, was_wide = c.site("choice"), c.is_wide

    def on_option(place: int) -> Value:
        with c.inside((site, place)):
            return work(value.options[place])

    c.is_wide = len(value.options) > _MOST_SELECTS
    try:
        works = [functools.partial(on_option, place) for place in range(len(value.options))]
        walked = control.arms(c, works, may_fail=True)
    finally:
        c.is_wide = was_wide
    alive = [(steps, end) for steps, end in walked if end]
    if not alive:
        if c.last_failure and all(s and s[-1].label is Mistake for s, _ in walked):
            raise Mistake(c.last_failure.message)
        c.steps.extend(_branch_among(c, value.index, [*enumerate(s for s, _ in walked)]))
        raise Unreachable
    # An arm that only fails becomes a check, and any other arm may then stand in for it.
    arms = []
    for place, (steps, end) in enumerate(walked):
        if not end and steps and steps[0].fault and steps[0].args == (False,):
            c.check(c.emit("ne", value.index, place), steps[0].fault)
            walked[place] = alive[0]
        else:
            arms.append((place, steps))
    ends = [end for _, end in walked if end]
    if len(ends) == len(walked) and _are_alike([steps for steps, _ in walked], ends):
        return _as_one_arm(c, value.index, [steps for steps, _ in walked], ends)
    c.steps.extend(_branch_among(c, value.index, arms))
    return control.join(c, [end for _, end in alive])


def _branch_among(c: Context, index: Var, arms: Sequence[tuple[int, list[Step]]]) -> list[Step]:
    """Return steps that find the arm of an index by halving. Each arm comes with its place."""
    if len(arms) == 1:
        return arms[0][1]
    half = len(arms) // 2
    with c.into([]) as steps:
        is_low = c.emit("lt", index, arms[half][0])
        low, high = _branch_among(c, index, arms[:half]), _branch_among(c, index, arms[half:])
        c.add(Step("if", (is_low,), body=low, otherwise=high))
    return steps


def _are_alike(bodies: Sequence[list[Step]], ends: Sequence[Arrival]) -> bool:
    """Tell whether the arms are the same straight steps, on other constants and buffers."""
    if any(len(body) != len(bodies[0]) for body in bodies):
        return False
    for column in zip(*bodies, strict=True):
        if any(step.body or step.otherwise for step in column):
            return False
        if len(set(map(_pattern, column))) > 1:
            return False
    return not bodies[0] or all(_is_flat(end.value) for end in ends)


def _pattern(step: Step) -> object:
    held = step.buffer and (step.buffer.kind, step.buffer.data is None, step.buffer.prepared)
    kinds = (step.result and step.result.kind, *map(kind_of, step.args))
    return step.op, kinds, held, step.fault, step.routine


def _is_flat(value: Value) -> bool:
    if isinstance(value, Choice):
        return all(not isinstance(each, Var | tuple) for each in value.options)
    if type(value) is tuple:
        return all(map(_is_flat, value))
    return value is None or isinstance(value, str) or is_number(value)


def _as_one_arm(
    c: Context, index: Var, bodies: Sequence[list[Step]], ends: Sequence[Arrival]
) -> Value:
    """Emit the arms' steps once, and pick by the index whatever differs between them."""
    renamed: dict[Var, Var] = {}

    def rename(value: Value) -> Value:
        if isinstance(value, Choice):
            return Choice(rename(value.index), value.options)
        if type(value) is tuple:
            return tuple(map(rename, value))
        return renamed.get(value, value) if isinstance(value, Var) else value

    for column in zip(*bodies, strict=True):
        first = column[0]
        places = zip(*(step.args for step in column), strict=True)
        args = [pick(c, index, [rename(arg) for arg in same]) for same in places]
        buffer = first.buffer
        if any(step.buffer is not buffer for step in column):
            buffer, starts = _side_by_side(c, [step.buffer for step in column if step.buffer])
            args[0] = c.emit("add", pick(c, index, starts), args[0])
        renamed |= {step.result: first.result for step in column if step.result and first.result}
        c.add(Step(first.op, tuple(args), first.result, buffer, (), (), None, first.fault))
        c.steps[-1].routine = first.routine
    control.join(c, ends, merge=lambda _: None)
    values = [rename(end.value) for end in ends]
    first = values[0]
    if isinstance(first, Choice) and all(_is_same_choice(first, each) for each in values):
        return first
    return pick(c, index, values)


def _is_same_choice(a: Choice, b: Value) -> bool:
    return (
        isinstance(b, Choice) and is_same(a.index, b.index) and is_identical(a.options, b.options)
    )


def _side_by_side(c: Context, buffers: Sequence[Buffer]) -> tuple[Buffer, list[int]]:
    """Return one buffer that holds all of these, and where each begins in it."""
    placed = [buffer.outermost() for buffer in buffers]
    roots = list(dict.fromkeys(root for root, _ in placed))
    if len(roots) == 1:
        return roots[0], [start for _, start in placed]
    sizes = np.cumsum([0, *(root.size for root in roots)]).tolist()
    starts = dict(zip(roots, sizes, strict=False))
    if roots[0].data is not None:
        c.exert(sizes[-1] // 256)
        whole = c.table(roots[0].kind, np.concatenate([root.data for root in roots]))
    else:
        whole = Buffer(roots[0].kind, sizes[-1])
        for root in roots:
            root.within, root.start = whole, starts[root]
    return whole, [starts[root] + start for root, start in placed]


def narrowed(
    c: Context, value: Value, is_wanted: Callable[[Value], bool], message: Callable[[Value], str]
) -> Value:
    """Keep the options that are wanted, and make a path fail if it has another."""
    if not isinstance(value, Choice):
        if not is_wanted(value):
            raise Mistake(message(value))
        return value
    wanted = [each for each in value.options if is_wanted(each)]
    if len(wanted) == len(value.options):
        return pick(c, value.index, wanted)
    if not wanted:
        raise Mistake(message(value))
    other = next(each for each in value.options if not is_wanted(each))
    c.require(pick(c, value.index, [is_wanted(each) for each in value.options]), message(other))
    return pick(c, value.index, [each if is_wanted(each) else wanted[0] for each in value.options])


def number(c: Context, value: Value) -> Operand:
    """Return a value that must be a number."""
    if is_number(value):
        return value  # type: ignore[no-any-return]
    found: Operand = narrowed(
        c, value, is_number, lambda other: f"a number is needed here, and this is {describe(other)}"
    )
    return found


def whole(c: Context, value: Value, what: str) -> Operand:
    """Return a value that must be a whole number."""
    found = number(c, value)
    if kind_of(found) == "float":
        raise Mistake(
            f"{what} must be a whole number, and this is a float on some paths at least; "
            "write int(...) around it"
        )
    return c.convert(found, "int")
