"""One offer of a sheet, before it meets a board."""

from typing import NamedTuple

from jointrank.fit.readers.games import Game
from jointrank.fit.readers.sides import Bet

RESULT, HANDICAP = "result", "handicap"


class Line(NamedTuple):
    """One offer. It has a `bet`, unless it is `left_out` or has a `fault`."""

    row: int
    game: Game
    period: str
    book: tuple[str, str]  # the venue, and its own id or type for the market
    name: str
    market: str
    bet: Bet | None = None
    odds: float | str | None = None
    is_offered: bool = True  # False where the price says that nobody offers it now
    lead: str = ""  # `RESULT` or `HANDICAP`, if the bet is on the lead of the team in `name`
    code: str = ""  # a side such as NO that was read as a word, though a team may be called so
    left_out: str = ""  # what kind of market it is, if no condition can stand for it
    fault: str = ""  # why the row cannot be read, which matters only if the board has its counter
