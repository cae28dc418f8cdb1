"""A board of samples on the device: its table, and the tests that stored.cu puts to it."""

import threading
import weakref

import numpy as np

from jointrank.board.compiled import State
from jointrank.board.sources.table import Rows
from jointrank.board.table import SampleTable
from jointrank.gpu.runtime.arena import Arena, divide_up
from jointrank.gpu.runtime.device import Device, Stream
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.shapes import Tuning
from jointrank.gpu.scan.sources.adapter import DeviceSource
from jointrank.gpu.scan.sources.packed import blank_tests
from jointrank.gpu.scan.stages import SimulationKey, Stage, Step

_KERNEL_FILE = "simulate/stored.cu"

_SPAN = 32  # quads of paths for each block
_BYTES_AT_ONCE = 2**20  # a copy from unpinned memory holds up other threads' launches


class _Copy:
    def __init__(self) -> None:
        self.arena: Arena | None = None
        self.lock, self.readers = threading.Lock(), weakref.WeakSet[DeviceRows]()


_copies = weakref.WeakValueDictionary[tuple[Device, str], _Copy]()
"""One on each device serves all the residents that read a table."""


class DeviceRows(DeviceSource):
    def __init__(self, loaded: DeviceBoard, source: Rows) -> None:
        super().__init__(loaded)
        device, stream, board, table = loaded.device, loaded.stream, loaded.board, source.table
        self._copy = _copies.setdefault((device, table.id), _Copy())
        with self._copy.lock:
            self._table = self._copy.arena = self._copy.arena or _upload(device, stream, table)
            self._copy.readers.add(self)
        self._tests = blank_tests(board, refunds=True)  # a scan without refunds reads half of them
        addends = np.zeros(len(board.terms), struct_dtype(_KERNEL_FILE, "Addend"))
        addends["first"], addends["cell"] = table.starts[board.terms], table.cell_types[board.terms]
        addends["factor"] = board.term_factors
        packed = np.frombuffer(self._tests.tobytes() + addends.tobytes(), np.uint8)
        self._arena = Arena(device, stream, {"packed": packed, "needs": board.needs})
        self._fields = self._arena.addresses | self._table.addresses
        self._fields |= {"tests_at": 0, "terms_at": self._tests.nbytes, "span": _SPAN}
        self._lines: object = None

    @property
    def memory_bytes(self) -> int:
        return self._arena.size + self._table.size // len(self._copy.readers)

    def set_state(self, state: State, key: SimulationKey) -> None:
        if state.lines is not self._lines:
            tests = self._tests[: len(state.lines.low)]
            tests["low"], tests["high"] = state.lines.low, state.lines.high
            self.board.stream.upload(self._arena.addresses["packed"], tests)
            self._lines = state.lines

    def _own_stage(self, key: SimulationKey, tests: int, tuning: Tuning) -> Stage:
        scenarios = key.choices * key.jobs
        blocks = tests * divide_up(self.board.fields["plane_quads"], _SPAN)
        steps = {
            "tables": Step(_KERNEL_FILE, "expand", {}, (1, scenarios), 256, early=False),
            "simulate": Step(_KERNEL_FILE, "test_rows", {}, (blocks, scenarios), 256),
        }
        return Stage(steps, self._fields)


def _upload(device: Device, stream: Stream, table: SampleTable) -> Arena:
    arena = Arena(device, stream, {"table_body": table.body.nbytes})
    for first in range(0, len(table.body), _BYTES_AT_ONCE):
        stream.upload(arena.addresses["table_body"] + first, table.body[first:][:_BYTES_AT_ONCE])
    stream.wait()
    return arena
