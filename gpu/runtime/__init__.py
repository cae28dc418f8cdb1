"""The GPU itself: memory, streams, graphs and the compiler.

Only this package imports CuPy and cuda-bindings.
"""
