"""What a loop runs over: containers, ranges, zips and generator expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jointrank.model.front import (
    arrays,
    choices,
    control,
    dicts,
    expressions,
    lists,
    scalars,
    selections,
    statements,
)
from jointrank.model.front.context import Context
from jointrank.model.front.syntax import assigned_in
from jointrank.model.front.values import (
    Array,
    Choice,
    Dict,
    Generator,
    List,
    Mistake,
    Refusal,
    Scope,
    Series,
    Value,
    describe,
    is_constant,
    is_known_number,
)
from jointrank.model.typed import Operand, Var

_MOST_COPIES = 64


def fixed(
    c: Context, name: str, count: Operand, item: Callable[..., Value], **flags: Any
) -> Series:
    return c.new(Series, name, lambda: count, control.most_of(c, count), item, **flags)


def of(c: Context, value: Value) -> Series:
    """Return a view by which a value can be counted and read."""
    if isinstance(value, Series):
        return value
    if isinstance(value, List) and value.items is None:
        resizes = c.fact("room", value.site) is not None
        return c.new(
            Series,
            "list",
            lambda: lists.length_of(c, value),
            lists.room_of(value),
            lambda place: lists.read(c, value, place),
            may_resize=resizes,
        )
    if isinstance(value, List):
        made = _of_items(c, value.items or (), lambda place: lists.read(c, value, place))
        made.length = lambda: lists.length_of(c, value)
        return made
    if isinstance(value, Dict):
        return of(c, dicts.present_keys(c, value))
    if type(value) in (str, tuple):
        return _of_items(c, value, lambda place: choices.pick(c, place, value))
    if isinstance(value, Array):
        array = selections.packed(c, value)
        count = array.mask.length if array.mask else array.shape[0]
        return c.new(
            Series, "array", lambda: count, array.shape[0], lambda at: arrays.at(c, array, at)
        )
    if isinstance(value, Choice):
        return _of_choice(c, value)
    if isinstance(value, Generator):
        raise Refusal("a generator cannot be used here; write it as a list, in square brackets")
    raise Mistake(f"{describe(value)} has no items")


def _of_items(c: Context, items: Sequence[Value], item: Callable[[Operand], Value]) -> Series:
    c.exert(len(items) // 32)
    is_table = all(map(is_known_number, items))
    return fixed(c, "list", len(items), item, is_written_out=not is_table, is_constant=is_table)


def _of_choice(c: Context, value: Choice) -> Series:
    holders = (List, Dict, Array, Series, str, tuple)
    kept = choices.narrowed(
        c,
        value,
        lambda each: type(each) in holders,
        lambda other: f"{describe(other)} has no items",
    )
    if not isinstance(kept, Choice):
        return of(c, kept)
    views = Choice(kept.index, tuple(consume(c, each) for each in kept.options))

    def item(view: Series, place: Operand) -> Value:
        if not isinstance(place, Var) and place >= view.most:
            raise Mistake("an index is out of range")
        return view.item(place)

    return c.new(
        Series,
        "list",
        lambda: choices.dispatch(c, views, lambda view: view.length()),
        max(each.most for each in views.options),
        lambda place: choices.dispatch(c, views, lambda view: item(view, place)),
        may_resize=any(each.may_resize for each in views.options),
    )


def consume(c: Context, value: Value) -> Series:
    """Return the view of a value that is about to be read through."""
    found = of(c, value)
    if found.is_iterator:
        _spend(c, found)
    return found


def _spend(c: Context, iterator: Series | Generator) -> None:
    if iterator.is_spent or c.loop_since(iterator.born):
        raise Refusal(
            f"Python can read {describe(iterator)} only once; keep list(...) of it to use it again"
        )
    iterator.is_spent = True


def counting(c: Context, start: Operand, stop: Operand, stride: Operand) -> Series:
    """Return `range(start, stop, stride)`."""
    c.require(c.emit("ne", stride, 0), "range() needs a step that is not zero")
    rises = c.emit("lt", 0, stride)
    low, high = c.emit("select", rises, start, stop), c.emit("select", rises, stop, start)
    span, size = (
        c.emit("max", scalars.arithmetic(c, "-", high, low), 0),
        scalars.absolute(c, stride),
    )
    count = span
    if isinstance(size, Var) or size != 1:
        count = c.emit("add", c.emit("quotient", c.emit("sub", span, 1), size), 1)
    if isinstance(count, Var):
        c.most[count] = control.most_of(c, high) - (0 if isinstance(low, Var) else low)

    def item(place: Operand) -> Operand:
        found = c.emit("add", start, c.emit("mul", place, stride))
        if isinstance(found, Var) and found is not place and found is not start:
            c.most[found] = control.most_of(c, high)
        return found

    is_constant = not any(isinstance(each, Var) for each in (start, count, stride))
    return fixed(c, "range", count, item, is_constant=is_constant)


def zipped(c: Context, values: Sequence[Value], name: str = "zip") -> Series:
    parts = [consume(c, each) for each in values]

    def length() -> Operand:
        least = parts[0].length() if parts else 0
        for part in parts[1:]:
            least = c.emit("min", least, part.length())
        return least

    return c.new(
        Series,
        name,
        length,
        min((each.most for each in parts), default=0),
        lambda place: c.tuple_of(each.item(place) for each in parts),
        may_resize=any(each.may_resize for each in parts),
        is_written_out=any(each.is_written_out for each in parts),
        is_constant=all(each.is_constant for each in parts),
        is_iterator=True,
    )


def mapped(c: Context, name: str, source: Series, item: Callable[[Operand], Value]) -> Series:
    """Return an iterator that is as long as `source`."""
    made = c.new(Series, name, source.length, source.most, item, source.may_resize)
    made.is_written_out, made.is_constant = source.is_written_out, source.is_constant
    made.is_iterator = True
    return made


def enumerated(c: Context, value: Value, start: Operand = 0) -> Series:
    source = consume(c, value)

    def item(place: Operand) -> Value:
        return scalars.arithmetic(c, "+", start, place), source.item(place)

    return mapped(c, "enumerate", source, item)


def backwards(c: Context, value: Value) -> Series:
    source = of(c, value)
    if source.is_iterator:
        raise Mistake(f"{describe(source)} cannot be reversed; reverse list(...) of it")
    count = source.length()

    def item(place: Operand) -> Value:
        index = c.emit("sub", c.emit("sub", count, 1), place)
        if source.may_resize:
            message = "a list became shorter while it was read backwards; read a copy"
            c.require(c.emit("lt", index, source.length()), message)
        return source.item(index)

    made = mapped(c, "reversed", source, item)
    made.length, made.may_resize = lambda: count, False
    return made


def _element(c: Context, generator: Generator, scope: Scope) -> Value:
    node = generator.node
    if isinstance(node, ast.DictComp):
        return expressions.evaluate(c, node.key, scope), expressions.evaluate(c, node.value, scope)
    return expressions.evaluate(c, node.elt, scope)


def _scope_of(generator: Generator) -> Scope:
    return Scope(generator.scope, assigned_in(each.target for each in generator.node.generators))


def generate(
    c: Context, generator: Generator, visit: Callable[[Value], None], loop: control.Loop
) -> None:
    """Run a generator expression, and visit each element where it is made."""
    _spend(c, generator)
    scope, clauses = _scope_of(generator), generator.node.generators
    unroll, is_short = statements.unrolling(c, generator.node, scope)
    loop = loop._replace(unroll=min(unroll, loop.unroll), is_short=is_short and loop.is_short)

    def filtered(depth: int, tests: Sequence[ast.expr]) -> None:
        if tests:
            holds = expressions.test(c, tests[0], scope)
            control.branch(c, holds, lambda: filtered(depth, tests[1:]), lambda: None)
        elif depth + 1 < len(clauses):
            run(depth + 1, expressions.evaluate(c, clauses[depth + 1].iter, scope))
        else:
            visit(_element(c, generator, scope))

    def run(depth: int, iterable: Value) -> None:
        def turn(item: Value) -> None:
            statements.count_turn(c, generator.node, scope)
            statements.assign(c, clauses[depth].target, item, scope)
            filtered(depth, clauses[depth].ifs)

        control.each(c, iterable, turn, loop, None if depth else generator.site)

    run(0, generator.first)


def comprehend(c: Context, generator: Generator) -> List:
    """Return the list of a generator's elements."""
    clauses, scope = generator.node.generators, _scope_of(generator)
    unroll, is_short = statements.unrolling(c, generator.node, scope)
    loop = control.Loop(unroll=unroll, is_short=is_short)
    if len(clauses) == 1 and not clauses[0].ifs and not isinstance(generator.first, Generator):
        generator.first = source = of(c, generator.first)
        if not control.is_unrolled(c, source, loop, generator.site):
            return _one_for_each(c, generator, source)
    made = lists.new(c, [])
    generate(c, generator, lambda element: lists.append(c, made, element), loop)
    return made


