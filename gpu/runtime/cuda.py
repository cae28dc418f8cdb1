"""A `Device` on CuPy and cuda-bindings."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.errors import DeviceFault, NoGpu, OverBudget
from jointrank.gpu.runtime.device import Launch, Memory, Pinned
from jointrank.gpu.runtime.overlap import launch_early
from jointrank.gpu.runtime.reclaimer import Reclaimer
from jointrank.gpu.runtime.sources import Defines, compile_file

DEFAULT_TIMEOUT_S = 10.0

_SPIN_S = 0.001  # then poll between naps, so that a long launch does not keep a core busy
_NAP_S = 0.00002
_MODELS_KEPT = 256
_HIGHEST_PRIORITY = -100  # CUDA clamps it to the GPU's range


@contextlib.contextmanager
def _importing(package: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise NoGpu(
            f"{package} cannot be imported ({str(error).strip().splitlines()[0]}); "
            "install jointrank with its cuda12 or cuda13 extra"
        ) from None


class CudaDevice:
    """GPU number `index`. Raises `NoGpu`, saying why, if it cannot compile and run a kernel."""

    def __init__(self, index: int = 0, timeout_s: float = DEFAULT_TIMEOUT_S) -> None:
        with _importing("CuPy"):
            import cupy
        with _importing("cuda-bindings"):
            from cuda.bindings import driver, runtime  # type: ignore
        self.driver, self.errors = driver, runtime.cudaError_t
        self.cuda, self.index, self.timeout_s = cupy.cuda, index, timeout_s
        self._modules: dict[tuple[object, ...], Any] = {}
        self._thread = threading.local()
        try:
            count = self.cuda.runtime.getDeviceCount()
            if not 0 <= index < count:
                raise NoGpu(f"device: there is no GPU {index}; this machine has {count}")
            properties = self.cuda.runtime.getDeviceProperties(index)
        except (RuntimeError, OSError) as error:
            raise NoGpu(f"no GPU with a working NVIDIA driver was found ({error})") from None
        self.name: str = properties["name"].decode()
        self.architecture = f"sm_{properties['major']}{properties['minor']}"
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.shared_bytes: int = properties["sharedMemPerBlockOptin"]
        self.can_overlap: bool = properties["major"] >= 9
        if properties["major"] < 8:
            raise NoGpu(f"{self.name} is {self.architecture}; the kernels need sm_80 or later")
        self.reclaimer = Reclaimer(partial(self.cuda.runtime.setDevice, index), timeout_s)
        try:
            self.kernel("price/slots.cu", "decode_slots", {})
        except (DeviceFault, OverBudget) as error:
            raise NoGpu(f"kernels cannot be built for {self.name}: {error}") from None

    def select(self) -> None:
        """Make this the calling thread's GPU."""
        if self.index or not hasattr(self._thread, "selected"):
            self.cuda.runtime.setDevice(self.index)
            self._thread.selected = True

    @contextlib.contextmanager
    def calling(self, action: str) -> Iterator[None]:
        """Select the GPU, and turn CUDA's errors into ours."""
        try:
            self.select()
            yield
        except (RuntimeError, OSError) as error:
            raise self.failure(action, error) from error

    def failure(self, action: str, error: Exception) -> Exception:
        if getattr(error, "status", None) == self.errors.cudaErrorMemoryAllocation:
            return OverBudget(
                f"{self.name} has too little free memory to {action}; "
                "use fewer paths or scenarios, or remove a board"
            )
        return DeviceFault(f"could not {action} on {self.name}: {error}")

    def kernel(self, file: str, name: str, defines: Defines, code: str = "") -> Any:
        driver = self.cuda.driver
        key = (code, file, *sorted(defines.items()))
        with self.calling(f"load {file}"):
            module = self._modules.get(key) or self._load(key, file, defines, code)
            kernel = module.get_function(name)
            static = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel.ptr)
            dynamic = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.funcSetAttribute(kernel.ptr, dynamic, self.shared_bytes - static)
            return kernel

    def _load(self, key: tuple[object, ...], file: str, defines: Defines, code: str) -> Any:
        """Load a module. Of models' modules, only the latest few outlive the kernels in use."""
        module = self.cuda.Module()
        module.load(compile_file(file, defines, self.architecture, code=code).cubin)
        module = self._modules.setdefault(key, module)
        for old in [each for each in list(self._modules) if each[0]][:-_MODELS_KEPT]:
            self.reclaimer.owner_of(self._modules.pop(old, None))  # unloading may wait for the GPU
        return module

    def allocate(self, size: int) -> Memory:
        address, owner = self._take(f"allocate {size:,} bytes", self.cuda.Memory, max(size, 1))
        return Memory(address, size, owner)

    def pin(self, size: int) -> Pinned:
        flags = self.cuda.runtime.hostAllocPortable | self.cuda.runtime.hostAllocMapped
        action = f"pin {size:,} bytes"
        address, owner = self._take(action, self.cuda.PinnedMemory, max(size, 1), flags)
        view: Any = (ctypes.c_uint8 * size).from_address(address)
        view.owner = owner
        array = np.frombuffer(view, dtype=np.uint8)
        array.fill(0)
        return Pinned(address, array)

    def stream(self, urgent: bool = True) -> "CudaStream":
        with self.calling("create a stream"):
            priority = _HIGHEST_PRIORITY if urgent else 0
            return CudaStream(self, self.cuda.Stream(non_blocking=True, priority=priority), urgent)

    def _take(self, action: str, kind: Callable[..., Any], *arguments: int) -> tuple[int, object]:
        """Allocate memory, and return its address and what keeps it alive."""
        try:
            with self.calling(action):
                memory = kind(*arguments)
        except OverBudget:  # what was dropped a moment ago may make room
            self.reclaimer.finish()
            with self.calling(action):
                memory = kind(*arguments)
        return memory.ptr, self.reclaimer.owner_of(memory)


