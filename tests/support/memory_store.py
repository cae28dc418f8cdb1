"""The least that a shared store must do, in memory, for trying replicas without a network."""

import itertools
import threading
from collections import defaultdict

from jointrank.service.store import Log, LostRace, Store


class MemoryStore(Store):
    """A name's position counts its writes. Several servers, on any threads, may share one."""

    shared = True
    retain = 100_000

    def __init__(self):
        self._deleted_at = {}
        self._lock = threading.RLock()
        self._positions, self._versions = defaultdict(int), defaultdict(int)
        self._entries, self._snapshots = defaultdict(dict), defaultdict(dict)
        self._began = {}  # the position of each board's last PUT

    async def boards(self):
        with self._lock:
            return {name: self._versions[name] for name in self._began}

    async def is_current(self, name, position):
        return self._positions[name] == position

    async def read(self, name, after=0):
        with self._lock:
            position, version = self._positions[name], self._versions[name]
            deleted_at = self._deleted_at.get(name, 0)
            if name not in self._began:
                return Log(position, version, False, None, [])
            if after < self._began[name] or position - after > self.retain:
                return self._replay(name, version)._replace(
                    position=position, deleted_at=deleted_at
                )
            events = self._between(name, version - (position - after), version)
            return Log(position, version, True, None, events, deleted_at)

    async def read_version(self, name, version):
        with self._lock:
            return self._replay(name, version) if version in self._entries[name] else None

    async def history(self, name, after, limit):
        with self._lock:
            return self._between(name, after, self._versions[name])[:limit]

    async def append(self, name, after, entry):
        with self._lock:
            return self._add(name, after, entry)

    async def put(self, name, after, entry, snapshot):
        with self._lock:
            self._began[name] = self._add(name, after, entry)
            self._snapshots[name][entry.version] = snapshot
            return self._began[name]

    async def delete(self, name, after):
        with self._lock:
            position = self._deleted_at[name] = self._advance(name, after)
            del self._began[name], self._entries[name], self._snapshots[name]
            return position

    async def drop_before_snapshot(self, name, version):
        with self._lock:
            for kept in (self._entries, self._snapshots):
                kept[name] = {number: x for number, x in kept[name].items() if number >= version}

    def note_hash(self, name, version, digest):
        with self._lock:
            if entry := self._entries[name].get(version):
                self._entries[name][version] = entry._replace(hash=digest)

    async def save_snapshot(self, name, snapshot):
        with self._lock:
            if snapshot.version in self._entries[name]:
                self._snapshots[name][snapshot.version] = snapshot
                old = sorted(
                    v for v in self._snapshots[name] if v <= snapshot.version - self.retain
                )
                for run in itertools.starmap(range, itertools.pairwise(old)):
                    if not any(version in run for _, version in snapshot.ids):
                        del self._snapshots[name][run.start]
                        for version in run:
                            self._entries[name].pop(version, None)

    async def close(self):
        pass

    def _advance(self, name, after):
        if self._positions[name] != after:
            raise LostRace(name)
        self._positions[name] += 1
        return after + 1

    def _add(self, name, after, entry):
        position = self._advance(name, after)
        self._entries[name][entry.version], self._versions[name] = entry, entry.version
        return position

    def _between(self, name, after, last):
        return [entry for version, entry in self._entries[name].items() if after < version <= last]

    def _replay(self, name, version):
        first = max(number for number in self._snapshots[name] if number <= version)
        events = self._between(name, first, version)
        return Log(0, version, True, self._snapshots[name][first], events)
