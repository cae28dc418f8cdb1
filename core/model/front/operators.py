"""Operators on values of any type."""

from __future__ import annotations

from jointrank.model.front import (
    arrays,
    calls,
    choices,
    control,
    dicts,
    items,
    lists,
    matrices,
    objects,
    scalars,
)
from jointrank.model.front.context import Context
from jointrank.model.front.values import (
    Array,
    Choice,
    Dict,
    List,
    Mistake,
    Named,
    Refusal,
    Series,
    Thing,
    Value,
    describe,
    is_constant,
    is_number,
    is_numpy,
    options_of,
)
from jointrank.model.typed import Operand, Var, kind_of

MOST_CHARACTERS = 1000


def _may_be(value: Value, *types: type) -> bool:
    options = options_of(value)
    return any(isinstance(each, types) for each in options)


def truth(c: Context, value: Value) -> Operand:
    """Return `bool(value)`."""
    if is_number(value):
        holds = scalars.is_true(c, value)
        return holds if isinstance(holds, Var) else bool(holds)
    if isinstance(value, Choice):
        return choices.dispatch(c, value, lambda option: truth(c, option))  # type: ignore[no-any-return]
    if isinstance(value, List):
        return c.emit("ne", lists.length_of(c, value), 0)
    if isinstance(value, Dict):
        return truth(c, dicts.present_keys(c, value))
    if isinstance(value, Series) and not value.is_iterator:
        return c.emit("ne", value.length(), 0)
    if isinstance(value, Array):
        raise Mistake("an array is neither true nor false; use .any() or .all()")
    return bool(value)


def binary(c: Context, op: str, a: Value, b: Value) -> Value:
    if is_number(a) and is_number(b):
        return c.typed(scalars.arithmetic(c, op, a, b), of_numpy=is_numpy(a, b))
    if not any(_may_be(each, List, Array, tuple, str, Dict) for each in (a, b)):
        return binary(c, op, choices.number(c, a), choices.number(c, b))
    if isinstance(a, Choice):
        return choices.dispatch(c, a, lambda option: binary(c, op, option, b))
    if isinstance(b, Choice):
        return choices.dispatch(c, b, lambda option: binary(c, op, a, option))
    if op == "@":
        return matrices.product(c, a, b)
    if isinstance(a, Array) or isinstance(b, Array):
        return arrays.elementwise(
            c, lambda x, y: scalars.arithmetic(c, op, x, y, in_array=True), a, b
        )
    return _of_containers(c, op, *((b, a) if op == "*" and is_number(a) else (a, b)))


def _of_containers(c: Context, op: str, a: Value, b: Value) -> Value:
    if objects.may_be(a) or objects.may_be(b):
        raise Refusal(f"{op} is not supported on an array of strings; make it a list")
    if op == "+" and type(a) is type(b) and isinstance(a, List):
        return lists.concatenated(c, a, b)
    if op == "+" and type(a) is type(b) and isinstance(a, tuple | str):
        return _short(c, a + b)
    if op == "|" and isinstance(a, Dict) and isinstance(b, Dict):
        return dicts.new(c, dicts.entries_of(c, a) | dicts.entries_of(c, b))
    if op == "*" and is_number(b) and isinstance(a, List):
        return lists.repeated(c, a, b)
    if op == "*" and is_number(b) and isinstance(a, tuple | str):
        times = choices.whole(c, b, "the count of repeats")
        if isinstance(times, Var):
            c.needs_constant(f"{describe(a)} can be repeated only a constant number of times")
        c.check_elements(max(len(a), 1) * times)
        return _short(c, a * int(times))
    if op == "%" and isinstance(a, str):
        raise Refusal("% on a string is not supported; write an f-string")
    advice = "; make the list an array with np.array(...)" if List in (type(a), type(b)) else ""
    raise Mistake(f"{op} cannot be applied to {describe(a)} and {describe(b)}{advice}")


