"""Dropping what a board no longer needs from JetStream.

Versions go in whole runs from one snapshot to the next, so the rest can be replayed. The last entry
is never dropped, so a writer that has slept cannot find its old position at the end again. A reader
that has slept finds a link broken or a snapshot first, and starts from the snapshot.

Call `BoardLog.latest` first. Its fence replaces any earlier one, which another reader could
otherwise take as proof that the entries dropped here were never there.
"""

import itertools
from bisect import bisect_left

import orjson

from jointrank.service.store.base import Snapshot
from jointrank.service.store.jetstream_log import BoardLog
from jointrank.service.store.jetstream_records import Record, decode


async def prune(log: BoardLog, marks: dict[int, int], latest: Snapshot, retain: int) -> None:
    """Keep `retain` versions up to `latest`, and each run that holds one of its ids."""
    pinned = latest.pinned
    old = [mark for mark in marks.items() if mark[1] <= latest.version - retain + 1]
    kept_below, cut = 0, 0  # the version that ends the last kept run; where the first begins
    for (start, first), (end, beyond) in itertools.pairwise([(0, 0), *old]):
        if bisect_left(pinned, first) != bisect_left(pinned, beyond):
            kept_below = beyond
        elif kept_below:
            await _drop_run(log, start, end, range(kept_below, beyond))
            await _drop_snapshot(log, start, first, keep_mark=first == kept_below)
        else:
            cut = end
    if cut and (first_kept := await log.following(cut - 1)):
        await drop_before(log, first_kept)


async def drop_before(log: BoardLog, first: Record) -> None:
    """Drop everything older than the entry `first`, whose own parts follow the entry before."""
    await log.link.purge(log.entries, first.sequence)
    for sequence, version in (await log.marks(0)).items():
        if sequence < first.sequence:
            await _drop_snapshot(log, sequence, version)
    await log.link.purge(log.parts, min(first.parts, default=first.sequence))
    await log.link.purge(log.hashes, first.sequence)


async def _drop_run(log: BoardLog, start: int, end: int, versions: range) -> None:
    """Drop a run that lies behind a kept one. A purge takes only the oldest, so it cannot."""
    doomed, after = [], start - 1
    while (record := await log.following(after)) and (after := record.sequence) < end:
        doomed.append((after, *record.parts))
    for sequence in itertools.chain(*reversed(doomed)):  # so no loser outlasts its winner
        await log.link.remove(sequence)
    while doomed and (found := await log.link.following(log.hashes, start)):
        if (start := found.sequence) > end:
            break
        if all(version in versions for version, _ in orjson.loads(found.data)):
            await log.link.remove(start)


async def _drop_snapshot(
    log: BoardLog, sequence: int, version: int, *, keep_mark: bool = False
) -> None:
    """Drop a snapshot's messages, unless its mark must stay.

    The mark that ends a kept run stays, or that run would seem to reach to the next mark.
    """
    after = 0
    while not keep_mark and (found := await log.link.following(log.mark(sequence, version), after)):
        after = found.sequence
        for doomed in (after, *decode(after, found.data).parts):
            await log.link.remove(doomed)
