"""Runs the real CUDA sources on the CPU, so that they are tested on machines without a GPU.

It checks logic, bounds, alignment and barriers. It says nothing about speed, nor about memory
ordering between blocks, which it runs one after another.
"""

from emulator.device import ORDERS, POISON, EmulatedDevice

__all__ = ["ORDERS", "POISON", "EmulatedDevice"]
