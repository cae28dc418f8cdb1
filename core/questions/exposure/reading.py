"""Check a request for a book's exposure, and number the distinct legs of its bets."""

from collections.abc import Sequence
from typing import Any

import orjson

from jointrank.board.compiled import OPPOSITE
from jointrank.board.exposure_models import Exposure, Position
from jointrank.board.legs import HOLDS_OR_NOT, PushRule, inside, read_leg, settle
from jointrank.board.names import look_up_literal
from jointrank.board.ticket_models import Leg
from jointrank.errors import BadInput, JointrankError, show
from jointrank.questions.tickets.plain import NotPlain, PlainPosition, PlainReader
from jointrank.questions.tickets.reading import Parts, TicketList, read_odds
from jointrank.questions.tickets.settling import Boards
from jointrank.version import Version

_OTHER_SIDE = {"over": "under", "under": "over"}
_COMPLEMENT = {"over": "max", "under": "min", "min": "under", "max": "over"}


class ExposureRequest(TicketList):
    """The positions and then the candidates, as one list. `board` stands in for the request's."""

    field, remedy = "positions", "add up the stakes of equal tickets, or measure smaller books"
    plain = PlainReader(Exposure, PlainPosition, "positions", "candidates")

    def __init__(self, document: object, board: str | None = None) -> None:
        self.book = book = Exposure.check(document)
        written = [*book.positions, *book.candidates]
        self.positions = range(len(book.positions))
        self.candidates = range(len(book.positions), len(written))
        self.stakes = [0.0] * len(written)
        self.ids: list[str | None] = [None] * len(written)
        super().__init__(book, written, board)
        if (first := min(self.errors, default=-1)) in self.positions:
            raise self.errors[first]

    def name_of(self, ticket: int) -> str:
        if ticket in self.positions:
            return f"positions[{ticket}]"
        return f"candidates[{ticket - len(self.positions)}]"

    def _read_at_once(self, tickets: Sequence[Any]) -> None:
        ids = [each.id or None for each in tickets]
        if not "".join(filter(None, ids)).isprintable():  # as a lone surrogate is not
            raise NotPlain
        super()._read_at_once(tickets)
        self.ids, self.stakes = ids, [each.stake for each in tickets]

    def _parts(self, number: int, written: Any) -> Parts:
        name = written.get("id") if type(written) is dict else None
        if type(name) is str and name.isascii() and 0 < len(name) <= 128:
            self.ids[number] = name  # even if the rest is bad
        position = Position.check(written)
        self.stakes[number], self.ids[number] = position.stake, position.id
        if position.odds is not None:
            return position.legs, None, read_odds(position.odds)
        only, *others = position.legs
        if others or not isinstance(only, dict) or "odds" not in only:
            raise BadInput("odds: missing; give the odds at which the bet was struck")
        return position.legs, None, 0.0


def legs_with_ids(request: ExposureRequest, boards: Boards) -> dict[int, JointrankError]:
    """Return an error for each distinct leg that names a condition, whose line may have moved."""
    errors: dict[int, JointrankError] = {}
    for number, read in enumerate(request.legs):
        if (read.is_named or read.members) and isinstance(found := boards[read.board], Version):
            try:
                _refuse_ids(found, read.leg, request.rules.push)
            except BadInput as error:
                errors[number] = error
    return errors


def _refuse_ids(version: Version[Any], leg: Leg, push: PushRule) -> None:
    for place, member in enumerate(leg.legs or ()):
        try:
            if (read := read_leg(member)).condition is not None:
                _refuse_ids(version, read, HOLDS_OR_NOT)
        except BadInput as error:
            raise inside(f"legs[{place}]", error) from None
    if leg.condition is not None:
        raise BadInput(
            f"the leg: {show(leg.condition)} is an id, whose line can move after a bet is struck; "
            f"write out the line that was bet, which at present is "
            f"{orjson.dumps(_written_out(version, leg, push)).decode()}"
        )


def _written_out(version: Version[Any], leg: Leg, push: PushRule) -> dict[str, Any]:
    """Return a leg with no id that settles as this one does now."""
    board, state = version.board, version.state
    opposite, number = divmod(look_up_literal(board, leg.condition or "", "condition"), OPPOSITE)
    condition = state.lines.conditions[number].written()
    bounds = {key: condition[key] for key in _COMPLEMENT if key in condition}
    read = {key: condition[key] for key in ("of", "needs") if key in condition}
    own = {key: value for key, value in leg.written().items() if key != "condition"}
    if push != HOLDS_OR_NOT:
        offered = 0.0 if opposite else float(state.prices.odds[number])
        own = {"push": condition.get("push"), "odds": offered} | own
        own = {key: value for key, value in own.items() if value}
    if not opposite:
        return read | bounds | own
    if settle(board, state, leg, push).lands:
        return read | {_OTHER_SIDE[key]: value for key, value in bounds.items()} | own
    sides = [read | {_COMPLEMENT[key]: value} for key, value in bounds.items()]
    if len(sides) > 1:
        return {"legs": sides, "at_least": 1} | own
    is_line = push != HOLDS_OR_NOT and bounds.keys() <= {"min", "max"}  # that could now be refunded
    return sides[0] | own | ({"push": "lose"} if is_line else {})
