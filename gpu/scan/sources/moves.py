"""A table of moves on the device, and the kernels that walk it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, State
from jointrank.board.sources.moves import Moves
from jointrank.gpu.runtime.arena import Arena, divide_up
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.shapes import GENERAL, Tuning
from jointrank.gpu.scan.sources.adapter import DeviceSource
from jointrank.gpu.scan.sources.packed import PackedMoves
from jointrank.gpu.scan.sources.walk_shapes import Shapes
from jointrank.gpu.scan.stages import SimulationKey, Stage, Step
from jointrank.units import MAX, M

_RULES = struct_dtype("common/plan.cuh", "Rules").names or ()


class _Packing:
    """One packing of the moves, with the starting counters and the lines of the last state."""

    def __init__(self, board: DeviceBoard, source: Moves, key: SimulationKey) -> None:
        self.packed = PackedMoves(board.board, source, finals=key.finals, refunds=key.refunds)
        self._stream, needs = board.stream, board.board.needs
        if key.finals:
            needs = np.array([0 if o == NONE else 1 << o for o in source.owners], np.uint64)
        data = np.frombuffer(self.packed.data, np.uint8)
        self.arena = Arena(board.device, board.stream, {"packed": data, "needs": needs})
        self._counters: tuple[int, ...] | None = None
        self._lines: object = None

    def set_state(self, state: State) -> None:
        if (counters := state.process.setup.origin.counters) is not self._counters:
            if counters != self._counters:
                self._upload(self.packed.terms_at, self.packed.terms(counters))
            self._counters = counters
        if state.lines is not self._lines and not self.packed.finals:
            self._upload(self.packed.tests_at, self.packed.tests(state.lines))
            self._lines = state.lines

    def _upload(self, offset: int, array: NDArray[np.void]) -> None:
        self._stream.upload(self.arena.addresses["packed"] + offset, array)


class DeviceMoves(DeviceSource):
    """Keeps a board's moves on the device, and chooses the kernel that walks them."""

    def __init__(self, board: DeviceBoard, source: Moves) -> None:
        super().__init__(board)
        self.source = source
        by = np.where(source.move_by == NONE, len(source.inputs), source.move_by)
        arrays: dict[str, Any] = {
            "phase_start": source.phase_start.astype(np.uint32),
            "move_weights": source.move_weights.nbytes,
            "move_by": np.tile(by, len(source.regimes)).astype(np.uint8),
            "spreads": source.spread.astype(np.uint32),
            "best_days": (M + source.spread) / M,
        }
        self._arena = Arena(board.device, board.stream, arrays)
        self._packings: dict[tuple[bool, bool], _Packing] = {}  # by `finals` and `refunds`
        self._weights: object = None

        rows, retires = _regime_rows(source), bool(source.move_retire.any())
        self._rules = {  # the kernels are compiled without the rules that a board does not use
            "ENDS": bool((source.move_next == NONE).any()),
            "THINS": retires or bool(source.spread.any()),
            "RETIRES": retires,
            "ROWS": len(rows),
            "CLOCKED": any(clock_span != MAX for _, _, clock_span, _, _ in rows),
        }
        self._fields: dict[str, Any] = {
            **self._arena.addresses,
            "longest_time": int(source.move_time.max(initial=0)),
            "phases": len(source.phases),
            "tables": len(source.phases) * len(source.regimes),
            "moves": len(source.move_by),
            "regime_rows": rows + [(0, 0, 0, 0, 0)] * (8 - len(rows)),
            "keep_rows": len(source.inputs) + 1 if self._rules["THINS"] else 0,
        }

    @property
    def memory_bytes(self) -> int:
        return self._arena.size + sum(each.arena.size for each in list(self._packings.values()))

    def set_state(self, state: State, key: SimulationKey) -> None:
        if (weights := state.process.setup.move_weights) is not self._weights:
            self.board.stream.upload(self._arena.addresses["move_weights"], weights)
            self._weights = weights
        self._packings[key.finals, key.refunds].set_state(state)

    def _own_stage(self, key: SimulationKey, tests: int, tuning: Tuning) -> Stage:
        size, scenarios = self.board.fields | self._fields, key.choices * key.jobs
        if (moves := self._packings.get(kind := (key.finals, key.refunds))) is None:
            moves = self._packings.setdefault(kind, _Packing(self.board, self.source, key))
        packed = moves.packed
        shape = Shapes(
            self.board.device,
            self.source,
            size,
            self._rules,
            packed,
            scenarios,
            key.has_horizon,
            tuning,
        ).simulation()
        blocks, merged = divide_up(size["paths"], shape.fields["span"]), shape.kernel == "relay"
        defines = {
            **self._rules,
            **shape.defines,
            "HORIZON": key.has_horizon,
            "CREDITS": packed.credits,
            "SUMS": packed.sums,
            "WIDE": packed.wide,
            "FINALS": key.finals,
        }
        steps = {
            "tables": Step(
                "simulate/tables.cu",
                "merge_tables" if merged else "build_tables",
                {"QUICK": shape.defines["QUICK"]},
                (shape.table_blocks, scenarios),
                1024,
                early=False,
            ),
            "simulate": Step(
                f"simulate/{shape.kernel}.cu",
                "simulate",
                defines,
                (blocks, scenarios),
                shape.threads,
                shape.shared_bytes,
                # Started early, two of its long blocks could land on one multiprocessor.
                early=shape.kernel != "lanes",
            ),
        }
        if shape.kernel == GENERAL.kernel:
            file = steps["simulate"].file
            steps = {title: step._replace(file=file, defines={}) for title, step in steps.items()}
        each = {
            "truths": 0 if merged or key.finals else 4 * divide_up(tests, 32) * size["paths"],
            "images": shape.fields["image_bytes"],
            "thresholds": 8 * size["moves"] * (size["tables"] // size["phases"]),
            "columns": blocks * shape.column_bytes,
        }
        buffers: dict[str, Any] = {name: scenarios * count for name, count in each.items()}
        if merged:
            buffers["cells"] = packed.cells(light=bool(shape.defines["LIGHT"]))
        fields = {
            **self._fields,
            **shape.fields,
            **moves.arena.addresses,
            "rules": tuple(defines.get(rule.upper(), 0) for rule in _RULES),
            "packed_bytes": len(packed.data),
            "credits_at": packed.credits_at,
            "tests_at": packed.tests_at,
            "terms_at": packed.terms_at,
            "factors_at": packed.factors_at,
            "tally_rows": packed.tally_rows,
        }
        return Stage(steps, fields, buffers)


def _regime_rows(source: Moves) -> list[tuple[int, int, int, int, int]]:
    """Return the rows that can hold at all, with their bounds cut down to 32 bits."""
    rows = []
    for regime, clock_low, clock_high, level_low, level_high in source.regime_rows.tolist():
        clock_low, level_low = max(clock_low, 0), max(level_low, -MAX)
        clock_span, level_span = min(clock_high, MAX) - clock_low, min(level_high, MAX) - level_low
        if clock_span >= 0 and level_span >= 0:
            rows.append((regime, clock_low, clock_span, level_low % 2**32, level_span))
    return rows