def _short(c: Context, value: Value) -> Value:
    c.exert(len(value) // 16)
    c.check_elements(len(value))
    return short_text(value) if isinstance(value, str) else c.tuple_of(value)


def short_text(text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        raise Refusal(f"a string that is put together may have {MOST_CHARACTERS:,} characters")
    return text


def in_place(c: Context, op: str, target: Value, value: Value) -> Value:
    """Return the result of `target op= value`. A list, a dict or an array is changed itself."""
    if isinstance(target, Choice) and _may_be(target, List, Array, Dict):
        return choices.dispatch(c, target, lambda option: in_place(c, op, option, value))
    if isinstance(target, List) and op == "+" and not (_may_be(value, Array) or target.is_array):
        calls.prelude(c, "extend", target, lists.collect(c, value))
    elif isinstance(target, List) and op == "*":
        lists.replace_all(c, target, binary(c, op, target, value))
    elif isinstance(target, Dict) and op == "|":
        dicts.update(c, target, value)
    elif isinstance(target, Array):
        arrays.fill(c, target, binary(c, op, target, value), may_truncate=False)
    else:
        return binary(c, op, target, value)
    return target


def is_changed_in_place(old: Value, new: Value, index: Value) -> bool:
    """Tell whether `container[index] op= value` is complete without assigning its result."""
    is_view = not any(map(items.is_array_like, items.parts_of(index)))
    is_copy = (_may_be(old, Array) and not is_view) or (type(index) is slice and _may_be(old, List))
    return new is old and isinstance(old, Thing) and not is_copy


def unary(c: Context, op: str, value: Value) -> Value:
    in_array = _may_be(value, Array)

    def apply(x: Operand) -> Operand:
        if op == "~":
            return scalars.inverted(c, x, in_array=in_array)
        if kind_of(x) == "bool":
            if in_array:
                raise Mistake(f"NumPy cannot apply {op} to booleans; use ~ or .astype(int)")
            if is_numpy(x):
                raise Refusal(f"NumPy cannot apply {op} to a boolean; write int(...) around it")
            x = c.convert(x, "int")
        return scalars.negative(c, x) if op == "-" else x

    return arrays.elementwise(c, apply, value) if in_array else apply(choices.number(c, value))


def compare(c: Context, op: str, a: Value, b: Value) -> Value:
    if op in ("in", "not in"):
        found = c.typed(contains(c, b, a), of_numpy=False)
        return found if op == "in" else c.emit("not", found)
    if op in ("is", "is not"):
        same = _is(c, a, b)
        return same if op == "is" else c.emit("not", same)
    if is_number(a) and is_number(b):
        return scalars.compare(c, op, a, b)
    if objects.may_be(a) or objects.may_be(b):
        if op not in ("==", "!="):
            raise Refusal(f"{op} is not supported on an array of strings; write a comprehension")
        same = objects.are_equal(c, a, b)
        return same if op == "==" else unary(c, "~", same)
    if _may_be(a, Array) or _may_be(b, Array):
        return arrays.elementwise(c, lambda x, y: scalars.compare(c, op, x, y), a, b)
    if op in ("==", "!="):
        return equal(c, a, b) if op == "==" else c.emit("not", equal(c, a, b))
    return _ordered(c, op, a, b)


def _is(c: Context, a: Value, b: Value) -> Value:
    if isinstance(a, Choice):
        return choices.dispatch(c, a, lambda option: _is(c, option, b))
    if isinstance(b, Choice):
        return _is(c, b, a)
    if is_number(a) and is_number(b):
        if kind_of(a) != "bool" or kind_of(b) != "bool":
            raise Refusal("`is` does not compare numbers; write ==")
        if is_numpy(a, b):
            raise Refusal("one of NumPy's booleans is never Python's True or False; write ==")
        return equal(c, a, b)
    if isinstance(a, Thing) and isinstance(b, Thing) and a is not b:
        for each in (a, b):
            if each.frozen and each.frozen.is_copy:
                c.thaw(each, "`is` cannot follow containers that a loop makes; compare places")
        if a.is_pooled and a.site == b.site:
            return c.emit("eq", a.at, b.at)
    elif isinstance(a, tuple | str) and type(a) is type(b):
        raise Refusal(f"`is` does not compare the value of {describe(a)}; write ==")
    return a is b or (isinstance(a, Named) and a == b)


def _as_ranks(c: Context, a: Value, b: Value) -> tuple[Operand, Operand] | None:
    """Return numbers that compare as two strings do, if both values are always strings."""
    left, right = (options_of(each) for each in (a, b))
    if not all(isinstance(each, str) for each in (*left, *right)):
        return None
    ranks = {text: rank for rank, text in enumerate(sorted({*left, *right}))}
    first, second = (
        choices.pick(c, v.index, [ranks[text] for text in v.options])
        if isinstance(v, Choice)
        else ranks[v]
        for v in (a, b)
    )
    return first, second


def equal(c: Context, a: Value, b: Value) -> Value:
    """Return `a == b`, for values that are not arrays."""
    c.exert()
    if is_number(a) and is_number(b):
        return scalars.compare(c, "==", a, b)
    if isinstance(a, Choice) and isinstance(b, Choice) and (ranks := _as_ranks(c, a, b)):
        return c.emit("eq", *ranks)
    if isinstance(a, Choice):
        return choices.dispatch(c, a, lambda option: equal(c, option, b))
    if isinstance(b, Choice):
        return equal(c, b, a)
    if isinstance(a, Array | Series) or isinstance(b, Array | Series):
        raise Refusal(f"== cannot compare {describe(a)} with {describe(b)} here; use list(...)")
    if type(a) is not type(b):
        return False
    if isinstance(a, List):
        return calls.prelude(c, "are_equal", a, b)
    if isinstance(a, Dict):
        if set(dicts.keys_of(a)) != set(dicts.keys_of(b)):
            return False
        a, b = (tuple(dicts.read(c, each, key) for key in a.entries) for each in (a, b))
    if type(a) is not tuple:
        return a == b if is_constant(a) or isinstance(a, Named) else a is b
    same: Operand = len(a) == len(b)
    for x, y in zip(a, b, strict=False):
        same = same if same is False else c.emit("and", same, equal(c, x, y))
    return c.typed(same, of_numpy=False)


def _ordered(c: Context, op: str, a: Value, b: Value) -> Value:
    if ranks := _as_ranks(c, a, b):
        return scalars.compare(c, op, *ranks)
    if not (_may_be(a, tuple, List) and _may_be(b, tuple, List)):
        return scalars.compare(c, op, choices.number(c, a), choices.number(c, b))
    if isinstance(a, Choice):
        return choices.dispatch(c, a, lambda option: _ordered(c, op, option, b))
    if isinstance(b, Choice):
        return choices.dispatch(c, b, lambda option: _ordered(c, op, a, option))
    if type(a) is not type(b):
        raise Mistake(f"{op} cannot compare {describe(a)} with {describe(b)}")
    if isinstance(a, List):
        if a.items is None or b.items is None:
            raise Refusal(f"{op} cannot compare lists that change; compare tuples")
        a, b = tuple(a.items), tuple(b.items)
    if not (a and b):
        return scalars.compare(c, op, len(a), len(b))
    if all(map(is_number, (*a, *b))):  # these cannot fail, so they need no branch
        rest = _ordered(c, op, a[1:], b[1:])
        return c.emit("select", equal(c, a[0], b[0]), rest, compare(c, op, a[0], b[0]))
    return control.branch(
        c,
        equal(c, a[0], b[0]),
        lambda: _ordered(c, op, a[1:], b[1:]),
        lambda: truth(c, compare(c, op, a[0], b[0])),
    )


def contains(c: Context, container: Value, item: Value) -> Value:
    if isinstance(container, Choice):
        return choices.dispatch(c, container, lambda option: contains(c, option, item))
    if isinstance(container, Dict):
        return dicts.contains(c, container, item)
    if isinstance(container, str):
        text = choices.narrowed(
            c, item, lambda each: isinstance(each, str), lambda _: "only a string is in a string"
        )
        return choices.dispatch(c, text, lambda option: option in container)
    followed = container.items if isinstance(container, List) else container
    if not isinstance(followed, tuple | list) or len(followed) > 64:
        return calls.prelude(c, "contains", container, item)
    found: Operand = False
    for each in followed:
        found = c.emit("or", found, equal(c, item, each))
    return found
