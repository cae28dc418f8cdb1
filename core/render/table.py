"""Write distributions as JSON or CSV."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from jointrank.board.budgets import check_reply
from jointrank.board.compiled import Sum
from jointrank.board.sums import Of, sum_in_words
from jointrank.engine.protocol import Summary
from jointrank.render.jsonrows import ThresholdFormat, threshold_rows
from jointrank.units import M

_JSON_ROW = ThresholdFormat(b'{"at_least":', b',"probability":', b',"fair_odds":', b"null", b"},")
_CSV_ROW = ThresholdFormat(b"", b",", b",", b"", b"\r\n")
_FIGURES_BYTES = 32  # of a usual row
_SMALLER = "ask for fewer `thresholds`, or choose some with `input` or `measure`"
# Some locales' spreadsheets also begin a cell after a semicolon, whatever the quotes say.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s\x00-\x1f"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


class Subject(NamedTuple):
    of: Of  # as it was asked for
    input: str | None
    total: Sum


class Tabulated(NamedTuple):
    """In the unit of the subject's sum. A void one has no summary, and a CSV needs no more."""

    subject: Subject
    summary: Summary | None
    standard_deviation: float | None
    shortfalls: Sequence[float]
    fair_line: tuple[int, float] | None

    def shown(self, kept: float) -> float:
        """In the user's unit."""
        decimals = self.subject.total.decimals
        return float(kept / 10**decimals) if decimals > 0 else kept * int(10**-decimals)

    def figures(self) -> dict[str, float | None]:
        if (summary := self.summary) is None:
            return {"stands": 0.0, "mean": None, "min": None, "max": None}
        decimals = self.subject.total.decimals
        return {
            "stands": summary.stands_ppm / M,
            "mean": summary.mean_ppm * 10 ** max(-decimals, 0) / (M * 10 ** max(decimals, 0)),
            "min": self.shown(summary.least),
            "max": self.shown(summary.greatest),
        }

    def quantiles(self) -> list[float]:
        return list(map(self.shown, self.summary.quantiles)) if self.summary else []

    def thresholds(self, form: ThresholdFormat) -> bytes:
        if (summary := self.summary) is None:
            return b""
        first, decimals = summary.least // summary.stride, self.subject.total.decimals
        return threshold_rows(form, first, summary.stride, decimals, summary.table)


class Table(NamedTuple):
    rows: Sequence[Tabulated]
    shares_ppm: Sequence[int]
    scenarios: int
    cut_short: int

    def json(self, name: str, version: int, engine: str, warnings: list[str]) -> bytes:
        self._check_size([_JSON_ROW] * len(self.rows))
        return orjson.dumps(
            {
                "board": name,
                "version": version,
                "engine": engine,
                "cut_short": self.cut_short,
                "warnings": warnings,
                "distributions": list(map(self._described, self.rows)),
            }
        )

    def csv(self) -> bytes:
        """A line for each threshold, which repeats its measure's summary. A void one has one."""
        formats = [_CSV_ROW._replace(opening=self._csv_summary(row)) for row in self.rows]
        self._check_size(formats)
        lines = (
            row.thresholds(form) or form.opening + b",,\r\n"
            for row, form in zip(self.rows, formats, strict=True)
        )
        columns = (
            *("of", "input", "cut_short", "stands", "mean", "min", "max"),
            *(f"p{share * 100 / M:g}" for share in self.shares_ppm),
            *("at_least", "probability", "fair_odds"),
        )
        return b"".join([(",".join(columns) + "\r\n").encode("utf-8-sig"), *lines])

    def _described(self, row: Tabulated) -> dict[str, Any]:
        deviation, line = row.standard_deviation, row.fair_line
        quantiles = zip(self.shares_ppm, row.quantiles(), row.shortfalls, strict=False)
        return {
            "of": row.subject.of,
            "input": row.subject.input,
            "void": row.summary is None,
            **row.figures(),
            "standard_deviation": deviation and row.shown(deviation),
            "fair_line": line and {"at_least": row.shown(line[0]), "probability": line[1]},
            "quantiles": [
                {"share": share / M, "value": value, "shortfall": row.shown(shortfall)}
                for share, value, shortfall in quantiles
            ],
            "thresholds": orjson.Fragment(b"[%s]" % row.thresholds(_JSON_ROW)[:-1]),
        }

    def _csv_summary(self, row: Tabulated) -> bytes:
        quantiles: Sequence[float | None] = row.quantiles() or [None] * len(self.shares_ppm)
        figures = [self.cut_short, *row.figures().values(), *quantiles]
        cells = [text_cell(sum_in_words(row.subject.of)), text_cell(row.subject.input or "")]
        cells += ("" if figure is None else str(figure) for figure in figures)
        return (",".join(cells) + ",").encode()

    def _check_size(self, formats: Sequence[ThresholdFormat]) -> None:
        counts = (len(row.summary.table) if row.summary else 0 for row in self.rows)
        row_bytes = (sum(map(len, form)) + _FIGURES_BYTES for form in formats)
        size = sum(count * each for count, each in zip(counts, row_bytes, strict=True))
        check_reply("thresholds", size, _SMALLER)


def text_cell(text: str) -> str:
    """Quoted, and with an apostrophe wherever a spreadsheet could start to read a formula."""
    return '"' + _FORMULA.sub(r"\1'", text).replace('"', '""') + '"'


def unguarded(text: str) -> str:
    """What `text_cell` was given, if `text` is what it put between its quotes."""
    plain = re.sub(r"(^|[;\t\r\n])'", r"\1", text)
    return plain if _FORMULA.sub(r"\1'", plain) == text else text
