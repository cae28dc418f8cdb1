"""What the Python functions give back: plain documents that can also show themselves."""

from collections.abc import Mapping, Sequence
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from tabulate import tabulate

from jointrank.answers import AnchorAnswer
from jointrank.errors import show
from jointrank.fit.boardfile import write_board
from jointrank.fit.check import Check, Comparison
from jointrank.fit.lines import Added
from jointrank.fit.plot import reliability_figure, reliability_svg
from jointrank.fit.scores import Scores, aligned, score_rows, score_table
from jointrank.fit.template import counters_of
from jointrank.notebook import optional

Part = str | list[list[str]]
"""A paragraph, or a table under its first row."""

_WORST_CONDITIONS, _WORST_COMBINATIONS = 3, 2


class _Shown(dict[str, Any]):
    def __init__(self, document: Mapping[str, Any], notes: Sequence[str]) -> None:
        super().__init__(document)
        self.notes = list(notes)

    def summary(self) -> str:
        """What the command prints after its notes."""
        return "\n".join(p if isinstance(p, str) else aligned(p) for p in self._parts())

    def __repr__(self) -> str:
        return self.summary()

    def _parts(self) -> list[Part]:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        parts = [*(f"Note: {note}" for note in self.notes), *self._parts()]
        body = "".join(
            f"<p>{escape(part)}</p>"
            if isinstance(part, str)
            else tabulate(part, "firstrow", "html", disable_numparse=True)
            for part in parts
            if part
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class _Board(_Shown):
    def save(self, path: str | PathLike[str]) -> None:
        """Write it as JSON. A board of samples gets its table beside it."""
        write_board(self, Path(path))


class FittedBoard(_Board):
    """A board's document, with the fit's `notes` and its check against the log.

    `check` has the conditions and top combinations, and `occurrences` whether each common activity
    and resource occurs.
    """

    def __init__(
        self, board: Mapping[str, Any], notes: Sequence[str], runs: int, check: Check
    ) -> None:
        super().__init__(board, notes)
        self.runs, self.check = runs, list(check.conditions)
        self.occurrences, self._warnings = list(check.occurrences), list(check.warnings)

    @property
    def warnings(self) -> list[str]:
        """One for each comparison that is off, after any of the board as a whole."""
        return self._warnings + [
            f"{' + '.join(map(show, row.conditions))} is {row.board:.1%} on the board, but "
            f"{row.log:.1%} in the log ({row.held:,} of {row.runs:,} runs)."
            for row in self._rows()
            if row.off
        ]

    def to_frame(self) -> Any:
        """The check, as a pandas data frame."""
        return optional("pandas").DataFrame(self._rows(), columns=Comparison._fields)

    def _rows(self) -> list[Comparison]:
        own = {row.conditions for row in self.check}
        return self.check + [row for row in self.occurrences if row.conditions not in own]

    def _parts(self) -> list[Part]:
        if "samples" in self:
            sizes = [f"samples of {self['samples'].num_columns:,} columns"]
        else:
            sizes = [f"{key} {len(self.get(key, ())):,}" for key in ("inputs", "moves", "effects")]
        sizes.append(f"conditions {len(self['conditions']):,}")
        sizes += [f"steps {self['steps']:,}"] if "steps" in self else []
        parts: list[Part] = [f"Fitted {self.runs:,} runs: {', '.join(sizes)}."]
        ranked = sorted(self._rows(), key=lambda row: (not row.off, -row.z))
        if not (singles := [row for row in ranked if len(row.conditions) == 1]):
            return parts
        worst = singles[:_WORST_CONDITIONS]
        worst += [row for row in ranked if len(row.conditions) > 1][:_WORST_COMBINATIONS]
        rows = [
            [
                f"{r.board:.1%}",
                f"{r.log:.1%}",
                f"{r.held:,} of {r.runs:,}",
                " + ".join(r.conditions),
            ]
            for r in worst
        ]
        miss = _mean_miss([row for row in self.check if len(row.conditions) == 1])
        head = f"The conditions miss the log by {miss:.1f} points on average"
        if self.occurrences:
            head += (
                f", and its common activities and resources by {_mean_miss(self.occurrences):.1f}"
            )
        parts.append(f"{head}. The worst:")
        weighted = any(abs(row.log - row.held / row.runs) > 1e-4 for row in worst)
        log = "log, weighted" if weighted else "log"
        parts.append([["board", log, "runs", "condition, or top combination"], *rows])
        if warnings := self.warnings:
            parts += [f"Warning: {warning}" for warning in warnings]
            parts.append("Do not rely on those. --as-samples gives the log's own figures.")
        return parts


def _mean_miss(rows: Sequence[Comparison]) -> float:
    return 100 * sum(abs(row.board - row.log) for row in rows) / max(len(rows), 1)


class LinedBoard(_Board):
    """A board's document with a sheet's lines added, and an account of what changed."""

    def __init__(self, added: Added, notes: Sequence[str]) -> None:
        super().__init__(added.board, notes)
        _, self.new, self.repriced, self.unmatched, self.event, self.market = added
        self.anchors: AnchorAnswer | None = None

    def anchored(self, answer: AnchorAnswer) -> None:
        """Take the scales or the inputs that anchoring to `market` found."""
        self.anchors, found = answer, answer.inputs
        if not found:
            self["scales"] = answer.scales
        elif isinstance(own := self.get("inputs", []), Mapping):
            self["inputs"] = {**own, **found}
        else:
            items = {item["id"]: item for item in own}
            for name, value in found.items():
                items[name] = items.get(name, {"id": name}) | {"value": value}
            self["inputs"] = list(items.values())

    def to_frame(self) -> Any:
        """The conditions, as a pandas data frame."""
        return optional("pandas").DataFrame(self["conditions"])

    def _parts(self) -> list[Part]:
        head = f"Added: {self.new}. Repriced: {self.repriced}. Unmatched: {len(self.unmatched)}."
        if withdrawn := self.event["remove"]:
            head += f" Withdrawn: {len(withdrawn)}."
        parts: list[Part] = [head, *(f"  {name}" for name in self.unmatched)]
        if self.anchors is None:
            return parts
        legs = [
            name
            for row in self.market
            for name in row.get("outcomes")
            or [f"{' + '.join(counters_of(row))} over {row['line']:g}"]
        ]
        rows = [["anchored", "before", "market", "after", ""]]
        for leg, one in zip(legs, self.anchors.market, strict=True):
            figures = (
                "-" if x is None else f"{x:.1%}" for x in (one.before, one.target, one.after)
            )
            rows.append([leg, *figures, f"not met: {one.reason}" if one.reason else ""])
        if found := self.anchors.inputs:
            parts.append("Inputs: " + ", ".join(f"{name}={x:.4g}" for name, x in found.items()))
        return [*parts, rows, *(f"Note: {warning}" for warning in self.anchors.warnings)]


class Backtest(_Shown):
    """The report that `jointrank backtest --json` prints."""

    @property
    def verdict(self) -> str:
        return " ".join(self["verdict"])

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each group, forecaster and measure."""
        rows = [
            {"group": group, "forecaster": name, "measure": measure, **figures[measure]}
            | {
                f"board_minus_{k}": v
                for k, v in figures.get("board_minus", {}).get(measure, {}).items()
            }
            for group, part in self["groups"].items()
            for name, figures in part["forecasters"].items()
            for measure in ("brier", "log_loss")
        ]
        return optional("pandas").DataFrame(rows)

    def plot(self) -> Any:
        """How often the forecasts came true, as a Matplotlib figure."""
        return reliability_figure(self["groups"], optional("matplotlib.pyplot"))

    def _parts(self) -> list[Part]:
        head = "Runs scored: {runs:,}. Fits of earlier runs: {fits:,}. Lower is better."
        shares = ("predicted", "observed", "base_rate")
        rows = [["condition", "runs", "predicted", "observed", "base rate"]] + [
            [item["id"], f"{item['runs']:,}", *(f"{item[key]:.1%}" for key in shares)]
            for item in self["conditions"]
        ]
        scores = score_rows(self["groups"])
        return [head.format(**self), "", scores, "", rows, "", *self["verdict"]]


class Scorecard(Scores):
    """Scores forecasts from any source as `backtest` does, for a script that makes its own."""

    def summary(self) -> str:
        """Return the scores and their intervals as a table of text."""
        return score_table(self.report())

    def save_plot(self, path: str | PathLike[str]) -> None:
        """Write an SVG file that shows how often the forecasts came true."""
        Path(path).write_text(reliability_svg(self.report()), encoding="utf-8")
