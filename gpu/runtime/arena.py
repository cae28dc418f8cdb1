"""Several arrays in one device allocation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.gpu.runtime.device import Device, Stream

_ALIGNMENT = 256


class Arena:
    """Each part is an array to upload, or a number of bytes to clear."""

    def __init__(
        self, device: Device, stream: Stream, parts: Mapping[str, NDArray[Any] | int]
    ) -> None:
        offsets, self.size = {}, 0
        for name, part in parts.items():
            offsets[name] = self.size
            self.size += round_up(size_of(part), _ALIGNMENT)
        self._memory = device.allocate(self.size)
        self.addresses = {name: self._memory.address + at for name, at in offsets.items()}
        stream.zero(self._memory.address, self.size)
        for name, part in parts.items():
            if not isinstance(part, int) and part.size:
                stream.upload(self.addresses[name], np.ascontiguousarray(part))


def size_of(part: NDArray[Any] | int) -> int:
    return part if isinstance(part, int) else part.nbytes


def divide_up(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return divide_up(count, size) * size
