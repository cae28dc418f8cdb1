"""A board's event ids in memory, each with the version that it made.

The latest ids are kept as text, because the next snapshot stores them. A busy board retains a
hundred times as many, so the older ones are kept as sorted 64-bit hashes. A match is therefore
only a lead, which the caller checks against the stored entry.
"""

from bisect import bisect_right
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.service.store.base import Ids

ALWAYS_REMEMBERED = 1000
"""A board remembers this many of its latest ids, however few versions it retains."""

_BYTES_PER_TEXT = 160  # an estimate, with the dictionary's share

_version_of = itemgetter(1)


class IdIndex(NamedTuple):
    """Older ids as sorted hashes, with their versions. A hash is valid in this process only."""

    hashes: NDArray[np.int64] = np.empty(0, np.int64)
    versions: NDArray[np.int64] = np.empty(0, np.int64)

    def merged(self, later: Ids, oldest_version: int = 0) -> "IdIndex":
        """Return this index with `later` ids, and without the ids before `oldest_version`."""
        hashes = np.append(self.hashes, np.array([hash(name) for name, _ in later], np.int64))
        versions = np.append(self.versions, np.array([made for _, made in later], np.int64))
        order = np.argsort(hashes, kind="stable")
        order = order[versions[order] >= oldest_version]
        return IdIndex(hashes[order], versions[order])


class EventIds:
    """One board's ids: the latest as text, and the older ones in an index."""

    def __init__(self, latest: Ids = (), older: IdIndex = IdIndex()) -> None:  # noqa: B008
        self.latest = dict(latest)
        self._set_older(older)

    @property
    def memory_bytes(self) -> int:
        return len(self.latest) * _BYTES_PER_TEXT + 2 * self.older.hashes.nbytes

    def find(self, event_id: str) -> int | None:
        """Return the last version that this id may have made."""
        if (version := self.latest.get(event_id)) or not self._hashes:
            return version
        place = bisect_right(self._hashes, wanted := hash(event_id)) - 1
        return int(self.older.versions[place]) if self._hashes[place] == wanted else None

    def is_always_remembered(self, event_id: str) -> bool:
        """Say whether an id is among the latest, which outlast any retention."""
        return event_id in list(self.latest)[-ALWAYS_REMEMBERED:]

    def add(self, event_id: str, version: int) -> None:
        self.latest.pop(event_id, None)  # so that they stay in order
        self.latest[event_id] = version

    def for_snapshot(self, previous_snapshot: int) -> Ids:
        """Return the ids that are always remembered, and all since that snapshot's version."""
        ids = list(self.latest.items())
        first_new = bisect_right(ids, previous_snapshot, key=_version_of)
        return ids[max(0, min(first_new, len(ids) - ALWAYS_REMEMBERED)) :]

    def indexable(self, snapshot: int) -> Ids:
        """Return the ids that no snapshot after this version will need as text."""
        ids = list(self.latest.items())[:-ALWAYS_REMEMBERED]
        return ids[: bisect_right(ids, snapshot, key=_version_of)]

    def move_to_index(self, ids: Ids, index: IdIndex) -> None:
        """Take on an index that includes these ids, and drop their text."""
        self._set_older(index)
        for event_id, version in ids:
            if self.latest.get(event_id) == version:
                del self.latest[event_id]

    def _set_older(self, older: IdIndex) -> None:
        self.older, self._hashes = older, older.hashes.data  # a memoryview is quicker to search
