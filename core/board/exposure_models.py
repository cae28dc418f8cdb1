"""What users send to ask for a book's exposure.

Each position is checked alone, as a ticket is, so that a candidate can fail by itself.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import SkipValidation

from jointrank.board.fields import FINITE, NAME, ODDS, number
from jointrank.board.models import Model, sized
from jointrank.board.ticket_models import (
    MAX_TICKET_LEGS,
    MAX_TICKETS,
    Leg,
    RuleOptions,
    Rules,
    Share,
    bets_document,
)

MAX_CANDIDATES = 1000
MAX_STAKE = 10**14


class Position(Model):
    """A ticket with a stake. A positive stake backs it, and a negative one has taken that bet."""

    noun: ClassVar[str] = "the position"

    legs: Annotated[list[SkipValidation[str | Leg]], sized(1, MAX_TICKET_LEGS)]
    odds: Annotated[float | str | None, ODDS] = None
    stake: Annotated[float, number(-MAX_STAKE, MAX_STAKE, float)]
    id: Annotated[str | None, NAME] = None


class Exposure(Rules):
    """A book of positions, the bets that might be added to it, and the rules that settle both."""

    positions: Annotated[list[SkipValidation[Position]], sized(0, MAX_TICKETS)]
    candidates: Annotated[list[SkipValidation[Position]], sized(0, MAX_CANDIDATES)] = []
    share: Share = 0.99
    limit: Annotated[float | None, FINITE] = None


class ExposureOptions(RuleOptions, total=False):
    candidates: Sequence[Mapping[str, Any]] | None
    share: float | None
    limit: float | None


def exposure_document(
    positions: Sequence[Mapping[str, Any]], board: str | None, options: ExposureOptions
) -> dict[str, Any]:
    """Make a request for a book's exposure from Python's arguments."""
    candidates = () if (given := options.get("candidates")) is None else given
    rules = {"board": board, **options}
    return bets_document(Exposure, rules, positions=positions, candidates=candidates)
