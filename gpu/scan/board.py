"""The parts of a board that stay on the device for as long as it is loaded."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, CompiledBoard, State
from jointrank.gpu.runtime.arena import Arena, divide_up
from jointrank.gpu.runtime.device import Device, Launch, Stream
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.gpu.scan.request import Request
from jointrank.gpu.scan.sources.packed import PackedMoves
from jointrank.gpu.scan.sources.table import DeviceRows
from jointrank.units import MAX, M

_QUOTE = struct_dtype("common/plan.cuh", "Quote")
_MOST_QUOTES = 10_000
_KEY_GAINS = (0x9E3779B9, 0xBB67AE85)
_DECODE_THREADS = 256


class DeviceMoves:
    """Packed moves on the device, with the starting counters and the lines of the last state."""

    def __init__(
        self, device: Device, stream: Stream, board: CompiledBoard, *, finals: bool, refunds: bool
    ) -> None:
        self.packed, self._stream = PackedMoves(board, finals=finals, refunds=refunds), stream
        needs = board.needs
        if finals:
            needs = np.array([0 if o == NONE else 1 << o for o in board.owners], np.uint64)
        data = np.frombuffer(self.packed.data, np.uint8)
        self.arena = Arena(device, stream, {"packed": data, "needs": needs})
        self._counters: tuple[int, ...] | None = None
        self._lines: object = None

    @property
    def memory_bytes(self) -> int:
        return self.arena.size

    def set_state(self, state: State) -> None:
        if (counters := state.origin.counters) is not self._counters:
            if counters != self._counters:
                self._upload(self.packed.terms_at, self.packed.terms(counters))
            self._counters = counters
        if state.lines is not self._lines and not self.packed.finals:
            self._upload(self.packed.tests_at, self.packed.tests(state.lines))
            self._lines = state.lines

    def _upload(self, offset: int, array: NDArray[np.void]) -> None:
        self._stream.upload(self.arena.addresses["packed"] + offset, array)


class DeviceBoard:
    """`fields` are the board's part of a `Plan`, and `defines` say which rules it uses."""

    def __init__(self, device: Device, stream: Stream, board: CompiledBoard) -> None:
        self.device, self.stream, self.board = device, stream, board
        by = np.where(board.move_by == NONE, len(board.inputs), board.move_by)
        by_input = np.argsort(board.effects[:, 1], kind="stable")
        effects = board.effects[by_input]
        effect_start = np.searchsorted(effects[:, 1], np.arange(len(board.inputs) + 1))
        self._arena = Arena(
            device,
            stream,
            {
                "phase_start": board.phase_start.astype(np.uint32),
                "move_weights": board.move_weights.nbytes,
                "move_by": np.tile(by, len(board.regimes)).astype(np.uint8),
                "first_path": 4,
                "spreads": board.spread.astype(np.uint32),
                "best_days": (M + board.spread) / M,
                "effect_start": effect_start.astype(np.uint32),
                "effect_without": effects[:, 0].astype(np.uint8),
                "effect_factors": board.effect_factors[by_input],
                "members": 4 * board.slots,
                "odds": 8 * len(board.conditions),
                "halves": 2 * len(board.conditions),
                "quotes": _QUOTE.itemsize * _MOST_QUOTES,
                "clash": board.clash,
            },
        )
        self._decode_slots()
        self.request = Request(device)
        self.rows = board.table and DeviceRows(device, stream, board, board.table)
        self._moves: dict[tuple[bool, bool], DeviceMoves] = {}
        self._quotes: object = None
        self._scaled: object = None
        self._refunded_lines: object = None
        self.quotes_held = self._first_path = 0

        rows = _regime_rows(board)
        retires = bool(board.move_retire.any())
        self.defines = {
            "ENDS": bool((board.move_next == NONE).any()),
            "THINS": retires or bool(board.spread.any()),
            "RETIRES": retires,
            "ROWS": len(rows),
            "CLOCKED": any(clock_span != MAX for _, _, clock_span, _, _ in rows),
        }
        self.fields: dict[str, Any] = {
            **{name: at for name, at in self._arena.addresses.items() if name != "clash"},
            "request": self.request.address,
            "paths": board.paths,
            "steps": board.steps,
            "longest_time": int(board.move_time.max(initial=0)),
            "inputs": len(board.inputs),
            "phases": len(board.phases),
            "tables": len(board.phases) * len(board.regimes),
            "moves": len(board.move_by),
            "conditions": len(board.conditions),
            "measures": len(board.measures),
            "slots": board.slots,
            "product_payout": board.product_payout,
            "one_path": 1 / board.paths,
            "round_keys": round_keys(board.seed),
            "regime_rows": rows + [(0, 0, 0, 0, 0)] * (8 - len(rows)),
            "keep_rows": len(board.inputs) + 1 if self.defines["THINS"] else 0,
            "plane_quads": divide_up(board.paths, 128),
        }

    @property
    def memory_bytes(self) -> int:
        parts = [self.rows] if self.rows else list(self._moves.values())
        return self._arena.size + sum(part.memory_bytes for part in parts)

    def moves(self, *, finals: bool, refunds: bool) -> DeviceMoves:
        if (key := (finals, refunds)) not in self._moves:
            place = (self.device, self.stream, self.board)
            self._moves[key] = DeviceMoves(*place, finals=finals, refunds=refunds)
        return self._moves[key]

    def start_at(self, first_path: int) -> None:
        if first_path != self._first_path:
            self.stream.upload(
                self._arena.addresses["first_path"], np.array([first_path], np.uint32)
            )
            self._first_path = first_path

    def set_state(self, state: State) -> None:
        """Upload the weights, refunds and quotes, if they are not those already there."""
        if state.scaled is not self._scaled:
            if (weights := state.scaled.move_weights).size:
                self.stream.upload(self._arena.addresses["move_weights"], weights)
            self._scaled = state.scaled
        if state.lines.refunded and state.lines is not self._refunded_lines:
            halves = state.lines.halves().astype(np.uint8)
            self.stream.upload(self._arena.addresses["halves"], halves)
            self._refunded_lines = state.lines
        if state.quotes is not self._quotes:
            quotes = sorted(
                (_members_word(ids), odds) for ids, odds in state.quotes.items() if len(ids) <= 4
            )
            if quotes:
                self.stream.upload(self._arena.addresses["quotes"], np.array(quotes, _QUOTE))
            self._quotes, self.quotes_held = state.quotes, len(quotes)

    def _decode_slots(self) -> None:
        kernel = self.device.kernel("price/slots.cu", "decode_slots", {})
        members, clash = self._arena.addresses["members"], self._arena.addresses["clash"]
        for size, pool in self.board.families:
            if slots := math.comb(len(pool), size):
                values = (size, len(pool), slots, len(self.board.conditions), clash, members)
                pool_bytes = pool + (0,) * (256 - len(pool))
                family: NDArray[np.void] = np.array(
                    (*values, pool_bytes), struct_dtype("price/slots.cu", "Family")
                )
                blocks = divide_up(slots, _DECODE_THREADS)
                self.stream.launch(Launch(kernel, (blocks, 1), _DECODE_THREADS, family))
                members += 4 * slots
        self.stream.wait()


def round_keys(seed: int) -> list[int]:
    """Philox's key for each of its ten rounds."""
    halves = list(zip((seed % 2**32, seed >> 32), _KEY_GAINS, strict=True))
    return [(half + number * gain) % 2**32 for number in range(10) for half, gain in halves]


def _members_word(conditions: tuple[int, ...]) -> int:
    """As in members.cuh."""
    return int.from_bytes(bytes(conditions).ljust(4, bytes(conditions[-1:])), "little")


def _regime_rows(board: CompiledBoard) -> list[tuple[int, int, int, int, int]]:
    """The rows that can hold at all, with their bounds cut down to 32 bits."""
    rows = []
    for regime, clock_low, clock_high, level_low, level_high in board.regime_rows.tolist():
        clock_low, level_low = max(clock_low, 0), max(level_low, -MAX)
        clock_span, level_span = min(clock_high, MAX) - clock_low, min(level_high, MAX) - level_low
        if clock_span >= 0 and level_span >= 0:
            rows.append((regime, clock_low, clock_span, level_low % 2**32, level_span))
    return rows
