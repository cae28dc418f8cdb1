"""Gather a Python function, its helpers and its constants into the text of a model.

This runs on the caller's side, so set-up code may read files and use any library: only the values
that it left behind are written. Function bodies keep their lines and comments, so that an error can
point to the user's own file.
"""

import ast
import builtins
import copy
import itertools
import math
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from jointrank.errors import BadInput
from jointrank.model.gather_source import Definition, Source, source_of
from jointrank.model.gather_values import Unwritable, import_of, literal, own_function
from jointrank.model.origins import mark

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MISSING = object()


def model_text(function: Callable[..., object]) -> str:
    """Return a text that defines `path` as this function, with everything that it uses.

    Constants are written as they stand now. Raises `BadInput` for one that a model cannot hold.
    """
    root = own_function(function)
    if root is None:
        raise BadInput(
            f"model: expected a function written with def, not a {type(function).__name__}; "
            "call it from one, as in def path(random): return ..."
        )
    return _Text(root).write()


class _Use(NamedTuple):
    """A name from outside a function, with the attributes and constant keys that follow it."""

    steps: list[ast.expr]  # the name itself, and then each longer expression
    hidden: frozenset[str]  # the local names in force there


class _Text:
    """The top level of a model's text, where each gathered value gets one name."""

    def __init__(self, root: FunctionType) -> None:
        self._values: dict[str, object] = {**vars(builtins), "path": root}
        self._imports: list[str] = []
        self._constants: list[str] = []
        self._root, self._functions_named = root, 0
        self._functions: list[str] = []  # each after those that it uses, as its defaults must be

    def write(self) -> str:
        self._functions.append(self._function("path", self._root))
        top = ["\n".join(lines) for lines in (sorted(self._imports), self._constants) if lines]
        return "\n\n\n".join([*top, *self._functions]) + "\n"

    def _name(self, value: object, wanted: str, hidden: frozenset[str] = frozenset()) -> str:
        """Return a top-level name for a value, and define it if it is new."""
        value = own_function(value) or value
        if callable(value) and vars(builtins).get(own := getattr(value, "__name__", "")) is value:
            wanted = own
        for name in itertools.chain([wanted], (f"{wanted}_{n}" for n in itertools.count(2))):
            if name not in hidden and self._values.get(name, value) is value:
                break
        if name not in self._values:
            self._values[name] = value
            if function := own_function(value):
                self._functions.append(self._function(name, function))
            elif statement := import_of(value, name):
                self._imports.append(statement)
            else:
                named, text = self._functions_named, f"{name} = {self._literal(value)}"
                has_functions = self._functions_named > named
                (self._functions if has_functions else self._constants).append(text)
        return name

    def _name_within(self, value: object) -> str:
        """Return the name of NumPy, or of a function that a constant holds."""
        self._functions_named += own_function(value) is not None
        own = getattr(value, "__name__", "")
        return self._name(value, "np" if value is np else own if own.isidentifier() else "helper")

    def _literal(self, value: object) -> str:
        try:
            return literal(value, self._name_within)
        except RecursionError:
            raise Unwritable("holds itself; a constant cannot") from None

    def _function(self, name: str, function: FunctionType) -> str:
        source = source_of(function)
        node, edits = source.node, []
        for use in _uses_within(node, frozenset()):
            expression, value, wanted = _resolve(function, use, source)
            try:
                new = self._name(value, wanted, use.hidden)
            except Unwritable as error:
                raise _refusal(source, expression, f"{ast.unparse(expression)} {error}") from None
            edits.append((expression, new))
        header = f"def {name}({self._parameters(function, source)}):"
        return f"{mark(source.place, node.lineno)}\n{header}{_body(source, edits)}"

    def _parameters(self, function: FunctionType, source: Source) -> str:
        """Write the parameters without their annotations, and with their defaults' values."""

        def default(parameter: ast.arg, value: object) -> ast.expr:
            try:
                text = self._name(value, parameter.arg) if callable(value) else self._literal(value)
            except Unwritable as error:
                raise _refusal(source, parameter, f"{parameter.arg}'s default {error}") from None
            return ast.Name(text)  # which is written out as it is

        arguments = copy.deepcopy(source.node.args)
        for parameter in _parameters(arguments):
            parameter.annotation = None
        values, named = function.__defaults__ or (), function.__kwdefaults__ or {}
        positional = [*arguments.posonlyargs, *arguments.args]
        arguments.defaults = list(map(default, positional[len(positional) - len(values) :], values))
        arguments.kw_defaults = [
            default(parameter, named[parameter.arg]) if parameter.arg in named else None
            for parameter in arguments.kwonlyargs
        ]
        return ast.unparse(arguments)


def _refusal(source: Source, node: ast.expr | ast.arg, problem: str) -> BadInput:
    line = source.lines[node.lineno - 1].strip()
    return BadInput(f"model: {source.place}, line {node.lineno}: {problem}\n    {line}")


def _parameters(arguments: ast.arguments) -> list[ast.arg]:
    return [node for node in ast.iter_child_nodes(arguments) if isinstance(node, ast.arg)]


def _assigned(node: ast.AST) -> Iterator[str]:
    """Yield the names that a statement or expression makes local to its function."""
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(name := getattr(node, "name", None), str):  # such as a def or a class
        yield name
    if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _assigned(child)


