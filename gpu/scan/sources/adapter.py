"""What the GPU engine needs of a source of paths."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable

from jointrank.board.compiled import Options, State
from jointrank.gpu.runtime.arena import round_up
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.request import request_words
from jointrank.gpu.scan.shapes import Tuning
from jointrank.gpu.scan.stages import SCENARIO, SimulationKey, Stage, tally_buffers


class DeviceSource(ABC):
    """A source on the device. Its kernels expand the scenarios, and leave planes or values."""

    def __init__(self, board: DeviceBoard) -> None:
        self.board = board

    @property
    @abstractmethod
    def memory_bytes(self) -> int: ...

    def set_inputs(self, options: tuple[Options, ...], choices: int) -> None:
        """Hand the inputs' values to the next launch."""
        self.board.request.write_options(options, choices)

    @abstractmethod
    def set_state(self, state: State, key: SimulationKey) -> None:
        """Upload whatever else the kernels for `key` read of `state`, unless it is there."""

    @abstractmethod
    def _own_stage(self, key: SimulationKey, tests: int, tuning: Tuning) -> Stage:
        """Return the steps "tables" and "simulate", with their own buffers and fields."""

    def given_legs(self, state: State) -> bytes:
        """Return the state's given legs for given.cu, or nothing if the host must test them."""
        return b""

    def refuse_failures(self, addresses: dict[str, int], key: SimulationKey) -> None:  # noqa: B027
        """Raise the error of a path that failed. Call it if any path was reported as cut short."""

    def work_done(self, addresses: dict[str, int], paths: int) -> int:
        """Return the operations that a model counted in its last launch of this many paths."""
        return 0

    def check_work(self, work: int, paths: int) -> None:  # noqa: B027
        """Refuse the work of several launches if it is over the budget for all their paths."""

    def column_layout(self, measures: Iterable[int]) -> tuple[list[int], int]:
        """Return the byte at which each measure's column begins, and one scenario's total size."""
        board, starts, end = self.board.board, [], 0
        for measure in measures:
            starts.append(end)
            size = board.paths * board.source.cell_type(measure).itemsize
            end += round_up(size, board.source.cell_bytes)
        return starts, end

    @functools.cached_property
    def finals(self) -> tuple[list[int], int]:
        """Return the `column_layout` of all the measures."""
        return self.column_layout(range(len(self.board.board.measures)))

    def stage(self, key: SimulationKey, tuning: Tuning) -> Stage:
        """Return the stage that simulates, with the buffers that later stages read."""
        size, scenarios = self.board.fields, key.choices * key.jobs
        tests = size["conditions"] * (1 + key.refunds)
        own = self._own_stage(key, tests, tuning)
        # The first three lie together, so that one copy fetches a sample's planes.
        each = {"scenarios": SCENARIO.itemsize, "singles": 4 * tests}
        if key.finals:
            each["finals"] = self.finals[1]
        else:
            each["planes"] = 16 * tests * size["plane_quads"]
        buffers = {name: scenarios * count for name, count in each.items()}
        buffers |= {} if key.finals else tally_buffers(self.board, key)
        buffers["header"] = struct_dtype("common/plan.cuh", "Header").itemsize
        words = request_words(size["inputs"], key.choices)
        fields = {"choices": key.choices, "tests": tests, "request_words": words}
        return Stage(own.steps, {**own.fields, **fields}, {**buffers, **own.buffers})
