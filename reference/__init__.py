"""The CPU engines. They share no arithmetic with the GPU engine, nor with each other."""

from jointrank.reference.engine import CpuEngine
from jointrank.reference.plain.engine import PlainEngine

__all__ = ["CpuEngine", "PlainEngine"]
