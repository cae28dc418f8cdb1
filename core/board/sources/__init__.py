"""The sources of paths."""
