"""Everything that this package asks of a GPU. `cuda.py` provides it through CuPy.

A failed call raises `DeviceFault`; an allocation that does not fit raises `OverBudget`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from jointrank.gpu.runtime.sources import Defines


class Memory(NamedTuple):
    """An allocation. It is freed in the background once the last reference to it has gone."""

    address: int
    size: int
    owner: object


class Pinned(NamedTuple):
    """Host memory that kernels can read and write at `address`. Views of `array` keep it alive."""

    address: int
    array: NDArray[np.uint8]


class Launch(NamedTuple):
    """Every kernel takes one struct by value; `sources.struct_dtype` gives its layout."""

    kernel: Any
    blocks: tuple[int, int]
    threads: int
    argument: NDArray[np.void]  # of shape (), and copied at the launch
    shared_bytes: int = 0
    early: bool = False  # in a graph it may overlap the last; see await_previous_kernel


class Stream(Protocol):
    """Work that runs in order. Use it from one thread at a time."""

    def launch(self, launch: Launch) -> None: ...

    def record(self, launches: Sequence[Launch]) -> Any:
        """A graph of these launches, for `replay`."""

    def replay(self, graph: Any) -> None: ...

    def upload(self, address: int, array: NDArray[Any]) -> None:
        """Copy a contiguous array, which the stream keeps alive. Leave it alone until `wait`."""

    def download(self, array: NDArray[Any], address: int) -> None:
        """Fill a contiguous array, which is ready after `wait`."""

    def download_pinned(self, target: int, address: int, size: int) -> None:
        """The same into pinned memory, which takes the caller next to no time."""

    def zero(self, address: int, size: int) -> None: ...

    def wait(self, done: NDArray[np.int64] | None = None) -> None:
        """Return when all work is done, or as soon as the last kernel sets the pinned word `done`.

        Work that outlasts the time limit is a fault.
        """

    def mark(self) -> Any:
        """A point in the stream, for `seconds_between`."""

    def seconds_between(self, first: Any, second: Any) -> float:
        """The device time between two marks, after `wait`."""


class Device(Protocol):
    """One GPU. Safe to call from any thread."""

    name: str
    architecture: str  # such as "sm_90"
    multiprocessors: int
    shared_bytes: int  # the most that one block may have

    def kernel(self, file: str, name: str, defines: Defines, code: str = "") -> Any:
        """An `extern "C"` kernel of `kernels/file` and any `code` after it, compiled once."""

    def allocate(self, size: int) -> Memory:
        """Device memory with arbitrary contents."""

    def pin(self, size: int) -> Pinned:
        """Zeroed host memory."""

    def stream(self, urgent: bool = True) -> Stream: ...
