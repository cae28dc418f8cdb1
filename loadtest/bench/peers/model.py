"""The board as the peers see it, and the Philox rounds that the array peers share.

A peer is written for one shape of board, as its author's would be, so it pays for no feature
that `servers` lacks: spreads, scenarios, effects, a horizon, or paths that end early.
"""

from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.board.compiled import CLOCK, FIRST_COUNTER, LEVEL, NONE, OPEN, Ints
from jointrank.board.compiler import compile_board
from jointrank.board.sources.moves import moves_of
from jointrank.errors import BadInput
from jointrank.loadtest.workloads import Document
from jointrank.reference.tables import edges_of

WIDTH = 64
"""Every table is padded to this many moves."""
CREDITS = 2
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
LOW = 0xFFFFFFFF
LAST_WORD = LOW - 1


class PeerBoard:
    """A move is `phase * WIDTH + column`; a table is `phase`, plus `phases` past `level_limit`."""

    def __init__(self, document: Document) -> None:
        board, state = compile_board(document)
        source, setup = moves_of(board), state.process.setup
        sizes = np.diff(source.phase_start)
        unusual = (
            source.steps % 4,
            sizes.max() > WIDTH,
            state.choices > 1 or setup.scales,
            setup.origin != (0, 0, 0, NONE, 0, 0, (0,) * len(source.counters)),
            source.regime_rows[:, [0, 1, 2, 4]].tolist() != [[1, -OPEN, OPEN, OPEN]],
            len(source.effects) or source.spread.any() or source.move_retire.any(),
            NONE in source.move_next or NONE in source.move_by,
            (board.term_factors != 1).any()
            or len(board.terms) > len(board.conditions)
            or state.lines.high.min() < OPEN - 1,
            (source.credit_counter[:, CREDITS] != NONE).any(),
        )
        if any(unusual):
            raise BadInput("board: the peers take only boards shaped like `servers`")

        def padded(values: NDArray[Any]) -> NDArray[Any]:
            moves = np.zeros((len(sizes), WIDTH, *values.shape[1:]), values.dtype)
            moves[np.arange(WIDTH) < sizes[:, None]] = values
            return moves.reshape(-1, *values.shape[1:])

        self.paths, self.steps, self.phases = board.paths, source.steps, len(sizes)
        self.key = (source.seed & LOW, source.seed >> 32)
        self.level_limit = int(source.regime_rows[0, 3])
        self.measures, self.subject, self.least = len(board.measures), board.terms, state.lines.low
        self.shift, self.time = padded(source.move_shift), padded(source.move_time)
        self.next_phase = padded(source.move_next)
        self.amount = padded(source.credit_amount[:, :CREDITS])
        self.credited = padded(np.maximum(source.credit_counter[:, :CREDITS], 0)) + FIRST_COUNTER
        self._by = padded(source.move_by)
        self._weights = np.stack([padded(weights) for weights in source.move_weights])
        self._starts = WIDTH * np.arange(len(sizes) + 1)
        self._values = np.array([options[0][0] for options in state.process.options])
        self._inputs = board.inputs.numbers

    def gains(self) -> NDArray[np.float64]:
        """[condition, move]: what a move adds to the condition's subject. Sums stay exact."""
        gains = np.zeros((self.measures, len(self.shift)))
        gains[LEVEL], gains[CLOCK] = self.shift, self.time
        np.add.at(gains, (self.credited, np.arange(len(self.shift))[:, None]), self.amount)
        return gains[self.subject]

    def edges(self, event: bytes) -> Ints:
        """[table, column]: the least word that passes each move by, after the event."""
        for name, value in orjson.loads(event)["inputs"].items():
            self._values[self._inputs[name]] = value
        return edges_of(self._weights * self._values[self._by], self._starts).reshape(-1, WIDTH)


def in_32_bits(edges: Ints) -> Ints:
    """Cap edges for a peer that keeps them in 32 bits. It caps each word at `LAST_WORD`."""
    return np.minimum(edges, LOW)


def philox(path: Any, block: Any, key: Any) -> tuple[Any, Any, Any, Any]:
    """The four words of a block, on any library's arrays of uint64."""
    a, b, c, d = path, block, 0 * block, 0 * block
    for turn in range(10):
        p, q = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        first, second = ((key[half] + turn * KEY_STEPS[half]) & LOW for half in range(2))
        a, b, c, d = (q >> 32) ^ (b ^ first), q & LOW, (p >> 32) ^ (d ^ second), p & LOW
    return a, b, c, d
