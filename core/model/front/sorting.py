"""Stable sorts. The way is chosen by how much is known of the keys, and by their number."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jointrank.model.front import calls, items, lists, operators, series
from jointrank.model.front.context import Context
from jointrank.model.front.values import List, Mistake, Value, is_constant, is_number
from jointrank.model.typed import Operand, Var

_FEW = 24
_MOST_PAIRS = 45  # of numbers, that are compared with no loop


def _width(keys: Sequence[Value]) -> int:
    return max((len(key) if type(key) is tuple else 1 for key in keys), default=0)


def _is_plain_key(key: Value) -> bool:
    return is_number(key) or (type(key) is tuple and all(map(is_number, key)))


def _order_by_pairs(c: Context, keys: Sequence[Value], reverse: bool) -> List:
    """Sort a few keys with no loop and no branch, by comparing each pair once."""
    ranks: list[Operand] = [0] * len(keys)
    for later, key in enumerate(keys):
        c.require(operators.equal(c, key, key), "a value that is not a number cannot be sorted")
        for earlier in range(later):
            overtakes = operators.compare(c, ">" if reverse else "<", key, keys[earlier])
            ranks[earlier] = c.emit("add", ranks[earlier], c.convert(overtakes, "int"))
            ranks[later] = c.emit("add", ranks[later], c.convert(c.emit("not", overtakes), "int"))
    order = lists.new(c, [0] * len(keys))
    for place, rank in enumerate(ranks):
        lists.write(c, order, rank, place)
    return order


def order_of(c: Context, keys: Value, reverse: Value = False) -> Value:
    """Return the list of the places of the keys, in the order of a stable sort."""
    known = keys.items if isinstance(keys, List) else None
    if known is not None and all(map(is_constant, (*known, reverse))):
        c.exert(len(known))
        try:
            order = sorted(range(len(known)), key=known.__getitem__, reverse=bool(reverse))
        except TypeError:
            raise Mistake("these items cannot be compared with each other") from None
        return lists.new(c, order)
    count = series.of(c, keys).length()
    if not isinstance(count, Var) and count <= _FEW and isinstance(reverse, bool):
        found = items.unpacked(c, keys)
        if (
            all(map(_is_plain_key, found))
            and math.comb(len(found), 2) * _width(found) <= _MOST_PAIRS
        ):
            return _order_by_pairs(c, found, reverse)
    is_few = not isinstance(count, Var) and count <= _FEW
    return calls.prelude(c, "order_of_few" if is_few else "order_of_many", keys, reverse)


def sorted_list(c: Context, value: Value, key: Value = None, reverse: Value = False) -> Value:
    given = lists.collect(c, value)
    if given.items is not None and len(given.items) <= 256 and all(map(is_constant, given.items)):
        site, found = c.site(), []
        for place, item in enumerate(given.items if key is not None else ()):
            with c.inside((site, place)):
                found.append(calls.call(c, key, [item], {}))
        order = order_of(c, given if key is None else lists.new(c, found), reverse)
        if order.items is not None and all(map(is_constant, order.items)):
            return lists.new(c, [given.items[place] for place in order.items])
    else:
        order = order_of(
            c, given if key is None else calls.prelude(c, "keys_by", given, key), reverse
        )
    return calls.prelude(c, "taken", given, order)
