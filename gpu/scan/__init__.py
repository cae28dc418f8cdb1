"""A board on the GPU: its buffers, its launch shapes and its graphs."""
