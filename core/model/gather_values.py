"""Write the values that a function uses as a model's text: data as literals, and imports."""

import copy
import math
import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from types import FunctionType, ModuleType

import numpy as np

from jointrank.model.errors import IN_PLACE_OF

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "pandas", "polars", "jointrank"}
_HOMES = (math, np, np.linalg, copy)  # of the functions that a text may import
_MOST_ELEMENTS = 1 << 20


class Unwritable(Exception):
    """A value has no form in a model's text. The message completes "NAME ...", with the remedy."""


def import_of(value: object, name: str) -> str | None:
    """Write the import that binds `name` to a value, if the compiler knows its module."""
    if value is math or value is np:
        statement = f"import {value.__name__}"
    elif value is not None and value is getattr(sys.modules.get("scipy.stats"), "norm", None):
        statement = "from scipy.stats import norm"
    else:
        own = getattr(value, "__name__", "") if callable(value) else ""
        homes = [module for module in _HOMES if vars(module).get(own) is value]
        if not own or not homes:
            return None
        statement = f"from {homes[0].__name__} import {own}"
    return statement if statement.endswith(f" {name}") else f"{statement} as {name}"


def own_function(value: object) -> FunctionType | None:
    """Return the user's function that `value` is, or that it only caches or compiles with Numba."""
    if type(value).__module__.startswith("numba."):
        value = getattr(value, "py_func", value)
    elif type(value).__name__ == "_lru_cache_wrapper":
        value = getattr(value, "__wrapped__", value)
    if not isinstance(value, FunctionType):
        return None
    module = str(value.__globals__.get("__name__"))
    home = str(value.__globals__.get("__file__"))
    installed = home.startswith((sys.prefix, sys.base_prefix)) or "site-packages" in home
    return None if installed and module.partition(".")[0] in _LIBRARIES else value


def literal(value: object, name_of: Callable[[object], str]) -> str:
    """Write data exactly. `name_of` gives the name that the text has for NumPy or a function."""
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, np.bool_):
        return f"{name_of(np)}.bool_({bool(value)})"
    if isinstance(value, str):
        return str.__repr__(value)
    if isinstance(value, np.integer | np.floating):  # whose comparisons give NumPy's booleans
        number = int(value) if isinstance(value, np.integer) else float(value)
        return f"{name_of(np)}.{type(number).__name__}64({literal(number, name_of)})"
    if isinstance(value, Integral):
        return repr(int(value))
    if isinstance(value, Real):
        if math.isnan(value):
            raise Unwritable("holds NaN; fill in or drop the missing values first")
        return repr(float(value)).replace("inf", "1e999")
    if isinstance(value, np.ndarray | range):
        if (value.size if isinstance(value, np.ndarray) else len(value)) > _MOST_ELEMENTS:
            raise Unwritable("is too large for a model's text; give it as the board's samples")
        return (
            literal(tuple(value), name_of) if isinstance(value, range) else _array(value, name_of)
        )
    if callable(value) and (own_function(value) or import_of(value, "")):
        return name_of(value)
    if isinstance(value, Mapping):
        pairs = (f"{literal(k, name_of)}: {literal(v, name_of)}" for k, v in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(literal(item, name_of) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    raise Unwritable(_refusal(value))


def _array(array: "np.ndarray", name_of: Callable[[object], str]) -> str:
    if isinstance(array, np.matrix | np.ma.MaskedArray):  # whose operators mean something else
        raise Unwritable(f"is a {type(array).__name__}; make it a plain array before the model")
    elements = literal(array.tolist(), name_of)
    if not array.ndim or array.dtype.kind not in "biufUOT":
        return elements
    if not array.size and array.dtype.kind in "biuf":  # whose elements show neither shape nor type
        dtype = {"b": "bool", "f": "float"}.get(array.dtype.kind, "int")
        return f"{name_of(np)}.zeros({array.shape}, {dtype})"
    kind = ', "object"' if array.dtype.kind == "O" else ""
    return f"{name_of(np)}.array({elements}{kind})"


def _refusal(value: object) -> str:
    owner = getattr(value, "__self__", None)
    home = value.__name__ if isinstance(value, ModuleType) else type(owner or value).__module__
    if home in ("random", "_random") or home.startswith("numpy.random"):
        return (
            "is another source of random numbers; call a method of the model's own parameter, "
            "such as random.random(), random.normal() or random.choice()"
        )
    if callable(value):
        remedy = IN_PLACE_OF.get(
            str(getattr(value, "__module__", "")).lstrip("_"),
            "call it before the model and keep its result in a constant, or write it as a helper "
            "function",
        )
        return f"is not a plain function of your own, nor one that models support; {remedy}"
    remedy = "use numbers, strings, tuples, lists, dicts or NumPy arrays"
    if isinstance(value, set | frozenset):
        remedy = "keep sorted(...) of it in a constant, and use that"
    elif hasattr(value, "to_numpy"):
        remedy = "keep its .to_numpy() or .to_dict() in a constant, and use that"
    return f"has the type {type(value).__name__}, which a model cannot hold; {remedy}"
