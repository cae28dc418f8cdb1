"""The parts of a board that stay on the device for as long as it is loaded."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, State
from jointrank.gpu.runtime.arena import Arena, divide_up
from jointrank.gpu.runtime.device import Device, Launch, Stream
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.gpu.scan.request import Request
from jointrank.gpu.scan.tiles import tiling_of

_QUOTE = struct_dtype("common/plan.cuh", "Quote")
_MOST_QUOTES = 10_000
_KEY_GAINS = (0x9E3779B9, 0xBB67AE85)
_DECODE_THREADS = 256


class DeviceBoard:
    """Holds the buffers that every source needs. `fields` is their part of the kernels' `Plan`."""

    def __init__(self, device: Device, stream: Stream, board: CompiledBoard) -> None:
        self.device, self.stream, self.board = device, stream, board
        source = board.source
        by_input = np.argsort(source.effects[:, 1], kind="stable")
        effects = source.effects[by_input]
        effect_start = np.searchsorted(effects[:, 1], np.arange(len(board.inputs) + 1))
        tiling = tiling_of(board)
        self.tiles = len(tiling.tiles)
        self._arena = Arena(
            device,
            stream,
            {
                "first_path": 4,
                "best_days": np.ones(len(board.inputs)),  # a source with spreads gives its own
                "effect_start": effect_start.astype(np.uint32),
                "effect_without": effects[:, 0].astype(np.uint8),
                "effect_factors": source.effect_factors[by_input],
                "members": 4 * board.slots,
                "subsets": 16 * board.slots,
                "tiles": tiling.tiles,
                "odds": 8 * len(board.conditions),
                "halves": 2 * len(board.conditions),
                "quotes": _QUOTE.itemsize * _MOST_QUOTES,
                "clash": board.clash,
            },
        )
        self._decode_slots(tiling.first_prefixes)
        self.request = Request(device)
        self._quotes: object = None
        self._refunded_lines: object = None
        self.quotes_held = self.first_path = 0
        self.fields: dict[str, Any] = {
            **{name: at for name, at in self._arena.addresses.items() if name != "clash"},
            "request": self.request.address,
            "paths": board.paths,
            "steps": source.steps,
            "inputs": len(board.inputs),
            "conditions": len(board.conditions),
            "measures": len(board.measures),
            "slots": board.slots,
            "prefixes": tiling.first_prefixes[-1],
            "product_payout": board.product_payout,
            "one_path": 1 / board.paths,
            "round_keys": round_keys(source.seed),
            "plane_quads": divide_up(board.paths, 128),
        }

    @property
    def memory_bytes(self) -> int:
        return self._arena.size

    def set_state(self, state: State, first_path: int) -> None:
        """Upload the first path, the refunds and the quotes, unless they are there already."""
        if first_path != self.first_path:
            number = np.array([first_path], np.uint32)
            self.stream.upload(self._arena.addresses["first_path"], number)
            self.first_path = first_path
        if state.lines.refunded and state.lines is not self._refunded_lines:
            halves = state.lines.halves().astype(np.uint8)
            self.stream.upload(self._arena.addresses["halves"], halves)
            self._refunded_lines = state.lines
        if (offered := state.prices.quotes) is not self._quotes:
            quotes = sorted(
                (_members_word(ids), odds) for ids, odds in offered.items() if len(ids) <= 4
            )
            if quotes:
                self.stream.upload(self._arena.addresses["quotes"], np.array(quotes, _QUOTE))
            self._quotes, self.quotes_held = offered, len(quotes)

    def _decode_slots(self, first_prefixes: list[int]) -> None:
        """Work out on the device, once, which conditions each slot combines."""
        kernel = self.device.kernel("price/slots.cu", "decode_slots", {})
        at, done, conditions = self._arena.addresses, 0, len(self.board.conditions)
        for (size, pool), first_prefix in zip(self.board.families, first_prefixes, strict=False):
            if slots := math.comb(len(pool), size):
                targets = (at["members"] + 4 * done, at["subsets"] + 16 * done)
                values = (size, len(pool), slots, conditions, first_prefix, at["clash"], *targets)
                pool_bytes = pool + (0,) * (256 - len(pool))
                family: NDArray[np.void] = np.array(
                    (*values, pool_bytes), struct_dtype("price/slots.cu", "Family")
                )
                blocks = divide_up(slots, _DECODE_THREADS)
                self.stream.launch(Launch(kernel, (blocks, 1), _DECODE_THREADS, family))
                done += slots
        self.stream.wait()


def round_keys(seed: int) -> list[int]:
    """Return Philox's key for each of its ten rounds."""
    halves = list(zip((seed % 2**32, seed >> 32), _KEY_GAINS, strict=True))
    return [(half + number * gain) % 2**32 for number in range(10) for half, gain in halves]


def _members_word(conditions: tuple[int, ...]) -> int:
    """Pack up to four conditions into a word, as members.cuh does."""
    return int.from_bytes(bytes(conditions).ljust(4, bytes(conditions[-1:])), "little")
