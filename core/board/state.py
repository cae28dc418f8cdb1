"""Apply events to a board's state, and write the result back as a board."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from jointrank.board.compiled import CompiledBoard, Options, PriceList, Process, State
from jointrank.board.fields import MAX_CHOICES, is_out
from jointrank.board.given import unstated_weights, with_given, written_given
from jointrank.board.lines import lines_of, with_prices
from jointrank.board.models import Condition, Event, Quote
from jointrank.board.names import look_up
from jointrank.errors import BadInput, show
from jointrank.units import decimal_odds

_new = tuple.__new__  # in half the time of a named tuple's own constructor


def odds_of(condition: Condition) -> float:
    return 0.0 if condition.odds is None else decimal_odds(condition.odds)


def members_of(quotes: Mapping[tuple[int, ...], float]) -> frozenset[int]:
    """Return the conditions that appear in any quote."""
    return frozenset[int]().union(*quotes)


def initial_state(board: CompiledBoard) -> State:
    spec, source = board.spec, board.source
    options = tuple(map(source.options_of, source.inputs.names, source.first_values(spec)))
    choices, quotes = _count_choices(options), _quotes(board, spec.quotes)
    odds, written = tuple(map(odds_of, spec.conditions)), [each.written() for each in spec.quotes]
    prices = PriceList(odds, quotes, members_of(quotes), {}, written)
    process = Process(options, choices, {}, source.first_setup())
    state = State(process, with_prices(lines_of(board, spec.conditions), prices), prices, {})
    return state._replace(given=with_given(board, state, spec.given))


def apply_event(board: CompiledBoard, state: State, event: Event) -> State:
    """Return the state after `event`, but for its conditions, which `edits.advanced` applies first.

    `state` itself never changes, so an error applies nothing.
    """
    process, lines, prices, given = state
    if event.inputs:
        process = _with_inputs(board, process, event.inputs)
    if event.odds or event.quotes is not None:
        prices = _repriced(board, prices, event)
        lines = with_prices(lines, prices)
    if event.start is not None or event.scales:
        process = process._replace(setup=board.source.setup_after(process.setup, event))
    if event.given:
        given = with_given(board, state, event.given)
    return _new(State, (process, lines, prices, given))


def check_faults(
    board: CompiledBoard, state: State, replaced: tuple[CompiledBoard, State] | None = None
) -> None:
    """Refuse what a stored board may have and a new one may not, unless the replaced one has it."""
    if faults := _faults(board, state):
        old = set(_faults(*replaced)) if replaced else ()
        for fault in faults:
            if fault not in old:
                raise BadInput(fault)


def _faults(board: CompiledBoard, state: State) -> list[str]:
    return [*board.source.faults(state.process.setup), *unstated_weights(board)]


def has_mass(board: CompiledBoard, state: State) -> bool:
    """Say whether some paths count for more than others of their scenario, or not at all."""
    return bool(state.given or board.weighting)


def has_value(board: CompiledBoard, state: State, name: str, value: Any) -> bool:
    """Say whether the input `name` stands at `value`."""
    options = state.process.options[look_up(board.inputs, name, "if_inputs", "input")]
    try:
        return options == board.source.options_of(name, value)
    except BadInput:
        return False


def with_inputs(board: CompiledBoard, state: State, values: Mapping[str, Any]) -> State:
    """Return the state with these values of inputs, written as in an event."""
    return state._replace(process=_with_inputs(board, state.process, values))


def with_out(board: CompiledBoard, state: State, inputs: tuple[int, ...]) -> State:
    """Return the state with these inputs out as well."""
    names = board.inputs.names
    return with_inputs(board, state, {names[number]: "out" for number in inputs})


def board_document(board: CompiledBoard, state: State) -> dict[str, Any]:
    """Return the board as it now stands. Compiling it gives the same answers as `state`."""
    document, (process, lines, prices, given) = board.spec.written(), state
    board.source.write(process, document)
    document["conditions"] = [item.written() for item in lines.conditions]
    for item in document["conditions"]:
        if item["id"] in prices.written_odds:
            item["odds"] = prices.written_odds[item["id"]]
            if item["odds"] is None:
                del item["odds"]
    if prices.written_quotes or "quotes" in document:
        document["quotes"] = copy.deepcopy(prices.written_quotes)  # the caller may edit it
    document["given"] = written_given(state)
    if not given:
        del document["given"]
    if any(unstated_weights(board)):  # only a board that was stored long ago lacks the field
        document["weight"] = None
    return document


def _with_inputs(board: CompiledBoard, process: Process, values: Mapping[str, Any]) -> Process:
    options, choices, written, setup, former = process
    edited, source, recount = list(options), board.source, False
    for name, value in values.items():
        number = look_up(source.inputs, name, "inputs", "input")
        edited[number] = source.options_of(name, value)
        recount |= len(edited[number]) != len(options[number])
        if type(value) is not float and is_out(value) and not is_out(written.get(name, "out")):
            former = {**former, name: written[name]}
    options = tuple(edited)
    if recount:
        choices = _count_choices(options)
    return _new(Process, (options, choices, {**written, **values}, setup, former))


def _repriced(board: CompiledBoard, prices: PriceList, event: Event) -> PriceList:
    odds, quotes, quoted, written_odds, written_quotes = prices
    if event.odds:
        edited = list(odds)
        for name, price in event.odds.items():
            number = look_up(board.conditions, name, "odds", "condition")
            edited[number] = 0.0 if price is None else decimal_odds(price)
        odds, written_odds = tuple(edited), {**written_odds, **event.odds}
    if event.quotes is not None:
        quotes = _quotes(board, event.quotes)
        quoted, written_quotes = members_of(quotes), [each.written() for each in event.quotes]
    return _new(PriceList, (odds, quotes, quoted, written_odds, written_quotes))


def _count_choices(options: tuple[Options, ...]) -> int:
    choices = math.prod(map(len, options))
    if choices > MAX_CHOICES:
        raise BadInput(
            f"inputs: the uncertain inputs make {choices:,} scenarios and the limit is "
            f"{MAX_CHOICES}; give some of them fewer options"
        )
    return choices


def _quotes(board: CompiledBoard, quotes: list[Quote]) -> dict[tuple[int, ...], float]:
    prices: dict[tuple[int, ...], float] = {}
    for place, quote in enumerate(quotes):
        field = f"quotes[{place}].conditions"
        numbers = (look_up(board.conditions, name, field, "condition") for name in quote.conditions)
        members = tuple(sorted(numbers))
        if members in prices:
            raise BadInput(f"{field}: {show(quote.conditions)} is quoted twice; remove one")
        prices[members] = decimal_odds(quote.odds)
    return prices
