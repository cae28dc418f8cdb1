"""The adapter of each source."""
