"""Lists and dicts that a loop makes, and that are changed after something else has kept them.

All those that one place in the text makes on a path lie side by side in a pool. Each is known by
its number there, so any list or name can keep it, and they share it as they do in Python.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

from jointrank.model.front import lists, slots
from jointrank.model.front.context import Context
from jointrank.model.front.values import Dict, List
from jointrank.model.typed import Buffer, Operand, Step


class DictLayout(NamedTuple):
    keys: tuple[Hashable, ...]
    optional: bool


class ListLayout(NamedTuple):
    room: int
    length: int | None  # if it is the same for all of them, and never changes
    first_length: float


class Pool:
    def __init__(self, c: Context, site: Hashable) -> None:
        self.size, self.layout = c.fact("pool", site)
        self.made = Buffer("int")
        c.first_steps.insert(0, Step("store", (0, 0), None, self.made))
        if isinstance(self.layout, DictLayout):
            self.cells = {key: slots.Slots(c, self.size, (site, key)) for key in self.layout.keys}
        else:
            self.cells = {None: slots.Slots(c, self.size * self.layout.room, site)}
        self.lengths = Buffer("int", self.size)


def _pool(c: Context, site: Hashable) -> Pool:
    key = site, c.fact("pool", site)
    if key not in c.pools:
        c.pools[key] = Pool(c, site)
    return c.pools[key]  # type: ignore[no-any-return]


def admit(c: Context, made: List | Dict, layout: ListLayout | DictLayout) -> None:
    """Give a new container the next place in its pool. The caller writes its contents next."""
    size = lists.room_for(c, math.prod(max(each.most, 1) for each in c.regions))
    c.learn("pool", made.site, value=(size, layout))
    pool = _pool(c, made.site)
    at = c.load(pool.made)
    message = (
        f"a path makes more than {size:,} of these containers, and changes them after it keeps "
        "them; keep a list for each field, or replace a whole element in place of changing it"
    )
    c.require(c.emit("lt", at, size), message)
    c.store(pool.made, 0, c.emit("add", at, 1))
    _attach(made, pool, at)


def member(c: Context, site: Hashable, at: Operand) -> List | Dict:
    """Return the container that has this place in the pool of a site."""
    pool, first = _pool(c, site), c.things.get(site)
    found: List | Dict = c.new(Dict) if isinstance(pool.layout, DictLayout) else c.new(List)
    found.site = site
    if first and first.frozen and not first.frozen.is_copy:
        found.frozen = first.frozen
    _attach(found, pool, at)
    return found


def _attach(held: List | Dict, pool: Pool, at: Operand) -> None:
    held.at, held.born = at, 0  # it may be as old as any loop
    if isinstance(held, Dict):
        held.entries, held.optional = dict(pool.cells), pool.layout.optional
    else:
        held.room, length, held.first_length = pool.layout
        held.slots, held.is_regular = pool.cells[None], False
        held.length = pool.lengths if length is None else length
