"""The GPU engine: CUDA C++ kernels, compiled by NVRTC and launched through CuPy."""

from typing import TYPE_CHECKING

from jointrank.gpu.scan.shapes import KERNELS

if TYPE_CHECKING:
    from jointrank.gpu.engine import GpuEngine
else:

    def __getattr__(name: str) -> type:
        """Load the engine when it is asked for, since it needs Numba and a fit does not."""
        if name != "GpuEngine":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from jointrank.gpu.engine import GpuEngine

        return GpuEngine


__all__ = ["KERNELS", "GpuEngine"]
