"""Find a board's counters from the names that a sheet of lines uses."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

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

    def __init__(self, counters: Iterable[str], listed: Iterable[str] = ()) -> None:
        """`listed` are all the names on the sheet, which tell a father from his son."""
        self._namesakes = defaultdict(set)
        for name in listed:
            self._namesakes[_without_suffix(name)].add(_key(name))
        self._whole = ["level", "clock", *counters]
        self._kinds: dict[str, dict[str, str]] = defaultdict(dict)
        for counter in self._whole:
            owner, _, kind = counter.rpartition(".")
            self._kinds[owner][_key(kind)] = counter

    def counters(self, name: str, market: str) -> list[str]:
        """The counters to add up. Either argument alone may be a counter's whole name."""
        parts = [part.strip() for part in (market or name).split("+")]
        if not (name and market) or (len(parts) > 1 and set(parts) <= set(self._whole[2:])):
            whole = [market or name] if (market or name) in self._whole else parts
            return list(dict.fromkeys(_one(part, self._whole) for part in whole))
        names = [name] if name in self._kinds else re.split(r"\s*\+\s*", name)
        return list(dict.fromkeys(c for each in names for c in self._owned(each, market)))

    def _owned(self, name: str, market: str) -> list[str]:
        owner = _one(name, [owner for owner in self._kinds if owner])
        if _key(owner) != _key(name) and len(self._namesakes[_without_suffix(name)]) > 1:
            raise NoMatch(
                f"{show(name)} (the sheet also lists a namesake, who may be {show(owner)})"
            )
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
        return found


class Teams:
    """Whose lead the level is: that of the inputs, and counters' owners, whose moves raise it."""

    def __init__(self, board: dict[str, Any]) -> None:
        self.has_assumed = False
        self._raises = defaultdict(set)
        for move in board.get("moves", ()):
            owners = (counter.rpartition(".")[0] for counter in move.get("credit", ()))
            for name in filter(None, {move.get("by"), *owners} if move.get("shift") else ()):
                self._raises[name].add(move["shift"] > 0)

    def leads(self, name: str, end: str) -> bool:
        """`end` is home or away, if the sheet says. No name is the level's own side."""
        known = [team for team, ways in self._raises.items() if len(ways) == 1]
        try:
            return not name or True in self._raises[_one(name, known)]
        except NoMatch:
            if not end:
                raise
        if end in known:
            return True in self._raises[end]
        self.has_assumed = True
        return end == "home"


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
