"""Choose the kernel that walks a board's moves, and its launch shape.

Every choice gives the same bytes. The thresholds here were measured on Hopper and scale with the
GPU's multiprocessors and shared memory.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jointrank.board.sources.moves import Moves
from jointrank.errors import OverBudget
from jointrank.gpu.runtime.arena import divide_up, round_up
from jointrank.gpu.runtime.device import Device
from jointrank.gpu.scan.shapes import GENERAL, Tuning
from jointrank.gpu.scan.sources.packed import PackedMoves

_STATIC_SHARED_BYTES = 2304  # what the simulation kernels declare themselves, and some to spare
_MOST_MERGED = 1024
_FEW_MERGED, _SMALL_GUIDE_BITS = 256, 11  # so few entries need only so small a guide
_RELAY_LAYOUTS = ((True, 12), (False, 12), (False, 11))  # COUNTS and guide bits, fastest first
_MOST_MAPPED_PHASES = 8
_BATCH = 8  # as in relay.cu


class SimulationShape(NamedTuple):
    """How to launch one simulation kernel and the kernel that builds its tables."""

    kernel: str
    threads: int
    shared_bytes: int
    table_blocks: int
    column_bytes: int  # per block, in global memory
    defines: dict[str, int]
    fields: dict[str, int]


@functools.lru_cache(256)
def _best_span(paths: int, scenarios: int, sms: int, step: int, overhead: int) -> int:
    """Return the quickest paths per block, if a multiprocessor runs one block at a time."""

    def cost(span: int) -> int:
        return divide_up(divide_up(paths, span) * scenarios, sms) * (span + overhead)

    return min((round_up(divide_up(paths, n), step) for n in range(1, sms + 1)), key=cost)


class Shapes:
    """Finds one board's launch shapes. `size` has the plan's fields, and `rules` those in use."""

    def __init__(
        self,
        device: Device,
        source: Moves,
        size: Mapping[str, Any],
        rules: Mapping[str, int],
        packed: PackedMoves,
        scenarios: int,
        has_horizon: bool,
        tuning: Tuning,
    ) -> None:
        self._source, self._size, self._rules, self._packed = source, size, rules, packed
        self._scenarios, self._has_horizon, self._tuning = scenarios, has_horizon, tuning
        self._sms = device.multiprocessors
        most = device.shared_bytes
        self._room = min(tuning.shared_bytes or most, most) - _STATIC_SHARED_BYTES
        self._paths: int = size["paths"]
        self._records: int = size["moves"] + size["phases"]
        self._rows: int = packed.tally_rows + size["keep_rows"]

    def simulation(self) -> SimulationShape:
        """Choose `warp` for very few paths, `relay` if two waves cover them, and else `lanes`."""
        kernel = self._tuning.kernel
        paths_per_sm = self._paths * self._scenarios / self._sms
        if kernel == GENERAL.kernel:
            return self._lanes(copies=1)._replace(kernel=kernel)
        if kernel == "auto":
            few_tables = self._size["phases"] <= _MOST_MAPPED_PHASES
            if few_tables and paths_per_sm * max(self._size["phases"], 2) <= 32:
                return self._warp()
            relay = self._relay() if paths_per_sm <= 256 else None
            in_two_waves = relay is not None and paths_per_sm <= 2 * relay.fields["span"]
            return relay if relay and in_two_waves else self._lanes()
        chosen = {"warp": self._warp, "relay": self._relay, "lanes": self._lanes}[kernel]()
        if chosen is None:
            raise OverBudget(
                "kernel: relay needs fewer than 65,536 steps, and merged tables that fit in shared "
                "memory; use auto, warp or lanes"
            )
        return chosen

    def _guided(self) -> tuple[dict[str, int], dict[str, int]]:
        """Return the defines and fields of a guide with 32 buckets a move, as memory allows."""
        tables = self._size["tables"]
        longest = int(np.diff(self._source.phase_start).max())
        quick_bits = self._records.bit_length() + 1
        affordable = (int(0.42 * self._room) // (4 * tables)).bit_length() - 1
        wanted = max((32 * longest - 1).bit_length(), quick_bits)
        bits = self._tuning.guide_bits or max(min(wanted, affordable, 13), 5)
        limits_at = 4 * tables << bits
        limits = round_up(4 * self._records * (tables // self._size["phases"]), 16)
        fields = {"guide_bits": bits, "limits_at": limits_at, "image_bytes": limits_at + limits}
        return {"QUICK": bits >= quick_bits}, fields

    def _table_blocks(self, useful: int) -> int:
        return max(min(useful, self._sms // self._scenarios), 1)

    def _span(self, step: int, overhead: int) -> int:
        return _best_span(self._paths, self._scenarios, self._sms, step, overhead)

    def _warp(self) -> SimulationShape:
        defines, fields = self._guided()
        span = self._span(step=8, overhead=8)
        threads = self._tuning.threads or min(32 * span, 1024)
        threads = min(threads, 32 * (self._room // (4 * self._rows)))
        columns, tables = threads // 8 * self._rows, len(self._packed.data) + fields["image_bytes"]
        staged = columns + tables <= self._room
        phases = self._size["phases"]
        defines |= {"TABLES_SHARED": staged, "MAPPED": phases * (phases <= _MOST_MAPPED_PHASES)}
        table_blocks = self._table_blocks(self._size["tables"])
        shared = columns + staged * tables
        return SimulationShape(
            "warp", threads, shared, table_blocks, 0, defines, fields | {"span": span}
        )

    def _relay(self) -> SimulationShape | None:
        """Return the first layout with room for all the walkers wanted, or else for the most."""
        layouts = filter(None, (self._relay_with(*layout) for layout in _RELAY_LAYOUTS))
        return max(layouts, key=lambda shape: shape.fields["span"], default=None)

    def _relay_with(self, counts: bool, guide_bits: int) -> SimulationShape | None:
        tables = self._size["tables"]
        entries = self._size["moves"] * (tables // self._size["phases"])
        if entries > _MOST_MERGED or self._size["steps"] >= 2**16:
            return None
        if entries <= _FEW_MERGED:  # a smaller guide is quicker to build and to copy
            guide_bits = _SMALL_GUIDE_BITS
        limits_at = 4 << guide_bits
        cells_at = limits_at + round_up(4 * entries, 16)
        image_bytes = cells_at + round_up(4 * tables * (entries + 1), 16)
        fixed = len(self._packed.data) + image_bytes
        rules = self._rules
        warps = self._tuning.walker_warps or self._walker_warps
        scouts = self._tuning.scouts or max(min(32 // warps - 1, 4 if rules["THINS"] else 7), 1)
        rows = self._rows + counts * (self._records // 2 + 1)
        per_warp = 32 * (4 * rows + scouts * (64 if rules["THINS"] else 32))
        warps = min(warps, (self._room - fixed) // per_warp, 32 // (scouts + 1))
        if warps < 1 or (self._packed.wide and not counts):  # see credit_moves in relay.cu
            return None
        heavy = self._has_horizon or rules["THINS"] or rules["CLOCKED"] or not counts
        light = not heavy and int(np.abs(self._source.move_shift).max()) < 2**10
        threads, shared = 32 * warps * (scouts + 1), fixed + warps * per_warp
        batch_bytes = 4 * _BATCH * 32 * warps
        early = min((self._room - shared) // batch_bytes, divide_up(self._size["steps"], _BATCH))
        if divide_up(self._paths, 32 * warps) * self._scenarios > self._sms:
            early = 0  # only the first wave of blocks has to wait for its tables
        fields = {
            "early_batches": early,
            "guide_bits": guide_bits,
            "limits_at": limits_at,
            "cells_at": cells_at,
            "image_bytes": image_bytes,
            "span": 32 * warps,
        }
        shared += early * batch_bytes
        table_blocks = self._table_blocks(divide_up(entries + 1, 32))
        defines = {
            "QUICK": 1,
            "LIGHT": light,
            "COUNTS": counts,
            "RELAY_THREADS": round_up(threads, 256),
        }
        return SimulationShape("relay", threads, shared, table_blocks, 0, defines, fields)

    @functools.cached_property
    def _walker_warps(self) -> int:
        return self._span(step=32, overhead=64) // 32

    def _lanes(self, copies: int = 8) -> SimulationShape:
        defines, fields = self._guided()
        span = self._span(step=32, overhead=256)
        wanted = self._tuning.threads or min(max(span, 256), 1024)
        per_thread = 4 * (self._rows + self._packed.tally_rows + 1)
        tables = len(self._packed.data) + fields["image_bytes"]

        # Shared memory goes first to the columns of a few warps, then to the tables, then to
        # copies of the moves, and the rest to more warps.
        least = min(wanted, 128) * per_thread
        columns_shared = least <= self._room
        staged = columns_shared * least + tables <= self._room
        copies_bytes = 8 * 16 * (self._records + 1)
        roomy = staged and min(wanted, 512) * per_thread + tables + copies_bytes <= self._room
        copies = copies if roomy and self._tuning.copies != 1 else 1
        shared = staged * tables + (copies > 1) * copies_bytes
        threads = min(wanted, 256)
        if columns_shared:
            threads = min(wanted, (self._room - shared) // per_thread // 32 * 32)
            shared += threads * per_thread

        defines |= {"TABLES_SHARED": staged, "COLUMNS_SHARED": columns_shared, "COPIES": copies}
        fields |= {"span": span, "refill": self._tuning.refill or 6}
        column_bytes = 0 if columns_shared else threads * per_thread
        table_blocks = self._table_blocks(self._size["tables"])
        return SimulationShape(
            "lanes", threads, shared, table_blocks, column_bytes, defines, fields
        )