def entries_in_one_loop(c: Context, generator: Generator) -> dict[Hashable, Value] | None:
    """Work out the many values of a dict comprehension in a loop, if its keys are constants.

    Otherwise the caller makes a copy of the code for each key, which is slow to compile.
    """
    node, (clause, *others) = generator.node, generator.node.generators
    assert isinstance(node, ast.DictComp)
    has_call = [
        any(isinstance(e, ast.Call) for e in ast.walk(part)) for part in (node.key, node.value)
    ]
    is_plain = not (others or clause.ifs or isinstance(generator.first, Generator))
    if not is_plain or has_call != [False, True] or len(c.frames) == 1:
        return None
    generator.first = source = of(c, generator.first)
    count, scope, keys = source.length(), _scope_of(generator), []
    if isinstance(count, Var) or count <= _MOST_COPIES or generator.site in c.facts.unrolled:
        return None
    c.check_elements(count)
    with c.into([]), c.inside(generator.site):
        for place in range(int(count)):
            statements.assign(c, clause.target, source.item(place), scope)
            keys.append(expressions.evaluate(c, node.key, scope))
    if not all(map(is_constant, keys)):
        return None
    values = _one_for_each(c, generator, source)
    return {key: lists.read(c, values, place) for place, key in enumerate(keys)}


def _one_for_each(c: Context, generator: Generator, source: Series) -> List:
    """Make a list whose length is known before its loop, so that its turns are independent."""
    _spend(c, generator)
    scope, count = _scope_of(generator), source.length()
    made = lists.reserve(c, count, source.most)
    consume(c, source)
    node = generator.node
    element = node.value if isinstance(node, ast.DictComp) else node.elt

    def turn(place: Operand) -> None:
        if source.may_resize:
            message = "a list changed its length while a comprehension read it; read a copy"
            c.require(c.emit("eq", source.length(), count), message)
        statements.count_turn(c, generator.node, scope)
        statements.assign(c, generator.node.generators[0].target, source.item(place), scope)
        lists.set_item(c, made, place, expressions.evaluate(c, element, scope))

    places = fixed(c, "range", count, lambda place: place)
    places.most = source.most
    control.each(c, places, turn, control.Loop(unroll=0), generator.site)
    return made
