"""What a ticket pays on one path, which prices and exposure both follow.

Each leg has a share of its stake that is `won` and a share that comes `back`. It is won outright
with 1 and 0, and drops out with 0 and 1. A quarter line can give halves.
"""

from jointrank.caches import inlined


@inlined
def after_leg(
    offer: float, stake: float, won: float, back: float, rate: float
) -> tuple[float, float]:
    """Return the share of the odds that is still paid, and of the stake that is not lost.

    `rate` is 1 over the leg's odds, which the part that comes back takes off the ticket's.
    """
    return offer * (won + back * rate), stake * (won + back)


@inlined
def payout(odds: float, offer: float, stake: float, has_won: bool) -> float:
    """Pay a ticket of which any leg has won at least its stake, and any other only its stake."""
    return max(odds * offer, stake) if has_won else stake
