"""Evaluate expressions."""

from __future__ import annotations

import ast
import builtins
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jointrank.errors import suggest
from jointrank.model.front import (
    calls,
    choices,
    control,
    dicts,
    draws,
    items,
    lists,
    methods,
    natives,
    operators,
    scalars,
    series,
    statements,
)
from jointrank.model.front.context import Context
from jointrank.model.front.syntax import SYMBOLS
from jointrank.model.front.values import (
    UNBOUND,
    Choice,
    Generator,
    Mistake,
    Named,
    Refusal,
    Scope,
    Value,
    is_constant,
)
from jointrank.model.typed import GREATEST, Operand, Var


def evaluate(c: Context, node: Any, scope: Scope) -> Value:
    """Return the value of an expression. If it is refused, `c.line` is left at the cause."""
    c.exert()
    outer = c.node, c.line
    c.node = node
    if scope.module is None:
        c.line = node.lineno
    handler = _HANDLERS.get(type(node))
    if handler is None:
        raise Refusal(_REFUSED.get(type(node), "this kind of expression is not supported"))
    value = handler(c, node, scope)
    c.node, c.line = outer
    return value


def test(c: Context, node: ast.expr, scope: Scope) -> Operand:
    """Return the truth of an expression whose value is not needed."""
    if isinstance(node, ast.BoolOp):
        return _chain(c, node, node.values, lambda each: test(c, each, scope))  # type: ignore[no-any-return]
    return operators.truth(c, evaluate(c, node, scope))


def _constant(c: Context, node: ast.Constant, scope: Scope) -> Value:
    if not is_constant(node.value):
        raise Refusal("only numbers, strings and None are supported as constants")
    if isinstance(node.value, int) and node.value > GREATEST:
        raise Refusal(scalars.PAST_64_BITS)
    return node.value


def _name(c: Context, node: ast.Name, scope: Scope) -> Value:
    name, owner = node.id, scope
    while name not in owner.local and owner.parent:
        owner = owner.parent
    if name not in owner.local:
        return _global(name, scope)
    if owner.shared and name in owner.shared.entries:
        value = dicts.read(c, owner.shared, name)
    else:
        value = owner.variables.get(name, UNBOUND)
    if value is UNBOUND or isinstance(value, Choice):
        message = f"{name} is used before it has a value"
        return choices.narrowed(c, value, lambda each: each is not UNBOUND, lambda _: message)
    return value


def _global(name: str, scope: Scope) -> Value:
    if scope.module and name in scope.module:
        value = scope.module[name]
        is_of_math = isinstance(value, types.BuiltinFunctionType)
        return Named(f"math.{value.__name__}") if is_of_math else value
    if f"builtins.{name}" in natives.table():
        return Named(f"builtins.{name}")
    if name == "random":
        raise Refusal("this function has no `random`; pass it in as an argument")
    if hasattr(builtins, name):
        raise Refusal(natives.unsupported(f"builtins.{name}"))
    known: list[str] = []
    owner: Scope | None = scope
    while owner:
        known, owner = known + sorted(owner.local)[:500], owner.parent
    raise Refusal(f"the name {name} is not defined; {suggest(name, known)}")


