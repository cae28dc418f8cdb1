"""What the GPU engine needs of a source of paths."""

from abc import ABC, abstractmethod

from jointrank.board.compiled import State
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.request import request_words
from jointrank.gpu.scan.shapes import Tuning
from jointrank.gpu.scan.stages import SCENARIO, SimulationKey, Stage


class DeviceSource(ABC):
    """A source on the device. Its kernels expand the scenarios, and leave planes or values."""

    def __init__(self, board: DeviceBoard) -> None:
        self.board = board

    @property
    @abstractmethod
    def memory_bytes(self) -> int: ...

    @abstractmethod
    def set_state(self, state: State, key: SimulationKey) -> None:
        """Upload whatever the kernels for `key` read of `state`, unless it is there already."""

    @abstractmethod
    def _own_stage(self, key: SimulationKey, tests: int, tuning: Tuning) -> Stage:
        """Return the steps "tables" and "simulate", with their own buffers and fields."""

    def stage(self, key: SimulationKey, tuning: Tuning) -> Stage:
        """Return the stage that simulates, with the buffers that later stages read."""
        size, scenarios = self.board.fields, key.choices * key.jobs
        tests = size["conditions"] * (1 + key.refunds)
        own = self._own_stage(key, tests, tuning)
        # The first three lie together, so that one copy fetches a sample's planes.
        each = {"scenarios": SCENARIO.itemsize, "singles": 4 * tests}
        if key.finals:
            each["finals"] = 4 * size["measures"] * size["paths"]
        else:
            each["planes"] = 16 * tests * size["plane_quads"]
        buffers = {name: scenarios * count for name, count in each.items()}
        buffers["header"] = struct_dtype("common/plan.cuh", "Header").itemsize
        words = request_words(size["inputs"], key.choices)
        fields = {"choices": key.choices, "tests": tests, "request_words": words}
        return Stage(own.steps, {**own.fields, **fields}, {**buffers, **own.buffers})
