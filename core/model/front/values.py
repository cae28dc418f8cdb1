"""What an expression can stand for while a model is compiled.

Numbers, strings, `None` and tuples are Python's own. A number may also be a `Var`.
"""

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from jointrank.model.typed import Buffer, NumpyBool, Operand, Var, is_same, kind_of

Value: TypeAlias = Any
NUMBERS = (Var, bool, int, float)


class NumpyFloat(float):
    """A constant of NumPy's own type. What it is compared with gives one of NumPy's booleans."""


class NumpyInt(int):
    """Likewise a whole number."""


_OF_NUMPY = (NumpyFloat, NumpyInt, NumpyBool)


def is_numpy(*values: Value) -> bool:
    return any(
        each.from_numpy if isinstance(each, Var) else type(each) in _OF_NUMPY for each in values
    )


def with_type(value: Value, *, of_numpy: bool) -> Value:
    """Give a constant number NumPy's type or Python's, and leave any other value as it is."""
    if isinstance(value, float):
        return NumpyFloat(value) if of_numpy else float(value)
    if isinstance(value, bool | NumpyBool):
        return NumpyBool(value) if of_numpy else bool(value)
    if isinstance(value, int):
        return NumpyInt(value) if of_numpy else int(value)
    return value


class Refusal(Exception):
    """The text cannot be compiled. It counts only if the last walk meets it too."""


class Mistake(Refusal):
    """Python would raise an error for this value. Where others are possible, a path fails."""


class TooLarge(Exception):
    """A limit of the compiler is passed, which ends the walk at once."""


class Unreachable(Exception):
    """The code that follows never runs."""


class Marker(NamedTuple):
    """A value that is only passed around, or whose attributes are looked up."""

    name: str


UNBOUND, RANDOM, ROW = Marker("nothing"), Marker("`random`"), Marker("`row`")


@dataclass(frozen=True)
class Named:
    """A module or a function that the language provides, by its dotted name."""

    name: str


@dataclass(frozen=True)
class Choice:
    """One of several values, by a number that is known only when the model runs."""

    index: Var
    options: tuple[Value, ...]


class Frozen(NamedTuple):
    """Why a container may not change, and the loop whose unrolling would allow it."""

    reason: str
    loop: Hashable = None
    is_copy: bool = True  # it is, or has, a copy that Python would not have made


@dataclass(eq=False)
class Thing:
    """A value with an identity. `site` names it from one walk to the next."""

    site: Hashable
    born: int
    changed: int = field(default=0, kw_only=True)
    frozen: Frozen | None = field(default=None, kw_only=True)
    origins: frozenset[Hashable] = field(default=frozenset(), kw_only=True)  # sites, of a copy
    at: Operand = field(default=0, kw_only=True)  # its place in a pool, if it lies in one

    @property
    def is_pooled(self) -> bool:
        return isinstance(self.at, Var)

    @property
    def sites(self) -> frozenset[Hashable]:
        """The sites to pool so that this container is never copied."""
        can_pool = isinstance(self, List | Dict) and (not self.frozen or self.frozen.is_copy)
        return self.origins or frozenset([self.site] if can_pool else [])


@dataclass(eq=False)
class List(Thing):
    """A list that the compiler follows item by item, or else one that lies in `slots`."""

    items: list[Value] | None = None
    slots: Any = None
    length: int | Buffer = 0  # of a list in slots
    room: int = 0  # likewise
    first_length: float = 0  # a bound on its length when it was made
    needed: float = 0  # a bound on its length at any time
    is_regular: bool = True  # it has the same length on every path
    is_array: bool = False  # it stands for an array of strings or other objects


@dataclass(eq=False)
class Dict(Thing):
    """An entry that changes while the model runs has `Slots` in place of its value."""

    entries: dict[Hashable, Value] = field(default_factory=dict)
    optional: bool = False  # some keys are added or removed on some paths only
    order: List | None = None  # the keys that such a dict has, if the model goes through them


