"""Find a board's counters from the names that a sheet of lines uses."""

import re
from collections import defaultdict
from collections.abc import Iterable

from anyascii import anyascii

from jointrank.errors import show, suggest

_SUFFIXES = {"jr", "sr", "ii", "iii", "iv"}
_FILLERS = {"player", "total", "alternate", "and", "plus", "made"}


class NoMatch(LookupError):
    """Says which name is unknown."""


def words(name: str) -> list[str]:
    """Without accents, case or punctuation."""
    return re.findall(r"[a-z0-9]+", anyascii(name).lower())


def _key(name: str) -> str:
    return "".join(words(name))


def _without_suffix(name: str) -> str:
    return "".join(word for word in words(name) if word not in _SUFFIXES)


class Matcher:
    """A counter `nikola_jokic.points` is found from "Nikola Jokić" and "player_points"."""

    def __init__(self, counters: Iterable[str]) -> None:
        self._whole = ["level", "clock", *counters]
        self._kinds: dict[str, dict[str, str]] = defaultdict(dict)
        for counter in self._whole:
            owner, _, kind = counter.rpartition(".")
            self._kinds[owner][_key(kind)] = counter

    def counters(self, name: str, market: str) -> list[str]:
        """The counters to add up. Either argument alone may be a counter's whole name."""
        if not (name and market):
            return [_one(name or market, self._whole)]
        owner = _one(name, [owner for owner in self._kinds if owner])
        kinds, found, pending = self._kinds[owner], [], ""
        if _key(market) in kinds:
            return [kinds[_key(market)]]
        for word in words(market):
            if pending + word in kinds:
                found.append(kinds[pending + word])
                pending = ""
            elif pending or word not in _FILLERS:
                pending += word
        if pending or not found:
            raise NoMatch(f"{show(market)} for {show(name)} ({suggest(market, kinds)})")
        return list(dict.fromkeys(found))


def _one(name: str, known: list[str]) -> str:
    if name in known:
        return name
    found = [other for other in known if _key(other) == _key(name)]
    # A missing "Jr." is forgiven, but "Sr." is someone else.
    found = found or [
        other
        for other in known
        if _without_suffix(other) == _key(name) or _key(other) == _without_suffix(name)
    ]
    if len(found) == 1:
        return found[0]
    hint = suggest("_".join(words(name)), known)
    if found:
        hint = f"it may be {' or '.join(map(show, found))}"
    close = found or (hint.startswith("did you") and words(name)[-1] in words(hint))
    raise NoMatch(f"{show(name)} ({hint})" if close else show(name))
