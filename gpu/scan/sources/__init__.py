"""The GPU engine's adapter for each source of paths."""

from collections.abc import Callable
from typing import Any

from jointrank.board.sources.model import Simulator
from jointrank.board.sources.moves import Moves
from jointrank.board.sources.source import Source
from jointrank.board.sources.table import Rows
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.sources.adapter import DeviceSource
from jointrank.gpu.scan.sources.model import DeviceModel
from jointrank.gpu.scan.sources.moves import DeviceMoves
from jointrank.gpu.scan.sources.table import DeviceRows

_ADAPTERS: dict[type[Source], Callable[[DeviceBoard, Any], DeviceSource]] = {
    Moves: DeviceMoves,
    Rows: DeviceRows,
    Simulator: DeviceModel,
}


def load_source(board: DeviceBoard) -> DeviceSource:
    source = board.board.source
    return _ADAPTERS[type(source)](board, source)
