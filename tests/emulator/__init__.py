"""Runs the real CUDA sources on the CPU, so that they are tested on machines without a GPU.

It checks logic, bounds, alignment and barriers. In a graph, an early kernel sees memory as it was
before the previous one ran until it waits, and each of its blocks must wait. It says nothing about
speed, about memory ordering between blocks, which it runs one after another, nor about an early
kernel that overwrites what the previous one only reads.
"""

from emulator.device import ORDERS, POISON, EmulatedDevice

__all__ = ["ORDERS", "POISON", "EmulatedDevice"]
