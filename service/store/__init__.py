"""Where boards and their events are kept."""

from jointrank.service.store.base import Entry, Events, Log, LostRace, Snapshot, Store

__all__ = ["Entry", "Events", "Log", "LostRace", "Snapshot", "Store"]
