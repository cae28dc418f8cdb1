"""The overrides of launch shapes, and the shape of the kernels that rank.

Every choice gives the same bytes. The thresholds here were measured on Hopper and scale with the
GPU's multiprocessors and shared memory.
"""

from dataclasses import dataclass
from typing import NamedTuple

from jointrank.gpu.runtime.arena import divide_up, round_up
from jointrank.gpu.scan.board import DeviceBoard

KERNELS = ("warp", "relay", "lanes")

MOST_FOLD_BLOCKS = 256


@dataclass(frozen=True)
class Tuning:
    """Overrides of launch shapes, for tests and measurements. `None` lets the rules choose."""

    kernel: str = "auto"
    threads: int | None = None  # of a warp or lanes block
    walker_warps: int | None = None
    scouts: int | None = None
    refill: int | None = None
    guide_bits: int | None = None
    copies: int | None = None
    tally_threads: int | None = None
    team: int | None = None  # lanes that work out one slot's refund
    fold_blocks: int | None = None
    fold_threads: int | None = None
    shared_bytes: int | None = None  # to take the shapes of a GPU that has less


GENERAL = Tuning("general")
"""Selects the kernels that need no compiling for a board: see general.cu."""


_MOST_COUNTED, _MOST_COUNTED_QUADS = 64, 128  # slots in a block, as in fold.cu, and their length
_TALLY_WARPS, _RESIDENT_WARPS = 16, 32  # the most in a block, and on a multiprocessor


class TallyShape(NamedTuple):
    threads: int
    groups: int  # of scenarios
    slices: int  # of paths


class FoldShape(NamedTuple):
    is_tallied: bool  # otherwise the fold counts the slots itself
    threads: int
    team: int
    fields: dict[str, int]


def may_split_tiles(board: DeviceBoard, jobs: int) -> bool:
    """Tell whether the tiles are too few to fill the GPU with a block each."""
    return 0 < _TALLY_WARPS * board.tiles * jobs <= _RESIDENT_WARPS * board.device.multiprocessors


def tally_shape(board: DeviceBoard, jobs: int, choices: int, tuning: Tuning) -> TallyShape:
    """Fill the GPU once. A tile's blocks share out its scenarios first, and then its paths."""
    room = _RESIDENT_WARPS * board.device.multiprocessors // (board.tiles * jobs)
    passes, may_split = divide_up(board.fields["plane_quads"], 4), may_split_tiles(board, jobs)
    groups = min(choices, room // 4) if may_split else 1
    most = _TALLY_WARPS if passes <= 4 * _TALLY_WARPS else _TALLY_WARPS // 2
    threads = tuning.tally_threads or 32 * max(min(passes, max(room // groups, 4), most), 2)
    slices = min(32 * room // groups, 16 * passes) // threads if may_split else 1
    return TallyShape(threads, groups, max(slices, 1))


def fold_shape(board: DeviceBoard, jobs: int, tuning: Tuning) -> FoldShape:
    """Choose the blocks and threads of the kernel that scores the slots and selects the best."""
    slots = max(board.fields["slots"], 1)
    blocks = tuning.fold_blocks or min(
        max(board.device.multiprocessors // jobs, 1), MOST_FOLD_BLOCKS
    )
    quads = board.fields["plane_quads"]
    team = tuning.team or (4 if slots > 64 * blocks and quads < 512 else 32)
    blocks = min(blocks, tuning.fold_threads or blocks)
    chunk = min(round_up(divide_up(slots, blocks), 8), 32)
    blocks = min(blocks, divide_up(slots, chunk))
    keys = round_up(divide_up(slots, blocks), chunk)
    is_large = keys > _MOST_COUNTED or quads > _MOST_COUNTED_QUADS
    is_tallied = bool(board.tiles and (is_large or tuning.tally_threads))
    threads = tuning.fold_threads or (512 if is_tallied and keys <= 512 else 1024)
    fields = {
        "fold_blocks": blocks,
        "fold_chunk": chunk,
        "fold_keys": keys,
        "fold_key_bits": (keys - 1).bit_length(),
    }
    return FoldShape(is_tallied, threads, team, fields)
