"""A board with a model on the device: its constants, its inputs, and where each measure goes."""

import struct
from itertools import accumulate, chain, compress, count
from operator import is_not
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import AS_UPLOADED, EXACT, Options, State
from jointrank.board.sources.model import Simulator
from jointrank.board.sums import ordinal
from jointrank.board.table import CELL_TYPES
from jointrank.gpu.runtime.arena import Arena, divide_up, round_up
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.shapes import Tuning
from jointrank.gpu.scan.sources.adapter import DeviceSource
from jointrank.gpu.scan.sources.model_code import code_of
from jointrank.gpu.scan.sources.table import ColumnTests, upload_slowly
from jointrank.gpu.scan.stages import SimulationKey, Stage, Step
from jointrank.model.typed import STOPPED

_KERNEL_FILE = "simulate/model.cuh"
_OUTLET = struct_dtype(_KERNEL_FILE, "Outlet")
_REQUEST = struct_dtype(_KERNEL_FILE, "ModelRequest")
_WORD, _VALUE = struct.Struct("q"), struct.Struct("d")

_PATH_THREADS, _SETUP_THREADS = 128, 256  # as in model.cuh, like the next three
_TO_A_TEST, _TO_A_COLUMN = 1, 2
_NO_FAILURE = 2**64 - 1
_OVER_BUDGET = _NO_FAILURE - 1

_MOST_NEARBY_BYTES = 96_000  # of prepared memory, which the set-up then keeps in shared memory
_MOST_SCRATCH_BYTES = 2**29
_INFINITE = int(ordinal(np.array(np.inf)))


