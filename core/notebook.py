"""Answers as frames, HTML and plots. pandas and matplotlib are loaded only for those."""

import html
import importlib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jointrank.board.sums import sum_in_words
from jointrank.errors import JointrankError

_SHOWN_ROWS = 50
_TINY, _HUGE = 1e-6, 1e15  # beyond these, a number is written like 2.12e-9
# The fields that hold a share, or a value that a path can have, such as the quantile `p99`.
_NEVER_ROUNDED = re.compile(r"share|value|min|max|at_least|fair_line|p\d.*")
# MathJax and Markdown would otherwise read what lies between two dollars in users' names.
_PLAIN = "tex2jax_ignore mathjax_ignore"


class View(NamedTuple):
    """A reply laid out for display: some facts about the whole, and a table."""

    facts: dict[str, Any]
    rows: list[dict[str, Any]]
    columns: Sequence[str] = ()  # for a table with no rows


class MissingPackage(JointrankError, ImportError):
    """An optional package is needed."""


def optional(module: str) -> Any:
    """Import a module that jointrank does not require, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise MissingPackage(f"this needs {package}; run: pip install {package}") from None


def figure(value: float) -> str:
    """Write four decimals, or more where that would leave fewer than three significant figures."""
    if _needs_exponent(value):
        return np.format_float_scientific(value, 4, trim="-", exp_digits=1)
    places = 2 - math.floor(math.log10(abs(value))) if 0 < abs(value) < 1 else 0
    return f"{value:.{max(places, 4)}f}"


def exact(value: float, field: str = "") -> str:
    """Write a number in full if it is short or its field is never rounded; else as a `figure`."""
    is_short = float(f"{value:.9g}") == value or (abs(value) < _HUGE and round(value, 6) == value)
    if not (is_short or _NEVER_ROUNDED.fullmatch(field)):
        return figure(value)
    if _needs_exponent(value):
        return np.format_float_scientific(value, trim="-", exp_digits=1)
    return np.format_float_positional(value, trim="-")


def _needs_exponent(value: float) -> bool:
    return value != 0 and not _TINY <= abs(value) < _HUGE


def distribution_row(found: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten one distribution into a row, with columns for its quantiles and shortfalls."""
    row = {key: found[key] for key in ("of", "stands", "mean", "standard_deviation", "min", "max")}
    row |= {
        "of": sum_in_words(found["of"]),
        "fair_line": (found["fair_line"] or {}).get("at_least"),
    }
    for quantile in found["quantiles"]:
        percent = f"{100 * quantile['share']:.15g}"
        row |= {f"p{percent}": quantile["value"], f"shortfall{percent}": quantile["shortfall"]}
    return row


def frame_of(view: View) -> Any:
    """Return a view's rows as a pandas frame, with its facts in `attrs`."""
    frame = optional("pandas").DataFrame(view.rows, columns=None if view.rows else view.columns)
    frame.attrs = view.facts
    return frame


def html_of(view: View) -> str:
    facts, rows = view.facts, view.rows
    plain = [(key, value) for key, value in facts.items() if isinstance(value, str | int | float)]
    about = ", ".join(f"{key.replace('_', ' ')} {_words(value, key)}" for key, value in plain)
    parts = [f"<p>{html.escape(about)}</p>"]
    parts += (f"<p><b>Warning:</b> {html.escape(each)}</p>" for each in facts.get("warnings", ()))
    parts += (_table(some) for some in (rows, facts.get("movers")) if some)
    if candidates := facts.get("candidates"):
        parts += ("<p>Candidates</p>", _table(candidates))
    return f'<div class="{_PLAIN}">{"".join(parts)}</div>'


def plot_distributions(distributions: Sequence[Mapping[str, Any]], ax: Any) -> Any:
    ax = ax or optional("matplotlib.pyplot").subplots()[1]
    lines, names = [], []
    for each in distributions:
        if points := [(row["at_least"], row["probability"]) for row in each["thresholds"]]:
            lines += ax.step(*zip(*points, strict=True), where="pre")
            names.append(sum_in_words(each["of"]))
    ax.set(xlabel="value", ylabel="chance of at least this value")
    for text in ax.legend(lines, names).get_texts():
        text.set_parse_math(False)
    return ax


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    shown = rows[:_SHOWN_ROWS]
    columns = dict.fromkeys(
        k for row in shown for k, value in row.items() if value not in (None, [])
    )
    head = "".join(f"<th>{html.escape(column.replace('_', ' '))}</th>" for column in columns)
    cells = (
        "".join(f"<td>{html.escape(_words(row.get(c), c))}</td>" for c in columns) for row in shown
    )
    body = "".join(f"<tr>{line}</tr>" for line in cells)
    more = f"<p>The first {len(shown)} of {len(rows):,} rows.</p>" if rows[_SHOWN_ROWS:] else ""
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{more}"


def _words(value: object, field: str = "") -> str:
    if isinstance(value, list):
        is_names = all(isinstance(item, str) for item in value)
        return " + ".join(value) if is_names else f"{len(value):,} rows"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_words(item, key)}" for key, item in value.items())
    if isinstance(value, float):
        return exact(value, field)
    return "" if value is None else str(value)
