"""Apply any event, including one that changes conditions.

A moved line changes only the state, so engines keep the board loaded. Any other change to the
conditions, or to the number of paths, makes a new compiled board,
which shares the old one's source.
"""

import dataclasses
from collections.abc import Collection

from jointrank.board.compiled import CompiledBoard, PriceList, State
from jointrank.board.compiler import with_conditions
from jointrank.board.lines import lines_of, moved, with_prices
from jointrank.board.models import MAX_CONDITIONS, Condition, Event, Family
from jointrank.board.names import look_up
from jointrank.board.state import apply_event, members_of, odds_of
from jointrank.board.sums import coefficients_of
from jointrank.errors import BadInput, show


def advanced(board: CompiledBoard, state: State, event: Event) -> tuple[CompiledBoard, State]:
    """Return the board and the state after `event`. The board is the same object if it can be."""
    if event.conditions or event.remove:
        board, state = _edited(board, state, event)
    if event.paths is not None:
        board, state = _with_paths(board, state, event.paths)
    return board, apply_event(board, state, event)


def reshapes(board: CompiledBoard, state: State, event: Event) -> bool:
    """Say whether `event` needs a new compiled board, as moving lines and odds does not."""
    numbers, known = board.conditions.numbers, state.lines.conditions
    return bool(event.remove or event.paths) or any(
        new.id not in numbers
        or (new.of, new.needs) != ((old := known[numbers[new.id]]).of, old.needs)
        for new in event.conditions or ()
    )


def _with_paths(board: CompiledBoard, state: State, paths: int) -> tuple[CompiledBoard, State]:
    if board.source.table:
        raise BadInput("paths: each row of the board's table is one path; upload a longer table")
    spec = board.spec.model_copy(update={"paths": paths})
    process = state.process._replace()  # a new object, so that it gets a new sample
    return dataclasses.replace(board, spec=spec, paths=paths), state._replace(process=process)


def _edited(board: CompiledBoard, state: State, event: Event) -> tuple[CompiledBoard, State]:
    """Apply an event's `conditions` and `remove`, and drop the quotes that they make stale."""
    given, removed = _named(event), set(event.remove or ())
    for name in event.remove or ():
        look_up(board.conditions, name, "remove", "condition")
    numbers, known = board.conditions.numbers, state.lines.conditions
    changed = removed | {
        name
        for name, new in given.items()
        if name in numbers and _meaning(new) != _meaning(known[numbers[name]])
    }
    prices = state.prices
    quotes, written_quotes = prices.quotes, prices.written_quotes
    written_odds = {
        name: odds
        for name, odds in prices.written_odds.items()
        if name not in given and name not in removed
    }
    if any(not changed.isdisjoint(quote["conditions"]) for quote in written_quotes):
        gone = {numbers[name] for name in changed}
        quotes = {members: odds for members, odds in quotes.items() if gone.isdisjoint(members)}
        written_quotes = [each for each in written_quotes if changed.isdisjoint(each["conditions"])]

    if reshapes(board, state, event):
        conditions = {item.id: item for item in known if item.id not in removed} | given
        names, board = board.conditions.names, _reshaped(board, conditions, removed, given)
        now = board.conditions.numbers
        lines = lines_of(board, board.spec.conditions)
        odds = [0.0 if name in given else prices.odds[numbers[name]] for name in conditions]
        quotes = {tuple(now[names[n]] for n in members): paid for members, paid in quotes.items()}
    else:
        lines = moved(board, state.lines, {numbers[name]: new for name, new in given.items()})
        odds = list(prices.odds)
    for name, new in given.items():
        odds[board.conditions.numbers[name]] = odds_of(new)
    quoted = prices.quoted if quotes is prices.quotes else members_of(quotes)
    prices = PriceList(tuple(odds), quotes, quoted, written_odds, written_quotes)
    return board, state._replace(lines=with_prices(lines, prices), prices=prices)


def _named(event: Event) -> dict[str, Condition]:
    given: dict[str, Condition] = {}
    for place, item in enumerate(event.conditions or ()):
        if item.id in given or item.id in (event.remove or ()):
            where = "here twice" if item.id in given else "in `remove` too"
            raise BadInput(f"conditions[{place}].id: {show(item.id)} is {where}; name it once")
        given[item.id] = item
    return given


def _meaning(item: Condition) -> tuple[object, ...]:
    """Return the parts of a condition on which a quote's price depends."""
    return coefficients_of(item.of), item.min, item.max, item.over, item.under, item.push


def _reshaped(
    board: CompiledBoard,
    conditions: dict[str, Condition],
    removed: set[str],
    given: Collection[str],
) -> CompiledBoard:
    """Compile the board anew with these conditions, less the families that are now too small."""
    if not 1 <= len(conditions) <= MAX_CONDITIONS:
        raise BadInput(
            f"conditions: this would leave {len(conditions)}, and a board has 1 to "
            f"{MAX_CONDITIONS}; {'remove some' if conditions else 'keep or add one'}"
        )
    spec = board.spec
    changes: dict[str, object] = {"conditions": list(conditions.values())}
    if any(removed.intersection(family.from_ or ()) for family in spec.combinations):
        left = (_without(family, removed) for family in spec.combinations)
        changes["combinations"] = [family for family in left if family]
    if any(removed.intersection(names) for names in spec.exclude):
        lists = (([n for n in names if n not in removed], names) for names in spec.exclude)
        changes["exclude"] = [kept for kept, names in lists if len(kept) >= min(2, len(names))]
    places = {name: place for place, name in enumerate(given)}
    return with_conditions(board, spec.model_copy(update=changes), places)


def _without(family: Family, removed: set[str]) -> Family | None:
    if family.from_ is None or removed.isdisjoint(family.from_):
        return family
    kept = [name for name in family.from_ if name not in removed]
    return family.model_copy(update={"from_": kept}) if len(kept) >= family.size else None
