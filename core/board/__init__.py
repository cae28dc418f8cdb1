"""Boards and events: what users write, and the integers that it compiles to."""
