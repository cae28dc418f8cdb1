"""Write figures as the cells of Markdown tables."""

from collections.abc import Iterable, Sequence

from tabulate import tabulate

from jointrank.loadtest.timing import Figures

NOTHING = "-"


def number(value: float) -> str:
    """About three figures, and never an exponent."""
    decimals = 0 if value == int(value) or abs(value) >= 1000 else 1 if abs(value) >= 10 else 2
    text = f"{value:,.{decimals}f}"
    return text.removesuffix("0") if decimals == 2 else text


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Padded, so that it also reads as plain text. Nothing, if there are no rows."""
    cells = [[" ".join(str(cell).split()).replace("|", "\\|") for cell in row] for row in rows]
    return tabulate(cells, header, "github", disable_numparse=True) if cells else ""


def median(timed: Figures) -> str:
    """Write a part's median time, or why it has none."""
    if "p50_us" in timed:
        return number(timed["p50_us"])
    return "**failed**" if "failed" in timed else "skipped" if "skipped" in timed else NOTHING


def timed_parts(parts: Figures) -> Figures:
    return {name: one for name, one in parts.items() if isinstance(one, dict) and "p50_us" in one}
