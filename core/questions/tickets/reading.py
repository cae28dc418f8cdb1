"""Check a request for tickets, and number its distinct legs."""

import functools
from typing import Any, NamedTuple

from jointrank.board.given import check_one_tail
from jointrank.board.legs import LegKey, inside, leg_key, read_leg
from jointrank.board.ticket_models import MAX_BOARDS, MAX_TICKET_LEGS, Leg, Ticket, Tickets
from jointrank.errors import BadInput, OverBudget
from jointrank.units import decimal_odds

MAX_LEGS = 2**17

_decimal_odds = functools.lru_cache(2**12, typed=True)(decimal_odds)


class ReadLeg(NamedTuple):
    board: str
    leg: Leg
    key: LegKey
    is_given: bool


class TicketRequest:
    """`board` stands in for the request's own."""

    def __init__(self, document: object, board: str | None = None) -> None:
        self.rules = Tickets.check(document)
        self.legs: list[ReadLeg] = []
        self.entries: list[int] = []  # each ticket's legs and then its `given`, as places in `legs`
        self.spans: list[int] = []  # of each ticket: its first entry, its first given and its end
        self.odds: list[float] = []  # of each ticket, or 0
        self.errors: dict[int, BadInput] = {}
        self._board, self._members = self.rules.board or board, 0
        self._numbers: tuple[dict[LegKey, int], dict[LegKey, int]] = ({}, {})
        for number, written in enumerate(self.rules.tickets):
            self._read(number, written)
            if len(self.entries) + self._members > MAX_LEGS:
                raise OverBudget(f"tickets: they have over {MAX_LEGS:,} legs; split the request")
        self.boards = sorted({leg.board for leg in self.legs}.union(self.rules.events or ()))
        if len(self.boards) > MAX_BOARDS:
            raise OverBudget(
                f"tickets: they name {len(self.boards):,} boards and the limit is {MAX_BOARDS}; "
                "split the request"
            )

    @property
    def size(self) -> int:
        """Count the legs, the members of groups and the bad tickets, which each take as long."""
        return len(self.entries) + self._members + len(self.errors)

    def entries_of(self, ticket: int) -> list[int]:
        return self.entries[self.spans[3 * ticket] : self.spans[3 * ticket + 2]]

    def given_of(self, ticket: int) -> list[int]:
        return self.entries[self.spans[3 * ticket + 1] : self.spans[3 * ticket + 2]]

    def _read(self, number: int, written: Any) -> None:
        entries = self.entries
        first = len(entries)
        try:
            legs, given, odds = _parts(written)
            self._enter(legs, False)
            if given:
                self._enter(given, True)
                check_one_tail(self.legs[number].leg for number in entries[first + len(legs) :])
            self.spans += (first, first + len(legs), len(entries))
            self.odds.append(odds)
        except BadInput as error:
            self.errors[number] = inside(f"tickets[{number}]", error)
            self.spans += (first, first, first)
            self.odds.append(0.0)

    def _enter(self, legs: list[Any], is_given: bool) -> None:
        numbers, entries = self._numbers[is_given], self.entries
        first = len(entries)
        for written in legs:
            key = written if type(written) is str else leg_key(written)
            if (number := numbers.get(key)) is None:
                try:
                    leg = read_leg(written, key)
                    if (board := leg.board or self._board) is None:
                        raise BadInput("board: missing; give one here or beside `tickets`")
                except BadInput as error:
                    field = "given" if is_given else "legs"
                    raise inside(f"{field}[{len(entries) - first}]", error) from None
                number = len(self.legs)
                self.legs.append(ReadLeg(board, leg, key, is_given))
                self._members += len(leg.legs or ())
                if key:
                    numbers[key] = number
            entries.append(number)


def _parts(written: Any) -> tuple[list[Any], list[Any] | None, float]:
    """Its legs, `given` and odds. Nearly every ticket is plain enough to need no model."""
    try:
        legs, has_odds = written["legs"], "odds" in written
        if type(legs) is list and 0 < len(legs) <= MAX_TICKET_LEGS and len(written) == 1 + has_odds:
            return legs, None, _decimal_odds(written["odds"]) if has_odds else 0.0
    except (TypeError, KeyError, ValueError):
        pass
    ticket = Ticket.check(written)
    return ticket.legs, ticket.given, 0.0 if ticket.odds is None else decimal_odds(ticket.odds)
