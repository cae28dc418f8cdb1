"""Take the margin off the odds of outcomes of which exactly one happens."""

import math
from collections.abc import Callable, Sequence

from jointrank.board.market_models import Devig

_LEAST_BOOK = 0.9  # the best prices of several venues may add up to a little under 1
_MOST_BOOK, _MOST_BOOK_PER_OUTCOME = 1.2, 0.05


def impossible_margin(odds: Sequence[float]) -> str | None:
    """Return why no venue offers these decimal odds as a whole market, if none does."""
    book = sum(1 / each for each in odds)
    if _LEAST_BOOK <= book <= _MOST_BOOK + _MOST_BOOK_PER_OUTCOME * len(odds):
        return None
    cause = "an outcome is missing" if book < 1 else "only a placeholder"
    return (
        f"its margin is impossible: the odds add up to {book:.0%}, so a price is wrong or {cause}"
    )


def without_margin(odds: Sequence[float], method: Devig) -> list[float]:
    """Turn the decimal odds of a whole market into chances that add up to 1."""
    implied = [1 / each for each in odds]
    book = sum(implied)

    def raised(log_power: float) -> list[float]:
        return [each ** math.exp(log_power) for each in implied]

    def shin(insiders: float) -> list[float]:
        roots = (math.sqrt(insiders**2 + 4 * (1 - insiders) * q * q / book) for q in implied)
        return [(root - insiders) / (2 * (1 - insiders)) for root in roots]

    if method == "power":
        return _solve_for_sum_of_one(raised, -20, 20)
    if method == "shin" and book > 1:
        return _solve_for_sum_of_one(shin, 0, 1)
    return [each / book for each in implied]


def _solve_for_sum_of_one(
    chances: Callable[[float], list[float]], low: float, high: float
) -> list[float]:
    """Bisect for the chances that add up to 1. Their sum must fall from `low` to `high`."""
    for _ in range(50):
        found = chances(middle := (low + high) / 2)
        low, high = (middle, high) if sum(found) > 1 else (low, middle)
    return found
