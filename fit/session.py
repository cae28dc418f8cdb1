"""What one command needs: an engine, a log of either kind, progress bars and notes."""

import functools
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from jointrank.board.reading import read_board_file
from jointrank.caches import use_data_folder
from jointrank.engine.choice import choose_engine
from jointrank.engine.protocol import Engine
from jointrank.errors import BadInput
from jointrank.fit.fitting import EffectFinder, FitSettings
from jointrank.fit.jsonl import read_jsonl
from jointrank.fit.options import chosen
from jointrank.fit.readers.cases import CaseFormat, TimedTotals, note_lookalikes, read_cases
from jointrank.fit.template import checked_template
from jointrank.fit.totals import Totals
from jointrank.packing import SUFFIXES, Damaged, open_stored, unpacked
from jointrank.scanner import Scanner

_QUIET_S = 1
_TRIAL_PATHS, _TRIAL_STEPS = 10_000, 2**22


class FitSession:
    """Built from the options of `fit`, `effects` or `backtest`, which it checks at once."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        if options["data"] is not None:
            use_data_folder(options["data"].expanduser())
        self.settings = chosen(FitSettings, options)
        self.template = None
        if (like := options.get("like")) is not None:
            self.template = checked_template(read_board_file(like))
        if options["engine"] == "gpu":
            self.engine = choose_engine("gpu").engine  # even if this log would not need it

    @functools.cached_property
    def engine(self) -> Engine:
        return choose_engine(self._options["engine"]).engine

    @property
    def device(self) -> Any:
        """A GPU engine's device, else None."""
        if self._options["engine"] == "cpu":
            return None
        return getattr(self.engine, "device", None)

    @property
    def effect_finder(self) -> EffectFinder | None:
        return self._confirmed_effects if self._options["effects"] else None

    def read_log(self) -> TimedTotals:
        path, form = self._options["log"], chosen(CaseFormat, self._options)
        if not is_json_lines(path):
            return read_cases(path, form)
        if form != CaseFormat():
            given = [
                name for name, value in vars(form).items() if value != getattr(CaseFormat, name)
            ]
            flags = ", ".join("--" + name.replace("_", "-") for name in given)
            raise BadInput(f"{path} is JSON Lines, and only a CSV log takes {flags}")
        with progress_bar("reading", path.stat().st_size or None, "B") as bar:
            totals = read_jsonl(path, self.device, bar.update)
        if not totals.runs:
            raise BadInput(f"{path}: the log holds no moves")
        log, moves = TimedTotals.in_sequence(totals), totals.moves
        note_lookalikes((n for move in moves for n in (move.phase, move.next) if n), log.notes)
        note_lookalikes((move.by for move in moves if move.by), log.notes)
        note_lookalikes((name for move in moves for name, _ in move.credit), log.notes)
        return log

    def trial_notes(self, board: Mapping[str, Any]) -> list[str]:
        """`steps` is chosen as if no input retired, so simulate a board on which some do."""
        if not any(move.get("retire") for move in board["moves"]):
            return []
        paths = min(_TRIAL_PATHS, _TRIAL_STEPS // board["steps"])
        trial = {**board, "paths": paths, "combinations": [{"size": 1}]}
        with Scanner(trial, engine=self.engine) as scanner:
            answer = scanner.ranking()
        if not answer.cut_short:
            return []
        return [
            f"In a trial, {answer.cut_short:,} of {answer.scenarios * paths:,} paths were cut "
            "short. Once inputs have retired, a path needs moves by no input, or by one that never "
            "retires, to reach its end. Log those too, or leave `retire` out."
        ]

    def _confirmed_effects(self, totals: Totals) -> Sequence[Mapping[str, Any]]:
        from jointrank.fit.effects import board_effects, find_effects  # loads Numba

        return board_effects(find_effects(totals, self.device))


def is_json_lines(path: Path) -> bool:
    """By its name, or else by whether it begins with a brace. A pipe is taken as JSON Lines."""
    name = Path(path.name.lower())
    suffix = Path(name.stem).suffix if name.suffix in SUFFIXES else name.suffix
    if suffix in (".csv", ".tsv", ".zip"):
        return False
    if suffix in (".jsonl", ".ndjson", ".json") or not path.is_file():
        return True
    try:
        with open_stored(path) as file:
            head = unpacked(file).read(4096)
    except (OSError, Damaged):
        return False  # the CSV reader will say why
    return head.lstrip(b"\xef\xbb\xbf\xff\xfe\x00 \t\r\n").startswith(b"{")


def progress_bar(doing: str, total: int | None, unit: str) -> "tqdm[Any]":
    """Shown on standard error once work has lasted a second; seldom, if that is no terminal."""
    live = sys.stderr.isatty()
    return tqdm(
        desc=doing,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        delay=_QUIET_S if live else 10,
        mininterval=0.1 if live else 10,
        leave=False,
    )


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {note}", err=True)
