"""Find a board's counters from the names that a sheet of lines uses."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from anyascii import anyascii

from jointrank.errors import show, suggest
from jointrank.fit.readers.games import Game

_SUFFIXES = {"jr", "sr", "ii", "iii", "iv"}
_ENDS = ("home", "away")
_FILLERS = {"player", "total", "alternate", "and", "plus", "made"}


class NoMatch(LookupError):
    """Says which name is unknown, or why a line is left out."""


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
    """Knows whose lead the level is: that of the inputs and counters' owners who raise it."""

    def __init__(self, board: dict[str, Any]) -> None:
        self.has_assumed = False
        ways = defaultdict(set)
        for move in board.get("moves", ()):
            owners = (counter.rpartition(".")[0] for counter in move.get("credit", ()))
            for name in filter(None, {move.get("by"), *owners} if move.get("shift") else ()):
                ways[name].add(move["shift"] > 0)
        self._raises = {name: True in own for name, own in ways.items() if len(own) == 1}
        self.knows = functools.cache(self._knows)

    @property
    def rivals(self) -> list[str]:
        """The board's two sides, if one alone raises the level and one alone lowers it."""
        return sorted(self._raises) if sorted(self._raises.values()) == [False, True] else []

    @property
    def has_named_sides(self) -> bool:
        """Say whether the board names who moves the level, and not by being at home or away."""
        return bool(self._raises) and self._raises.keys().isdisjoint(_ENDS)

    def leads(self, name: str, game: Game) -> bool:
        """Say whether the level is this team's lead. No name stands for the level's own side."""
        if name in _ENDS and game.teams and any(map(self.knows, game.teams)):
            name = game.teams[_ENDS.index(name)]
        if not name or self.knows(name):
            return not name or self._raises[_one(name, list(self._raises))]
        others = [team for team in game.teams if _key(team) != _key(name)]
        if len(others) == 1 and self.knows(others[0]):
            return not self.leads(others[0], game)
        end = name if name in _ENDS else game.end_of(name)
        if not end or end in self._raises:
            return self._raises[_one(end or name, list(self._raises))]
        if self.has_named_sides:
            raise NoMatch(
                f"{show(name)} (the board does not show which side that is; say so with --alias "
                f"{show(name + '=NAME')}, where NAME is on that side: {self._examples()})"
            )
        self.has_assumed = True
        return end == "home"

    def _examples(self) -> str:
        """Name one of each side. A team's own name tends to be shorter than its players'."""
        by_side = {self._raises[name]: name for name in sorted(self._raises, key=len)[::-1]}
        return " or ".join(map(show, sorted(by_side.values())))

    def _knows(self, name: str) -> bool:
        return len(_alike(name, list(self._raises))) == 1


def _alike(name: str, known: list[str]) -> list[str]:
    """Find the known names that this one may be. A missing "Jr." is forgiven, but "Sr." is not."""
    if name in known:
        return [name]
    return [other for other in known if _key(other) == _key(name)] or [
        other
        for other in known
        if _without_suffix(other) == _key(name) or _key(other) == _without_suffix(name)
    ]


def _one(name: str, known: list[str]) -> str:
    found = _alike(name, known)
    if len(found) == 1:
        return found[0]
    hint = suggest("_".join(words(name)), known)
    if found:
        hint = f"it may be {' or '.join(map(show, found))}"
    close = found or (hint.startswith("did you") and words(name)[-1] in words(hint))
    raise NoMatch(f"{show(name)} ({hint})" if close else show(name))
