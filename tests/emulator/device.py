"""The `Device` and `Stream` protocols on the CPU. Work runs at once, so `wait` has none left."""

import ctypes
import itertools
import threading
import time
import weakref
from typing import NamedTuple

import numpy as np

from emulator import build
from jointrank.errors import DeviceFault, OverBudget
from jointrank.gpu.runtime import sources
from jointrank.gpu.runtime.device import Memory, Pinned

ORDERS = ("forward", "reverse", "shuffled")
POISON = 0xA5

_CANARY = b"\xc3" * 256
_ALIGNMENT = 256
_MAX_THREADS, _MAX_BLOCKS, _MAX_ARGUMENT_BYTES = 1024, (2**31 - 1, 65_535), 4096
_NO_CHANGES = np.empty((0, 2), np.uint64)
_LOCK = threading.RLock()  # the scheduler, shared memory and the defines are all globals


class _Grid(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("call", "argument", "static_shared", "blocks")),
        ("changes", ctypes.c_void_p),
        *((name, ctypes.c_uint64) for name in ("change_count", "seed")),
        *((name, ctypes.c_uint32) for name in ("x", "y", "threads", "shared_bytes", "order")),
        ("is_early", ctypes.c_uint32),
    )


class _Kernel(NamedTuple):
    name: str
    module: ctypes.CDLL
    defines: dict

    def address_of(self, symbol):
        return ctypes.addressof(ctypes.c_char.in_dll(self.module, symbol))


class _Allocation:
    """Aligned bytes between two canaries. `array` and its views keep it alive."""

    def __init__(self, size, fill):
        edge = len(_CANARY)
        self.size, self._whole = size, np.empty(size + 2 * edge + _ALIGNMENT, np.uint8)
        start = edge + -self._whole.ctypes.data % _ALIGNMENT
        self.address = self._whole.ctypes.data + start
        self._whole[start : start + size] = fill
        self.words = self._whole[start : start + size + -size % 8].view(np.uint64)
        self._edges = [self._whole[at : at + edge] for at in (start - edge, start + size)]
        self.was_overrun()

    @property
    def __array_interface__(self):
        return {"shape": (self.size,), "typestr": "|u1", "data": (self.address, False)}

    def was_overrun(self):
        """Check the canaries, and mend them, so that one fault is reported once."""
        before, after = self._edges
        if before.tobytes() == after.tobytes() == _CANARY:
            return False
        before[:] = after[:] = _CANARY[0]
        return True


