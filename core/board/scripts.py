"""Run the user's own Python file to get the board that it defines. A server never does this."""

import contextlib
import runpy
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jointrank.board.models import Model
from jointrank.board.sources.model import with_model_text
from jointrank.errors import BadInput, JointrankError


def board_of_script(file: Path) -> dict[str, Any]:
    """Return a file's `board`. The file can import its neighbours, and is not `__main__`."""
    sys.path.insert(0, folder := str(file.absolute().parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):  # a command's own output may be JSON
            board = runpy.run_path(str(file), run_name=f"__board_{file.stem}__").get("board")
        if isinstance(board, Model):
            return board.written()
        if not isinstance(board, Mapping):
            raise BadInput('it must define a dict called board, as in board = {"model": path, ...}')
        return with_model_text(board)
    except JointrankError:
        raise
    except Exception as error:
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if each.filename == str(file)
        ]
        place = f"line {frames[-1].lineno}: " if frames else ""
        raise BadInput(f"{place}{type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
