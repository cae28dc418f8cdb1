"""Time a whole event on `game.py` in process, from its JSON to the ranked answer's."""

import time

import click
import numpy as np
import orjson
from game import board

from jointrank import Scanner

MOMENTS = {"before the game": 0, "at half time": 1440, "after three quarters": 2160}


@click.command(help=__doc__)
@click.option("--repeats", type=click.IntRange(1), default=200, show_default=True)
def main(repeats: int) -> None:
    with Scanner(board) as game:
        for moment, clock in MOMENTS.items():
            points, times_us = clock // 26, []
            state = {"clock": clock, "home.score": points, "away.score": points}
            answer = game.apply({"inputs": state})
            for turn in range(repeats):
                event = orjson.dumps({"inputs": {"home.shooting": 0.95 + 0.1 * turn / repeats}})
                began_ns = time.perf_counter_ns()
                game.apply_json(event)
                times_us.append((time.perf_counter_ns() - began_ns) / 1000)
            p50, p99 = np.percentile(times_us, (50, 99))
            about = f"{answer.engine}, {answer.paths:,} paths, {moment}"
            click.echo(f"{about}: p50 {p50:,.0f} us, p99 {p99:,.0f} us")


if __name__ == "__main__":
    main()
