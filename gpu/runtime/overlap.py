"""Programmatic dependent launch, which CuPy does not offer, through the driver itself."""

import ctypes
import functools
import sys

from jointrank.gpu.runtime.device import Launch

_PROGRAMMATIC_STREAM_SERIALIZATION = 6


class _Attribute(ctypes.Structure):
    """CUlaunchAttribute."""

    _fields_ = (("id", ctypes.c_int), ("padding", ctypes.c_int), ("value", ctypes.c_int * 16))


class _Config(ctypes.Structure):
    """CUlaunchConfig."""

    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", ctypes.c_uint),
    )


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def launch_early(launch: Launch, stream: int) -> None:
    """Launch a kernel that may start before the one ahead of it in `stream` has ended."""
    attribute = _Attribute(_PROGRAMMATIC_STREAM_SERIALIZATION, 0, (1,))
    shape = ((*launch.blocks, 1), (launch.threads, 1, 1), launch.shared_bytes)
    config = _Config(*shape, stream, ctypes.pointer(attribute), 1)
    arguments = (ctypes.c_void_p * 1)(launch.argument.ctypes.data)
    kernel = ctypes.c_void_p(launch.kernel.ptr)
    if status := _driver().cuLaunchKernelEx(ctypes.byref(config), kernel, arguments, None):
        raise RuntimeError(f"cuLaunchKernelEx returned error {status}")
