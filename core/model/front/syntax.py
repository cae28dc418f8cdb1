"""Parse a model's text, refuse the syntax that the language lacks, and find where names live."""

import ast
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jointrank.model.errors import ModelError

MOST_TEXT_BYTES = 2 * 2**20
_MOST_DEPTH = 400

Names = frozenset[str]
NO_NAMES: Names = frozenset()

SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.MatMult: "@", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&",
    ast.BitOr: "|", ast.BitXor: "^", ast.USub: "-", ast.UAdd: "+", ast.Invert: "~",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in",
}  # fmt: skip

_ASYNC = "`async` is not supported; write an ordinary function"
_YIELD = "`yield` is not supported; return a list"
_TRY = "`try` is not supported; test with `if` before the operation that may fail"
_UNSUPPORTED = {
    "ClassDef": "classes are not supported; keep the fields in a dict, and pass it to functions",
    "Try": _TRY,
    "TryStar": _TRY,
    "With": "`with` is not supported; read files before the model, and let it use the values",
    "Match": "`match` is not supported; write `if` and `elif`",
    "Global": "`global` is not supported, since paths share nothing; pass the value and return it",
    "SetComp": "sets are not supported; use a list, or a list of booleans with one for each member",
    "Yield": _YIELD,
    "YieldFrom": _YIELD,
    "AsyncFunctionDef": _ASYNC,
    "AsyncFor": _ASYNC,
    "AsyncWith": _ASYNC,
    "Await": _ASYNC,
    "TypeAlias": "`type` statements are not supported; remove it",
}
_AT_THE_TOP = (ast.FunctionDef, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)
_COMPREHENSIONS = (ast.ListComp, ast.DictComp, ast.GeneratorExp)


def parse(text: str) -> ast.Module:
    """Return the syntax tree of a text, if it has only the kinds of syntax that can be compiled."""
    if (size := len(text.encode(errors="replace"))) > MOST_TEXT_BYTES:
        raise ModelError(
            f"the text has {size:,} bytes and the limit is {MOST_TEXT_BYTES:,}; "
            "put large data in a table of samples"
        )
    if text.strip().endswith(".py") and "\n" not in text.strip():
        raise ModelError(
            "this must be the source text itself, and a server opens no file; a .py file that "
            "defines `board` can be given wherever a board file can"
        )
    too_deep = "the text is nested too deeply; split long expressions and chains of `elif`"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(textwrap.dedent(text))
    except SyntaxError as error:
        raise ModelError(f"this is not Python: {error.msg}", error.lineno or 0, text) from None
    except ValueError as error:
        raise ModelError(f"this is not Python: {error}") from None
    except (RecursionError, MemoryError):  # the parser's own guards of its stack
        raise ModelError(too_deep) from None

    waiting: list[tuple[ast.AST, int, bool]] = [(module, 0, False)]
    while waiting:
        node, depth, in_loop = waiting.pop()
        reason = too_deep if depth > _MOST_DEPTH else _UNSUPPORTED.get(type(node).__name__)
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            reason = "decorators are not supported; remove them, as the engines compile the model"
        elif isinstance(node, ast.Break | ast.Continue) and not in_loop:
            reason = "this is not Python: `break` and `continue` belong in a loop"
        if reason:
            raise ModelError(reason, getattr(node, "lineno", 0), text)
        inner = [each for each in ast.iter_child_nodes(node) if type(each) is not ast.Constant]
        body = set(node.body) if isinstance(node, ast.For | ast.While) else ()
        in_loop &= not isinstance(node, ast.FunctionDef)
        waiting.extend((each, depth + 1, in_loop or each in body) for each in reversed(inner))
    for node in module.body:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (is_docstring or isinstance(node, _AT_THE_TOP)):
            raise ModelError(
                "the top level may hold only functions, constants and imports; move this into a "
                "function, or work the value out beforehand",
                node.lineno,
                text,
            )
    return module


class Liveness(NamedTuple):
    """The names that may still be read at the points where paths through a statement meet."""

    after: Names
    at_head: Names = NO_NAMES  # of a loop
    assigned: Names = NO_NAMES  # in a loop