class CudaStream:
    def __init__(self, device: CudaDevice, stream: Any, urgent: bool) -> None:
        self._device, self._stream, self._runtime = device, stream, device.cuda.runtime
        from jointrank.gpu.runtime.signal import is_set_soon  # it loads Numba

        self._is_set_soon = is_set_soon
        self._ended = None if urgent else device.pin(8)
        self._not_ready = int(device.errors.cudaErrorNotReady)
        self._uploading: list[NDArray[Any]] = []  # CUDA may read them until the next wait
        device.reclaimer.after(self, partial(_finish_uploads, stream, self._uploading))

    def launch(self, launch: Launch) -> None:
        kernel, blocks, threads, argument, shared_bytes, _ = launch
        with self._device.calling("launch a kernel"):
            opaque = argument.reshape(1).view(
                f"V{argument.itemsize}"
            )  # CuPy is slow to read fields
            kernel(blocks, (threads,), (opaque,), shared_bytes, self._stream)

    def record(self, launches: Sequence[Launch]) -> Any:
        with self._device.calling("record a graph"):
            self._stream.begin_capture(self._runtime.streamCaptureModeRelaxed)
            try:
                for launch in launches:
                    if launch.early and self._device.can_overlap:
                        launch_early(self._device.driver, launch, self._stream.ptr)
                    else:
                        self.launch(launch)
            finally:
                graph = self._stream.end_capture()
            graph.upload(self._stream)
            return graph

    def replay(self, graph: Any) -> None:
        try:
            self._device.select()
            graph.launch(self._stream)
        except RuntimeError as error:
            raise self._device.failure("launch a graph", error) from error

    def upload(self, address: int, array: NDArray[Any]) -> None:
        self._uploading.append(array)
        self._copy("upload", address, array.ctypes.data, array.nbytes)

    def download(self, array: NDArray[Any], address: int) -> None:
        self.wait()  # a copy to unpinned memory would wait too, but with no time limit
        self._copy("download", array.ctypes.data, address, array.nbytes)

    def download_pinned(self, target: int, address: int, size: int) -> None:
        try:
            self._runtime.memcpyAsync(
                target, address, size, self._runtime.memcpyDefault, self._stream.ptr
            )
        except RuntimeError as error:
            raise self._device.failure("download", error) from error

    def zero(self, address: int, size: int) -> None:
        with self._device.calling("clear memory"):
            self._runtime.memsetAsync(address, 0, size, self._stream.ptr)

    def wait(self, done: NDArray[np.int64] | None = None) -> None:
        if done is None and self._ended:  # polling would hold the GIL, which events need
            done = self._ended.array.view(np.int64)
            done[0] = 0
            with self._device.calling("mark the end of a launch"):
                self._runtime.memsetAsync(self._ended.address, 1, 1, self._stream.ptr)
        if done is None or not self._is_set_soon(done):
            self._poll()
        self._uploading.clear()

    def _poll(self) -> None:
        """Polling, unlike a blocking synchronize, can give up on a launch that hangs."""
        query, stream, clock = self._runtime.streamQuery, self._stream.ptr, time.perf_counter
        began, waited = clock(), 0.0
        while (status := query(stream)) == self._not_ready:
            if waited > self._device.timeout_s:
                limit = f"{self._device.timeout_s:g} s"
                raise DeviceFault(f"a launch on {self._device.name} did not end within {limit}")
            waited = clock() - began
            if waited > _SPIN_S:
                time.sleep(_NAP_S)
        if status:
            raise self._device.failure("finish a launch", self._runtime.CUDARuntimeError(status))

    def mark(self) -> Any:
        with self._device.calling("record an event"):
            return self._stream.record()

    def seconds_between(self, first: Any, second: Any) -> float:
        with self._device.calling("read a timer"):
            return float(self._device.cuda.get_elapsed_time(first, second)) / 1e3

    def _copy(self, action: str, target: int, source: int, size: int) -> None:
        with self._device.calling(action):
            kind = self._runtime.memcpyDefault
            self._runtime.memcpyAsync(target, source, size, kind, self._stream.ptr)


def _finish_uploads(stream: Any, arrays: list[NDArray[Any]]) -> None:
    """Keep the arrays of a stream that was dropped in mid-work until it has read them."""
    if arrays:
        stream.synchronize()
