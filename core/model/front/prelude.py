"""The built-in functions and methods that loop, written in the model language.

The compiler inlines these as it does a user's helpers, so they work on any list, array or
generator. A failure in one is reported at the user's line, and their turns count only as work.
"""

from typing import Any


def total(items: Any, start: Any) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Any, start: Any) -> Any:
    for item in items:
        start = start * item
    return start


def any_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def contains(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item == wanted:
            return True
    return False


def extreme(items: Any, greatest: bool) -> Any:
    """Return the first of the greatest or least items, or `None` if there are no items."""
    best = None
    for item in items:
        if best is None or (item > best if greatest else item < best):
            best = item
    return best


def extreme_by(items: Any, greatest: bool, key: Any) -> Any:
    best = best_key = None
    for item in items:
        item_key = key(item)
        if best_key is None or (item_key > best_key if greatest else item_key < best_key):
            best, best_key = item, item_key
    return best


def whole_power(base: int, exponent: int) -> int:
    assert exponent >= 0, "a whole number has a negative power; make it a float, as in 2.0 ** n"
    result = 1
    while exponent:
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent:
            base *= base
    return result


def are_equal(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(x == y for x, y in zip(a, b))  # noqa: B905


def equal_each(items: Any, wanted: Any) -> Any:
    return [item == wanted for item in items]


def equal_pairs(items: Any, others: Any) -> Any:
    return [item == other for item, other in zip(items, others, strict=True)]


def extend(items: Any, more: Any) -> None:
    for item in more:
        items.append(item)


def insert(items: Any, index: int, item: Any) -> None:
    count = len(items)
    place = min(max(index + count if index < 0 else index, 0), count)
    items.append(item)
    for i in range(count, place, -1):
        items[i] = items[i - 1]
    items[place] = item


def pop(items: Any, index: int) -> Any:
    assert len(items), "pop() needs a list that is not empty"
    item = items[index]
    if index != -1:
        for i in range(index + len(items) if index < 0 else index, len(items) - 1):
            items[i] = items[i + 1]
    del items[-1:]
    return item


def index_of(items: Any, wanted: Any) -> int:
    for place, item in enumerate(items):
        if item == wanted:
            return place
    raise ValueError("the list does not have this item")


def remove(items: Any, wanted: Any) -> None:
    pop(items, index_of(items, wanted))


def count_of(items: Any, wanted: Any) -> int:
    count = 0
    for item in items:
        count += 1 if item == wanted else 0
    return count


def keys_by(items: Any, key: Any) -> Any:
    return [key(item) for item in items]


def mapped(function: Any, items: Any) -> Any:
    return (function(*item) for item in items)


def filtered(function: Any, items: Any) -> Any:
    return (item for item in items if function(item))


def taken(items: Any, places: Any) -> Any:
    return [items[place] for place in places]


def middle(ordered: Any) -> float:
    count = len(ordered)
    return float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2


def order_of_few(keys: Any, reverse: bool) -> Any:
    """Return the places of the keys in stable order, by counting the keys that precede each.

    Every path does the same steps, which suits a GPU.
    """
    places = [0] * len(keys)
    for i, key in enumerate(keys):
        assert key == key, "a value that is not a number cannot be sorted"
        rank = 0
        for j, other in enumerate(keys):
            is_before = other > key if reverse else other < key
            rank += 1 if is_before or (j < i and other == key) else 0
        places[rank] = i
    return places


def order_of_many(keys: Any, reverse: bool) -> Any:
    """Return the same by Shell's sort, with ties broken by place."""
    count = len(keys)
    places = [i for i in range(count)]  # noqa: C416
    gap = 1
    while 9 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            moved = places[i]
            key = keys[moved]
            assert key == key, "a value that is not a number cannot be sorted"
            j = i
            while j >= gap:
                other = keys[places[j - gap]]
                is_before = key > other if reverse else key < other
                if not (is_before or (key == other and moved < places[j - gap])):
                    break
                places[j] = places[j - gap]
                j -= gap
            places[j] = moved
        gap //= 3
    return places