class Outline:
    """What the walk needs to know about one function before it starts on it."""

    def __init__(self, node: ast.FunctionDef | ast.Lambda) -> None:
        self.body = node.body if isinstance(node, ast.FunctionDef) else [ast.Return(node.body)]
        everything = [each for statement in self.body for each in ast.walk(statement)]
        declared = [each for each in everything if isinstance(each, ast.Nonlocal)]
        own = [each for each in _own_nodes(self.body) if isinstance(each, ast.Nonlocal)]
        outer = {name for each in own for name in each.names}
        self.local = (parameters_of(node) | assigned_in(self.body)) - outer
        self.shared = self.local & {name for each in declared for name in each.names}
        # Inner functions, and generators that are kept for later, may read a name at any time.
        late: list[ast.AST] = [e for e in everything if isinstance(e, ast.FunctionDef | ast.Lambda)]
        for each in everything:
            if isinstance(each, ast.Assign | ast.Return) and type(each.value) is ast.GeneratorExp:
                late.append(each.value)
        self.captured = NO_NAMES.union(*map(_read_in, late))
        self.live: dict[ast.stmt, Liveness] = {}
        self._before(self.body, NO_NAMES, (NO_NAMES, NO_NAMES), True)

    def _before(
        self, body: Sequence[ast.stmt], live: Names, jumps: tuple[Names, Names], keep: bool
    ) -> Names:
        """Return the names that are live before `body`, given those live after it and at jumps."""
        for node in reversed(body):
            after = live | self.captured
            if isinstance(node, ast.If):
                arms = (self._before(arm, after, jumps, keep) for arm in (node.body, node.orelse))
                live = _read_in(node.test).union(*arms)
                if keep:
                    self.live[node] = Liveness(after)
            elif isinstance(node, ast.For | ast.While):
                is_for = isinstance(node, ast.For)
                head = node.target if isinstance(node, ast.For) else node.test
                inside = self._before(node.body, NO_NAMES, (after, NO_NAMES), False)
                inside -= assigned_in([head]) if is_for else NO_NAMES
                live = inside | _read_in(head) | self._before(node.orelse, after, jumps, keep)
                if keep:
                    self.live[node] = Liveness(after, live, assigned_in([head, *node.body]))
                    self._before(node.body, live, (after, live), True)
                live |= _read_in(node.iter) if isinstance(node, ast.For) else NO_NAMES
            elif isinstance(node, ast.Break | ast.Continue):
                live = jumps[isinstance(node, ast.Continue)]
            elif isinstance(node, ast.Assign):
                live = after - assigned_in(node.targets) | _read_in(node)
            else:
                live = (NO_NAMES if isinstance(node, ast.Return) else after) | _read_in(node)
        return live | self.captured


def parameters_of(node: ast.FunctionDef | ast.Lambda) -> Names:
    given = node.args
    every = (*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg)
    return frozenset(each.arg for each in every if each)


def assigned_in(nodes: Iterable[ast.AST]) -> Names:
    """Return the names that this code binds in its own scope."""
    names: set[str] = set()
    for node in _own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return frozenset(names)


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterable[ast.AST]:
    """Walk the nodes, but not into anything that has a scope of its own."""
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, (ast.FunctionDef, ast.Lambda, *_COMPREHENSIONS)):
            waiting.extend(ast.iter_child_nodes(node))


def _read_in(root: ast.AST) -> Names:
    """Return the names of the surrounding scope that this code may read."""
    names: set[str] = set()
    waiting = [(root, NO_NAMES)]
    while waiting:
        node, hidden = waiting.pop()
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names |= {node.target.id} - hidden
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Load) and node.id not in hidden:
                names.add(node.id)
            continue
        if isinstance(node, _COMPREHENSIONS):
            waiting.append((node.generators[0].iter, hidden))
            hidden |= assigned_in(each.target for each in node.generators)
        elif isinstance(node, ast.FunctionDef | ast.Lambda):
            waiting.append((node.args, hidden))
            hidden |= parameters_of(node)
        waiting.extend((each, hidden) for each in ast.iter_child_nodes(node))
    return frozenset(names)
