"""Run statements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from jointrank.model.front import (
    calls,
    control,
    dicts,
    expressions,
    items,
    lists,
    natives,
    operators,
)
from jointrank.model.front.context import Context, Label
from jointrank.model.front.syntax import SYMBOLS
from jointrank.model.front.values import Mistake, Refusal, Scope, Value
from jointrank.model.typed import Fault, Step

_UNROLLED_NODES = 480
"""Copies of a loop's body may have about this many syntax nodes between them."""
_LONGEST_MESSAGE = 300
_FOR_ANNOTATIONS = {
    "__future__",
    "typing",
    "collections.abc",
    "numpy.typing",
    "numpy.random.Generator",
}
"""These may be imported, since annotations are not evaluated."""


def run(c: Context, body: Sequence[ast.stmt]) -> None:
    scope = c.frame
    for node in body:
        c.exert()
        c.node = node
        if scope.module is None:
            c.line = getattr(node, "lineno", c.line)
        handler = _HANDLERS.get(type(node))
        if handler is None:
            raise Refusal("this kind of statement is not supported")
        handler(c, node, scope)


def assign(c: Context, target: ast.expr, value: Value, scope: Scope) -> None:
    if isinstance(target, ast.Name):
        bind(c, target.id, value, scope)
    elif isinstance(target, ast.Subscript):
        items.put(
            c,
            expressions.evaluate(c, target.value, scope),
            expressions.evaluate(c, target.slice, scope),
            value,
        )
    elif isinstance(target, ast.Tuple | ast.List):
        names = target.elts
        star = next((at for at, each in enumerate(names) if isinstance(each, ast.Starred)), None)
        values = list(items.unpacked(c, value, len(names) if star is None else None))
        if star is not None:
            if (spare := len(values) - len(names) + 1) < 0:
                raise Mistake(f"there are only {len(values)} values to unpack")
            values[star : star + spare] = [lists.new(c, values[star : star + spare])]
        for name, each in zip(names, values, strict=True):
            assign(c, name.value if isinstance(name, ast.Starred) else name, each, scope)
    else:
        raise Refusal("attributes cannot be assigned to; keep the fields in a dict")


def bind(c: Context, name: str, value: Value, scope: Scope) -> None:
    owner = scope
    while name not in owner.local and owner.parent:
        owner = owner.parent
    if owner.shared and name in owner.shared.entries:
        dicts.put(c, owner.shared, name, value)
    elif owner is scope:
        scope.variables[name] = value
    else:
        raise Refusal(f"no enclosing function has a name {name} for `nonlocal` to refer to")


def _assign(c: Context, node: ast.Assign | ast.AnnAssign, scope: Scope) -> None:
    if node.value:
        value = expressions.evaluate(c, node.value, scope)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(c, target, value, scope)


def _update(c: Context, node: ast.AugAssign, scope: Scope) -> None:
    target, op = node.target, SYMBOLS[type(node.op)]
    if not isinstance(target, ast.Subscript):
        old = expressions.evaluate(c, target, scope)
        assign(
            c,
            target,
            operators.in_place(c, op, old, expressions.evaluate(c, node.value, scope)),
            scope,
        )
        return
    container, index = (
        expressions.evaluate(c, target.value, scope),
        expressions.evaluate(c, target.slice, scope),
    )
    old, index = items.get(c, container, index), dicts.found_key(c, container, index)
    new = operators.in_place(c, op, old, expressions.evaluate(c, node.value, scope))
    if not operators.is_changed_in_place(old, new, index):
        items.put(c, container, index, new)


def _if(c: Context, node: ast.If, scope: Scope) -> None:
    holds, live = expressions.test(c, node.test, scope), scope.outline.live[node].after
    control.branch(c, holds, lambda: run(c, node.body), lambda: run(c, node.orelse), live)


