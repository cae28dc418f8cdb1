"""Run one path of a model in the caller's own interpreter, with the engines' random draws."""

import inspect
import linecache
import math
import textwrap
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from jointrank.errors import BadInput, show, unknown
from jointrank.model.generator import PathGenerator

_TEXT_FILE = "<model>"


def trace(
    model: Callable[..., Any] | str,
    path: int = 0,
    seed: int = 0,
    inputs: Mapping[str, Any] | None = None,
    row: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """Run one path of a model as ordinary Python, where `print` and a debugger work.

    The result holds the measures that the engines find on that path, apart from rounding in the
    last places of library functions and sums. `inputs` has one plain value for each id that it
    names, and `row` is the path's row on a board that also has samples.

    A model that is given as text is executed here, so trace only text that you trust.
    """
    for name, number, bits in (("path", path, 32), ("seed", seed, 53)):
        if not isinstance(number, Integral) or not 0 <= number < 1 << bits:
            raise BadInput(f"{name}: expected a whole number below 2^{bits}, not {show(number)}")
    function = _defined_by(model) if isinstance(model, str) else model
    if not callable(function):
        raise BadInput("model: expected a function, or text that defines one called path")
    parameters = inspect.signature(function).parameters
    arguments = _arguments(parameters, inputs or {})
    if "row" in parameters and "row" not in arguments:
        if row is None:
            raise BadInput("row: this model reads a table, so give trace that path's row as a dict")
        arguments["row"] = row
    generator = PathGenerator(int(seed), int(path))
    # The generator goes to the one parameter that is neither an input nor the row.
    arguments |= {name: generator for name in parameters if name not in arguments}
    first = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_ONLY]
    result = function(*[arguments.pop(name) for name in first], **arguments)
    if not isinstance(result, Mapping):
        raise BadInput(f"model: path must return a dict of measures, not {show(result)}")
    return {name: value for key in result for name, value in _measures(str(key), result[key])}


def _defined_by(text: str) -> Any:
    """Run a model's text, and keep its lines where tracebacks and debuggers look for them."""
    linecache.cache[_TEXT_FILE] = (len(text), None, text.splitlines(keepends=True), _TEXT_FILE)
    names: dict[str, Any] = {}
    exec(compile(textwrap.dedent(text), _TEXT_FILE, "exec"), names)
    return names.get("path")


def _arguments(
    parameters: Mapping[str, inspect.Parameter], inputs: Mapping[str, Any]
) -> dict[str, Any]:
    """Give each parameter that has a default its value, with `inputs` applied."""
    arguments: dict[str, Any] = {}
    slots: dict[str, tuple[dict[Any, Any], Any]] = {}  # where each input's value goes
    for name, parameter in parameters.items():
        if isinstance(parameter.default, Mapping):
            arguments[name] = group = {k: _plain(v) for k, v in parameter.default.items()}
            slots |= {f"{k}" if name == "present" else f"{k}.{name}": (group, k) for k in group}
        elif parameter.default is not parameter.empty:
            arguments[name] = _plain(parameter.default)
            slots[name] = arguments, name
    for name, value in inputs.items():
        if name not in slots:
            raise unknown("inputs", "input", name, slots)
        holder, key = slots[name]
        if holder is not arguments.get("present"):
            holder[key] = _like(holder[key], value, name)
        elif value in (1, "out"):
            holder[key] = value != "out"
        else:
            raise BadInput(f'inputs.{name}: expected 1 or "out", not {show(value)}')
    return arguments


def _plain(default: object) -> object:
    """Give an input Python's own type, as the engines do, though its default is one of NumPy's."""
    return default.item() if isinstance(default, np.number | np.bool_) else default


def _like(default: object, value: Any, name: str) -> float:
    """Convert an input's value to the type of its default."""
    if isinstance(value, Real | np.bool_) and math.isfinite(value):
        if not isinstance(default, Integral):
            return float(value)
        converted = bool(value) if isinstance(default, bool) else math.floor(value)
        if converted == value:
            return converted
    raise BadInput(
        f"inputs.{name}: expected one value of the same kind as its default, {show(default)}, "
        f"not {show(value)}"
    )


def _measures(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _measures(f"{key}.{name}", item)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _measures(f"{name}.{index}", item)
    elif isinstance(value, int | float) and not math.isnan(value):
        yield name, value
    else:
        raise BadInput(f"model: the measure {show(name)} is {show(value)}, which is not a number")
