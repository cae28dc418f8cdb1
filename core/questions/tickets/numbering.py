"""Number the distinct legs of plain bets all at once, with next to no Python for each bet."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain, count, islice
from typing import Any

import msgspec
import orjson
from msgspec import UNSET, Raw

from jointrank.board.given import check_one_tail
from jointrank.board.legs import REMEMBERED_BYTES
from jointrank.board.ticket_models import MAX_LEGS, MAX_TICKET_LEGS
from jointrank.questions.tickets.legs import ReadLeg, remembered
from jointrank.questions.tickets.plain import NotPlain

_split = msgspec.json.Decoder(list[Raw]).decode


def numbered(
    bets: Sequence[Any], board: str | None, field: str
) -> tuple[list[ReadLeg], list[int], list[int]]:
    """Return the `legs`, `entries` and `spans` of a `TicketList`, or raise a `ValueError`."""
    legs: list[ReadLeg] = []
    own, sizes = _enter([bet.legs for bet in bets], legs, board, False, field)
    given = {place: bet.given for place, bet in enumerate(bets) if bet.given is not UNSET}
    if not given:
        spans = [0] * (3 * len(bets))
        spans[1::3] = spans[2::3] = ends = list(accumulate(sizes))
        spans[3::3] = ends[:-1]
        return legs, own, spans
    more, _ = _enter(list(given.values()), legs, board, True, field)
    next_own, next_given, entries, spans = iter(own), iter(more), list[int](), []
    for place, size in enumerate(sizes):
        first = len(entries)
        entries += islice(next_own, size)
        if place in given:
            entries += islice(next_given, len(given[place]))
            check_one_tail(legs[number].leg for number in entries[first + size :])
        spans += (first, first + size, len(entries))
    return legs, entries, spans


def _enter(
    lists: Sequence[Any], legs: list[ReadLeg], board: str | None, is_given: bool, field: str
) -> tuple[list[int], list[int]]:
    """Add the distinct legs of some lists to `legs`. Return their entries, and their lengths."""
    sizes = [len(each) if type(each) is list else 0 for each in lists]
    if not (sizes and all(sizes) and max(sizes) <= MAX_TICKET_LEGS and sum(sizes) <= MAX_LEGS):
        raise NotPlain
    written = chain.from_iterable(lists)
    try:
        texts = written if type(lists[0][0]) is Raw else _split(orjson.dumps(list(written)))
    except orjson.JSONEncodeError:
        raise NotPlain from None
    numbers: dict[bytes, int] = defaultdict(count(len(legs)).__next__)
    entries = list(map(numbers.__getitem__, map(bytes, texts)))
    if max(map(len, numbers)) > REMEMBERED_BYTES:
        raise NotPlain
    legs += [remembered(key, board, is_given, field) for key in numbers]
    return entries, sizes
