"""One name's log in JetStream: adding a record exactly once, and finding the true last one.

A node applies only what a quorum has committed, so any message that it gives is true. But a leader
that was deposed and does not know it yet may lack the latest, so "there is no more" needs proof.

Of several records that follow one entry, the first in the stream is the next entry. The others are
*losers*, which readers skip. JetStream's expected sequence keeps most of them out, but a cluster of
NATS 2.9.10 checks it before the commit and stores all that race, so a writer reads back who won.

Send nothing that a node refuses after the commit, such as a repeated message id or an expected
sequence of 0. In that release, such refusals and then restarts of nodes have left gaps in the log.
"""

import secrets
import zlib
from collections.abc import AsyncIterator

import orjson

from jointrank.errors import StoreError
from jointrank.service.store.base import Entry, LostRace, Snapshot
from jointrank.service.store.jetstream_link import WRONG_SEQUENCE, Link, Message, error_code
from jointrank.service.store.jetstream_records import NEVER_USED, Record, decode

_NEAR = 16  # a reader this close to the end needs no list of snapshots
_UNKNOWN = (
    "It is unknown whether this change was stored: it is there whole or not at all. "
    "Send an event again with the same id, or read the board first"
)


class Gap(StoreError):
    """A message is missing: pruned a moment ago, or lost."""


