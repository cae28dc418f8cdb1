"""Write boards and reports so that a reader never finds half a file."""

import contextlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import orjson

from jointrank.board.table import is_table_id
from jointrank.errors import BadInput, show
from jointrank.samples.sources import upload_of


def board_bytes(board: Mapping[str, Any]) -> bytes:
    """JSON with each move, input and condition on a line of its own, to be read and diffed."""
    fields = []
    for key, value in board.items():
        text = orjson.dumps(value)
        if isinstance(value, list) and value:
            text = b"[\n    %s\n  ]" % b",\n    ".join(map(orjson.dumps, value))
        fields.append(b"  %s: %s" % (orjson.dumps(key), text))
    return b"{\n%s\n}\n" % b",\n".join(fields)


def write_board(board: Mapping[str, Any], out: Path | None) -> None:
    """To standard output, for no path or `-`. A table of samples goes in a file of its own."""
    if "samples" in board and not is_table_id(table := board["samples"]):
        if not isinstance(table, str | os.PathLike):
            replace_file(samples_path(out), upload_of(table))
            table = samples_path(out)
        board = {**board, "samples": os.path.relpath(table, out.parent if out else None)}
    if out is None or str(out) == "-":
        click.echo(board_bytes(board), nl=False)
    else:
        replace_file(out, board_bytes(board))


def samples_path(out: Path | None) -> Path:
    """Where the table of the board file `out` goes."""
    if out is None or str(out) == "-" or (out.exists() and not out.is_file()):
        raise BadInput("a board of samples is two files, so name the board's with --out")
    return out.with_suffix(".samples.parquet")


def check_output(path: Path | None, source: Path) -> None:
    """Refuse, before any long work, an output that has no folder or would destroy `source`."""
    if path is None:
        return
    if not path.absolute().parent.is_dir():
        raise BadInput(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_file() and path.samefile(source):
        raise BadInput(f"{path} is the file being read; write to another")


def check_plot(path: Path) -> None:
    """A plot is SVG whatever it is called, so refuse a name that says otherwise."""
    is_pipe_or_device = path.exists() and not path.is_file()
    if path.suffix.lower() != ".svg" and not is_pipe_or_device:
        raise BadInput(f"--plot: the plot is SVG, so {show(str(path))} must end in .svg")


def replace_file(path: Path, data: bytes) -> None:
    """Write `data` beside `path` and then rename it. A pipe or a device is written directly."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
            return
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
