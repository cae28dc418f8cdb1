"""A board of samples on the device: its table, and the tests that stored.cu puts to it."""

import threading
import weakref

import numpy as np

from jointrank.board.compiled import CompiledBoard, State
from jointrank.board.table import SampleTable
from jointrank.gpu.runtime.arena import Arena
from jointrank.gpu.runtime.device import Device, Stream
from jointrank.gpu.runtime.sources import struct_dtype

KERNEL_FILE = "simulate/stored.cu"

_VALUES_AT_ONCE = 2**18  # a copy from unpinned memory holds up other threads' launches


class _Copy:
    def __init__(self) -> None:
        self.arena: Arena | None = None
        self.lock, self.readers = threading.Lock(), weakref.WeakSet[DeviceRows]()


_copies = weakref.WeakValueDictionary[tuple[Device, str], _Copy]()
"""One on each device serves all the residents that read a table."""


class DeviceRows:
    """`fields` are its part of a `Plan`."""

    def __init__(
        self, device: Device, stream: Stream, board: CompiledBoard, table: SampleTable
    ) -> None:
        self._stream, self._copy = stream, _copies.setdefault((device, table.id), _Copy())
        with self._copy.lock:
            self._table = self._copy.arena = self._copy.arena or _upload(device, stream, table)
            self._copy.readers.add(self)
        self._tests = np.zeros(len(board.conditions), struct_dtype("common/plan.cuh", "Test"))
        self._tests["first_term"] = board.term_start[:-1]
        self._tests["end_term"] = board.term_start[1:]
        addends = np.zeros(len(board.terms), struct_dtype(KERNEL_FILE, "Addend"))
        addends["first"], addends["factor"] = board.terms * board.paths, board.term_factors
        packed = np.frombuffer(self._tests.tobytes() + addends.tobytes(), np.uint8)
        self._arena = Arena(device, stream, {"packed": packed, "needs": board.needs})
        self.fields = self._arena.addresses | self._table.addresses
        self.fields |= {"tests_at": 0, "terms_at": self._tests.nbytes}
        self._lines: object = None

    @property
    def memory_bytes(self) -> int:
        return self._arena.size + self._table.size // len(self._copy.readers)

    def set_state(self, state: State) -> None:
        if state.lines is not self._lines:
            self._tests["low"], self._tests["high"] = state.lines.low, state.lines.high
            self._stream.upload(self._arena.addresses["packed"], self._tests)
            self._lines = state.lines


def _upload(device: Device, stream: Stream, table: SampleTable) -> Arena:
    arena, values = Arena(device, stream, {"finals": table.values.nbytes}), table.values.ravel()
    for first in range(0, len(values), _VALUES_AT_ONCE):
        stream.upload(arena.addresses["finals"] + 4 * first, values[first:][:_VALUES_AT_ONCE])
    stream.wait()
    return arena
