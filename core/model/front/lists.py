"""Lists.

The compiler follows a list item by item for as long as it can. One that changes in a branch or a
loop, or at a place that is known only when the model runs, lies in slots from its start.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from jointrank.model.front import calls, choices, control, pools, series, slots
from jointrank.model.front.context import ROOMS, Context
from jointrank.model.front.values import (
    Generator,
    List,
    Mistake,
    Refusal,
    Unreachable,
    Value,
    is_identical,
    is_known_number,
    is_number,
    options_of,
)
from jointrank.model.typed import Buffer, Operand, Var, kind_of

_GREATEST_ROOM = 4 * ROOMS[0]
_MOST_SELECTED = 4  # a longer list of computed numbers is read from memory
_OUT_OF_RANGE = "an index is out of range"


def past_its_room(room: int) -> str:
    return f"this grows past its room of {room:,} items; keep running totals, or drop old items"


def new(c: Context, items: Sequence[Value]) -> List:
    c.exert(len(items) // 16)
    made = c.new(List, list(items), first_length=len(items))
    if c.fact("stored", made.site) or made.site in c.facts.pooled:
        _store(c, made)
    return made


def build(c: Context, length: Operand, most: float, item: Callable[[Operand], Value]) -> List:
    """Make the list of `item(i)` for each `i` below `length`, which is at most `most`."""
    if not isinstance(length, Var) and length <= 8:
        site, items = c.site(), []
        for index in range(int(length)):
            with c.inside((site, index)):
                items.append(item(index))
        return new(c, items)
    made = reserve(c, length, most)
    control.count_to(c, length, lambda i: set_item(c, made, i, item(i)))
    return made


def reserve(c: Context, length: Operand, most: float) -> List:
    """Make a list in slots, whose items the caller writes next."""
    made = c.new(List, first_length=most, is_regular=not isinstance(length, Var))
    _give_slots(c, made, length)
    return made


def _give_slots(c: Context, made: List, length: Operand) -> None:
    grown = c.fact("room", made.site)
    room = max(
        room_for(c, made.first_length) if isinstance(length, Var) else int(length), grown or 0
    )
    room = max(room, c.fact("longest", made.site) or 0)
    fixed = None if isinstance(length, Var) or grown is not None else int(length)
    made.items = None
    if made.site in c.facts.pooled:
        pools.admit(c, made, pools.ListLayout(room, fixed, made.first_length))
    else:
        made.slots, made.room = slots.Slots(c, room, made.site), room
        made.length = Buffer("int") if fixed is None else fixed
    if isinstance(length, Var):
        c.require(c.emit("le", length, room), past_its_room(room))
    if isinstance(made.length, Buffer):
        c.store(made.length, made.at, length)


def _cell(c: Context, items: List, place: Operand) -> Operand:
    return c.emit("add", c.emit("mul", items.at, items.room), place)


def set_item(c: Context, items: List, place: Operand, value: Value) -> None:
    """Write an item of a list in slots, at a place that is known to be within its room."""
    items.slots.put(_cell(c, items, place), value, items)


def room_for(c: Context, bound: float) -> int:
    return max(int(bound), 0) if bound <= _GREATEST_ROOM else c.facts.room


def _store(c: Context, made: List) -> None:
    """Move a list into slots. Unless this is where it is made, the walk must be repeated."""
    items = made.items
    if items is None:
        return
    c.learn("stored", made.site)
    _give_slots(c, made, len(items))
    if made.is_pooled:
        control.count_to(c, len(items), lambda i: set_item(c, made, i, choices.pick(c, i, items)))
        return
    held, rule = made.slots, slots.Rule()
    is_uniform = all(is_identical(items[0], each) for each in items)
    held.widen(items[:1] if is_uniform else items, rule)
    if len(items) > 8 and (is_uniform or all(map(is_known_number, items))):
        control.count_to(c, len(items), lambda i: held.write(i, choices.pick(c, i, items), rule))
    else:
        for index, item in enumerate(items):
            held.write(index, item, rule)


def _reach(c: Context, made: List, length: int) -> None:
    """Note a length that a list in slots has on every path at some point."""
    c.learn("longest", made.site, value=max(c.fact("longest", made.site) or 0, length))


def settle_rooms(c: Context) -> None:
    """At the end of a walk, note how much room each list that grows will need."""
    for made in c.things.values():
        room = c.fact("room", made.site)
        if isinstance(made, List) and room is not None and room_for(c, made.needed) > room:
            # Lists that are filled from each other would otherwise grow by a little in every walk.
            if (raised := c.fact("raised", made.site) or 0) > 4:
                continue
            c.learn("raised", made.site, value=raised + 1)
            least = 0 if raised < 3 else c.facts.room * (1 if raised == 3 else 4)
            c.learn("room", made.site, value=max(room_for(c, made.needed), least))


def room_of(items: List) -> int:
    if items.items is not None:
        return len(items.items)
    if isinstance(items.length, int):
        return items.length
    # If it needs more, the next walk gives it more. Lists that are made from it learn that now.
    return int(max(items.room, items.needed if items.needed <= _GREATEST_ROOM else 0))


def length_of(c: Context, items: List) -> Operand:
    if items.items is not None:
        return len(items.items)
    if isinstance(items.length, int):
        return items.length
    length = c.load(items.length, items.at)
    assert isinstance(length, Var)
    c.most[length] = room_of(items)
    return length


def expected_length(c: Context, items: List) -> int:
    """Return the length that a list is expected to have on every path, and check that it has."""
    length = length_of(c, items)
    if not isinstance(length, Var):
        return int(length)
    message = "this list must have the same length on every path; make it with that length at once"
    expected = items.first_length + c.appended.get(items.site, 0)
    if expected > _GREATEST_ROOM or items.is_pooled:
        raise Refusal(message)
    c.require(c.emit("eq", length, int(expected)), message)
    return int(expected)


def samples_of(c: Context, items: List) -> Sequence[Value]:
    """Return values that between them have every form that an item may have."""
    if items.items is not None:
        return items.items
    return [items.slots.read(Var("int"))] if items.slots.shape else []


def position(c: Context, index: Value, length: Operand) -> Operand:
    """Return where an index points, counting a negative one from the end, and check it."""
    place = choices.whole(c, index, "an index")
    if c.is_trusted:
        return place
    place = c.emit("select", c.emit("lt", place, 0), c.emit("add", place, length), place)
    is_within = c.emit("within", place, length)
    if is_within is False or (not isinstance(length, Var) and length == 0):
        c.fail(_OUT_OF_RANGE)
    c.require(is_within, _OUT_OF_RANGE)
    if isinstance(place, Var):
        place.from_numpy = False  # an item is not NumPy's because its index is
    return place


def read(c: Context, items: List, place: Operand) -> Value:
    """Return the item at a place that is known to be in range."""
    if items.items is not None and not items.items:
        raise Unreachable
    if items.items is not None and _is_better_stored(c, items.items, place):
        _store(c, items)
    if items.items is None:
        return items.slots.read(_cell(c, items, place))
    return choices.pick(c, place, items.items)


def _is_better_stored(c: Context, items: list[Value], place: Operand) -> bool:
    if not (c.is_wide or (isinstance(place, Var) and len(items) > _MOST_SELECTED)):
        return False
    c.exert(len(items) // 16)
    if not any(isinstance(each, Var) for each in items) or not all(map(is_number, items)):
        return False
    return isinstance(place, Var) or len({kind_of(each) for each in items}) == 1


def write(c: Context, items: List, place: Operand, value: Value) -> None:
    """Replace the item at a place that is known to be in range."""
    c.change(items)
    if items.items is not None and not isinstance(place, Var) and c.is_straight_from(items):
        items.items[int(place)] = value
        return
    _store(c, items)
    set_item(c, items, place, value)


def _resizable(c: Context, items: List) -> Buffer:
    """Return the cell that holds the length of a list."""
    if c.fact("room", items.site) is None:
        c.learn("room", items.site, value=0)
    _store(c, items)
    if isinstance(items.length, int):
        items.length = Buffer("int")
    return items.length


def append(c: Context, items: List, value: Value) -> None:
    c.change(items)
    if isinstance(items.length, int) and c.is_straight_from(items):
        items.first_length = length = room_of(items) + 1
        c.check_elements(length)
        if items.items is not None:
            items.items.append(value)
        else:
            if length > items.room:
                _reach(c, items, length)
            set_item(c, items, items.length, value)
            items.length += 1
        return
    cell, since = _resizable(c, items), [each for each in c.regions if each.start > items.born]
    turns = math.prod(max(each.most, 1) for each in since)
    c.appended[items.site] = c.appended.get(items.site, 0) + turns
    items.needed = max(items.needed, items.first_length + c.appended[items.site])
    has_jumped = any(jump.time > items.born for label in c.labels for jump in label.arrivals)
    items.is_regular &= all(each.can_unroll for each in since) and not has_jumped
    end, room = c.load(cell, items.at), items.room
    c.require(c.emit("lt", end, room), past_its_room(room))
    set_item(c, items, end, value)
    c.store(cell, items.at, c.emit("add", end, 1))


def shorten(c: Context, items: List, length: Operand) -> None:
    """Drop all but the first `length` items."""
    c.change(items)
    if isinstance(items.length, int) and isinstance(length, int) and c.is_straight_from(items):
        items.first_length = items.length = length
        del (items.items or [])[length:]
        return
    c.store(_resizable(c, items), items.at, length)
    items.is_regular = False
    if not (isinstance(length, Var) or items.is_pooled):
        c.appended[items.site] = length - items.first_length


def bounds_of_slice(c: Context, part: slice, length: Operand) -> tuple[Operand, Operand, int]:
    """Return the first place, the count and the stride that a slice takes, as Python does."""
    stride = 1 if part.step is None else choices.whole(c, part.step, "a slice's step")
    if isinstance(stride, Var):
        c.needs_constant("a slice's step must be a constant")
    if stride == 0:
        raise Mistake("a slice's step cannot be zero")
    stride = max(-(2**31), min(int(stride), 2**31))
    low, high = (0, length) if stride > 0 else (-1, c.emit("sub", length, 1))

    def clamped(bound: Value, default: Operand) -> Operand:
        if bound is None:
            return default
        place = choices.whole(c, bound, "a slice's bound")
        place = c.emit("select", c.emit("lt", place, 0), c.emit("add", place, length), place)
        return c.emit("min", c.emit("max", place, low), high)

    start = clamped(part.start, low if stride > 0 else high)
    stop = clamped(part.stop, high if stride > 0 else low)
    span = c.emit("sub", stop, start) if stride > 0 else c.emit("sub", start, stop)
    count = c.emit("quotient", c.emit("add", c.emit("max", span, 0), abs(stride) - 1), abs(stride))
    if isinstance(count, Var):
        c.most[count] = control.most_of(c, length)
    return start, count, stride


def is_plain(value: Value) -> bool:
    """Tell whether a value is surely a list. A copy of it is then made once, whichever it is."""
    return all(isinstance(each, List) and not each.is_array for each in options_of(value))


def sliced(c: Context, value: Value, part: slice) -> List:
    """Return a slice of a list or a tuple, as a new list."""
    source = series.of(c, value)
    start, count, stride = bounds_of_slice(c, part, source.length())

    def item(index: Operand) -> Value:
        return source.item(c.emit("add", start, c.emit("mul", index, stride)))

    is_followed = type(value) is tuple or (isinstance(value, List) and value.items is not None)
    if is_followed and not isinstance(start, Var) and not isinstance(count, Var):
        c.exert(int(count))
        return new(c, [item(index) for index in range(int(count))])
    return build(c, count, min(control.most_of(c, count), source.most), item)


def collect(c: Context, iterable: Value) -> List:
    """Return `list(iterable)`."""
    if isinstance(iterable, Generator):
        return series.comprehend(c, iterable)
    source = series.consume(c, iterable)
    count = source.length()
    is_followed = source.is_written_out or source.is_constant
    if not isinstance(count, Var) and is_followed and count <= _GREATEST_ROOM:
        c.exert(int(count))
        return new(c, [source.item(index) for index in range(int(count))])
    return build(c, count, source.most, source.item)


def concatenated(c: Context, a: List, b: List) -> List:
    if a.items is not None and b.items is not None:
        c.check_elements(len(a.items) + len(b.items))
        return new(c, a.items + b.items)
    first, second = length_of(c, a), length_of(c, b)
    made = reserve(c, c.emit("add", first, second), room_of(a) + room_of(b))
    for source, start, count in ((a, 0, first), (b, first, second)):

        def copy(i: Operand, source: List = source, start: Operand = start) -> None:
            set_item(c, made, c.emit("add", start, i), read(c, source, i))

        control.count_to(c, count, copy)
    return made


def repeated(c: Context, items: List, times: Value) -> List:
    count = c.emit("max", choices.whole(c, times, "the count of repeats"), 0)
    if items.items is not None and not isinstance(count, Var):
        c.check_elements(max(len(items.items), 1) * count)
        return new(c, items.items * int(count))
    length = length_of(c, items)
    total = c.emit("mul", length, c.emit("min", count, 2**31))
    most = room_of(items) * control.most_of(c, times) if room_of(items) else 0
    return build(c, total, most, lambda i: read(c, items, c.emit("remainder", i, length)))


def replace_all(c: Context, items: List, source: Value) -> None:
    """Do `items[:] = source`."""
    copy = collect(c, source)
    count, own = length_of(c, copy), length_of(c, items)
    if is_identical(count, own):
        unroll = len(items.items) if items.items is not None else 8
        control.count_to(c, count, lambda i: write(c, items, i, read(c, copy, i)), unroll)
    else:
        shorten(c, items, 0)
        calls.prelude(c, "extend", items, copy)
