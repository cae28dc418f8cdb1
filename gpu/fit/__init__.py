"""The fit's work on the GPU: totalling a log, and testing effects."""
