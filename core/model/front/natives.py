"""The names that the language provides, and the built-in functions among them."""

from __future__ import annotations

import difflib
import functools
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence

from jointrank.model.errors import IN_PLACE_OF
from jointrank.model.front import (
    arrays,
    calls,
    choices,
    dicts,
    draws,
    items,
    lists,
    numeric,
    operators,
    scalars,
    selections,
    series,
    sorting,
)
from jointrank.model.front.context import Context
from jointrank.model.front.values import (
    UNBOUND,
    Array,
    Choice,
    Dict,
    Generator,
    List,
    Mistake,
    Named,
    Refusal,
    Series,
    Value,
    describe,
    is_constant,
    is_number,
    is_numpy,
    options_of,
    with_type,
)
from jointrank.model.typed import Operand

_MODULES = ("math", "numpy", "numpy.linalg", "scipy", "scipy.stats", "scipy.stats.norm", "copy")
_DRAW = "a model draws only from the parameter `random` of path(random)"
_ADVICE = {
    "builtins.set": "use a list, or a list of booleans with one for each member",
    "builtins.isinstance": "give each name one type",
    "builtins.open": "read files before the model, and let it use the values",
    "builtins.next": "write a `for` loop that returns or breaks at the first item",
    "math.fsum": "write sum(...)",
    "numpy.append": "append to a list, or fill an array that is made at its full size",
    "numpy.bincount": "start from np.zeros(n), and add to its elements in a loop",
    "numpy.empty_like": "write np.zeros_like(a)",
    "numpy.full_like": "write np.zeros_like(a) + value",
    "numpy.linalg.norm": "write np.sqrt(np.sum(v * v))",
    **dict.fromkeys(("numpy.stack", "numpy.vstack"), "write np.array([a, b])"),
    **dict.fromkeys(
        ("numpy.percentile", "numpy.quantile"),
        "sort the values, and take the one at the place that you need",
    ),
    "numpy.searchsorted": "count the elements below the value, as in (a < x).sum()",
    "scipy.stats.norm.pdf": "write exp(-z * z / 2) / sqrt(2 * pi)",
    "scipy.stats.norm.sf": "write norm.cdf(-z)",
    "numpy.nan": "a measure must be a number, so use math.inf for what never happens",
}
_SHUFFLE = "order = random.choice(n, size=n, replace=False)"
_OTHER_DRAWS = {
    **dict.fromkeys(("gauss", "normalvariate", "randn"), "random.normal(mean, deviation)"),
    **dict.fromkeys(("randint", "randrange"), "random.integers(low, high), which leaves out high"),
    **dict.fromkeys(("shuffle", "permutation", "permuted"), _SHUFFLE),
    "rand": "random.random()",
    "expovariate": "random.exponential(1 / rate)",
    "betavariate": "random.beta(a, b)",
    "gammavariate": "random.gamma(shape, scale)",
    "lognormvariate": "random.lognormal(mean, sigma)",
    "choices": "random.choice(items, size=k, p=chances)",
    "sample": "random.choice(items, size=k, replace=False)",
    "dirichlet": "random.gamma(alphas), divided by its sum",
    "multinomial": "random.choice(n, size=trials, p=chances), and count",
    "negative_binomial": "random.poisson(random.gamma(n, (1 - p) / p))",
    "chisquare": "random.gamma(df / 2, 2)",
    "geometric": "ceil(random.exponential() / -log1p(-p))",
    "triangular": "random.beta(a, b), or the inverse of its distribution at random.random()",
}


def draw_for(name: str) -> str | None:
    """Say what to write in place of a way to draw that `random` lacks."""
    return _OTHER_DRAWS.get(name)


def look_up(name: str) -> Value:
    """Return the module, function or constant that has a dotted name."""
    if name in (*_MODULES, "random", "numpy.random"):  # the last two are refused when they are used
        return Named(name)
    if name not in table():
        raise Refusal(unsupported(name))
    return Named(name) if callable(table()[name]) else table()[name]


