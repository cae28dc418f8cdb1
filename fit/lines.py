"""Add conditions to a board from a sheet of lines."""

import copy
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from jointrank.board.compiler import MAX_SLOTS, compile_board
from jointrank.board.models import MAX_CONDITIONS
from jointrank.board.table import SampleTable
from jointrank.errors import BadInput
from jointrank.fit.meanings import Meaning, id_for, whole_markets
from jointrank.fit.offered import Offered, match_offers
from jointrank.fit.readers.line import RESULT
from jointrank.fit.readers.offers import Offers
from jointrank.fit.tally import owner, some
from jointrank.fit.template import Document, counters_of, drop_conditions
from jointrank.samples.sources import with_table


class Added(NamedTuple):
    """A board with its new conditions, and the same change as one event."""

    board: Document
    new: int
    repriced: int
    unmatched: list[str]
    event: Document
    market: list[Document]  # the prices on all sides of a market, as anchoring takes them


def add_lines(
    board: Any,
    sheet: Offers,
    notes: list[str],
    replace: bool = False,
    keep: bool = False,
    table: SampleTable | None = None,
) -> Added:
    """Return a copy of `board` with a condition for each line that it has the counters for.

    Earlier sheets' lines on the same counters are withdrawn, unless it is to `keep` them.
    With `replace`, all other conditions are. `table` is the board's, if the caller holds it.
    """
    spec, found = with_table(board)
    table = table or found
    matched, unmatched = match_offers(sheet, board, compile_board(spec, table)[0], notes)
    if not matched:
        raise BadInput(f"no line matches a counter of the board: {', '.join(unmatched[:20])}")
    offers = _distinct(matched, notes)
    owners = {owner(counter) for offer in offers.values() for counter in counters_of(offer)}
    if out := [item.id for item in spec.inputs if item.value == "out" and item.id in owners]:
        notes.append(f"The board has {some(out)} out, so their lines are void until that changes.")

    board = {key: part if key == "samples" else copy.deepcopy(part) for key, part in board.items()}
    existing, unlisted = _on_the_board(board, matched)
    withdrawn = unlisted if replace else [] if keep else _moved(unlisted, matched)
    gone = [item["id"] for item in withdrawn]
    drop_conditions(board, set(gone))
    new = len(offers.keys() - existing.keys())
    if (count := len(board["conditions"]) + new) > MAX_CONDITIONS:
        raise BadInput(
            f"these lines would make {count:,} conditions and the limit is {MAX_CONDITIONS}; "
            "keep fewer rows with --where, or drop the board's own with --replace"
        )
    event: Document = {"remove": gone, "conditions": [], "odds": {}}
    for key, offer in offers.items():
        if key in existing:
            _reprice(existing[key], offer, board, event)
            continue
        taken = [*gone, *(condition["id"] for condition in board["conditions"])]
        has_twin = key._replace(is_refunded=not key.is_refunded) in offers.keys() | existing.keys()
        existing[key] = {"id": id_for(offer, taken, has_twin), **offer}
        board["conditions"].append(existing[key])
        event["conditions"].append(existing[key])
    _take_prices_off([item for key, item in existing.items() if key not in offers], event, notes)
    _keep_within_slots(board, notes)
    compile_board(board | {"samples": table.id} if table else board, table)
    listed = [offer | {"id": existing[key]["id"]} for key, offer in offers.items()]
    return Added(board, new, len(offers) - new, unmatched, event, whole_markets(listed))


def to_anchor(market: list[Document], sheet: str) -> list[Document]:
    if not market:
        raise BadInput(f"--anchor: {sheet} has no line with a price on both sides that matches")
    return market


def _distinct(matched: Sequence[Offered], notes: list[str]) -> dict[Meaning, Document]:
    """Return each bet that is on offer, with the last odds that the sheet gives it."""
    by_book: dict[tuple[Meaning, object], Document | None] = {}
    prices = defaultdict[Meaning, list[object]](list)
    for line, condition in matched:
        key = Meaning.of(condition)
        offer = condition if line.odds is None else condition | {"odds": line.odds}
        by_book[key, line.book] = offer if line.is_offered else None
        prices[key] += [line.odds] * line.is_offered
    offers = {}
    for line, condition in matched:
        if latest := by_book[(key := Meaning.of(condition)), line.book]:
            offers[key] = latest
    if closed := len(prices) - len(offers):
        notes.append(f"Sides with no offer: {closed:,}.")
    if repeats := sum(a != b for odds in prices.values() for a, b in itertools.pairwise(odds)):
        notes.append(f"Repeats at other odds: {repeats:,}. The last of each counts; see --where.")
    return offers


def _on_the_board(
    board: Document, matched: Sequence[Offered]
) -> tuple[dict[Meaning, Document], list[Document]]:
    """Find the board's condition for each of the sheet's bets, and list its other conditions.

    A win with no `push` of its own is also a two-way result's, unless a three-way one wants it.
    """
    listed = {Meaning.of(condition) for _, condition in matched}
    results = {Meaning.of(condition) for line, condition in matched if line.lead == RESULT}
    existing, unlisted = dict[Meaning, Document](), list[Document]()
    for item in board["conditions"]:
        key = Meaning.of(item)
        if key in listed:
            existing[key] = item
        elif "push" not in item and (refunded := key._replace(is_refunded=True)) in results:
            existing.setdefault(refunded, item)
        else:
            unlisted.append(item)
    return existing, unlisted


def _reprice(condition: Document, offer: Document, board: Document, event: Document) -> None:
    """Give a condition the offer's odds, and its `push` unless that would cost it a quote."""
    if "odds" not in offer:
        return
    condition["odds"] = offer["odds"]
    is_quoted = any(condition["id"] in quote["conditions"] for quote in board.get("quotes", ()))
    if "push" in offer and "push" not in condition and not is_quoted:
        condition["push"] = offer["push"]
        event["conditions"].append(condition)
    else:
        event["odds"][condition["id"]] = offer["odds"]


def _take_prices_off(conditions: Iterable[Document], event: Document, notes: list[str]) -> None:
    """Remove the old odds of conditions that the sheet lists with no offer."""
    if stale := [item for item in conditions if "odds" in item]:
        for item in stale:
            del item["odds"]
            event["odds"][item["id"]] = None
        notes.append(f"No longer on offer, so without odds: {some(item['id'] for item in stale)}.")


def _moved(unlisted: Iterable[Document], matched: Iterable[Offered]) -> list[Document]:
    """Find the conditions that a sheet made, in a market where this sheet has only other lines.

    A three-way handicap is another market than a two-way one, and a result has no line to move.
    """

    def market(condition: Document) -> tuple[object, bool]:
        return Meaning.of(condition).summed, condition.get("push") == "lose" or "max" in condition

    lines, priced = defaultdict[object, set[float | None]](set), set()
    for line, condition in matched:
        if line.lead != RESULT and line.is_offered and Meaning.of(condition).line is not None:
            lines[market(condition)].add(Meaning.of(condition).line)
            priced.add((market(condition), line.odds is not None))

    def has_moved(item: Document) -> bool:
        key, own = Meaning.of(item), market(item)
        if key.line is None or key.line in lines[own] or (own, "odds" in item) not in priced:
            return False
        is_a_sheets = re.fullmatch(
            re.escape(id_for(item)) + r"(_\d+|_refunded|_outright)*", item["id"]
        )
        return bool(is_a_sheets) and (key.line != 0 or key.is_refunded)

    return list(filter(has_moved, unlisted))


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
