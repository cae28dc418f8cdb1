"""Keep any value in buffers, so that it can pass a join, go round a loop or lie in a list.

A container that is older than the loop in which it is stored is kept by its identity, so it is
shared as Python shares it. A loop can make any number of containers, so those are kept by value.
A copy behaves as the original does only while neither changes, so both are then frozen, unless
nothing else refers to the original. If the model does change a list or a dict that is frozen, the
next walk unrolls the loop or uses a pool.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jointrank.model.front import arrays, choices, control, dicts, lists, pools, selections
from jointrank.model.front.context import Context, Region
from jointrank.model.front.syntax import Names
from jointrank.model.front.values import (
    UNBOUND,
    Array,
    Choice,
    Dict,
    Frozen,
    List,
    Mask,
    Refusal,
    Thing,
    Unreachable,
    Value,
    describe,
    is_number,
    is_numpy,
)
from jointrank.model.typed import Buffer, Kind, Operand, Step, kind_of, widest

_MOST_FIELDS = 8  # a list this short is kept item by item, each with a kind of its own
_MOST_DEPTH = 6
_STORED = (
    "this container was made in a loop and put into another, which keeps a copy of it, so neither "
    "can be changed; replace the whole element, or use one array of two dimensions"
)
_SHARED = (
    "a name is given a new container in a loop, and this one has a second name too, so it cannot "
    "be changed in place; write .copy() where it gets the second name"
)


class Variant(NamedTuple):
    """One form that a stored value may have."""

    form: tuple[Any, ...]
    kind: Kind = "bool"  # of a number, or of an array's elements
    from_numpy: bool = False  # of a number, or of a list that stands for an array
    parts: tuple[Shape, ...] = ()
    room: int = 0  # of a list
    is_full: bool = True
    loop: Hashable = None  # in which a copied container was made
    sites: frozenset[Hashable] = frozenset()  # at which it may have been made


Shape = tuple[Variant, ...]


@dataclass
class Rule:
    """Containers born after `since` are kept by value, and with `all_outer` so are old ones."""

    since: float = math.inf
    loop: Hashable = None
    all_outer: bool = False
    copied: list[tuple[Thing, bool]] = field(default_factory=list)  # and whether inside another
    is_inner: bool = False

    def inner(self) -> Rule:
        return Rule(self.since, self.loop, False, self.copied, True)

    def copies(self, value: Value) -> bool:
        is_container = isinstance(value, List | Dict | Array)
        return is_container and (self.all_outer or value.born > self.since or value.is_pooled)


def _form(value: Value, rule: Rule) -> tuple[Any, ...]:
    if is_number(value):
        return ("number",)
    if type(value) is tuple:
        return ("tuple", len(value))
    if isinstance(value, Thing) and value.is_pooled and not (value.frozen and value.frozen.is_copy):
        return ("pooled", value.site)
    if rule.copies(value):
        if isinstance(value, List):
            is_short = value.items is not None and len(value.items) <= _MOST_FIELDS
            return ("fields", len(value.items or ())) if is_short else ("list",)
        if isinstance(value, Dict):
            return ("dict", tuple(value.entries), value.optional)
        return ("array", value.shape, bool(value.mask))
    if isinstance(value, slice) or (isinstance(value, Thing) and value.born > rule.since):
        raise Refusal(
            f"{describe(value)} of this kind cannot be kept from one turn of a loop to the next; "
            "make it where it is used, or keep list(...) of it"
        )
    return ("thing", value.site) if isinstance(value, Thing) else ("constant", value)


def shape_of(c: Context, value: Value, rule: Rule, depth: int = 0) -> Shape:
    c.exert()
    if depth > _MOST_DEPTH:
        raise Refusal("containers are nested too deeply here; keep a flat list for each field")
    if isinstance(value, Choice):
        return joined(c, *(shape_of(c, each, rule, depth) for each in value.options))
    form = _form(value, rule)
    if form[0] == "number":
        return (Variant(form, kind_of(value), is_numpy(value)),)
    if form[0] in ("thing", "constant"):
        return (Variant(form),)
    if form[0] == "pooled":
        is_array = isinstance(value, List) and value.is_array
        return (Variant(form, from_numpy=is_array, parts=(shape_of(c, 0, rule),)),)
    if form[0] == "tuple":
        return (Variant(form, parts=tuple(shape_of(c, each, rule, depth + 1) for each in value)),)
    rule.copied.append((value.memory if form[0] == "array" else value, rule.is_inner))
    loop = (value.frozen and value.frozen.loop) or rule.loop
    if form[0] == "array":
        length = (shape_of(c, 0, rule),) if value.mask else ()
        return (Variant(form, value.memory.buffer.kind, parts=length, loop=loop),)
    with c.into([]):
        inner = _fields(c, value) if form[0] != "list" else lists.samples_of(c, value)
    parts = tuple(shape_of(c, each, rule.inner(), depth + 1) for each in inner)
    is_array = isinstance(value, List) and value.is_array
    made = Variant(form, "bool", is_array, parts, loop=loop, sites=value.sites)
    if form[0] != "list":
        return (made,)
    room, is_full = lists.room_of(value), not isinstance(value.length, Buffer)
    return (made._replace(parts=(joined(c, *parts),), room=room, is_full=is_full),)


def _fields(c: Context, value: Value) -> Sequence[Value]:
    if isinstance(value, Dict):
        order = [lists.collect(c, value)] if value.optional else []
        return [*(dicts.read(c, value, key) for key in value.entries), *order]
    return value if type(value) is tuple else value.items or ()


def joined(c: Context, *shapes: Shape) -> Shape:
    """Return the least shape that holds every value of these."""
    variants: dict[Hashable, Variant] = {}
    for new in (variant for shape in shapes for variant in shape):
        key = "list" if new.form[0] in ("list", "fields") else new.form
        old = variants.setdefault(key, new)
        if old == new:
            continue
        if old.form != new.form:
            old, new = _as_list(c, old), _as_list(c, new)
        parts = tuple(joined(c, a, b) for a, b in zip(old.parts, new.parts, strict=True))
        room, is_full = old.room, old.is_full and new.is_full and old.room == new.room
        if new.room > old.room:  # a list that keeps growing gets all the room at once
            room = new.room if old.is_full else max(old.room, c.facts.room)
        kind, from_numpy = widest(old.kind, new.kind), old.from_numpy or new.from_numpy
        loop, sites = old.loop or new.loop, old.sites | new.sites
        variants[key] = Variant(old.form, kind, from_numpy, parts, room, is_full, loop, sites)
    return tuple(variants.values())


def _as_list(c: Context, variant: Variant) -> Variant:
    if variant.form[0] == "list":
        return variant
    return variant._replace(
        form=("list",), parts=(joined(c, *variant.parts),), room=variant.form[1]
    )


class Slots:
    """Room for `count` values. With a `site`, its shape is a fact that widens as it is written."""

    def __init__(self, c: Context, count: int, site: Hashable = None, shape: Shape = ()) -> None:
        self.c, self.count, self.site, self._is_used = c, count, site, False
        self._allocate(c.fact("shape", site) or shape if site else shape)

    def _allocate(self, shape: Shape) -> None:
        c, count = self.c, max(self.count, 1)
        c.check_elements(count)
        cells, parts = [], []
        for variant in shape:
            size = count * (math.prod(variant.form[1]) if variant.form[0] == "array" else 1)
            c.check_elements(size)
            cells.append(Buffer("int" if variant.form[0] == "list" else variant.kind, size))
            each = count * (variant.room if variant.form[0] == "list" else 1)
            parts.append([Slots(c, each, shape=part) for part in variant.parts])
        # A walk goes on after a refusal, so nothing changes until all of the above has fitted.
        self.shape, self._tags = shape, Buffer("int", count)
        self._cells: list[Buffer] = cells
        self._parts: list[list[Slots]] = parts
        self._places = {variant.form: place for place, variant in enumerate(shape)}

    def widen(self, values: Sequence[Value], rule: Rule) -> None:
        """Make sure that the values fit."""
        with self.c.apart():
            shape = joined(self.c, self.shape, *(shape_of(self.c, each, rule) for each in values))
        if shape != self.shape:
            self.c.facts.known["shape", self.site] = shape
            self.c.is_stale |= self._is_used
            self.c.learned_at = self.c.line
            self._allocate(shape)

    def write(self, index: Operand, value: Value, rule: Rule) -> None:
        """Write a value that fits."""
        with self.c.apart():
            self._write(index, value, rule)

    def _write(self, index: Operand, value: Value, rule: Rule) -> None:
        c, self._is_used = self.c, True
        if isinstance(value, Choice):
            forms = [_form(each, rule) for each in value.options]
            if any(form[0] not in ("thing", "constant") for form in forms):
                choices.dispatch(c, value, lambda option: self.write(index, option, rule))
            elif len(self.shape) > 1:
                places = [self._places[form] for form in forms]
                c.store(self._tags, index, choices.pick(c, value.index, places))
            return
        form = _form(value, rule)
        place = self._places[form if form in self._places else ("list",)]
        variant, cells, parts = self.shape[place], self._cells[place], self._parts[place]
        if len(self.shape) > 1:
            c.store(self._tags, index, place)
        if form[0] == "number":
            c.store(cells, index, value)
        elif form[0] == "pooled":
            parts[0].write(index, value.at, rule)
        elif form[0] == "array":
            value, size = selections.packed(c, value), math.prod(value.shape)
            start, read = c.emit("mul", index, size), arrays.reader(c, value)
            selections.visit(
                c, size, value.mask, lambda i: c.store(cells, c.emit("add", start, i), read(i))
            )
            if value.mask:
                parts[0].write(index, value.mask.length, rule)
        elif variant.form[0] == "list":
            length, start = lists.length_of(c, value), c.emit("mul", index, variant.room)
            c.require(c.emit("le", length, variant.room), lists.past_its_room(variant.room))
            c.store(cells, index, length)

            def copy(i: Operand) -> None:
                parts[0].write(c.emit("add", start, i), lists.read(c, value, i), rule.inner())

            control.count_to(c, length, copy, unroll=len(value.items or ()) or 8)
        elif parts:
            for part, item in zip(parts, _fields(c, value), strict=True):
                part.write(index, item, rule if form[0] == "tuple" else rule.inner())

    def read(self, index: Operand, frozen: str | None = _STORED, *, is_free: bool = False) -> Value:
        """Read a value. The containers that were kept by value come back as new ones.

        They are frozen for the given reason, except for the outermost if that `is_free`.
        """
        c, self._is_used = self.c, True
        # A container that this walk has not yet made cannot have been written.
        places = [
            place
            for place, variant in enumerate(self.shape)
            if variant.form[0] != "thing" or variant.form[1] in c.things
        ]
        c.exert(len(places) // 4)
        if not places:
            raise Unreachable
        site = c.site("read")
        if len(self.shape) == 1:
            with c.inside((site, self.shape[0].form)):
                return self._read(0, index, frozen, is_free)
        tag, found = c.load(self._tags, index), {}
        for place in places:
            with c.into([]) as steps, c.inside((site, self.shape[place].form)):
                found[place] = self._read(place, index, frozen, is_free)
            if self._parts[place]:  # the tags and lengths of another variant were never written
                c.add(Step("if", (c.emit("eq", tag, place),), body=steps))
            else:
                c.steps.extend(steps)
        stand_in = found[places[0]]
        return choices.pick(c, tag, [found.get(at, stand_in) for at in range(len(self.shape))])

    def _read(self, place: int, index: Operand, frozen: str | None, is_free: bool) -> Value:
        c, variant, cells, parts = self.c, self.shape[place], self._cells[place], self._parts[place]
        name = variant.form[0]
        if name == "number":
            return c.load(cells, index, variant.from_numpy)
        if name in ("thing", "constant"):
            return c.things[variant.form[1]] if name == "thing" else variant.form[1]
        made: Value
        if name == "pooled":
            made, frozen = pools.member(c, variant.form[1], parts[0].read(index)), None
        elif name == "array":
            shape = variant.form[1]
            start = c.emit("mul", index, math.prod(shape))

            def element(place: Operand) -> Operand:
                return c.load(cells, c.emit("add", start, place))

            if parts:
                made = selections.build(c, shape[0], Mask(parts[0].read(index)), element)
            else:
                made = arrays.build(c, shape, element)
        elif name == "list":
            start = c.emit("mul", index, variant.room)
            length = variant.room if variant.is_full else c.load(cells, index)
            made = lists.build(
                c, length, variant.room, lambda i: parts[0].read(c.emit("add", start, i), frozen)
            )
        else:
            items = [
                part.read(index, frozen, is_free=is_free and name == "tuple") for part in parts
            ]
            if name == "tuple":
                return tuple(items)
            if name == "dict":
                order = items.pop() if variant.form[2] else None
                made = dicts.new(c, dict(zip(variant.form[1], items, strict=True)), order)
            else:
                made = lists.new(c, items)
        if isinstance(made, List):
            made.is_array = variant.from_numpy
        made.origins = variant.sites
        if frozen and not is_free:
            made.frozen = Frozen(frozen, variant.loop)
            if name == "array":
                made.memory.frozen = made.frozen
        return made

    def put(self, index: Operand, value: Value, holder: Thing) -> None:
        """Write a value into the container to which these slots belong."""
        region = self.c.loop_since(holder.born)
        can_unroll = region and region.can_unroll and not holder.is_pooled
        rule = Rule(region.start, region.loop if can_unroll else None) if region else Rule()
        self.widen([value], rule)
        self.write(index, value, rule)
        for thing, _ in rule.copied:
            _freeze(self.c, thing, Frozen(_STORED, rule.loop))

    @property
    def buffer(self) -> Buffer | None:
        """The cells, if every value is a number."""
        return self._cells[0] if [each.form for each in self.shape] == [("number",)] else None

    def things(self) -> Iterator[Thing]:
        """Yield the containers that are kept here by their identity."""
        for variant, parts in zip(self.shape, self._parts, strict=True):
            if variant.form[0] == "thing" and variant.form[1] in self.c.things:
                yield self.c.things[variant.form[1]]
            for part in parts:
                yield from part.things()


def _freeze(c: Context, thing: Thing, frozen: Frozen) -> None:
    thing.frozen = thing.frozen or frozen
    region = c.loop_since(thing.born)
    if region and thing.changed > region.start:  # the next turn would change it
        c.thaw(thing)


def merged(c: Context, ends: Sequence[tuple[list[Step], Value]]) -> Value:
    """Return one value for those with which several ways end. Each way's steps store its own."""
    with c.apart():
        shared = Slots(c, 1, shape=joined(c, *(shape_of(c, value, Rule()) for _, value in ends)))
    variables = c.frame.variables
    for tail, value in ends:
        with c.into(tail):
            shared.write(0, value, Rule())
    c.frame.variables = variables
    return shared.read(0)


