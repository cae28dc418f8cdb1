"""A book's exposure on twelve copies of a board, over HTTP and in process."""

import contextlib
import itertools
import random
from collections.abc import Callable, Sequence
from typing import Any

import orjson

from jointrank.answers import ExposureAnswer
from jointrank.engine.protocol import Engine
from jointrank.loadtest.bench.served import RemoteBoard
from jointrank.loadtest.bench.session import BenchSession, require_same
from jointrank.loadtest.driver.load import RemoteServer
from jointrank.loadtest.timing import Effort, Figures, time_calls
from jointrank.loadtest.workloads import ALTERNATE_LINES, Document, players_lines
from jointrank.scanner import Scanner

_BOARDS, _POSITIONS, _CANDIDATES = 12, 1000, 100
_LIMIT = 50_000


def book_on(document: Document, names: Sequence[str]) -> dict[str, Any]:
    """Draw a desk's book of four-leg parlays, each leg on any of the boards with these names.

    Two legs of each are at a board's own lines, and two at alternate lines, of which some can push.
    """
    draw, lines = random.Random(0), players_lines(document)

    def bet(number: int) -> dict[str, Any]:
        shifts, stake = (0, 0, *draw.choices(ALTERNATE_LINES, k=2)), -draw.randint(5, 100)
        legs = [
            {"board": draw.choice(names), "of": line["of"], "over": line["over"] + shift}
            for line, shift in zip(draw.sample(lines, 4), shifts, strict=True)
        ]
        return {"id": f"bet-{number}", "legs": legs, "odds": "+1200", "stake": stake}

    bets = [bet(number) for number in range(_POSITIONS + _CANDIDATES)]
    return {"positions": bets[:_POSITIONS], "candidates": bets[_POSITIONS:], "limit": _LIMIT}


def measure_exposure(
    session: BenchSession, server: RemoteServer, engine: Engine, document: Document, effort: Effort
) -> dict[str, Figures]:
    """Time one request again and again, once the boards have their paths."""
    with contextlib.ExitStack() as opened:
        boards = [
            opened.enter_context(RemoteBoard.scratch(session, server, document))
            for _ in range(_BOARDS)
        ]
        names = [board.name for board in boards]
        book = book_on(document, names)

        def in_process(on: Engine) -> Callable[[bytes], ExposureAnswer]:
            first, *others = (
                opened.enter_context(Scanner(document, engine=on, name=name)) for name in names
            )
            return lambda _: first.exposure(others=others, **book)

        bodies, ask = itertools.repeat(orjson.dumps(book)), in_process(session.reference)
        wanted = ask(b"").model_dump(exclude_unset=True, exclude={"versions"})
        if engine is not session.reference:
            ask = in_process(engine)
            require_same(ask(b"").model_dump(exclude_unset=True), wanted)
        with boards[0].caller("/v1/exposure") as call:
            require_same(orjson.loads(call(next(bodies))), wanted)
            over_http = time_calls(call, bodies, effort)
        return {"exposure": over_http, "exposure-in-process": time_calls(ask, bodies, effort)}
