"""Dicts, whose keys are constants. An entry that changes while the model runs lies in a slot."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import pairwise

from jointrank.errors import show, suggest
from jointrank.model.front import (
    calls,
    choices,
    control,
    items,
    lists,
    operators,
    pools,
    series,
    slots,
)
from jointrank.model.front.context import Context, Unroll
from jointrank.model.front.values import (
    UNBOUND,
    Choice,
    Dict,
    List,
    Marker,
    Mistake,
    Refusal,
    Series,
    Value,
    describe,
    is_constant,
    is_number,
    options_of,
)
from jointrank.model.typed import Operand, Var

_NO_KEY = Marker("a key that the dict lacks")
_FEW = 16  # turns of a loop that is unrolled even if they add fewer keys than that
_MANY = 64  # turns past which a loop that adds a number in each is not unrolled
FIXED_KEYS = "a dict's keys must be constants; give it every key at the start, or use a list"


def new(c: Context, entries: Mapping[Hashable, Value], order: Value = None) -> Dict:
    """Make a dict. If it lacks some of these keys on some paths, `order` lists those it has."""
    c.exert(len(entries))
    made = c.new(Dict, dict(entries))
    if order is not None:
        _make_optional(c, made)
    later = c.fact("optional", made.site)
    made.optional, keys = later is not None, tuple(dict.fromkeys([*entries, *(later or ())]))
    if made.site in c.facts.pooled:
        pools.admit(c, made, pools.DictLayout(keys, made.optional))
        for key, cell in made.entries.items():
            cell.put(made.at, entries.get(key, UNBOUND), made)
        return made
    for key in keys:
        if key not in entries or c.fact("stored", made.site, key):
            _store(c, made, key)
    if c.fact("ordered", made.site):
        made.order = lists.collect(c, tuple(entries) if order is None else order)
    return made


def _make_optional(c: Context, held: Dict, *keys: Hashable) -> None:
    """Note that a dict's keys differ from path to path, and that these may be among them."""
    known = c.fact("optional", held.site)
    later = tuple(dict.fromkeys([*(known or ()), *keys]))
    if later != known:
        c.learn("optional", held.site, value=later)
        c.at_the_end.append(c.facts.forget_shapes)  # which have the keys as they were
    held.optional = True


def _store(c: Context, held: Dict, key: Hashable) -> slots.Slots:
    value = held.entries.get(key, UNBOUND)
    if not isinstance(value, slots.Slots):
        c.learn("stored", held.site, key)
        c.is_stale |= not c.is_straight_from(held)  # its first value was not stored
        cell = held.entries[key] = slots.Slots(c, 1, (held.site, key))
        cell.widen([value], slots.Rule())
        cell.write(0, value, slots.Rule())
    return held.entries[key]  # type: ignore[no-any-return]


def keys_of(held: Dict) -> list[Hashable]:
    """Return the keys of a dict that must have the same ones on every path."""
    if held.optional:
        raise Refusal(
            "this dict has other keys on some paths than on others, which is not supported here; "
            "give it every key at the start, as in {key: 0 for key in KEYS}"
        )
    return list(held.entries)


def present_keys(c: Context, held: Dict) -> List | tuple[Hashable, ...]:
    """Return the keys that a dict has on this path, in the order in which it gained them."""
    if not held.optional or held.is_pooled:
        return tuple(keys_of(held))
    c.learn("ordered", held.site)
    return held.order or tuple(held.entries)


def view(c: Context, held: Dict, name: str) -> Series:
    """Return what the method `keys`, `values` or `items` does."""
    keys = series.of(c, present_keys(c, held))

    def item(place: Operand) -> Value:
        key = keys.item(place)
        if name == "keys":
            return key
        return get(c, held, key) if name == "values" else (key, get(c, held, key))

    made = c.new(Series, f"dict.{name}", keys.length, keys.most, item, keys.may_resize)
    made.is_written_out = not held.optional
    return made


def read(c: Context, held: Dict, key: Hashable) -> Value:
    """Return the entry of a constant key, which is `UNBOUND` where the dict lacks it."""
    value = held.entries.get(key, UNBOUND)
    if c.is_wide and isinstance(value, Var):  # then all the arms become one load
        value = _store(c, held, key)
    return value.read(held.at) if isinstance(value, slots.Slots) else value


def _located(c: Context, held: Dict, key: Value) -> Value:
    """Return a constant key, or a choice among constant ones, that stands for `key`."""
    options = options_of(key)
    if all(map(is_constant, options)):
        return key
    if not all(is_number(each) or type(each) is tuple or is_constant(each) for each in options):
        raise Mistake(f"{describe(key)} cannot be a dict's key; use a string, a number or a tuple")
    keys: list[Value] = list(held.entries)
    if not keys:
        c.needs_constant(FIXED_KEYS)
    index: Operand = len(keys)
    is_run = all(isinstance(each, int) for each in keys) and all(
        b - a == 1 for a, b in pairwise(keys)
    )
    if is_run and isinstance(key, Var) and key.kind == "int":
        place = c.emit("sub", key, keys[0])
        index = c.emit("select", c.emit("within", place, len(keys)), place, index)
    else:
        for place, each in enumerate(keys):
            index = c.emit("select", operators.equal(c, key, each), place, index)
    return choices.pick(c, index, [*keys, _NO_KEY])


def _lacks(c: Context, held: Dict, key: Value) -> str:
    if key is _NO_KEY or c.is_wide:  # many arms that fail alike can become one
        return "the dict has no such key; give it every key at the start"
    names = [each for each in held.entries if isinstance(each, str) and each != key]
    advice = f"; {suggest(key, names)}" if isinstance(key, str) and 0 < len(names) < 200 else ""
    return f"the dict has no key {show(key)}{advice}"


