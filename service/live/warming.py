"""Compile and load all the code that a server may need, so that no request has to wait for it.

Numba holds the GIL while it compiles, which would slow every event. So a first start has another
process fill the cache, and then loads from there.
"""

import asyncio
import contextlib
import os
import subprocess
import sys

from jointrank.board.reading import example_board
from jointrank.caches import data_folder, numba_folder
from jointrank.engine.choice import choose_engine
from jointrank.engine.protocol import Engine
from jointrank.scanner import Scanner

POLL_S = 0.05

_FILLED = "filled"  # a file in the cache, which says that `warm` has run to its end there
_NICENESS = 10


def warm(cpu: Engine) -> None:
    """Ask each kind of question, which loads its code or else compiles it."""
    board = example_board("servers") | {"paths": 64}
    with Scanner(board, engine=cpu) as scanner:
        scanner.ranking()
        scanner.distributions(measures=["level"])
        # A `given` has Numba functions of its own.
        scanner.distributions(of="level", event={"given": {"all": {"of": "clock", "min": 0}}})
        scanner.query([legs := [board["conditions"][0]["id"]]])
        scanner.tickets([{"legs": legs}])
        bets = [{"legs": [{"of": "level", "over": 0}], "odds": 2, "stake": 1}]
        scanner.exposure(bets, candidates=bets)
    with contextlib.suppress(OSError):
        (numba_folder() / _FILLED).touch()


def cache_needs_filling() -> bool:
    """Say whether the cache has never been filled, and can be."""
    return os.access(numba_folder(), os.W_OK) and not (numba_folder() / _FILLED).exists()


async def fill_cache() -> None:
    """Run `warm` in another process, which is ended if this is cancelled."""
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"JOINTRANK_DATA": str(data_folder()), "OPENBLAS_NUM_THREADS": "1"}
    quiet = subprocess.DEVNULL  # if it fails, the server's own `warm` compiles instead
    with (
        contextlib.suppress(OSError),
        subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet) as process,
    ):
        try:
            while process.poll() is None:
                await asyncio.sleep(POLL_S)
        finally:
            process.kill()


if __name__ == "__main__":
    os.nice(_NICENESS)
    warm(choose_engine("cpu").engine)
