"""The GPU itself: memory, streams, graphs and the compiler. Only this package imports CuPy."""
