"""Dicts, whose keys are constants. An entry that changes while the model runs lies in a slot."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import pairwise

from jointrank.errors import show, suggest
from jointrank.model.front import choices, control, items, operators, slots
from jointrank.model.front.context import Context, Unroll
from jointrank.model.front.values import (
    UNBOUND,
    Choice,
    Dict,
    Marker,
    Mistake,
    Refusal,
    Value,
    describe,
    is_constant,
    is_number,
)
from jointrank.model.typed import Operand, Var

_NO_KEY = Marker("a key that the dict lacks")
FIXED_KEYS = "a dict's keys must be constants; give it every key at the start, or use a list"


def new(c: Context, entries: Mapping[Hashable, Value]) -> Dict:
    c.exert(len(entries))
    made = c.new(Dict, dict(entries))
    for key in entries:
        if c.fact("stored", made.site, key):
            _store(c, made, key)
    for key in c.fact("optional", made.site) or ():
        if key not in entries:
            _store(c, made, key)
            made.optional = True
    return made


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
    if held.optional:
        raise Refusal(
            "this dict gains keys on some paths only, so it cannot be counted or looped over; "
            "give it every key at the start, as in {key: 0 for key in KEYS}"
        )
    return list(held.entries)


def read(c: Context, held: Dict, key: Hashable) -> Value:
    """Return the entry of a constant key, which is `UNBOUND` where the dict lacks it."""
    value = held.entries.get(key, UNBOUND)
    if c.is_wide and isinstance(value, Var):  # then all the arms become one load
        value = _store(c, held, key)
    return value.read(0) if isinstance(value, slots.Slots) else value


def _located(c: Context, held: Dict, key: Value) -> Value:
    """Return a constant key, or a choice among constant ones, that stands for `key`."""
    options = key.options if isinstance(key, Choice) else [key]
    if all(map(is_constant, options)):
        return key
    if not all(is_number(each) or type(each) is tuple or is_constant(each) for each in options):
        raise Mistake(f"{describe(key)} cannot be a dict's key; use a string, a number or a tuple")
    keys: list[Value] = list(held.entries)
    if not keys:
        c.needs_constant(FIXED_KEYS)
    index: Operand = len(keys)
    is_run = all(type(each) is int for each in keys) and all(b - a == 1 for a, b in pairwise(keys))
    if is_run and isinstance(key, Var) and key.kind == "int":
        place = c.emit("sub", key, keys[0])
        index = c.emit("select", c.emit("within", place, len(keys)), place, index)
    else:
        for place, each in enumerate(keys):
            index = c.emit("select", operators.equal(c, key, each), place, index)
    return choices.pick(c, index, [*keys, _NO_KEY])


def _lacks(held: Dict, key: Value) -> str:
    if key is _NO_KEY:
        return "the dict has no such key; give it every key at the start"
    names = [each for each in held.entries if isinstance(each, str)]
    advice = f"; {suggest(key, names)}" if isinstance(key, str) and 0 < len(names) < 200 else ""
    return f"the dict has no key {show(key)}{advice}"


def get(c: Context, held: Dict, key: Value, default: Value = UNBOUND) -> Value:
    def entry(known: Value) -> Value:
        value = read(c, held, known)
        if default is UNBOUND:
            return choices.narrowed(c, value, _is_bound, lambda _: _lacks(held, known))
        options = value.options if isinstance(value, Choice) else [value]
        filled = [default if each is UNBOUND else each for each in options]
        return choices.pick(c, value.index if isinstance(value, Choice) else 0, filled)

    return choices.dispatch(c, _located(c, held, key), entry)


def _is_bound(value: Value) -> bool:
    return value is not UNBOUND


def contains(c: Context, held: Dict, key: Value) -> Operand:
    if not held.entries:
        return False

    def has(known: Value) -> Value:
        return choices.dispatch(c, read(c, held, known), _is_bound)

    return choices.dispatch(c, _located(c, held, key), has)  # type: ignore[no-any-return]


def put(c: Context, held: Dict, key: Value, value: Value) -> None:
    c.change(held)
    key = _located(c, held, key)
    options = key.options if isinstance(key, Choice) else [key]
    if any(each is not _NO_KEY and each not in held.entries for each in options):
        nearest = c.regions[-1] if c.regions else None
        if nearest and nearest.can_unroll and nearest.start > held.born:
            raise Unroll(nearest)  # so that the keys are the same on every path, and in order

    def replace(known: Value) -> None:
        if known is _NO_KEY:
            raise Mistake(_lacks(held, known))
        if c.is_straight_from(held) and not isinstance(held.entries.get(known), slots.Slots):
            held.entries[known] = value
            if c.fact("stored", held.site, known):
                _store(c, held, known)
            return
        if known not in held.entries:
            c.learn("optional", held.site, value=(*(c.fact("optional", held.site) or ()), known))
            held.optional = True
        _store(c, held, known).put(0, value, held)

    choices.dispatch(c, key, replace)


def entries_of(c: Context, source: Value) -> dict[Hashable, Value]:
    """Return the entries of a dict, or those that a sequence of pairs describes."""
    if isinstance(source, Dict):
        return {key: read(c, source, key) for key in keys_of(source)}
    options = source.options if isinstance(source, Choice) else ()
    if options and all(isinstance(each, Dict) for each in options):
        if any(keys_of(each) != keys_of(options[0]) for each in options):
            raise Refusal("this may be any of several dicts, and their keys differ")
        return {key: items.get(c, source, key) for key in keys_of(options[0])}
    made = new(c, {})
    update(c, made, source)
    return entries_of(c, made)


def update(c: Context, held: Dict, source: Value) -> None:
    options = source.options if isinstance(source, Choice) else (source,)
    if all(isinstance(each, Dict) for each in options):
        for key, value in entries_of(c, source).items():
            put(c, held, key, value)
        return

    def add(pair: Value) -> None:
        key, value = items.unpacked(c, pair, 2)
        put(c, held, key, value)

    control.each(c, source, add, control.Loop())