class BoardLog:
    def __init__(self, link: Link, name: str) -> None:
        self.link, self.name = link, name
        self.entries = f"{link.stream}.log.{name}.entry"
        self.parts = f"{link.stream}.part.{name}"
        self.hashes = f"{link.stream}.hashes.{name}"
        self.snapshots = f"{link.stream}.snapshot.{name}"
        self.head = NEVER_USED  # the latest entry that we have seen, without its payload
        self._tail = 0  # the sequence of `head`, or of the last loser that we have seen behind it
        self._clear_to = 0  # no record lies between `_tail` and this sequence

    async def latest(self) -> Record:
        """Return the last entry, never older than one that was acknowledged before this call.

        We commit a fence, and then ask for the next message that is either an entry or a fence. A
        node that answers with our fence, or a later one, has everything before it.
        """
        if not (self.head.sequence or await self._is_used()):
            return self.head
        both = self.entries.removesuffix("entry")
        earlier = max(self._tail, self._clear_to)
        if (fence := await self.link.fence(both + "fence")) <= earlier:
            raise self.damaged("the stream has lost messages, or been replaced")
        async for _ in self.link.attempts():
            for _step in range(_NEAR):
                seen = max(self._tail, self._clear_to)
                if seen >= fence:
                    return self.head
                found = await self.link.following(both + "*", seen)
                if found and found.subject == self.entries:
                    self._note_seen(self._decode(found))
                    await self.peek()
                elif found and found.sequence >= fence:
                    self._clear_to = max(self._clear_to, found.sequence)
                else:
                    break
        raise self.link.gave_up()

    async def peek(self) -> Record:
        """Return the last entry that the leader has, with no proof that it is the latest."""
        found = await self.link.last(self.entries)
        if found and found.sequence > self._tail:
            entry = await self.successor(max(self._decode(found).previous, self.head.sequence))
            while entry and entry.sequence < found.sequence:
                entry = await self.successor(entry.sequence)
        return self.head

    async def add(self, after: int, record: Record, *, importing: bool = False) -> Record:
        """Store `record` right behind the sequence `after`, or raise `LostRace`.

        It starts a new board unless one exists, or the caller is `importing` the staged one.
        """
        before = self.head if self.head.sequence >= after else await self.peek()
        if before.sequence != after:
            raise self._lost()
        goes_on = before.exists or importing
        record = await self.split(record)
        record = record._replace(
            previous=after, floor=before.floor if goes_on else after, token=secrets.token_hex(8)
        )
        try:
            record = record._replace(sequence=await self._publish_once(record))
        except LostRace:
            for sequence in record.parts:
                await self.link.remove(sequence)
            raise
        return record

    async def split(self, record: Record) -> Record:
        """Store a large payload as parts. They mean nothing until a record lists them."""
        payload, size = record.payload, self.link.part_bytes
        if len(payload) <= size:
            return record
        parts = [
            await self.link.publish(self.parts, payload[at : at + size])
            for at in range(0, len(payload), size)
        ]
        return record._replace(payload=b"", parts=tuple(parts))

    async def payload(self, record: Record) -> bytes:
        parts = [(await self._message(sequence)).data for sequence in record.parts]
        payload = b"".join(parts) or record.payload
        if zlib.crc32(payload) != record.crc:
            raise self.damaged(f"version {record.version} fails its checksum")
        return payload

    async def at(self, sequence: int) -> Record:
        return self._decode(await self._message(sequence))

    async def following(self, after: int) -> Record | None:
        found = await self.link.following(self.entries, after)
        return self._decode(found) if found else None

    async def successor(self, position: int) -> Record | None:
        """Return the first retained entry beyond the entry at `position`."""
        after = position
        while record := await self.following(after):
            is_entry = record.previous >= position
            if is_entry or position == self.head.sequence:
                self._note_seen(record)
            if is_entry:
                return record
            after = record.sequence
        return None

    async def between(self, position: int, last: int) -> AsyncIterator[Record]:
        """Yield the retained entries beyond the entry at `position`, up to the one at `last`."""
        while position < last:
            record = await self.successor(position)
            if record is None:
                raise self._gap(last)
            if (position := record.sequence) <= last:
                yield record

    async def seek(self, head: Record, version: int) -> Record | None:
        """Return the first retained entry from `version` on, perhaps without its payload."""
        if version > head.version or not head.exists:
            return None
        found, low, high = head, head.floor, head.sequence - 1
        while low < high and found.version != version:
            record = await self._entry_beyond(middle := (low + high) // 2)
            if record.version < version:
                low = record.sequence
            else:
                found, high = record, middle
        return found

    async def marks(self, floor: int) -> dict[int, int]:
        """Map the sequence of each entry that has a snapshot message to its version, in order."""
        subjects = await self.link.subjects(f"{self.snapshots}.>")
        found = sorted(tuple(map(int, subject.split(".")[-2:])) for subject in subjects)
        return {sequence: version for sequence, version in found if sequence > floor}

    def mark(self, sequence: int, version: int) -> str:
        return f"{self.snapshots}.{sequence}.{version}"

    async def trace(self, last: Record, after: int = 0) -> tuple[Snapshot | None, list[Entry]]:
        """Follow the links back from the entry `last`, to the sequence `after` or a snapshot."""
        record, events, marks = await self.at(last.sequence), list[Entry](), None
        while not record.document_bytes:
            if marks is None and (not after or len(events) >= _NEAR):
                marks = await self.marks(last.floor)
            if marks and record.sequence in marks:
                found = await self.link.last(self.mark(record.sequence, record.version))
                if found is None:
                    raise self._gap(record.sequence)
                record = self._decode(found)
                break
            events.append(record.entry(await self.payload(record)))
            if after and record.previous == after:
                return None, events[::-1]
            try:
                record = await self.at(record.previous)
            except Gap:
                if marks is not None:
                    raise
                return await self.trace(last)  # the reader's position has been dropped
            if record.version != events[-1].version - 1:
                raise self._gap(record.sequence)
        return record.snapshot(await self.payload(record)), events[::-1]

    async def late_hashes(self, after: int, versions: set[int]) -> dict[int, str]:
        """Find the hashes of `versions`, which were stored after the sequence `after`."""
        found: dict[int, str] = {}
        last, beyond = max(versions), 0
        # Replicas send theirs in any order, so look a little further than the last version.
        while len(found) < len(versions) and beyond < 4 * _NEAR:
            if (message := await self.link.following(self.hashes, after)) is None:
                break
            after, pairs = message.sequence, orjson.loads(message.data)
            found |= {version: digest for version, digest in pairs if version in versions}
            beyond += pairs[0][0] > last
        return found

    def damaged(self, how: str) -> Gap:
        return Gap(
            f"the log of {self.name} in the stream {self.link.stream} is damaged ({how}); "
            "import a backup into a new --nats-stream"
        )

    async def _is_used(self) -> bool:
        """Say whether the name has a log. A fence for a mistyped name would stay for ever."""
        return bool(
            (await self.peek()).sequence or await self.link.subjects(self.entries, fresh=True)
        )

    async def _entry_beyond(self, sequence: int) -> Record:
        while record := await self.following(sequence):
            if record == await self.successor(record.previous):
                return record
            sequence = record.sequence
        raise self._gap(sequence)

    async def _publish_once(self, record: Record) -> int:
        """Publish a record until it has won or lost, and return its sequence.

        Every copy follows the same entry, so at most one of them counts.
        """
        data, in_doubt = record.encode(), False
        async for _ in self.link.attempts():
            last = None
            while last != (last := self._expected(record.previous)):  # at once, after a loser
                header = {"Nats-Expected-Last-Subject-Sequence": str(last)} if last else None
                try:
                    reply = await self.link.send(self.entries, data, header)
                except TimeoutError:
                    in_doubt, reply = True, None
                if reply is None:
                    break
                if error_code(reply) not in (0, *WRONG_SEQUENCE) and not in_doubt:
                    raise self.link.refusal(reply)
                in_doubt |= not error_code(reply)
                if sequence := await self._winning_sequence(record, in_doubt):
                    return sequence
        raise self.link.gave_up(_UNKNOWN) if in_doubt else self.link.gave_up()

    def _expected(self, position: int) -> int:
        return self._tail if position == self.head.sequence else position

    async def _winning_sequence(self, record: Record, maybe_stored: bool) -> int:
        """Return the sequence of `record` if it has won, or 0 while no record has."""
        try:
            winner = await self.successor(record.previous)
        except StoreError:
            if not maybe_stored:
                raise
        else:
            if winner is None or winner.token == record.token:
                return winner.sequence if winner else 0
            if winner.previous == record.previous or not maybe_stored:
                raise self._lost()
        raise StoreError(f"JetStream did not confirm a write to {self.name}. {_UNKNOWN}")

    async def _message(self, sequence: int) -> Message:
        found = await self.link.at(sequence) if sequence else None
        if found is None:
            raise self._gap(sequence)
        return found

    def _decode(self, message: Message) -> Record:
        try:
            return decode(message.sequence, message.data)
        except (ValueError, TypeError):
            raise self.damaged(f"message {message.sequence} cannot be read") from None

    def _note_seen(self, record: Record) -> None:
        """Move `head` and `_tail` on, given an entry or the next record behind `_tail`."""
        if record.sequence > self._tail:
            self._tail = record.sequence
            if record.previous >= self.head.sequence:
                self.head = record._replace(payload=b"")

    def _gap(self, sequence: int) -> Gap:
        return self.damaged(f"it has a gap at message {sequence}")

    def _lost(self) -> LostRace:
        return LostRace(f"{self.name} has changed meanwhile; try again")