def get(c: Context, held: Dict, key: Value, default: Value = UNBOUND) -> Value:
    def entry(known: Value) -> Value:
        value = read(c, held, known)
        if default is UNBOUND:
            return choices.narrowed(c, value, _is_bound, lambda _: _lacks(c, held, known))
        options = options_of(value)
        filled = [default if each is UNBOUND else each for each in options]
        return choices.pick(c, value.index if isinstance(value, Choice) else 0, filled)

    return choices.dispatch(c, _located(c, held, key), entry)


def found_key(c: Context, container: Value, key: Value) -> Value:
    """Narrow a key that has just been read, so that a store under it adds no key to a dict."""
    held = options_of(container)
    if not all(isinstance(each, Dict) for each in held) or not isinstance(key, Choice):
        return key

    def may_be_found(option: Value) -> bool:
        return not is_constant(option) or any(option in each.entries for each in held)

    return choices.narrowed(c, key, may_be_found, lambda other: _lacks(c, held[0], other))


def _is_bound(value: Value) -> bool:
    return value is not UNBOUND


def contains(c: Context, held: Dict, key: Value) -> Operand:
    return bool(held.entries) and _has(c, held, _located(c, held, key))


def _has(c: Context, held: Dict, located: Value) -> Operand:
    def has(known: Value) -> Value:
        return choices.dispatch(c, read(c, held, known), _is_bound)

    return choices.dispatch(c, located, has)  # type: ignore[no-any-return]


def put(c: Context, held: Dict, key: Value, value: Value, *, is_assigned: bool = False) -> None:
    """Do `held[key] = value`. `is_assigned` tells that the model says just that."""
    c.change(held)
    is_counter, key = isinstance(key, Var) and key in c.most, _located(c, held, key)
    options = options_of(key)
    nearest = c.regions[-1] if c.regions and not held.is_pooled else None
    if nearest and nearest.can_unroll and nearest.start > held.born:
        is_new = any(each is not _NO_KEY and each not in held.entries for each in options)
        has_key_each = is_new and nearest.most <= max(len(options), _FEW)
        is_long = nearest.most > _MANY and is_assigned and c.is_on_a_path and is_number(value)
        if (has_key_each and not is_long) or (is_counter and nearest.most > len(held.entries)):
            raise Unroll(nearest)  # so that the keys are constants, and the same on every path
    if order := held.order:
        known = choices.narrowed(c, key, _is_a_key, lambda other: _lacks(c, held, other))
        control.branch(c, _has(c, held, key), lambda: None, lambda: lists.append(c, order, known))
        order.needed, order.is_regular = min(order.needed, len(held.entries) + 1), False
    choices.dispatch(c, key, lambda known: _replace(c, held, known, value))


def _is_a_key(value: Value) -> bool:
    return value is not _NO_KEY


def _replace(c: Context, held: Dict, key: Hashable, value: Value) -> None:
    """Give a constant key a value, or remove it if the value is `UNBOUND`."""
    if key is _NO_KEY or (value is UNBOUND and key not in held.entries):
        raise Mistake(_lacks(c, held, key))
    is_plain = not isinstance(held.entries.get(key), slots.Slots) and c.is_straight_from(held)
    if is_plain and value is not UNBOUND:
        held.entries[key] = value
        if c.fact("stored", held.site, key):
            _store(c, held, key)
    elif is_plain and not held.optional:
        del held.entries[key]
    else:
        if key not in held.entries or value is UNBOUND:
            _make_optional(c, held, key)
        _store(c, held, key).put(held.at, value, held)


def pop(c: Context, held: Dict, key: Value, default: Value = UNBOUND) -> Value:
    c.change(held)
    value, located = get(c, held, key, default), _located(c, held, key)

    def remove() -> None:
        if held.order:
            calls.prelude(c, "remove", held.order, key)
        choices.dispatch(c, located, lambda known: _replace(c, held, known, UNBOUND))

    control.branch(c, default is UNBOUND or _has(c, held, located), remove, lambda: None)
    return value


def copy(c: Context, source: Value) -> Dict:
    """Return `dict(source)`."""
    if _have_fixed_keys(source):
        return new(c, entries_of(c, source))
    update(c, made := new(c, {}), source)
    return made


def _have_fixed_keys(source: Value) -> bool:
    """Tell whether a value is a dict with the same keys on every path."""
    options = options_of(source)
    are_plain = all(isinstance(each, Dict) and not each.optional for each in options)
    return are_plain and all([*each.entries] == [*options[0].entries] for each in options)


def entries_of(c: Context, source: Value) -> dict[Hashable, Value]:
    """Return the entries of a dict, or those that a sequence of pairs describes."""
    if not (isinstance(source, Dict) or _have_fixed_keys(source)):
        source = copy(c, source)
    if isinstance(source, Dict):
        return {key: read(c, source, key) for key in keys_of(source)}
    return {key: items.get(c, source, key) for key in source.options[0].entries}


def update(c: Context, held: Dict, source: Value) -> None:
    if _have_fixed_keys(source):
        for key, value in entries_of(c, source).items():
            put(c, held, key, value)
        return
    if isinstance(source, Choice):
        choices.dispatch(c, source, lambda option: update(c, held, option))
        return

    def add(pair: Value) -> None:
        key, value = items.unpacked(c, pair, 2)
        put(c, held, key, value)

    pairs = view(c, source, "items") if isinstance(source, Dict) else source
    control.each(c, pairs, add, control.Loop())
