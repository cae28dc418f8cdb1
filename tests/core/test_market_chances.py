"""The chances of a market's legs on weighted paths, and what they are worth."""

import numpy as np

from jointrank.board.compiler import compile_board
from jointrank.board.legs import read_leg, settle
from jointrank.board.reading import example_board
from jointrank.engine.sample import Values
from jointrank.questions.anchoring.market import Round, worths


def test_a_leg_that_stands_on_no_path_is_worth_the_effective_paths():
    board, state = compile_board(example_board("servers"))
    leg = settle(board, state, read_leg("s02_busy"), None)
    cells = dict.fromkeys(leg.measures, np.arange(4, dtype=np.int32)[None])
    values = Values(np.ones(1, np.int64), np.array([leg.needs], np.uint64), 0, cells)  # it is void
    paths = Round(values, np.array([[0.1, 0.2, 0.3, 0.4]]), [1.0], 3.25)
    assert worths(paths, [leg], np.array([0.5])).tolist() == [3.25]
