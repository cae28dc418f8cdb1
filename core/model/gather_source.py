"""Find the text of a Python function in its file or notebook cell."""

import ast
import dis
import linecache
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

from jointrank.errors import BadInput

Definition = ast.FunctionDef | ast.Lambda

_CELL = re.compile(r"<ipython-input-(\d+)-")
# Unlike the others, these instructions do not depend on how the rest of a file was compiled.
_TELLING = {"LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST", "BINARY_OP", "COMPARE_OP"}


class Source(NamedTuple):
    """A function's definition, within the lines of its file or cell."""

    place: str  # the name of that file or cell
    lines: list[str]
    node: Definition


def source_of(function: FunctionType) -> Source:
    """Find a function's definition, and check that it is still the one that Python is running."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    if not lines:
        raise BadInput(
            f"model: Python kept no source text for {code.co_name}(); define it in a file or a "
            "notebook cell without %%time, or give the model as text"
        )
    place = _place(code.co_filename)
    for reload in (False, True):
        if reload:  # the file may have been edited and imported again since it was cached
            linecache.checkcache(code.co_filename)
            lines = linecache.getlines(code.co_filename, function.__globals__)
        if node := _definition(code, "".join(lines)):
            return Source(place, lines, node)
    raise BadInput(
        f"model: {place} has changed since {code.co_name}() was defined; import or run it again"
    )


def _place(filename: str) -> str:
    """Name a file without its folder, which a server need not know, or a cell by its number."""
    if cell := _CELL.match(filename):
        return f"cell {cell[1]}"
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    number = getattr(getattr(shell, "compile", None), "_filename_map", {}).get(filename)
    return Path(filename).name if number is None else f"cell {number}"


def _definition(code: CodeType, text: str) -> Definition | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it ran the file
            tree = ast.parse(text)
            whole = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    if not any(_alike(code, other) for other in _codes(whole)):
        return None
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, Definition)
        and getattr(node, "name", "<lambda>") == code.co_name
        and (getattr(node, "decorator_list", None) or [node])[0].lineno == code.co_firstlineno
    ]
    # Several lambdas may share a line. Take the innermost one that holds all of this one's code.
    holding = [node for node in found if isinstance(node, ast.Lambda) and _holds(node.body, code)]
    return (holding or found or [None])[-1]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _alike(running: CodeType, written: CodeType) -> bool:
    if (running.co_name, running.co_firstlineno) != (written.co_name, written.co_firstlineno):
        return False
    # A name that Python could not have parsed shows that a tool, such as pytest, rewrote the code.
    rewritten = any("@" in name for code in _codes(running) for name in code.co_varnames)
    return rewritten or _fingerprint(running) == _fingerprint(written)


def _fingerprint(function: CodeType) -> set[object]:
    """Collect a function's names, numbers and operators, each with its line."""
    return {
        (step.positions and step.positions.lineno, str(step.argval))
        for code in _codes(function)
        for step in dis.get_instructions(code)
        if step.opcode in dis.hasname
        or (step.opname in _TELLING and isinstance(step.argval, int | float | str))
    }


def _holds(body: ast.expr, code: CodeType) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return all(
        start <= (step.positions.lineno or 0, step.positions.col_offset or 0) <= end
        for step in dis.get_instructions(code)
        if step.opname.startswith("LOAD_") and step.positions and step.positions.end_col_offset
    )
