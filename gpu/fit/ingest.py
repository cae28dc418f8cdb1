"""Total JSON Lines on the device. The host uploads text, launches, and reads short lists."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.gpu.runtime.arena import Arena, divide_up
from jointrank.gpu.runtime.device import Device, Launch
from jointrank.gpu.runtime.sources import struct_dtype

MAX_BATCH_BYTES = 64 * 2**20
KERNELS = ("count_lines", "parse_lines", "gather", "pick_latest")

_FILE = "fit/ingest.cu"
_TILE_BYTES, _THREADS, _GATHER_SLOTS = 32_768, 128, 8
_LEAST_SLOTS, _MOST_SLOTS = 2**10, 2**21
_BYTES_PER_SLOT = 40  # about the shortest move line
_PADDING_BYTES = 16
_NEAR_BYTES = 2**17  # lines this close are cheaper to fetch in one copy


class Batch(NamedTuple):
    """What the device made of some lines, which count from 0. Lists are in no fixed order."""

    lines: int
    names: list[str]  # one per spelling, so a name can repeat
    moves: NDArray[np.int32]  # phase, by, next, shift, retire, then 8 of counter, amount
    entries: NDArray[np.void]  # run, move, bucket, count, kept_time, first_line
    statuses: list[tuple[int, str, Any, int]]  # each input's latest: line, input, value, at_micros
    deferred: NDArray[np.void] | None  # the lines left to the host; None if too many to list


def _struct(name: str) -> np.dtype[Any]:
    return struct_dtype(_FILE, name)


class DeviceIngest:
    """`append` whole lines while they fit, take their `total`, and `clear` for the next batch.

    A line that finds its table full is deferred, so `slots` affects only the speed.
    """

    def __init__(self, device: Device, capacity_bytes: int, slots: int | None = None) -> None:
        enough = 1 << (capacity_bytes // _BYTES_PER_SLOT).bit_length()
        self._slots = slots or min(max(enough, _LEAST_SLOTS), _MOST_SLOTS)
        self._capacity = capacity_bytes + 1
        self._device, self._stream = device, device.stream(urgent=False)
        self._kernels = [device.kernel(_FILE, name, {}) for name in KERNELS]
        self._job = np.zeros((), _struct("Ingest"))
        self._allocate()
        self._stream.upload(self._at("text"), np.frombuffer(b"\n", np.uint8))
        self._size = 1

    def _allocate(self) -> None:
        slots, nodes = self._slots, self._slots // 2
        sizes = {
            "text": self._capacity + _PADDING_BYTES,
            "counts": _struct("Counts").itemsize,  # from here up to `tile_lines` is cleared
            "names": 8 * slots,
            "nodes": 8 * nodes,
            "node_is_move": 4 * nodes,
            "entry_keys": 8 * slots,
            "sums": _struct("Sums").itemsize * slots,
            "tile_lines": 4 * (self._capacity // _TILE_BYTES + 1),
            "name_places": 4 * slots,
            "move_places": 4 * nodes,
            "statuses": _struct("Status").itemsize * slots,
            "spellings": self._capacity,
            "latest": _struct("Latest").itemsize * slots,
            "moves": _struct("MoveRow").itemsize * nodes,
            "entries": _struct("Entry").itemsize * slots,
            "deferred": _struct("Deferred").itemsize * slots,
        }
        self._arena = Arena(self._device, self._stream, sizes)
        for field, address in self._arena.addresses.items():
            self._job[field] = address
        self._job["slots"], self._job["node_slots"] = slots, nodes

    def _at(self, field: str) -> int:
        return self._arena.addresses[field]

    @property
    def room_bytes(self) -> int:
        return self._capacity - self._size

    def append(self, lines: NDArray[np.uint8]) -> None:
        """Upload lines that end with a newline. The array may be reused on return."""
        if len(lines) > self.room_bytes or lines[-1] != ord("\n"):
            raise ValueError("append takes whole lines that fit the batch")
        self._stream.upload(self._at("text") + self._size, lines)
        self._stream.wait()
        self._size += len(lines)

    def clear(self) -> None:
        self._size = 1

    def _steps(self) -> dict[str, Callable[[], None]]:
        self._job["size"] = self._size
        tiles = divide_up(self._size, _TILE_BYTES)
        gathering = divide_up(self._slots, _THREADS * _GATHER_SLOTS)
        blocks = (tiles, tiles, gathering, self._device.multiprocessors)

        def clear_tables() -> None:
            self._stream.zero(self._at("text") + self._size, _PADDING_BYTES)
            self._stream.zero(self._at("counts"), self._at("tile_lines") - self._at("counts"))

        def launcher(kernel: Any, count: int) -> Callable[[], None]:
            return lambda: self._stream.launch(Launch(kernel, (count, 1), _THREADS, self._job))

        launchers = map(launcher, self._kernels, blocks)
        return {"clear_tables": clear_tables, **dict(zip(KERNELS, launchers, strict=True))}

    def time_steps(self) -> dict[str, float]:
        """Total the batch again, and give the device's seconds for each step."""
        steps, marks = self._steps(), [self._stream.mark()]
        for step in steps.values():
            step()
            marks.append(self._stream.mark())
        self._stream.wait()
        seconds = map(self._stream.seconds_between, marks, marks[1:])
        return dict(zip(steps, seconds, strict=True))

    def total(self) -> Batch:
        for step in self._steps().values():
            step()
        counts = self._read("counts", _struct("Counts"), 1)[0]
        spelling_bytes = int(counts["names"]) % 2**32
        spellings = self._read("spellings", np.dtype("u1"), spelling_bytes).tobytes()
        names = orjson.loads(b"[" + spellings[:-1] + b"]")
        move_row = np.dtype(("i4", _struct("MoveRow").itemsize // 4))
        deferred = None
        if counts["deferred"] <= self._slots:
            deferred = self._read("deferred", _struct("Deferred"), counts["deferred"])
        return Batch(
            lines=int(counts["lines"]),
            names=names,
            moves=self._read("moves", move_row, counts["moves"]),
            entries=self._read("entries", _struct("Entry"), counts["entries"]),
            statuses=self._latest(names if counts["statuses"] else []),
            deferred=deferred,
        )

    def _latest(self, names: list[str]) -> list[tuple[int, str, Any, int]]:
        latest = self._read("latest", _struct("Latest"), len(names))
        inputs = np.flatnonzero(latest["line_and_value"])
        statuses = []
        for place, (at_micros, word) in zip(inputs.tolist(), latest[inputs].tolist(), strict=True):
            line, written = (word >> 32) - 1, names[word % 2**32]
            value = written if written == "out" else orjson.loads(written)
            statuses.append((line, names[place], value, at_micros))
        return statuses

    def text(self) -> bytes:
        """All of the batch's lines."""
        return bytes(self._read("text", np.dtype("u1"), self._size - 1, skip_bytes=1))

    def fetch(self, deferred: NDArray[np.void]) -> Iterator[tuple[int, bytes]]:
        """The number and text of each deferred line, in order."""
        deferred = deferred[np.argsort(deferred["line"])]
        far = np.flatnonzero(deferred["start"][1:] - deferred["end"][:-1] > _NEAR_BYTES)
        for group in filter(len, np.split(deferred, far + 1)):
            first, last = int(group["start"][0]), int(group["end"][-1])
            text = self._read("text", np.dtype("u1"), last - first, skip_bytes=first)
            for line, start, end in group.tolist():
                yield line, text[start - first : end - first].tobytes()

    def _read(self, field: str, dtype: np.dtype[Any], count: int, skip_bytes: int = 0) -> Any:
        array = np.empty(count, dtype)
        if count:
            self._stream.download(array, self._at(field) + skip_bytes)
            self._stream.wait()
        return array
