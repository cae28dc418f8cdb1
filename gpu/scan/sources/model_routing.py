"""Where the measures of a model's paths go on the device.

A measure with one test is tested as the path ends, and a boolean with any number of them. Only the
measures that other tests read are written out, as columns for `test_rows`.
"""

import numpy as np

from jointrank.board.compiled import Lines, State
from jointrank.board.sources.model import Simulator
from jointrank.board.sums import ordinal
from jointrank.board.table import CELL_TYPES, F8, I4
from jointrank.gpu.runtime.arena import Arena
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.gpu.scan.sources.adapter import DeviceSource
from jointrank.gpu.scan.sources.table import ColumnTests

_OUTLET, _ROUTE = (struct_dtype("simulate/model.cuh", name) for name in ("Outlet", "Route"))
_NO_ROW = _ALL = 2**32 - 1
_INFINITE = int(ordinal(np.array(np.inf)))


class Routing:
    """Decides where each of a model's measures goes as a path ends: to tests, or to a column.

    With `finals`, every measure goes to its column. `fields` are this part of a `Plan`.
    """

    def __init__(
        self, owner: DeviceSource, source: Simulator, *, finals: bool, refunds: bool
    ) -> None:
        loaded, board = owner.board, owner.board.board
        count, sides = len(board.measures), 1 + refunds
        types = np.array(
            [CELL_TYPES.index(source.cell_type(each).str[1:]) for each in range(count)]
        )
        is_boolean = np.array([each.kind == "bool" for each in source.program.measures])
        subjects = board.terms[board.term_start[:-1]]
        is_plain = np.array([total.is_one_measure for total in board.sums])
        has_one_test = sides * np.bincount(subjects[is_plain], minlength=count) == 1
        is_direct = is_plain & (has_one_test | is_boolean)[subjects]
        (self._tests,) = np.nonzero(np.tile(is_direct, sides))
        self._measures = np.tile(subjects, sides)[self._tests]
        self._types, self._is_boolean = types[self._measures], is_boolean[self._measures]

        summed = board.terms[np.repeat(~is_direct, np.diff(board.term_start))]
        stored = list(range(count)) if finals else np.unique(summed).tolist()
        self._outlets, self._routes = np.zeros(count, _OUTLET), np.zeros(2 * len(subjects), _ROUTE)
        self._outlets["column"], self._routes["row"] = -1, _NO_ROW
        self._outlets["column"][stored], self.columns_bytes = owner.column_layout(stored)
        self._routes["row"][self._tests] = self._measures

        self._stream = loaded.stream
        parts = {"outlets": self._outlets.copy(), "routes": self._routes.copy()}
        self._arena = Arena(loaded.device, loaded.stream, parts)
        self.column_tests = ColumnTests(loaded, self._outlets["column"].clip(0), types, ~is_direct)
        self.fields = self._arena.addresses | self.column_tests.fields
        self.fields["table_stride"] = self.columns_bytes
        self.memory_bytes = self._arena.size + self.column_tests.memory_bytes
        self._lines: Lines | None = None

    def set_state(self, state: State) -> None:
        """Upload the tests' bounds, each in the type of its measure."""
        if state.lines is self._lines:
            return
        outlets, routes, tests = self._outlets.copy(), self._routes.copy(), self._tests
        low, high, types = state.lines.low[tests], state.lines.high[tests], self._types
        most = np.where(types == I4, 2**31 - 1, np.where(types == F8, _INFINITE, 2**63 - 1))
        least = -most - (types == I4)
        is_empty = (low > most) | (high < least)
        for name, bound, empty in (("low", low, 1), ("high", high, 0)):
            kept = np.where(is_empty, empty, bound.clip(least, most))
            outlets[name][self._measures] = np.where(
                (types == F8) & (kept < 0), -kept | -(2**63), kept
            )
        routes["where_set"][tests] = _ALL * (~self._is_boolean | ((low <= 1) & (high >= 1)))
        routes["where_clear"][tests] = _ALL * (self._is_boolean & (low <= 0) & (high >= 0))
        self._stream.upload(self._arena.addresses["outlets"], outlets)
        self._stream.upload(self._arena.addresses["routes"], routes)
        if self.columns_bytes:
            self.column_tests.set_state(state)
        self._lines = state.lines
