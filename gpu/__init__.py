"""The GPU engine: CUDA C++ kernels, compiled by NVRTC and launched through CuPy."""

from jointrank.gpu.engine import GpuEngine
from jointrank.gpu.scan.shapes import KERNELS

__all__ = ["KERNELS", "GpuEngine"]
