"""Write distributions as JSON or CSV."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import orjson

from jointrank.board.budgets import check_reply
from jointrank.board.compiled import Sum
from jointrank.board.fields import Of
from jointrank.board.sums import shown, sum_in_words
from jointrank.engine.protocol import Basis
from jointrank.pricing.distributions import Moments, Summary
from jointrank.render.jsonrows import ThresholdFormat, threshold_rows
from jointrank.render.text import as_written

_JSON_ROW = ThresholdFormat(b'{"at_least":', b',"probability":', b',"fair_odds":', b"null", b"},")
_CSV_ROW = ThresholdFormat(b"", b",", b",", b"", b"\r\n")
_FIGURES_BYTES = 40  # of a usual row
_SMALLER = "ask for fewer `thresholds`, or choose some with `input` or `measure`"
# Some locales' spreadsheets also begin a cell after a semicolon, whatever the quotes say.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s\x00-\x1f"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


class Subject(NamedTuple):
    """The measure or sum that one distribution is of."""

    of: Of  # as it was asked for
    input: str | None
    total: Sum


class Tabulated(NamedTuple):
    """One subject's distribution. A void one has neither a summary nor moments."""

    subject: Subject
    stands: float = 0.0
    summary: Summary | None = None
    moments: Moments | None = None

    def shown(self, *kept: int) -> list[float]:
        """Convert kept values to the user's unit."""
        total = self.subject.total
        return list(kept) if total.is_whole else shown(np.array(kept, np.int64), total).tolist()

    def figures(self) -> dict[str, float | None]:
        if self.summary is None or self.moments is None:
            return {"stands": 0.0, "mean": None, "min": None, "max": None}
        least, greatest = self.shown(self.summary.least, self.summary.greatest)
        stands = as_written(self.stands)
        mean = self.moments.mean if math.isfinite(self.moments.mean) else None
        return {"stands": stands, "mean": mean, "min": least, "max": greatest}

    def quantiles(self) -> list[float]:
        return self.shown(*self.summary.quantiles) if self.summary else []

    def thresholds(self, form: ThresholdFormat) -> bytes:
        if (summary := self.summary) is None:
            return b""
        cuts = shown(summary.cuts, self.subject.total)
        return threshold_rows(form, cuts, summary.reaching, summary.mass)


class Table(NamedTuple):
    """The distributions of one reply."""

    rows: Sequence[Tabulated]
    shares: Sequence[Fraction]
    scenarios: int
    cut_short: int
    basis: Basis | None = None

    def json(self, opening: dict[str, Any], warnings: list[str]) -> bytes:
        self._check_size([_JSON_ROW] * len(self.rows))
        return orjson.dumps(
            {
                **opening,
                "cut_short": self.cut_short,
                "warnings": warnings,
                "distributions": list(map(self._described, self.rows)),
            }
        )

    def csv(self) -> bytes:
        """Write a line for each threshold, with its measure's summary. A void measure gets one."""
        formats = [_CSV_ROW._replace(opening=self._csv_summary(row)) for row in self.rows]
        self._check_size(formats)
        lines = (
            row.thresholds(form) or form.opening + b",,\r\n"
            for row, form in zip(self.rows, formats, strict=True)
        )
        columns = (
            *("of", "input", "cut_short", "stands", "mean", "min", "max"),
            *(f"p{float(100 * share):.15g}" for share in self.shares),
            *("at_least", "probability", "fair_odds"),
        )
        return b"".join([(",".join(columns) + "\r\n").encode("utf-8-sig"), *lines])

    def _described(self, row: Tabulated) -> dict[str, Any]:
        _, deviation, shortfalls, line = row.moments or (None, None, [], None)
        quantiles = zip(self.shares, row.quantiles(), shortfalls, strict=False)
        return {
            "of": row.subject.of,
            "input": row.subject.input,
            "void": row.summary is None,
            **row.figures(),
            "standard_deviation": deviation,
            "fair_line": line
            and {"at_least": row.shown(line[0])[0], "probability": as_written(line[1])},
            "quantiles": [
                {"share": float(share), "value": value, "shortfall": shortfall}
                for share, value, shortfall in quantiles
            ],
            "thresholds": orjson.Fragment(b"[%s]" % row.thresholds(_JSON_ROW)[:-1]),
        }

    def _csv_summary(self, row: Tabulated) -> bytes:
        quantiles: Sequence[float | None] = row.quantiles() or [None] * len(self.shares)
        figures = [self.cut_short, *row.figures().values(), *quantiles]
        cells = [text_cell(sum_in_words(row.subject.of)), text_cell(row.subject.input or "")]
        cells += ("" if figure is None else str(figure) for figure in figures)
        return (",".join(cells) + ",").encode()

    def _check_size(self, formats: Sequence[ThresholdFormat]) -> None:
        counts = (len(row.summary.cuts) if row.summary else 0 for row in self.rows)
        row_bytes = (sum(map(len, form)) + _FIGURES_BYTES for form in formats)
        size = sum(count * each for count, each in zip(counts, row_bytes, strict=True))
        check_reply("thresholds", size, _SMALLER)


def text_cell(text: str) -> str:
    """Quote text for CSV, with an apostrophe wherever a spreadsheet could start a formula."""
    return '"' + _FORMULA.sub(r"\1'", text).replace('"', '""') + '"'


def unguarded(text: str) -> str:
    """Undo `text_cell`'s apostrophes, if `text` is what it would put between its quotes."""
    plain = re.sub(r"(^|[;\t\r\n])'", r"\1", text)
    return plain if _FORMULA.sub(r"\1'", plain) == text else text
