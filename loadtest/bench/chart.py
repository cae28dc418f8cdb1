"""The performance page's chart: the staircase and the peers on one logarithmic axis, as SVG."""

import math
from html import escape
from typing import NamedTuple

from jointrank.loadtest.bench.markdown import number
from jointrank.loadtest.bench.session import part
from jointrank.loadtest.bench.staircase import TITLES as STEPS
from jointrank.loadtest.bench.tables import case_title
from jointrank.loadtest.timing import Figures

_WIDTH, _LEFT, _RIGHT, _LINE = 860, 370, 770, 24
_OURS, _THEIRS, _INK, _GRID = "#0b62c4", "#b85c00", "#1f2328", "#d8dee4"


class Mark(NamedTuple):
    label: str
    time_us: float
    colour: str


def chart(report: Figures) -> str:
    groups = {title: marks for title, marks in _groups(report).items() if marks}
    times_us = [mark.time_us for marks in groups.values() for mark in marks] or [1]
    first, last = math.floor(math.log10(min(times_us))), math.floor(math.log10(max(times_us))) + 1
    bottom = _LINE * (2 + sum(len(marks) + 2 for marks in groups.values()))

    def place(time_us: float) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log10(time_us) - first) / (last - first))

    title = f"Median time for one event, {report['device']} (logarithmic; left is faster)"
    shapes = [_text(16, _LINE + 4, title, 'font-weight="600" font-size="15"')]
    for power in range(first, last + 1):
        x = place(10**power)
        shapes.append(f'<path d="M{x} {2 * _LINE}V{bottom - _LINE}" stroke="{_GRID}"/>')
        shapes.append(_text(x, bottom - 6, _time(10**power), 'text-anchor="middle"'))
    y = 2 * _LINE
    for heading, marks in groups.items():
        shapes.append(_text(16, y + _LINE // 2 + 4, heading, 'font-weight="600"'))
        for row, (label, time_us, colour) in enumerate(marks):
            x, middle = place(time_us), y + _LINE * row + _LINE * 3 // 2
            shapes += [
                _text(_LEFT - 12, middle + 4, label, 'text-anchor="end"'),
                f'<path d="M{_LEFT} {middle}H{x}" stroke="{colour}" stroke-opacity="0.35"/>',
                f'<circle cx="{x}" cy="{middle}" r="5" fill="{colour}"/>',
                _text(x + 10, middle + 4, _time(time_us)),
            ]
        y += _LINE * (len(marks) + 2)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 12}" role="img" '
        f'font-family="system-ui, sans-serif" font-size="12" fill="{_INK}">'
    )
    ground = '<rect width="100%" height="100%" rx="6" fill="#fff"/>'
    return "\n".join([opening, f"<title>{escape(title)}</title>", ground, *shapes, "</svg>\n"])


def _groups(report: Figures) -> dict[str, list[Mark]]:
    def marks(parts: Figures, colour: str) -> list[Mark]:
        timed = {label: one["p50_us"] for label, one in parts.items() if "p50_us" in one}
        return [
            Mark(label, timed[label], colour) for label in sorted(timed, key=lambda k: -timed[k])
        ]

    steps = {title: part(report, f"sections/staircase/{name}") for name, title in STEPS.items()}
    groups = {
        "The staircase": [mark for step in steps.items() for mark in marks(dict([step]), _OURS)]
    }
    for size, ours in part(report, "sections/peers/jointrank").items():
        peers = part(report, "sections/peers/peers")
        theirs = {f"{name}, to masks": part(peer, size) for name, peer in peers.items()}
        if "paths" in ours:
            both = marks(theirs, _THEIRS) + marks({"jointrank, the whole scan": ours}, _OURS)
            groups[f"Peers, {case_title(size, ours)}"] = both
    return groups


def _time(time_us: float) -> str:
    if time_us < 1000:
        return f"{number(time_us)} µs"
    return f"{number(time_us / 1e3)} ms" if time_us < 1e6 else f"{number(time_us / 1e6)} s"


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}"{" " if style else ""}{style}>{escape(words)}</text>'
