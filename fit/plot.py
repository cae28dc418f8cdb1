"""Draw a back-test's reliability, as SVG or with Matplotlib: a panel for each group."""

import math
from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np

from jointrank.fit.scores import BASE_RATE, Report

_SIDE, _LEFT, _TOP, _BOTTOM, _RIGHT = 240, 52, 34, 46, 18
_COLOURS = ("#0072b2", "#d55e00", "#009e73")
_LEAST_FORECASTS = 10


def reliability_svg(groups: Report) -> str:
    """A dot is a tenth of the range of forecasts; its size grows with their number."""
    panel_width, height = _LEFT + _SIDE + _RIGHT, _TOP + _SIDE + _BOTTOM
    width = panel_width * max(len(groups), 1)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11" fill="#222">',
        "<title>Observed frequency against predicted chance</title>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
    ]
    for place, (name, group) in enumerate(groups.items()):
        parts.append(f'<g transform="translate({place * panel_width + _LEFT} {_TOP})">')
        parts += [*_axes(f"{name} ({group['forecasts']:,})"), *_curves(group), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _axes(title: str) -> Iterator[str]:
    middle = _SIDE // 2
    yield f'<text x="{middle}" y="-14" text-anchor="middle" font-size="13">{escape(title)}</text>'
    for fifth in range(6):
        at, label = _SIDE * fifth // 5, f"{20 * fifth}%"
        yield f'<path d="M{at} 0V{_SIDE}M0 {at}H{_SIDE}" stroke="#e4e4e4"/>'
        yield f'<text x="{at}" y="{_SIDE + 16}" text-anchor="middle">{label}</text>'
        yield f'<text x="-6" y="{_SIDE - at + 4}" text-anchor="end">{label}</text>'
    yield f'<path d="M0 {_SIDE}L{_SIDE} 0" stroke="#888" stroke-dasharray="4 3"/>'
    yield f'<text x="{middle}" y="{_SIDE + 34}" text-anchor="middle">predicted</text>'
    upright = f"translate(-38 {middle}) rotate(-90)"
    yield f'<text transform="{upright}" text-anchor="middle">observed</text>'


def _curves(group: Report) -> Iterator[str]:
    for place, (name, figures) in enumerate(_drawn(group)):
        colour = _COLOURS[place % len(_COLOURS)]
        dots = [(x * _SIDE, (1 - y) * _SIDE, radius) for x, y, radius in _dots(group, figures)]
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y, _ in dots)
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5"/>'
        for x, y, radius in dots:
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}" fill="{colour}"/>'
        yield f'<text x="8" y="{16 + 14 * place}" fill="{colour}">{escape(name)}</text>'


def reliability_figure(groups: Report, pyplot: Any) -> Any:
    """The same plot as a Matplotlib figure."""
    count = max(len(groups), 1)
    figure, [panels] = pyplot.subplots(
        1, count, figsize=(3.6 * count, 3.6), squeeze=False, layout="constrained"
    )
    for axes, (name, group) in zip(panels, groups.items(), strict=False):
        axes.axline((0, 0), slope=1, color="#888", linestyle="--", linewidth=1)
        for colour, (label, figures) in zip(_COLOURS, _drawn(group), strict=False):
            x, y, radius = np.reshape(_dots(group, figures), (-1, 3)).T
            axes.plot(x, y, color=colour, label=label)
            axes.scatter(x, y, 3 * radius**2, color=colour)
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="predicted", ylabel="observed", aspect=1)
        axes.set_title(f"{name} ({group['forecasts']:,})")
        axes.legend(frameon=False)
    return figure


def _drawn(group: Report) -> list[tuple[str, Report]]:
    return [item for item in group["forecasters"].items() if item[0] != BASE_RATE]


def _dots(group: Report, figures: Report) -> list[tuple[float, float, float]]:
    """Predicted, observed and a radius."""
    total = group["forecasts"]
    return [
        (part["predicted"], part["observed"], 1.5 + 7 * math.sqrt(part["forecasts"] / total))
        for part in figures["reliability"]
        if part["forecasts"] >= min(_LEAST_FORECASTS, total // 100)
    ]