def unsupported(name: str) -> str:
    module, _, last = name.rpartition(".")
    if "random" in name.split(".")[:2] or last == "rvs":
        own = f"random.{last}(...)" if module and last in draws.methods() else "random.normal(...)"
        return f"{name} cannot be used: {_DRAW}, so write {draw_for(last) or own}"
    advice = _ADVICE.get(name) or IN_PLACE_OF.get(name.partition(".")[0])
    if module == "numpy" and re.fullmatch(r"(u?int|float)(8|16|32|64)", last):
        advice = "use float, int or bool, which have 64 bits"
    if not advice and (module in (*_MODULES, "builtins") or module in table()):
        known = [each.rpartition(".")[2] for each in table() if each.rpartition(".")[0] == module]
        nearest = difflib.get_close_matches(last[:64], known, 1, 0.8)
        advice = f"did you mean {nearest[0]!r}?" if nearest else "write it as a helper function"
    advice = advice or "a model may import only math, numpy and scipy.stats.norm"
    return f"{name.removeprefix('builtins.')} is not supported; {advice}"


def invoke(
    c: Context,
    name: str,
    native: Callable[..., Value],
    args: Sequence[Value],
    named: Mapping[str, Value],
    *,
    is_method: bool = False,
) -> Value:
    """Call a function of the compiler's with a model's arguments, if they fit its signature."""
    try:
        _signature(native).bind(c, *args, **named)
    except TypeError as error:
        takes = ", ".join(list(_signature(native).parameters)[1 + is_method :])
        raise Refusal(f"{name}(): {error}; a model may write {name}({takes})") from None
    return native(c, *args, **named)


_signature = functools.cache(inspect.signature)


def constant(c: Context, value: Value, what: str) -> Value:
    if not is_constant(value):
        c.needs_constant(f"{what} must be a constant, and cannot depend on an input or a draw")
    return value


def as_text(c: Context, value: Value = "", form: str = "") -> Value:
    def written(option: Value) -> str:
        known = constant(c, option, "what goes into a string")
        if any(map(str.isdigit, form)) and len(form) > 4:
            raise Refusal("this format is too wide for a name")
        try:
            return operators.short_text(format(with_type(known, of_numpy=False), form))
        except (TypeError, ValueError) as error:
            raise Mistake(f"this cannot be formatted: {error}") from None

    return choices.dispatch(c, value, written)


def _range(c: Context, first: Value, stop: Value = UNBOUND, step: Value = 1, /) -> Series:
    bounds = (0, first) if stop is UNBOUND else (first, stop)
    return series.counting(c, *(choices.whole(c, e, "range()'s argument") for e in (*bounds, step)))


def _zip(c: Context, /, *values: Value, strict: Value = False) -> Series:
    if constant(c, strict, "strict"):
        lengths = [series.of(c, each).length() for each in values]
        for length in lengths[1:]:
            c.require(c.emit("eq", length, lengths[0]), "zip() has arguments of different lengths")
    return series.zipped(c, values)


def _len(c: Context, value: Value, /) -> Value:
    if isinstance(value, Array) and value.mask:
        return selections.length_of(c, value)
    if isinstance(value, List):
        return lists.length_of(c, value)
    found = series.of(c, value)
    if found.is_iterator:
        raise Mistake(f"{describe(found)} has no length; take that of list(...) of it")
    return found.length()


def _extreme(greatest: bool) -> Callable[..., Value]:
    def find(c: Context, /, *args: Value, key: Value = None, default: Value = UNBOUND) -> Value:
        if len(args) > 1 and key is None and all(map(is_number, args)):
            best = args[0]
            for other in args[1:]:
                best = scalars.extreme(c, best, other, greatest=greatest, keeps_nan=False)
            return best
        given = args[0] if len(args) == 1 else args
        if key is None:
            best = calls.prelude(c, "extreme", given, greatest)
        else:
            best = calls.prelude(c, "extreme_by", given, greatest, key)
        if default is not UNBOUND:
            return choices.dispatch(c, best, lambda each: default if each is None else each)
        message = f"{'max' if greatest else 'min'}() is given no items; give it a default"
        if best is None:
            c.fail(message)
        return choices.narrowed(c, best, lambda each: each is not None, lambda _: message)

    return find


def _float(c: Context, value: Value = 0.0, /) -> Operand:
    if not isinstance(value, str):
        return plain(c, scalars.real(c, choices.number(c, value)))
    try:
        return float(value)
    except ValueError:
        raise Mistake("float() cannot read this string") from None


def plain(c: Context, value: Operand) -> Operand:
    """Return a number of Python's own type, where it may have been one of NumPy's."""
    return c.typed(value, of_numpy=False)  # type: ignore[no-any-return]


