"""A board with a model on the device: its code, its constants and its inputs."""

import functools
import struct
from itertools import accumulate, chain, compress, count
from operator import is_not
from typing import Any

import numpy as np

from jointrank.board.compiled import Options, State
from jointrank.board.sources.model import Simulator
from jointrank.gpu.runtime.arena import Arena, divide_up, round_up
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.printer.arrays import PATH_THREADS
from jointrank.gpu.scan.printer.path import Launching
from jointrank.gpu.scan.printer.program import code_of
from jointrank.gpu.scan.shapes import Tuning
from jointrank.gpu.scan.sources.adapter import DeviceSource
from jointrank.gpu.scan.sources.model_routing import Routing
from jointrank.gpu.scan.sources.table import upload_slowly
from jointrank.gpu.scan.stages import SimulationKey, Stage, Step
from jointrank.model.typed import STOPPED

_KERNEL_FILE = "simulate/model.cuh"
_REQUEST = struct_dtype(_KERNEL_FILE, "ModelRequest")
_WORD, _VALUE = struct.Struct("q"), struct.Struct("d")

_SETUP_THREADS = 256  # as in model.cuh, like the next two
_NO_FAILURE = 2**64 - 1
_OVER_BUDGET = _NO_FAILURE - 1

# The shared memory that the kernels `prepare` and `simulate` declare themselves, and some to spare.
_SETUP_SHARED_BYTES, _PATH_SHARED_BYTES = 8192, 1024
_MOST_SCRATCH_BYTES = 2**29


class DeviceModel(DeviceSource):
    """Runs a compiled model on the device."""

    def __init__(self, loaded: DeviceBoard, source: Simulator) -> None:
        super().__init__(loaded)
        device, stream, board = loaded.device, loaded.stream, loaded.board
        self._source, self._truth_bytes = source, 16 * len(board.measures)
        spare = device.shared_bytes - _PATH_SHARED_BYTES - self._truth_bytes
        has_few = loaded.fields["plane_quads"] <= device.multiprocessors
        self._code = code_of(source.program, Launching(has_few, max(spare // PATH_THREADS, 0)))
        parts: dict[str, Any] = {
            "constants": np.frombuffer(source.program.constants + bytes(16), np.uint8),
            "rows": sum(each.nbytes for each in source.rows),
        }
        self._arena = Arena(device, stream, parts)
        for place, column in enumerate(source.rows):
            address = self._arena.addresses["rows"] + place * column.nbytes
            upload_slowly(stream, address, column.view(np.uint8))
        self._routings = {
            (finals, refunds): Routing(self, source, finals=finals, refunds=refunds)
            for finals, refunds in ((False, False), (False, True), (True, False))
        }
        self._pinned = device.pin(_REQUEST.itemsize + 8 * len(board.inputs))
        self._memory = self._pinned.array.data
        self._options: tuple[Options, ...] = ()
        self._is_certain = False
        self._scenarios = 0

    @property
    def memory_bytes(self) -> int:
        return self._arena.size + sum(each.memory_bytes for each in self._routings.values())

    def set_state(self, state: State, key: SimulationKey) -> None:
        if (scenarios := state.choices * key.jobs) != self._scenarios:
            budget = self._source.work_left(scenarios * self.board.board.paths)
            _WORD.pack_into(self._memory, 0, budget)
            self._scenarios = scenarios
        if not key.finals:
            self._routings[False, key.refunds].set_state(state)

    def set_inputs(self, options: tuple[Options, ...], choices: int) -> None:
        """Write only the inputs that have changed, since most events change just one."""
        if options is self._options:
            return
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

    def _own_stage(self, key: SimulationKey, tests: int, tuning: Tuning) -> Stage:
        program, routing = self._source.program, self._routings[key.finals, key.refunds]
        scenarios, quads = key.choices * key.jobs, self.board.fields["plane_quads"]
        prepared_bytes = round_up(program.prepared_bytes + 8, 128)
        is_nearby = prepared_bytes <= self.board.device.shared_bytes - _SETUP_SHARED_BYTES
        scratch_bytes = round_up(self._code.scratch_bytes, 8)
        each_block = max(scenarios * scratch_bytes * PATH_THREADS, 1)
        blocks = divide_up(quads, divide_up(quads, max(_MOST_SCRATCH_BYTES // each_block, 1)))
        shared_bytes = self._truth_bytes + self._code.shared_bytes * PATH_THREADS
        step = functools.partial(Step, _KERNEL_FILE, code=self._code.text)
        steps = {
            "tables": step(
                "prepare",
                self._code.defines,
                (1, scenarios),
                _SETUP_THREADS,
                prepared_bytes * is_nearby,
            ),
            "simulate": step(
                "simulate", self._code.defines, (blocks, scenarios), PATH_THREADS, shared_bytes
            ),
        }
        buffers = {
            "prepared": scenarios * prepared_bytes,
            "failures": 8 * scenarios,
            "budget": 8,
            "scratch": blocks * each_block,
        }
        fields = {
            **self._arena.addresses,
            **routing.fields,
            "model_request": self._pinned.address,
            "prepared_bytes": prepared_bytes,
            "prepares_nearby": is_nearby,
            "scratch_bytes": scratch_bytes,
            "voidable": self._source.voidable,
            "reports_work": program.reports_work,
        }
        if routing.columns_bytes and not key.finals:
            steps["sums"] = routing.column_tests.step(tests, scenarios)
            buffers["finals"] = scenarios * routing.columns_bytes
        return Stage(steps, fields, buffers)

    def work_done(self, addresses: dict[str, int], paths: int) -> int:
        if not self._source.program.reports_work:
            return 0
        self.board.stream.download(left := np.empty(1, np.int64), addresses["budget"])
        self.board.stream.wait()
        return self._source.work_left(paths) - int(left[0])

    def check_work(self, work: int, paths: int) -> None:
        if work > self._source.work_left(paths):
            raise self._source.refusal(0, STOPPED)

    def refuse_failures(self, addresses: dict[str, int], key: SimulationKey) -> None:
        failures = np.empty((key.jobs, key.choices), np.uint64)
        self.board.stream.download(failures, addresses["failures"])
        self.board.stream.wait()
        for job in failures.tolist():
            first = min(job, key=lambda failure: (failure >> 32, failure == _NO_FAILURE))
            if first != _NO_FAILURE:
                code = STOPPED if first == _OVER_BUDGET else first % 2**32
                raise self._source.refusal(self.board.first_path + (first >> 32), code)