class EmulatedDevice:
    """Runs the kernels' own source. `order` is that of blocks, of warps and of lanes.

    Fresh memory, device or shared, holds `POISON`. A kernel file may keep no state in a
    zero-initialised `__device__` variable, which would be poisoned too.
    """

    name = "the emulator"
    architecture = "sm_90"

    def __init__(
        self,
        multiprocessors=4,
        shared_bytes=232_448,
        order="forward",
        seed=0,
        memory_bytes=2**31,
        portable_fibers=False,
    ):
        self.multiprocessors, self.shared_bytes = multiprocessors, shared_bytes
        self._order, self._random = ORDERS.index(order), np.random.default_rng(seed)
        self._memory_bytes = memory_bytes
        self._live = weakref.WeakSet()
        self._options = build.PORTABLE if portable_fibers else ()
        with _LOCK:
            self._runtime = build.runtime(self._options)

    def kernel(self, file, name, defines, code=""):
        return self.kernel_from_text(f"{sources.source(file)}\n{code}", name, defines)

    def kernel_from_text(self, text, name, defines):
        with _LOCK:
            module = build.module(text, tuple(sorted(defines)), self._options)
        if not hasattr(module, f"emulator_call_{name}"):
            raise DeviceFault(f"there is no kernel {name} with one __grid_constant__ argument")
        return _Kernel(name, module, dict(defines))

    def allocate(self, size):
        allocation = self._allocate(size, POISON)
        return Memory(allocation.address, size, allocation)

    def pin(self, size):
        allocation = self._allocate(size, 0)
        return Pinned(allocation.address, np.asarray(allocation))

    def stream(self, urgent=True):
        return EmulatedStream(self)

    def _allocate(self, size, fill):
        with _LOCK:
            if size + sum(allocation.size for allocation in self._live) > self._memory_bytes:
                raise OverBudget(f"{self.name} has too little free memory for {size:,} bytes")
            allocation = _Allocation(int(size), fill)
            self._live.add(allocation)
            return allocation

    def bytes_at(self, address, size):
        """A view of device memory, which must lie within one allocation."""
        with _LOCK:
            for allocation in self._live:
                start = int(address) - allocation.address
                if 0 <= start <= allocation.size - size:
                    return np.asarray(allocation)[start : start + size]
        raise DeviceFault(f"{size:,} bytes at {address:#x} are not within one allocation")

    def check(self, launch):
        kernel, blocks, threads, argument, shared_bytes, _ = launch
        expected = ctypes.c_ulong.in_dll(kernel.module, f"emulator_bytes_{kernel.name}").value
        limits = {
            "threads": (threads, 1, _MAX_THREADS),
            "blocks in x": (blocks[0], 1, _MAX_BLOCKS[0]),
            "blocks in y": (blocks[1], 1, _MAX_BLOCKS[1]),
            "shared bytes": (shared_bytes, 0, self.shared_bytes),
            "argument bytes": (argument.nbytes, expected, min(expected, _MAX_ARGUMENT_BYTES)),
        }
        for what, (value, least, most) in limits.items():
            if not least <= value <= most:
                raise DeviceFault(f"{kernel.name}: {value} {what}, not {least} to {most}")

    def run_and_watch(self, launch, previous):
        """`run`, and return the changes to the allocations that its argument points into."""
        pointers = np.frombuffer(launch.argument.tobytes(), np.uint64, launch.argument.nbytes // 8)
        with _LOCK:
            before = {
                allocation: allocation.words.copy()
                for allocation in self._live
                if (pointers - np.uint64(allocation.address) < allocation.size).any()
            }
            self.run(launch, previous)
            return _changes(before)

    def run(self, launch, previous=None):
        """Given the `previous` kernel's changes, this one is early and must wait to see them."""
        self.check(launch)
        changes = _NO_CHANGES if previous is None else previous
        kernel, (x, y), threads, argument, shared_bytes, _ = launch
        argument = np.frombuffer(argument.tobytes(), np.uint8).copy()
        with _LOCK:
            blocks = np.arange(x * y, dtype=np.uint32)
            if ORDERS[self._order] == "reverse":
                blocks = blocks[::-1].copy()
            elif ORDERS[self._order] == "shuffled":
                self._random.shuffle(blocks)
            for name, value in kernel.defines.items():
                ctypes.c_int.in_dll(kernel.module, name).value = int(value)
            grid = _Grid(
                kernel.address_of(f"emulator_call_{kernel.name}"),
                argument.ctypes.data,
                kernel.address_of("emulator_static_shared"),
                blocks.ctypes.data,
                *(changes.ctypes.data, len(changes)),
                int(self._random.integers(2**63)),
                *(x, y, threads, shared_bytes, self._order, previous is not None),
            )
            live = list(self._live)
            fault = self._runtime.emulator_run(ctypes.byref(grid))
            overrun = [allocation.size for allocation in live if allocation.was_overrun()]
        if fault:
            raise DeviceFault(f"{kernel.name}: {fault.decode()}")
        if overrun:
            raise DeviceFault(f"{kernel.name} wrote outside an allocation of {overrun[0]:,} bytes")


def _changes(before):
    """For each word that differs from its allocation's copy, its address and the bits flipped."""
    rows = [_NO_CHANGES]
    for allocation, words in before.items():
        at = np.flatnonzero(words != allocation.words)
        addresses = (allocation.address + 8 * at).astype(np.uint64)
        rows.append(np.column_stack((addresses, words[at] ^ allocation.words[at])))
    return np.concatenate(rows)


def _bytes_of(array):
    if not array.flags.c_contiguous:
        raise DeviceFault("an array to copy is not contiguous")
    return array.reshape(-1).view(np.uint8)


class EmulatedStream:
    def __init__(self, device):
        self._device = device

    def launch(self, launch):
        self._device.run(launch)

    def record(self, launches):
        for launch in launches:
            self._device.check(launch)
        return [launch._replace(argument=launch.argument.copy()) for launch in launches]

    def replay(self, graph):
        changes = None
        for launch, following in itertools.zip_longest(graph, graph[1:]):
            is_overlapped = following is not None and following.early
            run = self._device.run_and_watch if is_overlapped else self._device.run
            changes = run(launch, changes)

    def upload(self, address, array):
        self._device.bytes_at(address, array.nbytes)[:] = _bytes_of(array)

    def download(self, array, address):
        _bytes_of(array)[:] = self._device.bytes_at(address, array.nbytes)

    def download_pinned(self, target, address, size):
        self._device.bytes_at(target, size)[:] = self._device.bytes_at(address, size)

    def zero(self, address, size):
        self._device.bytes_at(address, size)[:] = 0

    def wait(self, done=None):
        assert done is None or done[0] == 1

    def mark(self):
        return time.perf_counter()

    def seconds_between(self, first, second):
        return second - first