def _round(c: Context, /, number: Value, ndigits: Value = None) -> Operand:
    x = choices.number(c, number)
    if ndigits is None:
        return plain(c, scalars.to_whole(c, x, "rint"))
    return scalars.rounded(c, x, numeric.digits_of(c, ndigits), as_numpy=is_numpy(x))


def _dict(c: Context, source: Value = (), /, **more: Value) -> Dict:
    made = dicts.copy(c, source)
    for key, value in more.items():
        dicts.put(c, made, key, value)
    return made


def _tuple(c: Context, value: Value = (), /) -> Value:
    return c.tuple_of(items.unpacked(c, value))


def _map(c: Context, function: Value, /, *values: Value) -> Generator:
    given = [lists.collect(c, each) if isinstance(each, Generator) else each for each in values]
    return calls.prelude(c, "mapped", function, series.zipped(c, given))  # type: ignore[no-any-return]


def _filter(c: Context, function: Value, value: Value, /) -> Value:
    return calls.prelude(c, "filtered", function or Named("builtins.bool"), value)


def copied(c: Context, value: Value, /, *, deep: bool = False) -> Value:
    def inner(item: Value) -> Value:
        return copied(c, item, deep=True) if deep else item

    if not deep and all(isinstance(each, Dict) for each in options_of(value)):
        return dicts.copy(c, value)
    if not deep and isinstance(value, Choice) and lists.is_plain(value):
        return lists.collect(c, value)
    if isinstance(value, Choice) and not all(map(is_constant, value.options)):
        return choices.dispatch(c, value, lambda option: copied(c, option, deep=deep))
    if isinstance(value, Dict):
        return dicts.new(c, {key: inner(each) for key, each in dicts.entries_of(c, value).items()})
    if isinstance(value, List):
        if value.items is not None:
            made = lists.new(c, [inner(each) for each in value.items])
        else:
            length, room = lists.length_of(c, value), lists.room_of(value)
            made = lists.build(c, length, room, lambda place: inner(lists.read(c, value, place)))
        made.is_array = value.is_array
        return made
    if isinstance(value, Array):
        return arrays.copy(c, value)
    return tuple(map(inner, value)) if type(value) is tuple else value


_BUILTINS: dict[str, Callable[..., Value]] = {
    "abs": lambda c, x, /: (
        numeric.absolute(c, x)
        if isinstance(x, Array) or is_numpy(x)
        else scalars.absolute(c, choices.number(c, x))
    ),
    "all": lambda c, value, /: calls.prelude(c, "all_of", value),
    "any": lambda c, value, /: calls.prelude(c, "any_of", value),
    "bool": lambda c, value=False, /: plain(c, operators.truth(c, value)),
    "dict": _dict,
    "divmod": lambda c, a, b, /: (operators.binary(c, "//", a, b), operators.binary(c, "%", a, b)),
    "enumerate": lambda c, /, iterable, start=0: series.enumerated(
        c, iterable, choices.whole(c, start, "start")
    ),
    "filter": _filter,
    "float": _float,
    "int": lambda c, x=0, /: plain(c, scalars.to_whole(c, choices.number(c, x))),
    "len": _len,
    "list": lambda c, value=(), /: lists.collect(c, value),
    "map": _map,
    "max": _extreme(True),
    "min": _extreme(False),
    "pow": lambda c, a, b, /: operators.binary(c, "**", a, b),
    "print": lambda c, /, *_, **__: None,
    "range": _range,
    "reversed": lambda c, value, /: series.backwards(c, value),
    "round": _round,
    "sorted": lambda c, value, /, *, key=None, reverse=False: sorting.sorted_list(
        c, value, key, reverse
    ),
    "str": lambda c, value="", /: as_text(c, value),
    "sum": lambda c, value, /, start=0: calls.prelude(c, "total", value, start),
    "tuple": _tuple,
    "zip": _zip,
}


@functools.cache
def table() -> dict[str, Value]:
    """Return every function and constant by its dotted name."""
    constants = {"pi": math.pi, "e": math.e, "inf": math.inf}
    return {
        **{f"builtins.{name}": each for name, each in _BUILTINS.items()},
        **{f"{module}.{name}": x for module in ("math", "numpy") for name, x in constants.items()},
        **numeric.functions(),
        "math.tau": math.tau,
        "numpy.newaxis": None,
        "copy.copy": lambda c, value, /: copied(c, value),
        "copy.deepcopy": lambda c, value, /: copied(c, value, deep=True),
    }
