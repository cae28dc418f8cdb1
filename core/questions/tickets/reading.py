"""Check a request for tickets, and number its distinct legs."""

import functools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

from msgspec import UNSET

from jointrank.board.given import check_one_tail
from jointrank.board.legs import LegKey, inside, leg_key
from jointrank.board.reading import read_json
from jointrank.board.ticket_models import MAX_BOARDS, MAX_LEGS, Rules, Ticket, Tickets
from jointrank.errors import BadInput, OverBudget
from jointrank.questions.tickets.legs import DECIDED, ReadLeg, checked, remembered
from jointrank.questions.tickets.numbering import numbered
from jointrank.questions.tickets.plain import NotPlain, PlainBet, PlainReader, PlainTicket
from jointrank.units import decimal_odds

Parts = tuple[list[Any], list[Any] | None, float]
"""A ticket's legs and its `given`, as they were written, and its odds or 0."""


class TicketList(ABC):
    """Tickets with their distinct legs numbered. `board` stands in for that of the `rules`."""

    field: ClassVar[str]  # the request's, for messages about all the tickets
    remedy: ClassVar[str]  # for a request that is too large
    plain: ClassVar[PlainReader]

    def __init__(self, rules: Rules, tickets: Sequence[Any], board: str | None) -> None:
        self.rules = rules
        self.legs: list[ReadLeg] = []
        self.entries: list[int] = []  # each ticket's legs and then its `given`, as places in `legs`
        self.spans: list[int] = []  # of each ticket: its first entry, its first given and its end
        self.odds: list[float] = []  # of each ticket, or 0
        self.errors: dict[int, BadInput] = {}
        self._board, self._members = rules.board or board, 0
        if tickets and isinstance(tickets[0], PlainBet):
            self._read_at_once(tickets)  # if they are not plain, `from_json` starts again
        else:
            try:
                self._read_at_once(self.plain.bets(tickets))
            except NotPlain:
                self._read_in_turn(tickets)
        self.by_board: dict[str, dict[int, ReadLeg]] = defaultdict(dict)
        for number, leg in enumerate(self.legs):
            self.by_board[leg.board][number] = leg
        self.boards = sorted({*self.by_board, *(rules.events or ())} - {DECIDED})
        if len(self.boards) > MAX_BOARDS:
            raise OverBudget(
                f"{self.field}: they name {len(self.boards):,} boards and the limit is "
                f"{MAX_BOARDS}; {self.remedy}"
            )

    @classmethod
    def from_json(cls, body: bytes) -> Self:
        """Read a request from its text."""
        read: Callable[..., Self] = cls
        try:
            return read(cls.plain.document(body))
        except (NotPlain, BadInput):
            return read(read_json(body))

    @abstractmethod
    def name_of(self, ticket: int) -> str:
        """Return a ticket's place in the request, for a message."""

    @abstractmethod
    def _parts(self, number: int, written: Any) -> Parts:
        """Check a ticket, but not its legs."""

    @property
    def size(self) -> int:
        """Count the legs, the members of groups and the bad tickets, which each take as long."""
        return len(self.entries) + self._members + len(self.errors)

    def boards_of(self, tickets: Iterable[int]) -> list[str]:
        """List the boards that these tickets name, in the order of their first legs."""
        named = {self.legs[n].board: None for ticket in tickets for n in self.entries_of(ticket)}
        return [name for name in named if name != DECIDED]

    def entries_of(self, ticket: int) -> list[int]:
        return self.entries[self.spans[3 * ticket] : self.spans[3 * ticket + 2]]

    def given_of(self, ticket: int) -> list[int]:
        return self.entries[self.spans[3 * ticket + 1] : self.spans[3 * ticket + 2]]

    def _read_at_once(self, tickets: Sequence[Any]) -> None:
        """Read plain tickets, of which none may be bad. `NotPlain` leaves the list empty."""
        try:
            odds = [read_odds(ticket.odds) for ticket in tickets]
            self.legs, self.entries, self.spans = numbered(tickets, self._board, self.field)
        except ValueError:
            raise NotPlain from None
        self.odds, self._members = odds, sum([leg.members for leg in self.legs])
        self._check_size()

    def _read_in_turn(self, tickets: Sequence[object]) -> None:
        """Read any tickets by their model, and give each bad one its error."""
        self._numbers: tuple[dict[LegKey, int], dict[LegKey, int]] = ({}, {})
        for number, written in enumerate(tickets):
            self._read(number, dict(written) if isinstance(written, Mapping) else written)
            self._check_size()

    def _check_size(self) -> None:
        if len(self.entries) + self._members > MAX_LEGS:
            raise OverBudget(f"{self.field}: they have over {MAX_LEGS:,} legs; {self.remedy}")

    def _read(self, number: int, written: Any) -> None:
        entries = self.entries
        first = len(entries)
        try:
            legs, given, odds = self._parts(number, written)
            self._enter(legs, False)
            if given:
                self._enter(given, True)
                check_one_tail(self.legs[number].leg for number in entries[first + len(legs) :])
            self.spans += (first, first + len(legs), len(entries))
            self.odds.append(odds)
        except BadInput as error:
            self.errors[number] = inside(self.name_of(number), error)
            self.spans += (first, first, first)
            self.odds.append(0.0)

    def _enter(self, legs: list[Any], is_given: bool) -> None:
        numbers, entries = self._numbers[is_given], self.entries
        first = len(entries)
        for written in legs:
            key = written if type(written) is str else leg_key(written)
            if (number := numbers.get(key)) is None:
                try:
                    where = (self._board, is_given, self.field)
                    leg = remembered(key, *where) if key else checked(written, None, *where)
                except BadInput as error:
                    field = "given" if is_given else "legs"
                    raise inside(f"{field}[{len(entries) - first}]", error) from None
                number = len(self.legs)
                self.legs.append(leg)
                self._members += leg.members
                if key:
                    numbers[key] = number
            entries.append(number)


class TicketRequest(TicketList):
    """A request for the prices of tickets."""

    field, remedy = "tickets", "split the request"
    plain = PlainReader(Tickets, PlainTicket, "tickets")

    def __init__(self, document: object, board: str | None = None) -> None:
        request = Tickets.check(document)
        self.precision = request.precision
        super().__init__(request, request.tickets, board)

    def name_of(self, ticket: int) -> str:
        return f"tickets[{ticket}]"

    def _parts(self, number: int, written: Any) -> Parts:
        ticket = Ticket.check(written)
        return ticket.legs, ticket.given, read_odds(ticket.odds)


@functools.lru_cache(2**12, typed=True)
def read_odds(written: object) -> float:
    """Return a ticket's odds as a decimal, or 0 if it has none."""
    return 0.0 if written is None or written is UNSET else decimal_odds(written)
