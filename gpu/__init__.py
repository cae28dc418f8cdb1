"""The GPU engine: CUDA C++ kernels, compiled by NVRTC and launched through CuPy."""

from jointrank.gpu.engine import GpuEngine

__all__ = ["GpuEngine"]
