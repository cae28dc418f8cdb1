"""Hand the kernels a sample's mass, or the legs from which they make it (`Known` in plan.cuh)."""

import struct

import numpy as np

from jointrank.engine.mass import Mass
from jointrank.gpu.runtime.device import Pinned, Stream
from jointrank.gpu.scan.stages import KNOWN

GIVEN_LEG = struct.Struct("qqQII")
"""The layout of `GivenLeg` in plan.cuh."""
MOST_GIVEN_LEGS = KNOWN["legs"].shape[0]

_HEAD = struct.Struct("dQIIQ")  # one_path, lost_mass, scenarios, is_ratio, leg_count
_LEGS_AT = KNOWN.itemsize - KNOWN["legs"].itemsize


class DeviceMass:
    """Keeps a pricer's buffers up to date. Its graph fetches the masks from `pinned` memory."""

    def __init__(
        self, stream: Stream, pinned: Pinned, addresses: dict[str, int], choices: int
    ) -> None:
        self._stream, self._addresses, self._bytes = stream, addresses, pinned.array.data
        known = pinned.array[: KNOWN.itemsize].view(KNOWN)
        self._ruled_out, self._totals = known["ruled_out"][0].data, known["totals"].reshape(-1, 2)
        self._masks = pinned.array[KNOWN.itemsize :].view(np.uint64).reshape(choices, -1)
        self._written: object = None  # the mask, which stands for a mass and keeps little alive

    def set_legs(self, legs: bytes) -> None:
        """Write the legs from which the device makes the mass of one scenario."""
        _HEAD.pack_into(self._bytes, 0, 0, 0, 1, False, len(legs) // GIVEN_LEG.size)
        self._bytes[_LEGS_AT : _LEGS_AT + len(legs)] = legs

    def set(self, mass: Mass) -> None:
        """Write a mass, unless it is there already."""
        if mass.mask is self._written:
            return
        (count, words), lost_mass = mass.mask.shape, 0
        for scenario, left in enumerate(mass.left.tolist()):
            self._ruled_out[scenario] = ruled_out = mass.paths - left
            if left:  # an empty scenario is dropped
                lost_mass += mass.weights.item(scenario) * ruled_out
        one_path = 1 / mass.effective_paths
        _HEAD.pack_into(self._bytes, 0, one_path, lost_mass, count, mass.is_ratio, 0)
        self._masks[:count, :words] = mass.mask
        if mass.each is not None:
            self._totals[:count] = mass.totals
            self._stream.upload(self._addresses["masses"], mass.each)
        self._written = mass.mask
