"""The workspaces of one resident, made when first needed and bounded in number and size."""

from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.shapes import Tuning
from jointrank.gpu.scan.stages import SimulationKey, simulation_stage
from jointrank.gpu.scan.workspace import Workspace

_MOST_WORKSPACES = 8
_IDLE_BYTES = 32 * 2**20  # beyond the workspace in use


class WorkspacePool:
    def __init__(self, board: DeviceBoard, tuning: Tuning) -> None:
        self._board, self._tuning = board, tuning
        self.ready: dict[tuple[object, ...], Workspace] = {}

    @property
    def memory_bytes(self) -> int:
        return sum(workspace.memory_bytes for workspace in list(self.ready.values()))

    def workspace(self, key: SimulationKey) -> Workspace:
        if key not in self.ready:
            self._make_room()
            board, tuning = self._board, self._tuning
            stage = simulation_stage(board, key, tuning)
            self.ready[key] = Workspace(board, board.stream, key, stage, tuning)
        return self.ready[key]

    def _make_room(self) -> None:
        """Drop the oldest workspaces until those left are few and small."""
        while len(self.ready) >= _MOST_WORKSPACES or self.memory_bytes > _IDLE_BYTES:
            del self.ready[next(iter(self.ready))]