def spread(c: Context, nodes: Sequence[ast.expr], scope: Scope) -> list[Value]:
    """Evaluate the items of a display or a call, with each `*items` written out."""
    values: list[Value] = []
    for node in nodes:
        if type(node) is ast.Constant and type(node.value) is float:  # most of a large table
            values.append(node.value)
        elif type(node) is ast.UnaryOp and _is_negative_float(node):
            values.append(-node.operand.value)  # type: ignore[attr-defined]
        elif type(node) is ast.Constant:
            values.append(_constant(c, node, scope))
        elif isinstance(node, ast.Starred):
            values += items.unpacked(c, evaluate(c, node.value, scope))
            c.check_elements(len(values))
        else:
            values.append(evaluate(c, node, scope))
    c.exert(len(nodes) // 16)
    return values


def _is_negative_float(node: ast.UnaryOp) -> bool:
    is_float = type(node.operand) is ast.Constant and type(node.operand.value) is float
    return is_float and _is_negated(node)


def _is_negated(node: ast.expr) -> bool:
    return type(node) is ast.UnaryOp and type(node.op) is ast.USub


def _dict(c: Context, node: ast.Dict, scope: Scope) -> Value:
    entries: dict[Hashable, Value] = {}
    if None in node.keys:  # the keys of `**other` may differ from path to path
        made = dicts.new(c, entries)
        for key_node, value in zip(node.keys, node.values, strict=True):
            if key_node is None:
                dicts.update(c, made, evaluate(c, value, scope))
            else:
                dicts.put(c, made, evaluate(c, key_node, scope), evaluate(c, value, scope))
        return made
    for key_node, value in zip(node.keys, node.values, strict=True):
        if not is_constant(key := evaluate(c, key_node, scope)):
            c.needs_constant(dicts.FIXED_KEYS)
        entries[key] = evaluate(c, value, scope)
    return dicts.new(c, entries)


def _generator(c: Context, node: Any, scope: Scope) -> Generator:
    return c.new(Generator, node, scope, evaluate(c, node.generators[0].iter, scope))


def _dict_comprehension(c: Context, node: ast.DictComp, scope: Scope) -> Value:
    pairs = _generator(c, node, scope)
    if entries := series.entries_in_one_loop(c, pairs):
        return dicts.new(c, entries)
    made = dicts.new(c, {})
    dicts.update(c, made, pairs)
    return made


def _binary(c: Context, node: ast.BinOp, scope: Scope) -> Value:
    chain = [node]  # a long sum leans left, and is followed without recursion
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    value = evaluate(c, chain[-1].left, scope)
    for link in reversed(chain):
        right = evaluate(c, link.right, scope)
        c.node = link
        if isinstance(link.op, ast.Pow) and _is_negated(link.right) and isinstance(right, Var):
            right = scalars.real(c, right)  # as in 2 ** -n, which is a fraction unless n is 0
        value = operators.binary(c, SYMBOLS[type(link.op)], value, right)
    return value


def _unary(c: Context, node: ast.UnaryOp, scope: Scope) -> Value:
    if isinstance(node.op, ast.Not):
        return natives.plain(c, c.emit("not", test(c, node.operand, scope)))
    return operators.unary(c, SYMBOLS[type(node.op)], evaluate(c, node.operand, scope))


def _chain(
    c: Context, node: ast.BoolOp, parts: Sequence[ast.expr], find: Callable[[ast.expr], Value]
) -> Value:
    """Evaluate `and` or `or`, each part only if those before it leave the answer open."""
    first, is_and = find(parts[0]), isinstance(node.op, ast.And)
    if len(parts) == 1:
        return first
    holds = operators.truth(c, first)
    settled = not is_and if holds is first else first
    arms = (lambda: _chain(c, node, parts[1:], find), lambda: settled)
    return control.branch(c, holds, *(arms if is_and else arms[::-1]))


def _compare(c: Context, node: ast.Compare, scope: Scope) -> Value:
    def rest(left: Value, place: int) -> Value:
        op, other = SYMBOLS[type(node.ops[place])], node.comparators[place]
        is_set = isinstance(other, ast.Set) and op in ("in", "not in")
        right = tuple(spread(c, other.elts, scope)) if is_set else evaluate(c, other, scope)  # type: ignore[attr-defined]
        result = operators.compare(c, op, left, right)
        if place + 1 == len(node.ops):
            return result
        holds = operators.truth(c, result)
        return control.branch(c, holds, lambda: rest(right, place + 1), lambda: False)

    return rest(evaluate(c, node.left, scope), 0)


def _conditional(c: Context, node: ast.IfExp, scope: Scope) -> Value:
    return control.branch(
        c,
        test(c, node.test, scope),
        lambda: evaluate(c, node.body, scope),
        lambda: evaluate(c, node.orelse, scope),
    )


def _call(c: Context, node: ast.Call, scope: Scope) -> Value:
    callee = evaluate(c, node.func, scope)
    if isinstance(callee, Named) and callee.name == "builtins.print":
        for each in node.args:
            _effects(c, each, scope)
        return None
    args, named = spread(c, node.args, scope), dict[str, Value]()
    for keyword in node.keywords:
        value = evaluate(c, keyword.value, scope)
        more = {keyword.arg: value} if keyword.arg else dicts.entries_of(c, value)
        if any(not isinstance(key, str) or key in named for key in more):
            raise Mistake("keyword arguments must be named by strings, each only once")
        named |= {str(key): each for key, each in more.items()}
    return calls.call(c, callee, args, named)


def _effects(c: Context, node: ast.AST, scope: Scope) -> None:
    """Evaluate the parts of what is printed that may draw values or change something."""
    if not any(map(_may_have_effects, ast.walk(node))):
        return
    is_formatting = isinstance(node, ast.Call) and (
        getattr(node.func, "id", None) or getattr(node.func, "attr", None)
    ) in ("str", "repr", "format", "join", "round", "type")
    is_whole = isinstance(node, ast.Call | ast.IfExp | ast.BoolOp | ast.ListComp | ast.DictComp)
    if isinstance(node, ast.GeneratorExp):
        lists.collect(c, evaluate(c, node, scope))
    elif (is_whole and not is_formatting) or isinstance(node, ast.NamedExpr):
        evaluate(c, node, scope)
    elif not isinstance(node, ast.Lambda):
        for each in ast.iter_child_nodes(node):
            _effects(c, each, scope)


def _may_have_effects(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.NamedExpr)
    if isinstance(node.func, ast.Attribute):
        return node.func.attr in (*draws.methods(), *methods.CHANGING)
    name = getattr(node.func, "id", "")
    return name in ("map", "filter") or bool(node.keywords) or not hasattr(builtins, name)


def _text(c: Context, node: ast.JoinedStr, scope: Scope) -> Value:
    text: Value = ""
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = evaluate(c, part.value, scope)
            form = evaluate(c, part.format_spec, scope) if part.format_spec else ""
            if part.conversion not in (-1, ord("s")) or not isinstance(form, str):
                raise Refusal("this kind of field is not supported in an f-string; write {name}")
            text = operators.binary(c, "+", text, natives.as_text(c, value, form))
        else:
            text = operators.binary(c, "+", text, evaluate(c, part, scope))
    return text


def _named(c: Context, node: ast.NamedExpr, scope: Scope) -> Value:
    if scope is not c.frame:
        raise Refusal(":= is not supported in a comprehension; write a loop")
    value = evaluate(c, node.value, scope)
    statements.assign(c, node.target, value, scope)
    return value


def _slice(c: Context, node: ast.Slice, scope: Scope) -> slice:
    return slice(
        *(each and evaluate(c, each, scope) for each in (node.lower, node.upper, node.step))
    )


_HANDLERS: dict[type, Callable[[Context, Any, Scope], Value]] = {
    ast.Constant: _constant,
    ast.Name: _name,
    ast.Tuple: lambda c, node, scope: c.tuple_of(spread(c, node.elts, scope)),
    ast.List: lambda c, node, scope: lists.new(c, spread(c, node.elts, scope)),
    ast.Dict: _dict,
    ast.GeneratorExp: _generator,
    ast.ListComp: lambda c, node, scope: series.comprehend(c, _generator(c, node, scope)),
    ast.DictComp: _dict_comprehension,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: lambda c, node, scope: _chain(
        c, node, node.values, lambda e: evaluate(c, e, scope)
    ),
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Call: _call,
    ast.Lambda: lambda c, node, scope: calls.define(c, node, scope),
    ast.Attribute: lambda c, n, scope: methods.attribute(c, evaluate(c, n.value, scope), n.attr),
    ast.Subscript: lambda c, node, scope: items.get(
        c, evaluate(c, node.value, scope), evaluate(c, node.slice, scope)
    ),
    ast.Slice: _slice,
    ast.JoinedStr: _text,
    ast.NamedExpr: _named,
}
_REFUSED = {ast.Set: "sets are not supported; use a list, or a list of booleans"}
