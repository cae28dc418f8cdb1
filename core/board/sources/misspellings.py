"""Warn of misspelt phases. Any text names one, so a slip would drop a move in silence."""

import string
import unicodedata
from collections.abc import Sequence

from jointrank.board.models import Board
from jointrank.errors import show

_SHORTEST_MISSPELT = 4


def misspelt_phases(spec: Board, phases: Sequence[str]) -> tuple[str, ...]:
    """Return a warning for each phase that no move leads to and that is one slip from another."""

    def loosely(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().strip(string.punctuation + " \t")

    entered = {spec.start.phase, *(move.next for move in spec.moves)}
    likely = {loosely(name): name for name in phases if name in entered}
    warnings = []
    for name in (name for name in phases if name not in entered):
        typed = loosely(name)
        slips = (meant for other, meant in likely.items() if _is_one_slip(typed, other))
        if meant := likely.get(typed) or next(slips, None):
            warnings.append(f"No move leads to the phase {show(name)}; did you mean {show(meant)}?")
    return tuple(warnings)


def _is_one_slip(typed: str, meant: str) -> bool:
    """Say whether two names differ by one letter that is added, dropped or swapped.

    A changed letter, or any digit, more often marks a name that is meant to be different.
    """
    if len(meant) < _SHORTEST_MISSPELT or abs(len(typed) - len(meant)) > 1:
        return False
    while typed[:1] == meant[:1] != "":
        typed, meant = typed[1:], meant[1:]
    short, long = sorted((typed, meant), key=len)
    if len(short) < len(long):
        return long[0].isalpha() and long[1:] == short
    return long[:2].isalpha() and long[1:2] + long[:1] + long[2:] == short
