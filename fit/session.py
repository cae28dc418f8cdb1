"""What one fit, back-test or search for effects needs: an engine, a log and progress bars."""

import functools
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from jointrank.engine.choice import Preference, choose_engine
from jointrank.engine.protocol import Engine
from jointrank.errors import BadInput
from jointrank.fit.jsonl import read_jsonl
from jointrank.fit.readers.case_format import CaseFormat
from jointrank.fit.readers.cases import TimedTotals, note_lookalikes, read_cases
from jointrank.fit.readers.formats import first_characters
from jointrank.fit.readers.jsonl_lines import LineParser
from jointrank.fit.readers.sheets import Source, path_of, title_of
from jointrank.fit.totals import Totals, TotalsBuilder
from jointrank.packing import SUFFIXES, Damaged, open_stored, unpacked

_QUIET_S = 1
_TABLE_SUFFIXES = (".csv", ".tsv", ".zip", ".xes", ".parquet", ".xlsx")


class FitSession:
    def __init__(self, engine: Preference | Engine = "auto", progress: bool = True) -> None:
        self._preference, self._progress = engine, progress
        if engine not in ("auto", "cpu"):  # a GPU must be there, even if this log needs none
            self.engine = choose_engine(engine).engine if isinstance(engine, str) else engine

    @functools.cached_property
    def engine(self) -> Engine:
        return choose_engine("cpu" if self._preference == "cpu" else "auto").engine

    @property
    def device(self) -> Any:
        """A GPU engine's device, else None."""
        return None if self._preference == "cpu" else getattr(self.engine, "device", None)

    def read_log(self, source: Source, form: CaseFormat) -> TimedTotals:
        if not _holds_moves(source, form):
            return read_cases(source, form, self.counted)
        if form != CaseFormat():
            given = [
                name for name, value in vars(form).items() if value != getattr(CaseFormat, name)
            ]
            flags = ", ".join("--" + name.replace("_", "-") for name in given)
            raise BadInput(
                f"{title_of(source)} holds moves, not events; only a CSV log takes {flags}, or "
                "another table of events"
            )
        totals = self._read_moves(source)
        if not totals.runs:
            raise BadInput(f"{title_of(source)}: the log holds no moves")
        log, moves = TimedTotals.in_sequence(totals), totals.moves
        note_lookalikes((n for move in moves for n in (move.phase, move.next) if n), log.notes)
        note_lookalikes((move.by for move in moves if move.by), log.notes)
        note_lookalikes((name for move in moves for name, _ in move.credit), log.notes)
        return log

    def confirmed_effects(self, totals: Totals) -> Sequence[Mapping[str, Any]]:
        from jointrank.fit.effects import board_effects, find_effects  # loads Numba

        return board_effects(find_effects(totals, self.device))

    def bar(self, doing: str, total: int | None, unit: str, items: Any = None) -> "tqdm[Any]":
        """Shown on standard error once work has lasted a second; seldom, if nobody is watching."""
        live = sys.stderr.isatty() or "ipykernel" in sys.modules
        return tqdm(
            items,
            desc=doing,
            total=total,
            unit=unit,
            unit_scale=unit in ("B", "row"),
            delay=_QUIET_S if live else 10,
            mininterval=0.1 if live else 10,
            leave=False,
            disable=not self._progress,
        )

    def counted(self, rows: Iterable[Any]) -> Iterator[Any]:
        return iter(self.bar("reading", None, "row", rows))

    def _read_moves(self, source: Source) -> Totals:
        if path := path_of(source):
            size = path.stat().st_size if path.is_file() else None
            with self.bar("reading", size or None, "B") as bar:
                return read_jsonl(path, self.device, bar.update)
        from jointrank.fit.readers.arrow import move_lines

        builder = TotalsBuilder()
        LineParser(builder).add_lines(enumerate(self.counted(move_lines(source)), 1))
        return builder.build()


def _holds_moves(source: Source, form: CaseFormat) -> bool:
    """By its first line. A pipe cannot be read twice, so its name and the options decide."""
    if (path := path_of(source)) is None:
        from jointrank.fit.readers.arrow import holds_moves

        return holds_moves(source)
    name = Path(path.name.lower())
    suffix = Path(name.stem).suffix if name.suffix in SUFFIXES else name.suffix
    if suffix in _TABLE_SUFFIXES:
        return False
    if not path.is_file():
        return form == CaseFormat()
    named_so = suffix in (".jsonl", ".ndjson", ".json")
    try:
        with open_stored(path) as file:
            text = first_characters(unpacked(file).read(2**16))
    except (OSError, Damaged):
        return named_so  # its reader will say why
    if not text.startswith(b"{"):
        return named_so and not text.startswith(b"[")
    try:
        keys = list(json.JSONDecoder().raw_decode(text.decode(errors="replace"))[0])
    except (ValueError, RecursionError):
        return form == CaseFormat()
    if {"run", "phase", "next"} <= set(keys):
        return True
    names_events = not any(column.is_missing(keys) for column in form.columns()[:2])
    return not names_events and not {"phase", "next", "input"}.isdisjoint(keys)