class Carried:
    """The names whose values go from one turn of a loop to the next."""

    def __init__(self, c: Context, region: Region, names: Sequence[str], live: Names) -> None:
        self._c, self._region, self._live = c, region, live
        self._is_copied = {name: bool(c.fact("copied", region.loop, name)) for name in names}
        self._slots = {
            name: Slots(c, 1, (region.loop, name, self._is_copied[name])) for name in names
        }

    def write(self) -> None:
        c, site = self._c, self._region.loop
        values = {name: c.frame.variables.get(name, UNBOUND) for name in self._slots}
        references: collections.Counter[Thing] | None = None
        for name, held in self._slots.items():
            rule = Rule(self._region.start, None, self._is_copied[name])
            held.widen([values[name]], rule)
            held.write(0, values[name], rule)
            if not rule.copied:
                continue
            c.learn("copied", site, name)
            references = references or self._references()
            shared = [is_inner for e, is_inner in rule.copied if e.frozen or references[e] > 1]
            if shared:  # if only its items are shared, a container can still be changed itself
                is_whole = not all(shared) or bool(c.fact("shared", site, name))
                c.learn("shared", site, name, value=is_whole)
                for thing, is_inner in rule.copied:
                    if is_whole or is_inner:
                        _freeze(c, thing, Frozen(_SHARED))

    def read(self) -> dict[str, Value]:
        found = {}
        for name, held in self._slots.items():
            is_whole = self._c.fact("shared", self._region.loop, name)
            found[name] = held.read(0, None if is_whole is None else _SHARED, is_free=not is_whole)
        return found

    def _references(self) -> collections.Counter[Thing]:
        """Count the ways in which code that has yet to run can reach each container."""
        c = self._c
        waiting = [value for name, value in c.frame.variables.items() if name in self._live]
        for frame in c.frames[1:]:  # the first has the module's constants, which are frozen
            waiting += [frame.shared, *(frame.variables.values() if frame is not c.frame else ())]
        waiting += [held for pool in c.pools.values() for held in pool.cells.values()]
        counts = collections.Counter[Thing]()
        while waiting:
            c.exert()
            value = waiting.pop()
            if isinstance(value, Choice) or type(value) is tuple:
                waiting += value.options if isinstance(value, Choice) else value
            elif isinstance(value, Slots):
                waiting += value.things()
            elif isinstance(value, Array):
                counts[value.memory] += 1
            elif isinstance(value, List | Dict):
                counts[value] += 1
                if counts[value] == 1 and isinstance(value, Dict):
                    waiting += value.entries.values()
                elif counts[value] == 1 and isinstance(value, List):
                    waiting += [value.slots] if value.items is None else value.items
        return counts
