"""The plain Python engine, which shares no code with the Numba one."""