def unrolling(c: Context, node: ast.AST, scope: Scope) -> tuple[int, bool]:
    """Return for how many turns a loop is best unrolled, and whether its body is very short."""
    key = (node, "size")
    if key not in c.facts.outlines:
        c.facts.outlines[key] = sum(map(_size, ast.iter_child_nodes(node)))
    size = c.facts.outlines[key]
    if scope.module is None:
        return min(_UNROLLED_NODES // size, 8), size <= 24
    return (16, True) if size <= 64 else (min(_UNROLLED_NODES // size, 4), False)


def _size(root: ast.AST) -> int:
    """Estimate how much code a node makes. An inner loop may be unrolled, and a call inlined."""
    size, waiting = 0, [(root, 1)]
    while waiting:
        node, copies = waiting.pop()
        is_helper = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        if is_helper and f"builtins.{node.func.id}" not in natives.table():  # type: ignore[attr-defined]
            size += 50 * copies
        size += copies * isinstance(node, ast.expr | ast.stmt) + 20 * _is_method_call(node)
        is_loop = isinstance(node, ast.For | ast.While | ast.ListComp | ast.GeneratorExp)
        waiting += [(each, copies * (4 if is_loop else 1)) for each in ast.iter_child_nodes(node)]
    return max(size, 1)


def _is_method_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)


def count_turn(c: Context, node: Any, scope: Scope) -> None:
    """Count one turn of a loop against `steps`, if the user wrote the loop."""
    if scope.module is None:
        c.line = node.lineno
        if len(c.frames) > 1:  # the top level's constants are not the path's work
            c.add(Step("turn", (1,), fault=Fault(node.lineno, "")))


def _loop(c: Context, node: ast.For | ast.While, scope: Scope) -> None:
    live = scope.outline.live[node]
    loop = control.Loop(live.at_head, live.assigned, *unrolling(c, node, scope))

    def turn(end: Label) -> None:
        def body(next_turn: Label) -> None:
            scope.jumps.append((end, next_turn))
            try:
                run(c, node.body)
            finally:
                scope.jumps.pop()

        control.block(c, body, live.at_head)

    def for_loop(end: Label, node: ast.For) -> None:
        def visit(item: Value) -> None:
            count_turn(c, node, scope)
            assign(c, node.target, item, scope)
            turn(end)

        control.each(c, expressions.evaluate(c, node.iter, scope), visit, loop)

    def while_loop(end: Label, node: ast.While, done: Label) -> None:
        def visit(_: object) -> None:
            holds = expressions.test(c, node.test, scope)
            control.branch(c, holds, lambda: None, lambda: control.leave(c, done))
            count_turn(c, node, scope)
            turn(end)

        control.repeat(c, None, float("inf"), visit, loop)

    def whole(end: Label) -> None:
        if isinstance(node, ast.For):
            for_loop(end, node)
        else:
            control.block(c, lambda done: while_loop(end, node, done))
        run(c, node.orelse)

    control.block(c, whole, live.after)


def _jump(c: Context, node: ast.Break | ast.Continue, scope: Scope) -> None:
    control.leave(c, scope.jumps[-1][isinstance(node, ast.Continue)])


def _return(c: Context, node: ast.Return, scope: Scope) -> None:
    control.leave(c, scope.exit, node.value and expressions.evaluate(c, node.value, scope))


def _message(node: ast.expr | None, default: str) -> str:
    """Return the words of an error. An f-string's fields are shown as they are written."""
    if isinstance(node, ast.Call) and node.args:
        node = node.args[0]
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value[:_LONGEST_MESSAGE] or default
    return ast.unparse(node)[2:-1][:_LONGEST_MESSAGE] if type(node) is ast.JoinedStr else default


def _assert(c: Context, node: ast.Assert, scope: Scope) -> None:
    holds, message = (
        expressions.test(c, node.test, scope),
        _message(node.msg, "the assertion fails"),
    )
    if holds is False:
        c.fail(message)
    c.check(holds, Fault(c.line, message))


def _delete(c: Context, node: ast.Delete, scope: Scope) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Subscript):
            raise Refusal("only the items of a list or a dict can be deleted; remove this line")
        items.delete(
            c,
            expressions.evaluate(c, target.value, scope),
            expressions.evaluate(c, target.slice, scope),
        )


def _import(c: Context, node: ast.Import, scope: Scope) -> None:
    for alias in node.names:
        if alias.name in _FOR_ANNOTATIONS:
            continue
        found = natives.look_up(alias.name)
        first = alias.name.partition(".")[0]
        bind(c, alias.asname or first, found if alias.asname else natives.look_up(first), scope)


def _import_from(c: Context, node: ast.ImportFrom, scope: Scope) -> None:
    for alias in node.names:
        if {node.module, f"{node.module}.{alias.name}"} & _FOR_ANNOTATIONS:
            continue
        if alias.name == "*":
            raise Refusal("`import *` is not supported; name what you import")
        found = natives.look_up(f"{'.' * node.level}{node.module or ''}.{alias.name}")
        bind(c, alias.asname or alias.name, found, scope)


def _expression(c: Context, node: ast.Expr, scope: Scope) -> None:
    if not isinstance(node.value, ast.Constant):
        expressions.evaluate(c, node.value, scope)


_HANDLERS: dict[type, Callable[[Context, Any, Scope], None]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _assign,
    ast.AugAssign: _update,
    ast.If: _if,
    ast.For: _loop,
    ast.While: _loop,
    ast.Break: _jump,
    ast.Continue: _jump,
    ast.Return: _return,
    ast.Assert: _assert,
    ast.Raise: lambda c, node, _: c.fail(_message(node.exc, "the model raises an error")),
    ast.Delete: _delete,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.FunctionDef: lambda c, node, scope: bind(c, node.name, calls.define(c, node, scope), scope),
    ast.Expr: _expression,
    ast.Pass: lambda *_: None,
    ast.Nonlocal: lambda *_: None,
}