class DeviceModel(DeviceSource):
    """Runs a compiled model on the device.

    A test of one measure is made as the path ends. Only longer sums are stored in columns first.
    """

    def __init__(self, loaded: DeviceBoard, source: Simulator) -> None:
        super().__init__(loaded)
        device, stream, board = loaded.device, loaded.stream, loaded.board
        self._source, self._code = source, code_of(source.program)
        self._types = np.array(
            [source.cell_type(each).str[1:] for each in range(len(board.measures))]
        )
        self._is_direct = np.array(
            [
                total.kind == AS_UPLOADED
                or (total.kind == EXACT and total.terms[0][1:] == (1,) and len(total.terms) == 1)
                for total in board.sums
            ]
        )
        summed = np.repeat(~self._is_direct, np.diff(board.term_start))
        self._summed = np.unique(board.terms[summed])
        self._starts = np.zeros(len(board.measures), np.int64)
        self._starts[self._summed], self._columns_bytes = self.column_layout(self._summed.tolist())
        cell_types = np.array(list(map(CELL_TYPES.index, self._types)))
        self._tests = ColumnTests(loaded, self._starts, cell_types, ~self._is_direct)

        most_outlets = 2 * (len(board.measures) + len(board.conditions))
        parts: dict[str, Any] = {
            "constants": np.frombuffer(source.program.constants + bytes(8), np.uint8),
            "outlets": _OUTLET.itemsize * most_outlets,
            "rows": sum(each.nbytes for each in source.rows),
        }
        self._arena = Arena(device, stream, parts)
        for place, column in enumerate(source.rows):
            upload_slowly(
                stream, self._arena.addresses["rows"] + place * column.nbytes, column.view(np.uint8)
            )
        loaded.request.has_options = False
        self._pinned = device.pin(_REQUEST.itemsize + 8 * len(board.inputs))
        self._memory = self._pinned.array.data
        self._options: tuple[Options, ...] = ()
        self._is_certain = False
        self._routed: tuple[object, bool] = (None, False)
        self._scenarios = 0

    @property
    def memory_bytes(self) -> int:
        return self._arena.size + self._tests.memory_bytes

    def set_state(self, state: State, key: SimulationKey) -> None:
        options, choices = state.process.options, state.process.choices
        if options is not self._options:
            self._write_inputs(options, choices)
        if (scenarios := choices * key.jobs) != self._scenarios:
            _WORD.pack_into(
                self._memory, 0, self._source.work_left(scenarios * self.board.board.paths)
            )
            self._scenarios = scenarios
        lines = None if key.finals else state.lines
        if lines is not self._routed[0] or not self._routed[1]:
            outlets = self._to_columns() if key.finals else self._to_tests(state)
            self.board.stream.upload(self._arena.addresses["outlets"], outlets)
            self._routed = lines, True
        if len(self._summed):
            self._tests.set_state(state)

    def _write_inputs(self, options: tuple[Options, ...], choices: int) -> None:
        """Write only the inputs that have changed, since most events change just one."""
        before, self._options = self._options or ((),) * len(options), options
        for number in compress(count(), map(is_not, options, before)):
            _VALUE.pack_into(self._memory, _REQUEST.itemsize + 8 * number, options[number][0][0])
        if choices > 1 or not self._is_certain:
            request = np.ndarray((), _REQUEST, self._pinned.array)
            uncertain = {number: each for number, each in enumerate(options) if len(each) > 1}
            pairs = list(chain.from_iterable(chain.from_iterable(uncertain.values())))
            request["uncertain"], request["input"][: len(uncertain)] = len(uncertain), [*uncertain]
            request["first_option"][1 : len(uncertain) + 1] = [
                *accumulate(map(len, uncertain.values()))
            ]
            request["options"][: len(pairs)] = pairs
            self._is_certain = choices == 1

    def _to_columns(self) -> NDArray[np.void]:
        """Return the outlets that store every measure in its column."""
        return self._chained([], [], np.arange(len(self._types)), np.array(self.finals[0]))

    def _to_tests(self, state: State) -> NDArray[np.void]:
        """Return the outlets that test each lone measure, and store those that sums read."""
        board, lines = self.board.board, state.lines
        sides = len(lines.low) // len(board.conditions)
        (tests,) = np.nonzero(np.tile(self._is_direct, sides))
        measures = np.tile(board.terms[board.term_start[:-1]], sides)[tests]
        low, high, types = lines.low[tests], lines.high[tests], self._types[measures]
        most = np.select([types == "i4", types == "f8"], [2**31 - 1, _INFINITE], 2**63 - 1)
        least = -most - (types == "i4")
        is_empty = (low > most) | (high < least)
        outlets = np.zeros(len(tests), _OUTLET)
        outlets["kind"], outlets["test"] = _TO_A_TEST, tests
        for name, bound, empty in (("low", low, 1), ("high", high, 0)):
            kept = np.where(is_empty, empty, bound.clip(least, most))
            outlets[name] = np.where((types == "f8") & (kept < 0), -kept | -(2**63), kept)
        return self._chained(outlets, measures.tolist(), self._summed, self._starts[self._summed])

    def _chained(
        self, tests: Any, measures: list[int], stored: NDArray[Any], starts: NDArray[Any]
    ) -> NDArray[np.void]:
        """Lay out the tests of `measures` and the columns of `stored`, linked by measure."""
        first = len(self._types)
        places, links, last = [], [0] * (first + len(measures) + len(stored)), dict[int, int]()
        for number, measure in enumerate([*measures, *stored.tolist()]):
            is_first = measure not in last and number < len(measures)
            places.append(measure if is_first else first + number)
            if not is_first:
                links[last.get(measure, measure)] = places[-1]
            last[measure] = places[-1]
        outlets = np.zeros(len(links), _OUTLET)
        if measures:
            outlets[places[: len(measures)]] = tests
        columns = places[len(measures) :]
        outlets["kind"][columns], outlets["high"][columns] = _TO_A_COLUMN, starts
        outlets["next"] = links
        return outlets

    def _own_stage(self, key: SimulationKey, tests: int, tuning: Tuning) -> Stage:
        program, size, (code, scratch_bytes) = self._source.program, self.board.fields, self._code
        scenarios, prepared_bytes = (
            key.choices * key.jobs,
            round_up(program.prepared_bytes + 8, 128),
        )
        scratch_bytes = round_up(scratch_bytes, 8)
        each_block = max(scenarios * scratch_bytes * _PATH_THREADS, 1)
        blocks = divide_up(
            size["plane_quads"],
            divide_up(size["plane_quads"], max(_MOST_SCRATCH_BYTES // each_block, 1)),
        )
        nearby = prepared_bytes * (
            prepared_bytes <= min(_MOST_NEARBY_BYTES, self.board.device.shared_bytes - 8192)
        )
        steps = {
            "tables": Step(
                _KERNEL_FILE,
                "prepare",
                {},
                (1, scenarios),
                _SETUP_THREADS,
                nearby,
                False,
                code=code,
            ),
            "simulate": Step(
                _KERNEL_FILE, "simulate", {}, (blocks, scenarios), _PATH_THREADS, code=code
            ),
        }
        buffers = {
            "prepared": scenarios * prepared_bytes,
            "failures": 8 * scenarios,
            "budget": 8,
            "scratch": blocks * each_block,
        }
        fields = self._arena.addresses | self._tests.fields
        fields |= {
            "model_request": self._pinned.address,
            "prepared_bytes": prepared_bytes,
            "prepares_nearby": bool(nearby),
            "scratch_bytes": scratch_bytes,
            "voidable": self._source.voidable,
            "reports_work": program.reports_work,
            "table_stride": self.finals[1] if key.finals else self._columns_bytes,
        }
        if len(self._summed) and not key.finals:
            steps["sums"], buffers["finals"] = (
                self._tests.step(tests, scenarios),
                scenarios * self._columns_bytes,
            )
        return Stage(steps, fields, buffers)

    def refuse_failures(self, addresses: dict[str, int], key: SimulationKey) -> None:
        failures = np.empty((key.jobs, key.choices), np.uint64)
        self.board.stream.download(failures, addresses["failures"])
        self.board.stream.wait()
        for job in failures.tolist():
            first = min(job, key=lambda failure: (failure >> 32, failure == _NO_FAILURE))
            if first != _NO_FAILURE:
                code = STOPPED if first == _OVER_BUDGET else first % 2**32
                raise self._source.refusal(self.board.first_path + (first >> 32), code)
