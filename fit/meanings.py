"""Tell which conditions are the same bet, which make up one market, and what to call each."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from jointrank.board.sums import coefficients_of
from jointrank.fit.outcomes import condition_id
from jointrank.fit.tally import owner
from jointrank.fit.template import Document, counters_of

_BOUNDS = ("min", "max", "over", "under")
_BY_PUSH = {"drop": "refunded", "lose": "outright"}


class Meaning(NamedTuple):
    """What makes two conditions the same bet."""

    summed: frozenset[tuple[str, float]]
    bounds: tuple[float | None, ...]
    is_refunded: bool

    @classmethod
    def of(cls, condition: Document) -> "Meaning":
        low, high, over, under = bounds = tuple(condition.get(bound) for bound in _BOUNDS)
        is_line = low is None and high is None and (over is None) != (under is None)
        push = condition.get("push", "lose" if 0 in (over, under) else "drop")
        summed = frozenset(coefficients_of(condition["of"]).items())
        return cls(summed, bounds, is_line and push == "drop")

    @property
    def line(self) -> float | None:
        """The one value that its bounds name, or None for a range."""
        values = set(self.bounds) - {None}
        return values.pop() if len(values) == 1 else None


def whole_markets(offers: Iterable[Document]) -> list[Document]:
    """Write a row for anchoring from each set of prices that covers every outcome once."""
    by_line = defaultdict[object, Document](dict)
    for offer in offers:
        key = Meaning.of(offer)
        if "odds" in offer and offer["of"] != "clock" and key.line is not None:
            bounds = " ".join(bound for bound in _BOUNDS if bound in offer)
            by_line[key.summed, key.line, key.is_refunded][bounds] = offer
    rows: list[Document] = []
    for sides in by_line.values():
        if sides.keys() in ({"over", "under", "min max"}, {"min", "under"}, {"over", "max"}):
            rows.append({"outcomes": {each["id"]: each["odds"] for each in sides.values()}})
        elif sides.keys() == {"over", "under"} and sides["over"].get("push") != "lose":
            prices = {side: sides[side]["odds"] for side in ("over", "under")}
            rows.append({"of": sides["over"]["of"], "line": sides["over"]["over"], **prices})
    return rows


def id_for(offer: Document, taken: Collection[str] = (), has_twin: bool = False) -> str:
    """Name a condition. Beside a twin that treats a push otherwise, the rarer one says how."""
    first, *others = counters_of(offer)
    subject = "_".join([first, *(name.removeprefix(f"{owner(first)}.") for name in others)])
    *lower, side = (bound for bound in _BOUNDS if bound in offer)
    line, suffix = offer[side], ""
    if lower:
        side = "at" if offer[lower[0]] == line else f"{offer[lower[0]]:.12g}_to"
    if has_twin and offer.get("push") == ("lose" if line else "drop"):
        suffix = f"_{_BY_PUSH[offer['push']]}"
    return condition_id(subject, side, line, taken, suffix)
