"""Check a request for tickets, and find out which boards it needs."""

from typing import NamedTuple

from jointrank.board.ticket_models import MAX_BOARDS, Leg, Ticket, Tickets
from jointrank.errors import BadInput, OverBudget
from jointrank.pricing.legs import inside, leg_key, read_leg
from jointrank.units import odds_ppm

MAX_LEGS = 2**17


class ReadTicket(NamedTuple):
    """Its legs and `given` are numbers among the request's distinct ones."""

    legs: list[int]
    given: list[int]
    odds_ppm: int


class TicketRequest:
    def __init__(self, document: object, board: str | None = None) -> None:
        """`board` stands in for the request's own."""
        self.rules = Tickets.check(document)
        self._board = self.rules.board or board
        self.legs: list[tuple[str, Leg]] = []  # each with its board
        self.size = 0  # its legs, with repeats and the members of groups
        self._numbers: dict[str | bytes | None, int] = {}
        self._members: dict[int, int] = {}
        self.tickets = [self._ticket(each, n) for n, each in enumerate(self.rules.tickets)]
        self.boards = sorted({board for board, _ in self.legs} | set(self.rules.events or ()))
        if len(self.boards) > MAX_BOARDS:
            raise OverBudget(
                f"tickets: they name {len(self.boards):,} boards and the limit is {MAX_BOARDS}; "
                "split the request"
            )

    def _ticket(self, written: object, place: int) -> ReadTicket | BadInput:
        if self.size > MAX_LEGS:
            raise OverBudget(f"tickets: they have over {MAX_LEGS:,} legs in all; split the request")
        try:
            ticket = Ticket.check(written)
            odds = 0 if ticket.odds is None else odds_ppm(ticket.odds)
            given = self._numbered(ticket.given, "given") if ticket.given else []
            read = ReadTicket(self._numbered(ticket.legs, "legs"), given, odds)
        except BadInput as error:
            return inside(f"tickets[{place}]", error)
        return read

    def _numbered(self, legs: list[object], field: str) -> list[int]:
        numbers = []
        for written in legs:
            key = written if type(written) is str else leg_key(written)
            if (number := self._numbers.get(key)) is None:
                try:
                    number = self._add(read_leg(written))
                except BadInput as error:
                    raise inside(f"{field}[{len(numbers)}]", error) from None
                if key:
                    self._numbers[key] = number
            numbers.append(number)
        self.size += len(legs) + (
            sum(self._members.get(n, 0) for n in numbers) if self._members else 0
        )
        return numbers

    def _add(self, leg: Leg) -> int:
        if (board := leg.board or self._board) is None:
            raise BadInput("board: missing; give one here or beside `tickets`")
        if leg.legs:
            self._members[len(self.legs)] = len(leg.legs)
        self.legs.append((board, leg))
        return len(self.legs) - 1
