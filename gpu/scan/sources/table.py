"""A board of samples on the device: its table, and the tests that stored.cu puts to it."""

import threading
import weakref

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Ints, State
from jointrank.board.legs import Range
from jointrank.board.sources.table import Rows
from jointrank.board.table import SampleTable
from jointrank.gpu.runtime.arena import Arena, divide_up
from jointrank.gpu.runtime.device import Device, Stream
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.known import GIVEN_LEG, MOST_GIVEN_LEGS
from jointrank.gpu.scan.shapes import Tuning
from jointrank.gpu.scan.sources.adapter import DeviceSource
from jointrank.gpu.scan.sources.packed import blank_tests
from jointrank.gpu.scan.stages import SimulationKey, Stage, Step

_KERNEL_FILE = "simulate/stored.cu"

_SPAN = 32  # quads of paths for each block
_BYTES_AT_ONCE = 2**20  # a copy from unpinned memory holds up other threads' launches


class _DeviceTable:
    """A table's one copy on a device, and the residents that read it."""

    def __init__(self) -> None:
        self.arena: Arena | None = None
        self.lock, self.readers = threading.Lock(), weakref.WeakSet[DeviceRows]()


_device_tables = weakref.WeakValueDictionary[tuple[Device, str], _DeviceTable]()
"""The tables that are on a device, by device and id."""


class ColumnTests:
    """The tests that the kernel `test_rows` puts to columns.

    `starts` and `cell_types` describe each measure's column. `wanted` picks the conditions to test.
    """

    def __init__(
        self,
        loaded: DeviceBoard,
        starts: Ints,
        cell_types: Ints,
        wanted: NDArray[np.bool_] | None = None,
    ) -> None:
        self._loaded, board = loaded, loaded.board
        self._tests = blank_tests(board, refunds=True)  # a scan without refunds reads half of them
        if wanted is not None:
            self._tests["end_term"] = np.where(
                np.tile(wanted, 2), self._tests["end_term"], self._tests["first_term"]
            )
        addends = np.zeros(len(board.terms), struct_dtype(_KERNEL_FILE, "Addend"))
        addends["first"], addends["cell"] = starts[board.terms], cell_types[board.terms]
        addends["factor"] = board.term_factors
        packed = np.frombuffer(self._tests.tobytes() + addends.tobytes(), np.uint8)
        self._arena = Arena(loaded.device, loaded.stream, {"packed": packed, "needs": board.needs})
        self.memory_bytes = self._arena.size
        self.fields = self._arena.addresses | {
            "tests_at": 0,
            "terms_at": self._tests.nbytes,
            "span": _SPAN,
        }
        self._lines: object = None

    def set_state(self, state: State) -> None:
        if state.lines is not self._lines:
            tests = self._tests[: len(state.lines.low)]
            tests["low"], tests["high"] = state.lines.low, state.lines.high
            self._loaded.stream.upload(self._arena.addresses["packed"], tests)
            self._lines = state.lines

    def step(self, tests: int, scenarios: int) -> Step:
        blocks = tests * divide_up(self._loaded.fields["plane_quads"], _SPAN)
        return Step(_KERNEL_FILE, "test_rows", {}, (blocks, scenarios), 256)


class DeviceRows(DeviceSource):
    """Tests the rows of an uploaded table, which all its boards on one device share."""

    def __init__(self, loaded: DeviceBoard, source: Rows) -> None:
        super().__init__(loaded)
        device, stream, table = loaded.device, loaded.stream, source.table
        self._copy = _device_tables.setdefault((device, table.id), _DeviceTable())
        with self._copy.lock:
            self._table = self._copy.arena = self._copy.arena or _upload(device, stream, table)
            self._copy.readers.add(self)
        self._tests = ColumnTests(loaded, table.starts, table.cell_types)
        self._columns = list(zip(table.starts.tolist(), table.cell_types.tolist(), strict=True))

    @property
    def memory_bytes(self) -> int:
        return self._tests.memory_bytes + self._table.size // len(self._copy.readers)

    def set_state(self, state: State, key: SimulationKey) -> None:
        self._tests.set_state(state)

    def given_legs(self, state: State) -> bytes:
        if self.board.board.weighting or state.choices > 1 or len(state.given) > MOST_GIVEN_LEGS:
            return b""
        legs = b""
        for _, leg in state.given.values():
            if leg.needs or leg.beyond or not isinstance(leg.wins, Range):
                return b""
            total, low, high, opposite = leg.wins
            if not total.is_one_measure:
                return b""
            legs += GIVEN_LEG.pack(low, high, *self._columns[total.terms[0][0]], opposite)
        return legs

    def _own_stage(self, key: SimulationKey, tests: int, tuning: Tuning) -> Stage:
        scenarios = key.choices * key.jobs
        steps = {
            "tables": Step(_KERNEL_FILE, "expand", {}, (1, scenarios), 256, early=False),
            "simulate": self._tests.step(tests, scenarios),
        }
        return Stage(steps, self._tests.fields | self._table.addresses)


def _upload(device: Device, stream: Stream, table: SampleTable) -> Arena:
    arena = Arena(device, stream, {"table_body": table.body.nbytes})
    upload_slowly(stream, arena.addresses["table_body"], table.body)
    return arena


def upload_slowly(stream: Stream, address: int, data: NDArray[np.uint8]) -> None:
    """Upload in pieces, between which other threads can launch their work."""
    for first in range(0, len(data), _BYTES_AT_ONCE):
        stream.upload(address + first, data[first:][:_BYTES_AT_ONCE])
    stream.wait()
