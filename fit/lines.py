"""Add conditions to a board from a sheet of lines."""

import copy
import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from jointrank.board.compiler import MAX_SLOTS, compile_board
from jointrank.board.models import MAX_CONDITIONS
from jointrank.board.sums import coefficients_of
from jointrank.errors import BadInput
from jointrank.fit.matching import Matcher, NoMatch, Teams
from jointrank.fit.outcomes import condition_id
from jointrank.fit.readers.offers import DRAW, HANDICAP, Line
from jointrank.fit.tally import owner, some
from jointrank.fit.template import Document, counters_of, drop_conditions
from jointrank.samples.sources import with_table

_BOUNDS = ("min", "max", "over", "under")

Meaning = tuple[Any, ...]


class Added(NamedTuple):
    """A board with its new conditions, and the same change as one event."""

    board: Document
    new: int
    repriced: int
    unmatched: list[str]
    event: Document
    market: list[Document]  # the two-sided prices, as anchoring takes them


def add_lines(
    board: Any, lines: Sequence[Line], notes: list[str], replace: bool = False, keep: bool = False
) -> Added:
    """A copy of `board` with a condition for each line that it has the counters for.

    Earlier sheets' lines on the same counters are withdrawn, unless it is to `keep` them.
    With `replace`, all other conditions are.
    """
    spec, table = with_table(board)
    counters = tuple(compile_board(spec, table)[0].source.summable)
    offers, unmatched = _match(lines, board, counters, notes)
    owners = {owner(counter) for offer in offers.values() for counter in counters_of(offer)}
    if out := [item.id for item in spec.inputs if item.value == "out" and item.id in owners]:
        notes.append(f"The board has {some(out)} out, so their lines are void until that changes.")

    board = {key: part if key == "samples" else copy.deepcopy(part) for key, part in board.items()}
    unlisted = [item for item in board["conditions"] if _meaning(item) not in offers]
    gone = [
        item["id"] for item in (unlisted if replace else _withdrawn(unlisted, offers) * (not keep))
    ]
    drop_conditions(board, set(gone))
    existing = {_meaning(condition): condition for condition in board["conditions"]}
    repriced = len(offers.keys() & existing.keys())
    if (count := len(board["conditions"]) + len(offers) - repriced) > MAX_CONDITIONS:
        raise BadInput(
            f"these lines would make {count:,} conditions and the limit is {MAX_CONDITIONS}; "
            "keep fewer rows with --where, or drop the board's own with --replace"
        )
    event: Document = {"remove": gone, "conditions": [], "odds": {}}
    for key, offer in offers.items():
        if key not in existing:
            taken = [*gone, *(condition["id"] for condition in board["conditions"])]
            existing[key] = {"id": _id_for(offer, taken), **offer}
            board["conditions"].append(existing[key])
            event["conditions"].append(existing[key])
        elif "odds" in offer:
            existing[key]["odds"] = event["odds"][existing[key]["id"]] = offer["odds"]
    _keep_within_slots(board, notes)
    compile_board(board | {"samples": table.id} if table else board, table)
    listed = [offer | {"id": existing[key]["id"]} for key, offer in offers.items()]
    return Added(board, len(offers) - repriced, repriced, unmatched, event, _two_sided(listed))


def to_anchor(market: list[Document], sheet: str) -> list[Document]:
    if not market:
        raise BadInput(f"--anchor: {sheet} has no line with a price on both sides that matches")
    return market


def _match(
    lines: Sequence[Line], board: Document, counters: Sequence[str], notes: list[str]
) -> tuple[dict[Meaning, Document], list[str]]:
    """Each distinct line as a condition with no id, by its meaning; and what has no counter."""
    match, teams = (
        functools.cache(Matcher(counters, {line.name for line in lines}).counters),
        Teams(board),
    )
    offers: dict[Meaning, Document] = {}
    unmatched: dict[str, None] = {}
    repeats = 0
    for name, market, side, line, odds, end in lines:
        try:
            if side == DRAW:
                offer: Document = {"of": "level", "min": 0, "max": 0}
            elif side == HANDICAP:
                leads = teams.leads(name, end)
                offer = {"of": "level", "over" if leads else "under": 0 - line if leads else line}
            else:
                first, *others = found = match(name, market)
                offer = {"of": found if others else first, side: line}
        except NoMatch as error:
            unmatched[str(error)] = None
            continue
        key = _meaning(offer)
        repeats += key in offers and offers[key].get("odds") != odds
        offers[key] = offer if odds is None else offer | {"odds": odds}
    if not offers:
        raise BadInput(f"no line matches a counter of the board: {', '.join(list(unmatched)[:20])}")
    if teams.has_assumed:
        notes.append("The level was taken to be the home team's lead.")
    if repeats:
        notes.append(f"Repeats at other odds: {repeats:,}. The last of each counts; see --where.")
    return offers, list(unmatched)


def _withdrawn(unlisted: Iterable[Document], offers: dict[Meaning, Document]) -> list[Document]:
    """Those that a sheet made, on counters for which this sheet has only other lines."""
    lines, priced = defaultdict[object, set[float]](set), set()
    for (counters, *bounds), offer in offers.items():
        lines[counters] |= set(bounds[2:]) - {None}
        priced |= {(counters, "odds" in offer)}

    def has_moved(item: Document) -> bool:
        counters, low, high, *line = _meaning(item)
        if (low, high, line.count(None)) != (None, None, 1) or lines[counters] & set(line):
            return False
        is_a_sheets = re.fullmatch(re.escape(_id_for(item, ())) + r"(_\d+)?", item["id"])
        return bool(is_a_sheets and lines[counters] and (counters, "odds" in item) in priced)

    return list(filter(has_moved, unlisted))


def _two_sided(offers: Iterable[Document]) -> list[Document]:
    by_line = defaultdict[Meaning, Document](dict)
    for offer in offers:
        if "odds" in offer and offer["of"] != "clock":
            side = next(side for side in ("over", "under", "min") if side in offer)
            by_line[frozenset(counters_of(offer)), offer[side]][side] = offer
    rows: list[Document] = []
    for (_, line), sides in by_line.items():
        if len(sides) == 3:  # with the draw
            rows.append({"outcomes": {each["id"]: each["odds"] for each in sides.values()}})
        elif sides.keys() == {"over", "under"}:
            prices = {side: sides[side]["odds"] for side in ("over", "under")}
            rows.append({"of": sides["over"]["of"], "line": line, **prices})
    return rows


def _meaning(condition: Document) -> Meaning:
    summed = frozenset(coefficients_of(condition["of"]).items())
    return summed, *(condition.get(bound) for bound in _BOUNDS)


def _id_for(offer: Document, taken: Sequence[str]) -> str:
    first, *others = counters_of(offer)
    subject = "_".join([first, *(name.removeprefix(f"{owner(first)}.") for name in others)])
    side = next((side for side in ("over", "under") if side in offer), None)
    return condition_id(subject, side or "at", offer[side or "min"], taken)


def _keep_within_slots(board: Document, notes: list[str]) -> None:
    """Only a family of four can outgrow the limit."""
    families, count = (
        board.get("combinations", [{"size": n} for n in (2, 3, 4)]),
        len(board["conditions"]),
    )
    slots = sum(
        math.comb(len(f["from"]) if "from" in f else count, int(f["size"])) for f in families
    )
    if slots > MAX_SLOTS:
        board["combinations"] = [family for family in families if family["size"] < 4]
        notes.append(
            f"{count} conditions make {slots:,} combinations and the limit is {MAX_SLOTS:,}, so "
            "those of four are no longer ranked. They can still be queried."
        )
