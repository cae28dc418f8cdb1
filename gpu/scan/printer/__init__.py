"""Print a compiled model as CUDA, for simulate/model.cuh."""
