"""Programmatic dependent launch, which CuPy does not offer, through cuda-bindings."""

from typing import Any

import numpy as np

from jointrank.gpu.runtime.device import Launch


def launch_early(driver: Any, launch: Launch, stream: int) -> None:
    """Launch a kernel that may start before the one ahead of it in `stream` has ended."""
    attribute = driver.CUlaunchAttribute()
    attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    attribute.value.programmaticStreamSerializationAllowed = 1
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = *launch.blocks, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.threads, 1, 1
    config.sharedMemBytes, config.hStream = launch.shared_bytes, stream
    config.attrs, config.numAttrs = [attribute], 1
    arguments = np.array([launch.argument.ctypes.data], np.uintp)
    (status,) = driver.cuLaunchKernelEx(config, launch.kernel.ptr, arguments.ctypes.data, 0)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"cuLaunchKernelEx returned {status.name}")
