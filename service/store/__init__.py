"""Where boards and their events are kept."""

from jointrank.service.store.base import Entry, Log, LostRace, Snapshot, Store

__all__ = ["Entry", "Log", "LostRace", "Snapshot", "Store"]
