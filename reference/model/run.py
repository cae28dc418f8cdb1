"""Run the paths of one scenario on a compiled model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Floats, Ints
from jointrank.board.table import Buffer
from jointrank.model.typed import STOPPED
from jointrank.reference.model.machine import Machine
from jointrank.reference.model.printer import SPARE_BYTES, Job

CACHE_LINE = 64

_KEY_GAINS = np.outer(range(10), (0x9E3779B9, 0xBB67AE85))  # [Philox's round, half of the key]
_UNLIMITED = 2**62


class Failed(Exception):
    """A path ended with a code that is not 0."""

    def __init__(self, path: int, code: int) -> None:
        self.path, self.code = path, code


def new_budget(operations: int = _UNLIMITED) -> Ints:
    return np.array([operations], np.int64)


class Run:
    """One scenario of a model, whose paths any thread may run.

    The constructor runs the set-up, and reports a failure there as one of path 0.
    `rows` has the addresses of the table's columns. `starts` has the byte at which each measure's
    cells are to begin, or -1 if they are not wanted. The paths take their work from `budget`.
    """

    def __init__(
        self,
        machine: Machine,
        inputs: Floats,
        seed: int,
        rows: NDArray[np.uintp],
        starts: Ints,
        budget: Ints,
    ) -> None:
        prepared = np.zeros((machine.prepared_bytes + SPARE_BYTES) // 8)
        prepared[: len(inputs)] = inputs
        self._machine = machine
        self._arrays: dict[str, NDArray[Any]] = {  # the job has only their addresses
            "constants": machine.constants,
            "prepared": prepared,
            "keys": np.add(_KEY_GAINS, (seed % 2**32, seed >> 32)),  # only their low 32 bits count
            "rows": rows,
            "starts": starts,
            "budget": budget,
        }
        self._job = Job(**{name: each.ctypes.data for name, each in self._arrays.items()})
        if code := self._call(machine.prepare, range(1), 0, new_budget())[0]:
            raise Failed(0, code)

    def cells(self, paths: range, size: int) -> Buffer:
        """Run some paths, and return the `size` bytes among which their measures lie."""
        code, done, cells = self._call(self._machine.run, paths, size)
        if code == STOPPED:
            raise Failed(paths[0], code)
        for path in paths[done:] if code else ():
            if code := self._call(self._machine.run, range(path, path + 1), size, new_budget())[0]:
                raise Failed(path, code)
        return cells

    def _call(
        self, entry: Callable[[Job], int], paths: range, size: int, budget: Ints | None = None
    ) -> tuple[int, int, Buffer]:
        """Return the code, the number of paths done, and the cells."""
        job, scratch_bytes = Job.from_buffer_copy(self._job), self._machine.scratch_bytes
        memory = np.empty(CACHE_LINE + scratch_bytes + size + SPARE_BYTES, np.uint8)
        address = memory.ctypes.data
        skipped = -address % CACHE_LINE
        job.scratch, job.cells = address + skipped, address + skipped + scratch_bytes
        job.first, job.count = paths.start, len(paths)
        if budget is not None:
            job.budget = budget.ctypes.data
        return entry(job), job.done, memory[skipped + scratch_bytes :][:size]
