"""Read a JSON Lines log, on a device or on the host, to the same bytes."""

from collections.abc import Callable
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from jointrank.errors import BadInput
from jointrank.fit.readers.jsonl_file import PIECE_BYTES, LogFile, Unreadable
from jointrank.fit.readers.jsonl_lines import LineParser
from jointrank.fit.times import from_device_buckets
from jointrank.fit.totals import COUNTERS, NO_NAME, Part, Totals, TotalsBuilder
from jointrank.gpu.fit.ingest import MAX_BATCH_BYTES, Batch, DeviceIngest
from jointrank.gpu.runtime.device import Device
from jointrank.packing import open_stored

_ENTRY_FIELDS = ("run", "move", "bucket", "count", "kept_time", "first_line")


def read_jsonl(
    path: str | PathLike[str],
    device: Device | None = None,
    progress: Callable[[int], object] | None = None,
) -> Totals:
    """Total a log, plain or compressed. The first bad line is an error that gives its number.

    `progress` is called with the number of the file's bytes read since its last call.
    """
    try:
        with open_stored(path) as file:
            log = LogFile(file, progress)
            if device is None:
                return HostReader().read(log)
            batch_bytes = min(log.text_bytes or MAX_BATCH_BYTES, MAX_BATCH_BYTES)
            return DeviceReader(device, batch_bytes).read(log)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except Unreadable as error:
        raise BadInput(f"{path}: line 1: {error}") from None
    except BadInput as error:
        raise type(error)(f"{path}: {error}") from None


class HostReader:
    """Parses every line in Python. Good for one log."""

    def __init__(self, buffer: NDArray[np.uint8] | None = None) -> None:
        self._buffer = np.empty(PIECE_BYTES, np.uint8) if buffer is None else buffer
        self._builder = TotalsBuilder()
        self._parser = LineParser(self._builder)
        self._next_line = 1
        self.lines_on_host = 0

    def read(self, log: LogFile) -> Totals:
        try:
            for piece in log.pieces(self._buffer):
                self._add(piece)
        except Unreadable as error:
            self._flush()
            raise BadInput(f"line {self._next_line}: {error}") from None
        self._flush()
        return self._builder.build()

    def _add(self, piece: NDArray[np.uint8]) -> None:
        self._parse(piece.tobytes())

    def _flush(self) -> None:
        """Deal with the lines that `_add` has put off."""

    def _parse(self, text: bytes) -> None:
        lines = text.split(b"\n")[:-1]
        self._parser.add_lines(enumerate(lines, self._next_line))
        self._next_line += len(lines)
        self.lines_on_host += len(lines)


class DeviceReader(HostReader):
    """Reads into pinned memory, totals a batch at a time on the device, and parses in Python
    only the lines that the device defers."""

    def __init__(
        self,
        device: Device,
        batch_bytes: int,
        piece_bytes: int = PIECE_BYTES,
        slots: int | None = None,
    ) -> None:
        super().__init__(device.pin(piece_bytes).array)
        self._ingest = DeviceIngest(device, batch_bytes, slots)

    def _add(self, piece: NDArray[np.uint8]) -> None:
        if len(piece) > self._ingest.room_bytes:
            self._flush()
        if len(piece) > self._ingest.room_bytes:  # the file grew after its size was taken
            super()._add(piece)
        else:
            self._ingest.append(piece)

    def _flush(self) -> None:
        batch, first = self._ingest.total(), self._next_line
        if batch.deferred is None or _credits_a_counter_twice(batch):
            self._parse(self._ingest.text())
        else:
            deferred = self._ingest.fetch(batch.deferred)
            self._parser.add_lines((first + line, text) for line, text in deferred)
            for line, name, value, at_micros in batch.statuses:
                self._builder.add_status(first + line, name, value, at_micros)
            self._builder.add_part(_part(batch, first))
            self._next_line += batch.lines
            self.lines_on_host += len(batch.deferred)
        self._ingest.clear()


def _credits_a_counter_twice(batch: Batch) -> bool:
    """The device compares spellings, so it misses a repeat that is escaped in another way."""
    places = {name: place for place, name in enumerate(batch.names)}
    if len(places) == len(batch.names):
        return False
    same = np.array([*map(places.get, batch.names), NO_NAME])
    counters = np.sort(same[batch.moves[:, COUNTERS]], axis=1)
    return bool(((counters[:, 1:] == counters[:, :-1]) & (counters[:, 1:] != NO_NAME)).any())


def _part(batch: Batch, first_line: int) -> Part:
    entries = np.empty((len(_ENTRY_FIELDS), len(batch.entries)), np.int64)
    for row, field in zip(entries, _ENTRY_FIELDS, strict=True):
        row[:] = batch.entries[field]
    is_run = np.zeros(len(batch.names), np.bool_)
    is_run[entries[0]] = True
    entries[0] = (np.cumsum(is_run) - 1)[entries[0]]
    entries[2] = from_device_buckets(entries[2])
    entries[-1] += first_line
    runs = [batch.names[place] for place in np.flatnonzero(is_run).tolist()]
    return Part(runs, batch.names, batch.moves.astype(np.int64), entries)
