"""Print tables of figures, and warnings, in a terminal."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
from tabulate import tabulate

from jointrank.notebook import figure

_FEW_HITS = 30  # their standard error is over a sixth of the chance


def _rounded(value: float, _field: str) -> str:
    return str(value) if isinstance(value, int) else figure(value)


def figures_table(
    results: Sequence[Any],
    figures: Sequence[str],
    title: str = "",
    text: Callable[[Any], str] | None = None,
    written: Callable[[float, str], str] = _rounded,
) -> str:
    """Lay out the figures that any result has. With `text`, each row is numbered and labelled."""
    shown = [f for f in figures if any(getattr(result, f) is not None for result in results)]
    rows = [[name.replace("_", " ") for name in shown]]
    for result in results:
        cells = ((getattr(result, name), name) for name in shown)
        rows.append(["-" if value is None else written(value, name) for value, name in cells])
    if text:
        labels = [("#", title), *((str(n), text(result)) for n, result in enumerate(results, 1))]
        rows = [[number, *row, words] for row, (number, words) in zip(rows, labels, strict=True)]
    sides = ["right"] * (len(rows[0]) - 1) + ["left" if text else "right"]
    return tabulate(
        rows, tablefmt="plain", colalign=sides, disable_numparse=True, preserve_whitespace=True
    )


def few_hits(hits: Sequence[int], has_table: bool) -> list[str]:
    """Return a warning if any of these results rests on too few paths to trust."""
    if not (few := [count for count in hits if count < _FEW_HITS]):
        return []
    factor = 10 if min(few) >= 10 else 100
    remedy = "simulate %s times the rows" if has_table else "give the board %s times the `paths`"
    return [
        f"{len(few):,} of these {len(hits):,} rest on fewer than {_FEW_HITS} paths (as few as "
        f"{min(few)}), so their figures are rough, and the best of many is mostly luck. "
        f"To trust them, {remedy % factor}."
    ]


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