@dataclass(eq=False)
class Memory(Thing):
    """The cells that an array shares with its views."""

    buffer: Buffer


@dataclass(eq=False)
class Array(Thing):
    """A view of memory. With a `mask` it stands for only some of its elements, as `x[x > 0]`."""

    memory: Memory
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: Operand = 0
    mask: "Mask | None" = None


class Mask(NamedTuple):
    """Keeps the first `length` places of an array, and of those the ones at which it `holds`."""

    length: Operand
    holds: Callable[[Operand], Operand] | None = None
    key: Hashable = None  # masks with equal keys hold at the same places
    site: Hashable = None  # of the selection by booleans that made it


@dataclass(eq=False)
class Series(Thing):
    """Anything that can be counted and read by position, such as a range or a zip."""

    name: str
    length: Callable[[], Operand]
    most: float  # a bound on its length
    item: Callable[[Operand], Value]
    may_resize: bool = False
    is_written_out: bool = False  # its items were computed one by one, so no loop saves code
    is_constant: bool = False  # the item at a constant place is a constant
    is_iterator: bool = False  # it can be read only once
    is_spent: bool = False


class Scope:
    """The names of one call or comprehension. `local` are those that it may ever bind."""

    def __init__(self, parent: "Scope | None", local: frozenset[str], module: Any = None) -> None:
        self.parent, self.local = parent, local
        self.module: Any = parent.module if parent else module  # None in the user's text
        self.variables: dict[str, Value] = {}
        self.shared: Dict | None = None  # those that an inner function declares `nonlocal`
        # Of a call: its function's node and `Outline`, and the labels that its jumps go to.
        self.function: object = None
        self.outline: Any = None
        self.exit: Any = None
        self.jumps: list[tuple[Any, Any]] = []


@dataclass(eq=False)
class Function(Thing):
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Value]


@dataclass(eq=False)
class Generator(Thing):
    """A generator expression. Its code runs inside the loop that reads it."""

    node: ast.GeneratorExp | ast.ListComp | ast.DictComp
    scope: Scope
    first: Value  # what its first `for` runs over, which Python evaluates at once
    is_spent: bool = False


@dataclass(eq=False)
class Method(Thing):
    owner: Value
    name: str


def options_of(value: Value) -> tuple[Value, ...]:
    """Return each thing that a value may be."""
    return value.options if isinstance(value, Choice) else (value,)


def is_number(value: Value) -> bool:
    return isinstance(value, NUMBERS)


def is_known_number(value: Value) -> bool:
    return isinstance(value, int | float)


def is_constant(value: Value) -> bool:
    """Tell whether a value is fully known and can never change, as a dict's key must be."""
    if type(value) is tuple:
        return all(map(is_constant, value))
    return value is None or isinstance(value, bool | int | float | str)


def is_identical(a: Value, b: Value) -> bool:
    if type(a) is tuple and type(b) is tuple:
        return a is b or (len(a) == len(b) and all(map(is_identical, a, b)))
    if type(a) is type(b) and type(a) in _OF_NUMPY:
        a, b = with_type(a, of_numpy=False), with_type(b, of_numpy=False)
    return is_same(a, b) or (isinstance(a, Named) and a == b)


def describe(value: Value) -> str:
    """Name a value's type for a message."""
    if is_number(value):
        return {"bool": "a boolean", "int": "a whole number", "float": "a float"}[kind_of(value)]
    if isinstance(value, Choice):
        return " or ".join(dict.fromkeys(map(describe, value.options)))
    if isinstance(value, Marker):
        return value.name
    if isinstance(value, Named):
        return f"`{value.name.removeprefix('builtins.')}`"
    if isinstance(value, Series):
        return f"`{value.name}`"
    names = {str: "a string", tuple: "a tuple", List: "a list", Dict: "a dict", Array: "an array"}
    others = {type(None): "None", Generator: "a generator", slice: "a slice"}
    return (names | others).get(type(value), "a function")
