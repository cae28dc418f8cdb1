"""Write distributions as JSON or CSV."""

import re
from collections.abc import Sequence
from typing import Any

import orjson

from jointrank.board.budgets import check_reply
from jointrank.board.compiled import CLOCK, FIRST_COUNTER, NONE, CompiledBoard
from jointrank.engine.protocol import (
    FIRST_QUANTILE,
    GREATEST,
    LEAST,
    MEAN,
    QUANTILES_PPM,
    STRIDE,
    SUMMARY_STANDS,
    THRESHOLDS,
    Distributions,
)
from jointrank.render.jsonrows import ThresholdFormat, threshold_rows
from jointrank.units import M

_JSON_ROW = ThresholdFormat(b'{"at_least":', b',"probability":', b',"fair_odds":', b"null", b"},")
_CSV_ROW = ThresholdFormat(b"", b",", b",", b"", b"\r\n")
_CSV_COLUMNS = (
    *("of", "input", "cut_short", "stands", "mean", "min", "max"),
    *(f"p{share * 100 // M}" for share in QUANTILES_PPM),
    *("at_least", "probability", "fair_odds"),
)
_FIGURES_BYTES = 32  # of a usual row
_SMALLER = "ask for fewer `thresholds`, or choose some with `input` or `measure`"
# Some locales' spreadsheets also begin a cell after a semicolon, whatever the quotes say.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s\x00-\x1f"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


class Table:
    """Distributions in the user's units. `found` has a row for each of the `chosen` measures."""

    def __init__(self, board: CompiledBoard, found: Distributions, chosen: Sequence[int]) -> None:
        self._found, self._chosen = found, chosen
        self._names = board.measures
        self._owners = [
            None if owner == NONE else board.inputs.names[owner]
            for owner in [NONE] * FIRST_COUNTER + board.counter_owner.tolist()
        ]

    def json(self, name: str, version: int, engine: str, warnings: list[str]) -> bytes:
        self._check_size([_JSON_ROW] * len(self._chosen))
        listed = [
            self._summary(place)
            | {"thresholds": orjson.Fragment(b"[%s]" % self._rows(place, _JSON_ROW)[:-1])}
            for place in range(len(self._chosen))
        ]
        return orjson.dumps(
            {
                "board": name,
                "version": version,
                "engine": engine,
                "cut_short": self._found.cut_short,
                "warnings": warnings,
                "distributions": listed,
            }
        )

    def csv(self) -> bytes:
        """A line for each threshold, which repeats its measure's summary. A void one has one."""
        formats = [
            _CSV_ROW._replace(opening=self._csv_summary(n)) for n in range(len(self._chosen))
        ]
        self._check_size(formats)
        lines = (
            self._rows(place, form) or form.opening + b",,\r\n"
            for place, form in enumerate(formats)
        )
        return b"".join([(",".join(_CSV_COLUMNS) + "\r\n").encode("utf-8-sig"), *lines])

    def _summary(self, place: int) -> dict[str, Any]:
        measure, row = self._chosen[place], self._found.summary[place].tolist()
        void = not row[THRESHOLDS]

        def value(number: int) -> float | None:
            return None if void else number / 1000 if measure == CLOCK else number

        quantiles = () if void else zip(QUANTILES_PPM, row[FIRST_QUANTILE:], strict=True)
        return {
            "of": self._names[measure],
            "input": self._owners[measure],
            "void": void,
            "stands": row[SUMMARY_STANDS] / M,
            "mean": None if void else row[MEAN] / (1000 * M if measure == CLOCK else M),
            "min": value(row[LEAST]),
            "max": value(row[GREATEST]),
            "quantiles": [{"share": share / M, "value": value(at)} for share, at in quantiles],
        }

    def _csv_summary(self, place: int) -> bytes:
        summary = self._summary(place)
        figures = [
            self._found.cut_short,
            *(summary[key] for key in ("stands", "mean", "min", "max")),
            *([each["value"] for each in summary["quantiles"]] or [None] * len(QUANTILES_PPM)),
        ]
        cells = [_text_cell(summary["of"]), _text_cell(summary["input"] or "")]
        cells += ("" if figure is None else str(figure) for figure in figures)
        return (",".join(cells) + ",").encode()

    def _rows(self, place: int, form: ThresholdFormat) -> bytes:
        least, stride, count = self._found.summary[place, [LEAST, STRIDE, THRESHOLDS]].tolist()
        if not count:
            return b""
        chances, in_milli = self._found.table[place, :count], self._chosen[place] == CLOCK
        return threshold_rows(form, least // stride * stride, stride, in_milli, chances)

    def _check_size(self, formats: Sequence[ThresholdFormat]) -> None:
        counts = self._found.summary[:, THRESHOLDS].tolist()
        row_bytes = (sum(map(len, form)) + _FIGURES_BYTES for form in formats)
        size = sum(count * each for count, each in zip(counts, row_bytes, strict=True))
        check_reply("thresholds", size, _SMALLER)


def _text_cell(text: str) -> str:
    """Quoted, and with an apostrophe wherever a spreadsheet could start to read a formula."""
    return '"' + _FORMULA.sub(r"\1'", text).replace('"', '""') + '"'
