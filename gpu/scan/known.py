"""Hand a sample's mass to the kernels that rank under it (`Known` in plan.cuh)."""

import struct

import numpy as np

from jointrank.engine.mass import Mass
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.stages import KNOWN

_HEAD = struct.Struct("dQII")


class DeviceMass:
    """Keeps a pricer's buffers up to date. The masks go through pinned memory, which is quicker."""

    def __init__(self, board: DeviceBoard, addresses: dict[str, int], choices: int) -> None:
        self._stream, self._addresses = board.stream, addresses
        words = 2 * board.fields["plane_quads"]
        self._bytes = board.device.pin(KNOWN.itemsize + 8 * choices * words).array
        known = self._bytes[: KNOWN.itemsize].view(KNOWN)
        self._ruled_out, self._totals = known["ruled_out"][0], known["totals"].reshape(-1, 2)
        self._masks = self._bytes[KNOWN.itemsize :].view(np.uint64).reshape(choices, words)
        self._uploaded: object = None  # the mask, which stands for a mass and keeps little alive

    def set(self, mass: Mass) -> None:
        """Upload a mass, unless it is there already."""
        if mass.mask is self._uploaded:
            return
        count, words = mass.mask.shape
        self._ruled_out[:count] = ruled_out = mass.paths - mass.left
        lost_mass = mass.weights @ (ruled_out % mass.paths)  # an empty scenario is dropped
        head = (1 / mass.effective_paths, lost_mass, count, mass.is_ratio)
        _HEAD.pack_into(self._bytes.data, 0, *head)
        self._masks[:count, :words] = mass.mask
        if mass.each is not None:
            self._totals[:count] = mass.totals
            self._stream.upload(self._addresses["masses"], mass.each)
        size = KNOWN.itemsize + self._masks[:count].nbytes
        self._stream.upload(self._addresses["known"], self._bytes[:size])
        self._uploaded = mass.mask
