"""The CPU engines. They share the compiled board with the GPU engine, and no arithmetic."""

from jointrank.reference.engine import CpuEngine

__all__ = ["CpuEngine"]
