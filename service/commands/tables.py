"""Tables for a terminal."""

from tabulate import tabulate


def aligned(rows: list[list[str]]) -> str:
    """Figures to the right, and the last column, which is text, to the left."""
    return tabulate(
        rows,
        tablefmt="plain",
        colalign=["right"] * (len(rows[0]) - 1) + ["left"],
        disable_numparse=True,
        preserve_whitespace=True,
    )