def _uses_within(function: Definition, hidden: frozenset[str]) -> Iterator[_Use]:
    body: list[Any] = function.body if isinstance(function.body, list) else [function.body]
    hidden = hidden.union((each.arg for each in _parameters(function.args)), *map(_assigned, body))
    for node in body:
        yield from _uses(node, hidden)


def _uses(node: ast.AST, hidden: frozenset[str]) -> Iterator[_Use]:
    """Yield each use of a name that is not local, following Python's rules of scope."""
    if steps := _steps(node):
        if ast.unparse(steps[0]) not in hidden:
            yield _Use(steps, hidden)
    elif isinstance(node, Definition):
        for default in filter(None, [*node.args.defaults, *node.args.kw_defaults]):
            yield from _uses(default, hidden)
        yield from _uses_within(node, hidden)
    elif isinstance(node, _COMPREHENSIONS):
        first = node.generators[0]
        yield from _uses(first.iter, hidden)
        hidden = hidden.union(*(_assigned(loop.target) for loop in node.generators))
        for child in (*ast.iter_child_nodes(node), *first.ifs):
            if child is not first:
                yield from _uses(child, hidden)
    else:
        for child in ast.iter_child_nodes(node):
            if child is not getattr(node, "annotation", None):
                yield from _uses(child, hidden)


def _steps(node: ast.AST) -> list[ast.expr]:
    """List `a`, `a.b` and `a.b["c"]` for the last of those, or nothing for another expression."""
    if isinstance(node, ast.Name):
        return [node]
    keyed = isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)
    if isinstance(node, ast.Attribute | ast.Subscript) and (keyed or hasattr(node, "attr")):
        before = _steps(node.value)
        return [*before, node] if before and isinstance(node.ctx, ast.Load) else before
    return []


def _resolve(function: FunctionType, use: _Use, source: Source) -> tuple[ast.expr, object, str]:
    """Follow a use to the value that the text needs: its expression, itself, and a name for it."""
    expression, name = use.steps[0], ast.unparse(use.steps[0])
    value = _look_up(function, name)
    if value is _MISSING:
        raise _refusal(source, expression, f"{name} is not defined; define it before the board")
    for place, step in enumerate(use.steps[1:], 2):
        if isinstance(step, ast.Attribute):
            key, inner = step.attr, getattr(value, step.attr, _MISSING)
            if _keeps_attribute(value, key, inner):
                break
        else:
            assert isinstance(step, ast.Subscript)
            key = ast.literal_eval(step.slice)
            later = any(isinstance(after, ast.Attribute) for after in use.steps[place:])
            inner = _item(value, key) if later or not _is_data(value) else _MISSING
            if inner is _MISSING:
                break
        name = key if isinstance(value, ModuleType) else f"{name}_{key}"
        name = name if name.isidentifier() and name.isascii() else "constant"
        expression, value = step, inner
    return expression, value, name


def _look_up(function: FunctionType, name: str) -> object:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if name not in cells:
        return function.__globals__.get(name, getattr(builtins, name, _MISSING))
    try:
        return cells[name].cell_contents
    except ValueError:  # the enclosing function has not assigned it yet
        return _MISSING


def _keeps_attribute(value: object, attribute: str, inner: object) -> bool:
    """Say whether an attribute stays in the text, for the compiler to accept or refuse."""
    if value is math or value is np:
        return attribute in ("pi", "inf") or not isinstance(inner, float)
    is_method = getattr(inner, "__self__", None) is value and not isinstance(value, ModuleType)
    is_known = value is dict or bool(import_of(value, ""))
    return inner is _MISSING or is_known or (is_method and _is_data(value))


def _is_data(value: object) -> bool:
    if isinstance(value, np.ndarray):  # which may be large
        return True
    try:
        literal(value, lambda _: "")
    except (Unwritable, RecursionError):
        return False
    return True


def _item(container: Any, key: object) -> object:
    try:
        return container[key]
    except (LookupError, TypeError):
        return _MISSING


def _body(source: Source, edits: list[tuple[ast.expr, str]]) -> str:
    """Return what follows the header, with each line as far below the `def` as it was."""
    node = source.node
    body: list[Any] = node.body if isinstance(node.body, list) else [node.body]
    lines = [line.encode() for line in source.lines[node.lineno - 1 : body[-1].end_lineno]]
    starts = [0, *itertools.accumulate(map(len, lines))]  # the tree counts columns in bytes

    def span(part: Any) -> tuple[int, int]:
        first, last = starts[part.lineno - node.lineno], starts[part.end_lineno - node.lineno]
        return first + part.col_offset, last + part.end_col_offset

    whole, pieces, (reached, _) = b"".join(lines), [], span(body[0])
    for (start, end), new in sorted((span(expression), new) for expression, new in edits):
        breaks = "\n" * whole.count(b"\n", start, end)
        pieces += [whole[reached:start].decode(), f"({new}{breaks})" if breaks else new]
        reached = end
    text = "".join([*pieces, whole[reached : span(body[-1])[1]].decode()])
    breaks = "\n" * (body[0].lineno - node.lineno)
    if isinstance(node, ast.Lambda):
        return f" return ({breaks}{text})"
    before = lines[body[0].lineno - node.lineno][: body[0].col_offset].decode()
    if before.isspace():
        return f"{breaks}{before}{text}"
    return f"{breaks}    {text}"  # the body shares a line with the end of the header
