"""Calls. A helper is inlined, and a function of the library becomes a routine that is shared."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jointrank.errors import suggest
from jointrank.model.front import (
    choices,
    control,
    dicts,
    expressions,
    methods,
    natives,
    statements,
)
from jointrank.model.front import prelude as prelude_module
from jointrank.model.front.context import Context, Facts, Label, walk_until_settled
from jointrank.model.front.syntax import NO_NAMES, Outline
from jointrank.model.front.values import (
    UNBOUND,
    Choice,
    Function,
    Method,
    Mistake,
    Named,
    Refusal,
    Scope,
    Value,
    describe,
    is_number,
    is_numpy,
    with_type,
)
from jointrank.model.library import composed, counts, distributions, primitives, uniforms
from jointrank.model.passes.scopes import scoped
from jointrank.model.typed import (
    KINDS,
    MOST_PATH_WORK,
    Fault,
    Operand,
    Routine,
    Step,
    Var,
    kind_of,
    messages_of,
    walk,
)

_MOST_DEPTH = 40


class Draw(NamedTuple):
    """Stands for `primitives.Draw`."""

    number: Operand
    unit: Operand  # the uniform value of its first word


def call(c: Context, callee: Value, args: Sequence[Value], named: Mapping[str, Value]) -> Value:
    if isinstance(callee, Function):
        return _inline(c, callee.node, callee.scope, callee.defaults, args, named)
    if isinstance(callee, Named) and callable(native := natives.table().get(callee.name)):
        return natives.invoke(c, callee.name.rpartition(".")[2], native, args, named)
    if isinstance(callee, Method):
        return methods.call(c, callee.owner, callee.name, args, named)
    if isinstance(callee, Choice):
        return choices.dispatch(c, callee, lambda option: call(c, option, args, named))
    if isinstance(callee, types.FunctionType):
        return _call_our_own(c, callee, args)
    raise Mistake(f"{describe(callee)} cannot be called")


def prelude(c: Context, name: str, *args: Value) -> Value:
    return _call_our_own(c, getattr(prelude_module, name), args)


def library(c: Context, function: Any, *args: Value) -> Operand:
    """Call a function of the library that gives a number."""
    found: Operand = _call_our_own(c, function, args)
    return found


def composition(c: Context, function: Any, *args: Value) -> Value:
    """Call a function of `composed`."""
    return _call_our_own(c, function, args)


def outline_of(c: Context, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Outline:
    known = c.facts.outlines if scope.module is None else _OUR_OUTLINES
    if node not in known:
        known[node] = Outline(node)
    return known[node]  # type: ignore[no-any-return]


_OUR_OUTLINES: dict[object, Any] = {}


def _inline(
    c: Context,
    node: ast.FunctionDef | ast.Lambda,
    parent: Scope,
    defaults: Mapping[str, Value],
    args: Sequence[Value],
    named: Mapping[str, Value],
) -> Value:
    name = getattr(node, "name", "the lambda")
    if parent.module is None and any(frame.function is node for frame in c.frames):
        raise Refusal(f"{name}() calls itself, and recursion is not supported; write a loop")
    if len(c.frames) > _MOST_DEPTH:
        raise Refusal(f"calls are nested more than {_MOST_DEPTH} deep; merge some helpers")
    outline = outline_of(c, node, parent)
    frame = Scope(parent, outline.local)
    frame.function, frame.outline = node, outline
    frame.variables = _bind(c, name, node.args, defaults, args, named)

    def run(label: Label) -> None:
        frame.exit = label
        if outline.shared:
            first = {each: frame.variables.pop(each, UNBOUND) for each in sorted(outline.shared)}
            frame.shared = dicts.new(c, first)  # type: ignore[arg-type]
        statements.run(c, outline.body)

    site = c.site()
    c.frames.append(frame)
    try:
        with c.inside(site):
            return control.block(c, run, outline.captured)
    finally:
        c.frames.pop()


def _bind(
    c: Context,
    name: str,
    signature: ast.arguments,
    defaults: Mapping[str, Value],
    args: Sequence[Value],
    named: Mapping[str, Value],
) -> dict[str, Value]:
    positional = [each.arg for each in (*signature.posonlyargs, *signature.args)]
    keywords = [each.arg for each in (*signature.args, *signature.kwonlyargs)]
    bound = dict(zip(positional, args, strict=False))
    if signature.vararg:
        bound[signature.vararg.arg] = c.tuple_of(args[len(positional) :])
    elif len(args) > len(positional):
        raise Mistake(f"{name}() takes {len(positional)} arguments and is given {len(args)}")
    others = {key: value for key, value in named.items() if key not in keywords}
    if signature.kwarg:
        bound[signature.kwarg.arg] = dicts.new(c, others)  # type: ignore[arg-type]
    elif others:
        key = next(iter(others))
        raise Mistake(f"{name}() has no parameter {key}; {suggest(key, keywords)}")
    for key in dict.fromkeys(positional + keywords):
        if key in named and key in keywords:
            if key in bound:
                raise Mistake(f"{name}() is given {key} twice")
            bound[key] = named[key]
        elif key not in bound:
            if key not in defaults:
                raise Mistake(f"{name}() needs a value for {key}")
            bound[key] = defaults[key]
    return bound


@functools.cache
def _definitions(module: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def _inline_our_own(c: Context, function: Any, args: Sequence[Value]) -> Value:
    node = _definitions(function.__module__)[function.__name__]
    parent = Scope(None, NO_NAMES, function.__globals__)
    return _inline(c, node, parent, {}, args, {})


def _call_our_own(c: Context, function: Any, args: Sequence[Value]) -> Value:
    if function.__module__ == primitives.__name__:
        return _primitive(c, function.__name__, args)
    if function is uniforms.unit and not isinstance(args[1], Var) and args[1] == 0:
        return args[0].unit
    if function.__module__ in (prelude_module.__name__, composed.__name__):
        return _inline_our_own(c, function, args)
    are_scalars = all(is_number(each) or isinstance(each, Draw) for each in args)
    if not are_scalars or function.__annotations__["return"] not in (int, float):
        return _inline_our_own(c, function, args)
    if not any(isinstance(each, Var | Draw) for each in args):
        try:
            return with_type(function(*args), of_numpy=is_numpy(*args))
        except AssertionError as error:
            c.fail(str(error))
    # The library passes constants such as the number of a word, and its routines are made for them.
    is_fixed = [c.is_trusted and type(each) in (bool, int) for each in args]
    kinds = [Draw if isinstance(each, Draw) else kind_of(each) for each in args]
    routine = _routine(
        function, *(a if f else k for a, f, k in zip(args, is_fixed, kinds, strict=True))
    )
    flat = _flattened([each for each, fixed in zip(args, is_fixed, strict=True) if not fixed])
    result = Var(kind_of(routine.result), is_numpy(*flat))
    c.add(Step("call", flat, result, fault=Fault(c.line, ""), routine=routine))
    return result


def _primitive(c: Context, name: str, args: Sequence[Value]) -> Operand:
    if name != "word":
        return c.emit(name, *args)
    draw, k = args
    # Doubles near this sum lie 2 ** -32 apart, so it ends with the word that `unit` was made from.
    moved = c.emit("add", c.emit("sub", draw.unit, 2.0**-33), 1.5 * 2**20)
    first = c.emit("and", c.emit("float_bits", moved), 2**32 - 1)
    return c.emit("select", c.emit("eq", k, 0), first, c.produce("word", "int", draw.number, k))


def _flattened(args: Sequence[Value]) -> tuple[Any, ...]:
    return tuple(part for each in args for part in (each if isinstance(each, Draw) else (each,)))


@functools.lru_cache(maxsize=None, typed=True)
def _routine(function: Callable[..., Any], *signature: Any) -> Routine:
    """Compile a function of the library. Each argument is given by its kind or as a constant."""

    def parameter(kind: Any) -> Value:
        if kind is not Draw:
            return Var(kind) if kind in KINDS else kind
        number = Var("int")
        number.low, number.high = 0, MOST_PATH_WORK
        return Draw(number, Var("float"))

    def once(c: Context) -> Routine:
        c.is_trusted = True
        args = [parameter(each) for each in signature]
        c.add(Step("output", (0, _inline_our_own(c, function, args))))
        parameters = [each for each in _flattened(args) if isinstance(each, Var)]
        *body, end = scoped(c.steps, parameters)
        faults = [each for step in walk(body) for each in messages_of(step)]
        is_distribution = function.__module__ in (distributions.__name__, counts.__name__)
        return Routine(function.__name__, parameters, body, end.args[1], is_distribution, faults)

    return walk_until_settled(Facts(), once)[0]


def define(c: Context, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Function:
    signature = node.args
    positional = [*signature.posonlyargs, *signature.args]
    pairs = [
        *zip(
            positional[len(positional) - len(signature.defaults) :], signature.defaults, strict=True
        ),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    defaults = {each.arg: expressions.evaluate(c, value, scope) for each, value in pairs if value}
    return c.new(Function, node, scope, defaults)
